"""Types for the columns of a text file.

One odd value would change a column's type, so types are private too: they are chosen from
noisy counts. Each value is then read by itself, and one that does not fit becomes null.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthlake.domain import dates
from synthlake.domain.table import Table
from synthlake.errors import DataError, TooSmallError
from synthlake.privacy.ledger import Releaser

SHARE, MOST_SHARE = 0.03, 0.2  # of the budget, for all columns together; more on a small table
COUNT_SHARE = 0.005  # for the row count, and again for the centuries of all date columns
CLEAR = 4.5  # how many times the noise a count must be
# A whole number with a sign, zeros or a point around it. Spark uses this pattern too.
SPELT_NUMBER = r"^\+?0*(\d+)(?:\.0*)?$"

_INTEGER = r"[-+]?(0|[1-9]\d{0,17}|[1-8]\d{18})"
_NUMBER = r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d{1,3})?|inf|infinity)"
_CURRENCY = r"[$€£¥\\]"  # Shift-JIS has the yen sign where ASCII has the backslash
# The first pattern that a value matches is its shape. No match means text.
SHAPES = {
    "missing": r"|na|n/a|nan|null|none|-|#(n/a|name\?|(div/0|value|ref|num)!)",
    "integer": _INTEGER,
    "code": r"0\d+|\d{19,}",  # leading zeros, and digits that no integer holds, stay text
    "point_or_group": r"[-+]?[1-9]\d{0,2}\.\d{3}",
    "comma_or_group": r"[-+]?[1-9]\d{0,2},\d{3}",
    "point": _NUMBER + r"|[-+]?\d{1,3}(,\d{3})+\.\d+",
    "grouped": r"[-+]?\d{1,3}(,\d{3}){2,}",
    "comma": r"[-+]?(\d+,\d+|\d{1,3}(\.\d{3})+(,\d+)?)",
    "boolean": r"true|false",
    **dates.SHAPES,
}
_PLACE = {shape: place for place, shape in enumerate([*SHAPES, "text"])}
# Each type, from the narrowest, with the shapes that it can hold.
TYPES = {
    "boolean": (pa.bool_(), ["boolean"]),
    "integer": (pa.int64(), ["integer", "grouped", "comma_or_group"]),
    "float": (pa.float64(), ["integer", "point", "point_or_group", "grouped", "comma_or_group"]),
    "float_comma": (pa.float64(), ["integer", "comma", "comma_or_group", "point_or_group"]),
    **{f"date{order}": (pa.date32(), held) for order, held in dates.ORDERS.items()},
    **{
        f"timestamp{order}": (pa.timestamp("us"), [*held, *(f"{shape}_time" for shape in held)])
        for order, held in dates.ORDERS.items()
    },
    "instant": (pa.timestamp("us", "UTC"), ["instant"]),
    "text": (pa.string(), []),
}
# Shapes that two types read differently, with a made-up example of each.
_TWO_WAYS = {
    "comma_or_group": "1,234",
    "point_or_group": "1.234",
    "either_first": "01/02/2024",
    "day_or_year_first": "24/01/05",
    "any_first": "01/02/03",
}


def infer_types(table: Table, ledger: Releaser, given: Mapping[str, str | None]) -> dict[str, str]:
    """A key of TYPES for each column that has none in `given`."""
    names = table.schema.names
    found = {name: kind for name in names if (kind := given.get(name))}
    unknown = [column for column, name in enumerate(names) if name not in found]
    if not unknown:
        return found
    rows, *counted = table.total(partial(_count_shapes, unknown))
    rho = ledger.total * COUNT_SHARE
    rows = max(float(ledger.counts("column types", np.array([rows]), rho)[0]), 1)
    # Enough that a shape held by a quarter of the rows is clear, if the budget allows.
    share = min(
        max((16 * ledger.sigma(ledger.total / len(unknown)) / rows) ** 2, SHARE), MOST_SHARE
    )
    rho = ledger.total * share / len(unknown)
    for column, exact in zip(unknown, counted, strict=True):
        noisy = ledger.counts("column types", exact, rho)
        found[names[column]] = _choose(names[column], noisy, ledger.sigma(rho))
    return found


def require_centuries(
    table: Table, ledger: Releaser, kinds: Mapping[str, str], last_years: Mapping[str, int]
) -> None:
    """Refuse a date column in which a clear number of two-digit years fit either century."""
    names = [
        name
        for name in table.schema.names
        if pa.types.is_temporal(TYPES[kinds[name]][0]) and name not in last_years
    ]
    if not names:
        return
    counted = table.select(names).total(partial(_count_open_years, [kinds[n] for n in names]))
    rho = ledger.total * COUNT_SHARE / len(names)
    for name, exact in zip(names, counted, strict=True):
        if ledger.counts("column types", exact, rho)[0] > CLEAR * ledger.sigma(rho):
            raise DataError(
                f"Column {name!r} has two-digit years that can be read two ways, like 55 for "
                "1955 or 2055. Name the latest year that it can hold, such as "
                f"--last-year '{name}=2030'."
            )


def parse(table: pa.Table, kinds: Mapping[str, str], last_years: Mapping[str, int]) -> pa.Table:
    """Each column of text in its type."""
    columns = dict(zip(table.schema.names, table.columns, strict=True))
    for name, text in columns.items():
        if kinds[name] != "text":
            coded = text.combine_chunks().dictionary_encode()
            values = _parse(_tidy(coded.dictionary), kinds[name], last_years.get(name))
            columns[name] = values.take(coded.indices)
    return pa.table(columns)


def is_value(text: pa.Array) -> np.ndarray:
    """Which cells hold a number, a date, an e-mail or the like, as a column's name does not."""
    others = r"\PL*\d\PL*", r"\S+@\S+\.\S+"
    found = matches(_tidy(text), "|".join([*SHAPES.values(), *others]))
    return found.fill_null(False).to_numpy(zero_copy_only=False)


