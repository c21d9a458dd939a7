"""Which columns identify someone, and so are replaced rather than learned.

A name is public and can settle it alone. Otherwise the evidence is what the domain has already
released, and a noisy count of the shapes of the values.
"""

import re
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthlake.columns import types
from synthlake.config import Role
from synthlake.domain.features import Labels, Numbers

PERSONS = (
    "customer|cust|client|user|member|person|holder|owner|employee|borrower|applicant|patient"
    "|party|payee|payer|beneficiary"
)
PEOPLE = PERSONS + "|account|acct|card|contract|policy|loan|household"  # and what stands for one
# Names that settle a role, in words joined by underscores.
CERTAIN: dict[Role, str] = {
    "account": (
        rf"(.*_)?(({PEOPLE}|passport|tax|social_security)_?(no|num|nbr"
        r"|number)|iban|ssn)|.*(口座|カード|顧客|会員|個人)番号"
    ),
    "id": (
        rf"id|(.*_)?(({PEOPLE}|transaction|trans|txn|order|row|record)_?(id"
        r"|key)|uuid|guid)|(顧客|会員|取引)_?(id|コード)"
    ),
    "phone": r"(.*_)?(phone|tel|mobile|fax)_?(no|num|number)|.*電話番号",
    "email": r"(.*_)?e_?mail_?address|メールアドレス",
    "name": (
        rf"(.*_)?((first|last|full|given|family|middle|maiden|{PERSONS})_?name"
        r"|surname)|.*(氏名|顧客名|名義人?)|姓|名|フリガナ"
    ),
}
# Names that settle it unless a few common values fill the column, as in `phone`: yes or no.
LIKELY: dict[Role, str] = {
    "email": r"(.*_)?e_?mail(_.*)?|.*メール",
    "phone": r"(.*_)?(phone|telephone|tel|mobile|fax)|.*電話",
    "name": r"name|名前",
    "address": r"(.*_)?(address|street)(_?\d|_line_?\d)?|.*住所",
    "text": r"(.*_)?(notes?|comments?|memo|remarks?|description|text|url)|備考|摘要",
    "account": r"(.*_)?(account|acct|card|pan)(_(to|from))?",
    "id": r"(.*_)?(id|key|no|nbr|ref)|.*番号|unnamed_0",
}
# A label of one of these shapes is never kept, however common.
SHAPES: dict[Role, str] = {
    "email": r".*[^@\s]@[^@\s]+\.\w.*",
    "phone": r"(\+\d[\d\s().-]{7,}|\(?\d{2,4}\)?[\s.-]\d{3,4}[\s.-]\d{4})(\s*x\d+)?",
    "account": (
        r".*\d{7}.*|.*(\d{4}[\s-]){2}\d{2}.*|\d{3}-\d\d-\d{4}" r"|[0-9a-f]{8}(-[0-9a-f]{4}){3}.*"
    ),
    "text": r".{81,}|(\S+\s+){11}.*",
}
# A fraction, a packed date, or a date or time written out.
NOT_AN_IDENTIFIER = (
    r"[-+]?\d*\.\d+|(19|20)\d\d[01]\d[0-3]\d|\d{4}[-/]\d\d?[-/]\d\d?"
    r"|[-\d/ T]*\d:\d\d:\d\d[-+.:\dZ]*"
)
FULL_NAME = (
    r"\p{Lu}[\p{L}'.-]+( \p{Lu}[\p{L}'.-]*){1,3}|\p{Han}{1,3}[ 　][\p{Han}\p{Hiragana}]{1,3}"
)
MONEY = r"amount|amt|balance|total|sum|value|price|income|asset|sales|revenue|time|date|額|残高"
FEW_LABELS = 12
QUANTITIES = (
    "amount|amt|balance|bal|total|sum|price|cost|fee|income|salary|wage|limit|payment|revenue|sale"
    "|count|quantity|qty|score|rate|weight|wgt|distance|duration|length|size|age|avg|mean|min|max"
    "|date|time|timestamp|day|week|month|year|hour|minute|second|dob"
)
GROUPS = (
    "branch|office|store|shop|atm|terminal|merchant|mcc|bank|bic|swift|sort|routing|zip|zipcode"
    "|postal|postcode|city|town|district|county|region|state|country|area|product|item|sku|model"
    "|job|title|occupation|employer|industry|sector|department|category|type|class|segment|campaign"
)
ATTRIBUTES = (
    rf"(^|_)({QUANTITIES}|{GROUPS})(s|es|id|no|code)?\d*(_|$)"
    r"|額|残高|価格|年収|数量|日付|年月|日時|支店|店番|店舗|郵便番号|商品|職業|業種"
)
CODES = (
    r"(.*_)?(code|cd|mcc|zip|zipcode|postcode|branch|sector|industry|type|category|status)"
    rf"|(.*_)?({GROUPS})_?(id|no|code)|.*(コード|区分|店番)"
)
# As in `has_phone_number`, `num_cards` or `balance_on_card`, which hold no phone or card.
FLAG_OR_AMOUNT = (
    r"^(has|have|is|was|can|with|no|n|num|number_of|count|avg|total)_(?!id$|key$)"
    r"|(^|_)(amount|amt|balance|bal|spend|spent|fee|limit|debt|paid|income)s?_(on|of|per|by|in|via)_"
)


