"""Which columns, and which of their values, could stand for a customer.

A column is judged by its name and declaration, which are public, and a value by itself alone.
"""

import re
from enum import Enum, auto

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from synthlake.config import Declared
from synthlake.discovery import roles


class Hint(Enum):
    """How strongly a column's name says that it holds a customer's key."""

    CUSTOMER = auto()  # said to identify a customer, or something that one holds
    KEY = auto()  # said to identify something
    NONE = auto()  # only its values can tell


PERSONAL_ROLES = ("id", "account", "email", "phone")
CUSTOMER_NAMES = (
    rf"(.*_)?(({roles.PEOPLE})s?_?(id|key|ref|identifier)|cif(_?(id|no|num|number|key|code))?)"
    r"|cif番号|お客様番号"
)
KEY_NAMES = (
    rf"(.*_)?(({roles.PEOPLE})(_?(code|hash|token))?|(full|{roles.PERSONS})_?name|login)"
    r"|.*(氏名|顧客名|名義人?)"
)
# A number of six digits or more seldom repeats by chance, unless it is round or a date.
LONG = 100_000
ROUND = 5  # what a round number is a multiple of
WHOLE_NUMBER = r"[-+]?\d{1,18}(\.0*)?"
# An e-mail address, a phone or card number, or letters and digits in one word.
CODE = (
    rf"{roles.SHAPES['email']}|{roles.SHAPES['phone']}|(\d{{4}}[ -]){{2}}[\d -]+"
    r"|\d{3}-\d\d-\d{4}|\d{19,}|\d+-\d{5,}"
    r"|[\w-]*([a-z][-_/#]?\d|\d[-_]?[a-z])[\w-]*|[\w+/]{20,}={0,2}"
)
WRITTEN_DATE = (
    r"\d*[-_]?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-_]?\d{2,4}"
    r"|\d{4}-?[qwm]\d\d?|\d{8}t\d+z?"
)
PLACEHOLDER = r"|[-?.]+|n/?a|nan|null|none|unknown|missing|不明|なし"

Counted = tuple[np.ndarray, np.ndarray]  # int64 keys, and the rows that hold each


def hint_for(field: pa.Field, declared: Declared) -> Hint | None:
    """What is public about a column. None if it cannot hold a customer's key."""
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    if not (roles.can_replace(kind) or _is_bytes(kind)):
        return None
    words = roles.words_of(field.name)
    certain, likely = (
        roles.by_name(field.name, pa.string(), table) for table in (roles.CERTAIN, roles.LIKELY)
    )
    if (
        declared.role in PERSONAL_ROLES
        or certain in PERSONAL_ROLES
        or re.fullmatch(CUSTOMER_NAMES, words)
    ):
        return Hint.CUSTOMER
    if declared.categories or declared.bounds or roles.names_an_attribute(field.name):
        return None
    return Hint.KEY if likely in PERSONAL_ROLES or re.fullmatch(KEY_NAMES, words) else Hint.NONE


def by_kind(column: pa.Array, hint: Hint) -> tuple[Counted, Counted, Counted]:
    """A column's codes, long numbers and short numbers. A row is in one of them at most.

    A whole number has one key however it is typed or spelt, so a text file needs no types yet.
    """
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_floating(column.type):
        column = _whole(column)
    found = column.drop_null().value_counts()
    values, counts = found.field("values"), found.field("counts").to_numpy()
    if pa.types.is_integer(values.type):
        numbers = values.to_numpy().astype(np.int64), counts
        codes = np.zeros(0, np.int64), counts[:0]
    elif _is_bytes(values.type):
        numbers, codes = (np.zeros(0, np.int64), counts[:0]), (_hashes(values), counts)
    else:
        numbers, codes = _from_text(values.cast(pa.string()), counts, hint)

    keys = numbers[0]
    if hint is not Hint.NONE:
        real = _where(numbers, (keys != 0) & (keys != -1))  # these two stand for "no customer"
        nothing = keys[:0], counts[:0]
        return (np.r_[codes[0], real[0]], np.r_[codes[1], real[1]]), nothing, nothing
    odd = (keys % ROUND != 0) & ~_are_dates(keys)  # amounts heap on round numbers
    long = np.abs(keys) >= LONG
    return codes, _where(numbers, odd & long), _where(numbers, odd & ~long & (keys > 0))


def _from_text(text: pa.Array, counts: np.ndarray, hint: Hint) -> tuple[Counted, Counted]:
    text = pc.ascii_lower(pc.ascii_trim_whitespace(text))
    whole = roles.matches(text, WHOLE_NUMBER)
    digits = pc.replace_substring_regex(text.filter(whole), r"^\+|\.0*$", "")
    numbers = digits.cast(pa.int64()).to_numpy(), counts[whole]
    text, counts = text.filter(~whole), counts[~whole]
    if hint is Hint.NONE:
        kept = roles.matches(text, CODE) & ~roles.matches(text, WRITTEN_DATE)
    else:
        kept = ~roles.matches(text, PLACEHOLDER)
    return numbers, (_hashes(text.filter(kept)), counts[kept])


def _whole(column: pa.Array) -> pa.Array:
    """The floats that an integer holds. A nullable id becomes such a float in pandas."""
    values = column.drop_null().to_numpy().astype(np.float64)
    return pa.array(
        values[(np.abs(values) < 2.0**63) & (values == np.rint(values))].astype(np.int64)
    )


def _are_dates(numbers: np.ndarray) -> np.ndarray:
    """Whether each could be YYMMDD or YYYYMMDD."""
    year, month, day = numbers // 10_000, numbers // 100 % 100, numbers % 100
    years = ((year >= 10) & (year < 100)) | ((year >= 1900) & (year < 2100))
    return years & (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)


def _hashes(values: pa.Array) -> np.ndarray:
    raw = values.cast(pa.large_binary()).to_numpy(zero_copy_only=False)
    return pd.util.hash_array(raw, categorize=False).view(np.int64)


def _is_bytes(kind: pa.DataType) -> bool:
    return kind in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(kind)


def _where(counted: Counted, mask: np.ndarray) -> Counted:
    return counted[0][mask], counted[1][mask]