def unit_keys(text: pa.Array) -> pa.Array:
    """One spelling for each customer's id. The column's type is not known yet, and plays no part.

    Ids stay text, since a float would merge long ones.
    """
    text = _tidy(text.cast(pa.string()))
    spelt = matches(text, rf"\d\.\d+e\+?\d+|{SHAPES['grouped']}|{SHAPES['comma_or_group']}")
    whole = _parse(pc.if_else(spelt, text, None), "integer", None).cast(pa.string())
    text = pc.replace_substring_regex(pc.coalesce(whole, text), SPELT_NUMBER, r"\1")
    return pc.if_else(matches(text, SHAPES["missing"]), None, text)


def matches(text: pa.Array, pattern: str) -> pa.Array:
    """Which values match a pattern from end to end, in any case."""
    return pc.match_substring_regex(text, f"^({pattern})$", ignore_case=True)


def _tidy(text: pa.Array) -> pa.Array:
    """Without padding, and without the marks that a spreadsheet puts around an amount."""
    text = pc.utf8_trim_whitespace(text)
    marked = pc.invert(matches(text, r"-?[\d.,]*|[a-z][a-z _-]*")).fill_null(False)
    if not marked.true_count:  # as in most columns, where this is most of the time saved
        return text
    some = pc.replace_substring_regex(text.filter(marked), "[\u00a0\u202f]", "'")
    some = pc.utf8_normalize(some, "NFKC")  # full-width digits and signs
    for pattern, replacement in (
        # A packed date is known from a number only by the time of day after it.
        (r"^(\d{4})(\d\d)(\d\d)( \d+:)", r"\1-\2-\3\4"),
        (r"^(\d\d)(\d\d)(\d\d)( \d+:)", r"'\1-\2-\3\4"),
        (r"^([\d.,]+)-$", r"-\1"),
        (rf"^\(({_CURRENCY}?[\d.,]+)\)$|^{_CURRENCY}?[−▲△] ?(.+)", r"-\1\2"),
        (rf"^(-?){_CURRENCY}[\s']?([-\d])|(\d)[\s']?[€円]$", r"\1\2\3"),
        (r"'(\d{3})", r"\1"),
    ):
        some = pc.replace_substring_regex(some, pattern, replacement)
    return pc.replace_with_mask(text, marked, some)


def _distinct(column: pa.Array) -> tuple[pa.Array, np.ndarray]:
    counted = column.drop_null().value_counts()
    return counted.field("values"), counted.field("counts").to_numpy()


