"""Types for the columns of a text file.

One odd value would change a column's type, so types are private too: they are chosen from
noisy counts, and a value that does not fit becomes null.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from synthlake.domain.table import Table
from synthlake.errors import DataError, TooSmallError
from synthlake.privacy.ledger import Releaser

SHARE, MOST_SHARE = 0.03, 0.2  # of the budget, for all columns together; more on a small table

_LOW, _HIGH = r"(0?[1-9]|1[0-2])", r"(1[3-9]|2\d|3[01])"  # what can be a month, and what cannot
_DAY, _YEAR = rf"({_LOW}|{_HIGH})", r"(\d{4}|\d\d)"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"[ T]([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d{1,9})?)?( ?[ap]m)?"
_ZONE = r" ?(z|utc|[-+]\d\d:?\d\d)"
_INTEGER = r"[-+]?(0|[1-9]\d{0,17}|[1-8]\d{18})"
_NUMBER = r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d{1,3})?|inf|infinity)"
_DATES = {
    "date": (
        rf"\d{{4}}[-/.年]{_LOW}[-/.月]{_DAY}日?|{_DAY}[ -]{_MONTH}[ -]{_YEAR}"
        rf"|{_MONTH} {_DAY},? \d{{4}}"
    ),
    "day_first": rf"{_DAY}\.{_LOW}\.\d{{4}}|{_HIGH}[-/]{_LOW}[-/]{_YEAR}",
    "month_first": rf"{_LOW}[-/]{_HIGH}[-/]{_YEAR}",
    "either_first": rf"{_LOW}[-/]{_LOW}[-/]{_YEAR}",
}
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
    **_DATES,
    **{f"{name}_time": f"({pattern}){_CLOCK}" for name, pattern in _DATES.items()},
    "instant": rf"({_DATES['date']}){_CLOCK}{_ZONE}",
}
_MOMENT = pa.timestamp("us")


def _dated(order: str, *more: str) -> list[str]:
    return [shape + suffix for shape in (order, *more) for suffix in ("", "_time")]


# Each type, from the narrowest, with the shapes that it can hold.
TYPES = {
    "boolean": (pa.bool_(), ["boolean"]),
    "integer": (pa.int64(), ["integer", "grouped", "comma_or_group"]),
    "float": (pa.float64(), ["integer", "point", "point_or_group", "grouped", "comma_or_group"]),
    "float_comma": (pa.float64(), ["integer", "comma", "comma_or_group", "point_or_group"]),
    "date": (pa.date32(), ["date"]),
    "date_day_first": (pa.date32(), ["date", "day_first", "either_first"]),
    "date_month_first": (pa.date32(), ["date", "month_first", "either_first"]),
    "timestamp": (_MOMENT, _dated("date")),
    "timestamp_day_first": (_MOMENT, _dated("day_first", "either_first", "date")),
    "timestamp_month_first": (_MOMENT, _dated("month_first", "either_first", "date")),
    "instant": (pa.timestamp("us", "UTC"), ["instant"]),
    "text": (pa.string(), []),
}


def infer_types(table: Table, ledger: Releaser, given: Mapping[str, str | None]) -> dict[str, str]:
    """A key of TYPES for each column that has none in `given`."""
    names = table.schema.names
    found = {name: kind for name in names if (kind := given.get(name))}
    unknown = [column for column, name in enumerate(names) if name not in found]
    if not unknown:
        return found
    rows, *counted = table.total(partial(_count_shapes, unknown))
    rho = ledger.total * 0.005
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


def parse(table: pa.Table, kinds: Mapping[str, str]) -> pa.Table:
    columns = {}
    for name, text in zip(table.schema.names, table.columns, strict=True):
        coded = text.combine_chunks().dictionary_encode()
        columns[name] = (
            text
            if kinds[name] == "text"
            else _parse(coded.dictionary, kinds[name]).take(coded.indices)
        )
    return pa.table(columns)


def _matches(text: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(text, f"^({pattern})$", ignore_case=True)


def _tidy(text: pa.Array) -> pa.Array:
    """Without padding, and without the marks that a spreadsheet puts around an amount."""
    text = pc.utf8_trim_whitespace(pc.replace_substring(text, "\u00a0", "'"))
    text = pc.utf8_normalize(pc.replace_substring(text, "\u202f", "'"), "NFKC")  # full-width digits
    # A packed date is known from a number only by the time of day after it.
    text = pc.replace_substring_regex(text, r"^([7-9]\d{5} \d+:)", r"19\1")
    text = pc.replace_substring_regex(text, r"^(\d{6} \d+:)", r"20\1")
    text = pc.replace_substring_regex(text, r"^(\d{4})(\d\d)(\d\d)( \d+:)", r"\1-\2-\3\4")
    text = pc.replace_substring_regex(text, r"^([\d.,]+)-$", r"-\1")
    text = pc.replace_substring_regex(text, r"^\(([$€£¥￥]?[\d.,]+)\)$|^−(.*)", r"-\1\2")
    text = pc.replace_substring_regex(text, r"^(-?)[$€£¥￥]\s?([-\d])|(\d)[\s']?[€円]$", r"\1\2\3")
    return pc.replace_substring_regex(text, r"'(\d{3})", r"\1")


def _count_shapes(columns: list[int], batch: pa.RecordBatch) -> list[Any]:
    counted: list[Any] = [len(batch)]
    for column in columns:
        distinct = batch.column(column).drop_null().value_counts()
        text, rows = _tidy(distinct.field("values")), distinct.field("counts").to_numpy()
        counts = []
        for pattern in SHAPES.values():
            matched = _matches(text, pattern).to_numpy(zero_copy_only=False)
            counts.append(rows[matched].sum())
            text, rows = text.filter(~matched), rows[~matched]
        counts[0] += batch.column(column).null_count
        counted.append(np.array([*counts, rows.sum()]))
    return counted


def _choose(name: str, noisy: np.ndarray, sigma: float) -> str:
    shapes = zip([*SHAPES, "text"], noisy, strict=True)
    clear = {shape for shape, count in shapes if count > 4.5 * sigma}
    if not clear and sigma:
        raise TooSmallError(
            f"The file is too small to find the type of {name!r} at this ε. Declare types, "
            "categories and bounds, use fewer columns, or raise ε."
        )
    clear.discard("missing")  # which fits every type
    fitting = [kind for kind, (_, held) in TYPES.items() if clear and clear <= set(held)]
    if not fitting:
        return "text"
    open_order = "_day_first" in fitting[0] and fitting[0].replace("_day_", "_month_") in fitting
    open_comma = "comma_or_group" in clear and "float_comma" in fitting and "float" in fitting
    if open_order or open_comma:
        other = fitting[0].replace("_day_", "_month_") if open_order else "float_comma"
        raise DataError(
            f"Column {name!r} can be read two ways, like "
            f"{'01/02/2024' if open_order else '1,234'}. "
            f"Declare its type as {fitting[0]!r} or {other!r}."
        )
    return fitting[0]


def _parse(text: pa.Array, name: str) -> pa.Array:
    text, (kind, shapes) = _tidy(text), TYPES[name]
    if pa.types.is_temporal(kind):
        text = pc.if_else(_matches(text, "|".join(SHAPES[shape] for shape in shapes)), text, None)
        return _moments(text, "day_first" in name).cast(kind, safe=False)
    if name == "boolean":
        return pc.if_else(_matches(text, SHAPES["boolean"]), pc.utf8_lower(text), None).cast(kind)
    if name == "float_comma":
        text = pc.replace_substring(pc.replace_substring_regex(text, r"\.(\d{3})", r"\1"), ",", ".")
    text = pc.replace_substring_regex(text, r",(\d{3})", r"\1")
    numbers = pc.utf8_ltrim(pc.if_else(_matches(text, _NUMBER), text, None), "+")
    if name != "integer":
        return numbers.cast(kind)
    # Too few fractions to notice through the noise are rounded rather than lost.
    rounded = pc.round(numbers.cast(pa.float64()))
    rounded = pc.if_else(pc.less(pc.abs(rounded), 9e18), rounded, None).cast(kind, safe=False)
    return pc.coalesce(pc.if_else(_matches(numbers, _INTEGER), numbers, None).cast(kind), rounded)


def _moments(text: pa.Array, day_first: bool) -> pa.Array:
    """Every spelling is first put in year, month, day order, so that none is guessed at."""
    order = r"\3-\2-\1" if day_first else r"\3-\1-\2"
    for pattern, replacement in (
        (r"^(\d\d?[-/.]\d\d?[-/.])([0-6]\d)( |T|$)", r"\120\2\3"),
        (r"^(\d\d?[-/.]\d\d?[-/.])([7-9]\d)( |T|$)", r"\119\2\3"),
        (r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4})", order),
        (r"^(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)日?", r"\1-\2-\3"),
    ):
        text = pc.replace_substring_regex(text, pattern, replacement)
    plain = _matches(text, r"\d{4}-[-\d: T.+Z]*")
    read = [
        pd.to_datetime(
            pc.if_else(rows, text, None).to_pandas(), errors="coerce", format=form, utc=True
        )
        for rows, form in ((plain, "ISO8601"), (pc.invert(plain), "mixed"))
    ]
    moments = pc.coalesce(*(pa.array(found).cast(_MOMENT, safe=False) for found in read))
    # pandas 2 ends in the year 2262, and would turn the usual markers into nulls.
    far = pc.if_else(_matches(text, r"(9999-12-31|0001-01-01)( [\d:.]{8,15})?"), text, None)
    return pc.coalesce(moments, far.cast(_MOMENT))