def words_of(name: str) -> str:
    """A column's name in lower case, with underscores between its words."""
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).strip("_").lower()


def names_an_attribute(name: str) -> bool:
    """Whether a name is that of a quantity, a date or a group, which many people can share."""
    return bool(re.search(ATTRIBUTES, words_of(name)))


def names_a_code(name: str) -> bool:
    """Whether a name is that of a code, such as a branch's, whose number is not a quantity."""
    return bool(re.fullmatch(CODES, words_of(name)))


def by_name(name: str, kind: pa.DataType, table: dict[Role, str]) -> Role | None:
    """The role that one of the tables of names above gives a column, if any."""
    words = words_of(name)
    if not can_replace(kind) or re.search(FLAG_OR_AMOUNT, words):
        return None
    role = next((role for role, pattern in table.items() if re.fullmatch(pattern, words)), None)
    return role if types.is_text(kind) or role in ("id", "account", "phone") else None


def can_replace(kind: pa.DataType) -> bool:
    """Whether values of this type can be made up."""
    return types.is_text(kind) or types.parts(kind) == ("number",)


def shapes(text: pa.Array) -> np.ndarray:
    """Each value's place in SHAPES; then a full name, anything else, and a date or fraction."""
    found = [matches(text, pattern) for pattern in (*SHAPES.values(), FULL_NAME)]
    shape = np.argmax([*found, np.ones(len(text), bool)], axis=0)
    return np.where(matches(text, NOT_AN_IDENTIFIER), len(found) + 1, shape)


def of_labels(name: str, feature: Labels) -> Role | None:
    """The role that a text column's name and released labels give it, if any."""
    likely = by_name(name, feature.values.type, LIKELY)
    kept = feature.weights[:-2].sum() / max(feature.weights[:-1].sum(), 1e-9)
    few = kept > 0.9 and len(feature.values) <= FEW_LABELS
    if _are_names(feature.values):
        return "name"
    if likely in ("id", "text"):  # branch codes and stock phrases are worth learning
        return likely if kept < 0.5 else None
    return None if few else likely


def of_numbers(name: str, kind: pa.DataType, feature: Numbers) -> Role | None:
    """The role that a numeric column's name and released histogram give it, if any."""
    weights = feature.weights[:-2]
    if feature.part != "number" or feature.axis.places != 0 or not weights.any():
        return None
    exact = weights[feature.low == feature.high].sum() / weights.sum()
    low, high = np.quantile(
        np.abs(feature.middles), [0.05, 0.95], weights=weights, method="inverted_cdf"
    )
    likely = by_name(name, kind, LIKELY)
    if likely == "id":
        return likely if exact < 0.9 or len(weights) > 200 or high >= 1e6 else None
    if likely:
        return likely if high >= 1e5 and not re.search(MONEY, name.lower()) else None
    # With no hint in the name: many numbers of one great length, which are no clock's.
    clock = any(scale <= low and high <= 2.2 * scale for scale in (1e9, 1e12, 1e15, 1e18))
    if low >= 1e9 and high < 10 * low and not clock and not re.search(MONEY, name.lower()):
        return "account" if exact < 0.9 or len(weights) > FEW_LABELS else None
    return None


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    """Whether each value, as a whole, matches a regular expression."""
    return pc.match_substring_regex(text, f"(?s)^({pattern})$").to_numpy(zero_copy_only=False)


def _are_names(labels: pa.Array) -> bool:
    """Customers with many rows each would otherwise pass for categories."""
    full = labels.filter(matches(labels, FULL_NAME)).to_pylist()
    if len(full) < max(0.7 * len(labels), 1):
        return False
    return sum(label.split()[0] in _first_words() for label in full) >= 0.6 * len(full)


@cache
def _first_words() -> set[str]:
    from faker.providers.person import en_US, ja_JP

    return {*en_US.Provider.first_names, *ja_JP.Provider.last_names}