def _shapes(raw: pa.Array) -> np.ndarray:
    """Each value's place in SHAPES, or the one after them."""
    text, left = _tidy(raw), np.arange(len(raw))
    shapes = np.full(len(raw), _PLACE["text"])
    for place, pattern in enumerate(SHAPES.values()):
        if not len(left):
            break
        matched = matches(text, pattern).to_numpy(zero_copy_only=False)
        shapes[left[matched]] = place
        text, left = text.filter(~matched), left[~matched]
    # Japanese amounts have no decimal comma, so their marks say that commas set off thousands.
    yen = pc.match_substring_regex(raw, r"[¥￥\\円▲△]").to_numpy(zero_copy_only=False)
    shapes[yen & np.isin(shapes, [_PLACE["integer"], _PLACE["comma_or_group"]])] = _PLACE["grouped"]
    return shapes


def _count_shapes(columns: list[int], batch: pa.RecordBatch) -> list[Any]:
    counted: list[Any] = [len(batch)]
    for column in map(batch.column, columns):
        values, rows = _distinct(column)
        counts = np.bincount(_shapes(values), rows, len(_PLACE)).astype(np.int64)
        counts[_PLACE["missing"]] += column.null_count
        counted.append(counts)
    return counted


def _count_open_years(kinds: list[str], batch: pa.RecordBatch) -> list[np.ndarray]:
    counted = []
    for kind, column in zip(kinds, batch.columns, strict=False):
        values, rows = _distinct(column)
        short = pc.invert(matches(values, r"\d{4}\D.*")).to_numpy(zero_copy_only=False)
        is_open = dates.has_open_century(_held(_tidy(values.filter(short)), kind), kind)
        counted.append(np.array([rows[short][is_open].sum()]))
    return counted


def _choose(name: str, noisy: np.ndarray, sigma: float) -> str:
    clear = {shape for shape, count in zip(_PLACE, noisy, strict=True) if count > CLEAR * sigma}
    if not clear and sigma:
        raise TooSmallError(
            f"The file is too small to find the type of {name!r} at this ε. Declare types, "
            "categories and bounds, use fewer columns, or raise ε."
        )
    clear.discard("missing")  # which fits every type
    fitting = [kind for kind, (_, held) in TYPES.items() if clear and clear <= set(held)]
    if not fitting:
        return "text"
    # A wider type reads the values as its narrower one does, so it is no second way.
    rivals = [kind for kind in fitting if TYPES[kind][0] == TYPES[fitting[0]][0]]
    rivals += [kind for kind in fitting if kind == "float_comma" and kind not in rivals]
    examples = [text for shape, text in _TWO_WAYS.items() if {shape, f"{shape}_time"} & clear]
    if examples and len(rivals) > 1:
        raise DataError(
            f"Column {name!r} can be read two ways, like {examples[0]}. Declare its type as "
            f"{' or '.join(map(repr, rivals))}, such as with --type '{name}={rivals[0]}'."
        )
    return fitting[0]


def _held(text: pa.Array, name: str) -> pa.Array:
    """The values that have one of a type's shapes. The others become null."""
    return pc.if_else(matches(text, "|".join(SHAPES[s] for s in TYPES[name][1])), text, None)


def _parse(text: pa.Array, name: str, last_year: int | None) -> pa.Array:
    kind = TYPES[name][0]
    if pa.types.is_temporal(kind):
        return dates.moments(_held(text, name), name, last_year).cast(kind, safe=False)
    if name == "boolean":
        return pc.equal(pc.ascii_lower(_held(text, name)), "true")
    if name == "float_comma":
        text = pc.replace_substring(pc.replace_substring_regex(text, r"\.(\d{3})", r"\1"), ",", ".")
    text = pc.replace_substring_regex(text, r",(\d{3})", r"\1")
    numbers = pc.utf8_ltrim(pc.if_else(matches(text, _NUMBER), text, None), "+")
    if name != "integer":
        return numbers.cast(kind)
    # Too few fractions to notice through the noise are rounded rather than lost.
    rounded = pc.round(numbers.cast(pa.float64()))
    rounded = pc.if_else(pc.less(pc.abs(rounded), 9e18), rounded, None).cast(kind, safe=False)
    return pc.coalesce(pc.if_else(matches(numbers, _INTEGER), numbers, None).cast(kind), rounded)
