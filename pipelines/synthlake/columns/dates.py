"""Dates and times written as text. Each value is read by itself, whatever the others are."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
# The year before the first of each Japanese era, by its name and by its initial.
ERAS = {"明治": 1867, "大正": 1911, "昭和": 1925, "平成": 1988, "令和": 2018}
ERAS |= dict(zip("mtshr", ERAS.values(), strict=True))
# Two-digit years that may as well be births in the 1900s as maturities in the 2000s.
OPEN_YEARS = range(30, 70)

_LOW, _HIGH = r"(0?[1-9]|1[0-2])", r"(1[3-9]|2\d|3[01])"  # what can be a month, and what cannot
_DAY, _YEAR = rf"({_LOW}|{_HIGH})", r"(\d{4}|\d\d)"
_DAY_OR_YEAR = r"(0[1-9]|[12]\d|3[01])"
_MONTH = rf"({'|'.join(MONTHS)})[a-z]*\.?"
_ERA = "|".join(ERAS)
_CLOCK = r"[ T]([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d{1,9})?)?( ?[ap]m)?"
_DATES = {
    "date": (
        rf"(\d{{4}}|'\d\d)[-/.年]{_LOW}[-/.月]{_DAY}日?|{_DAY}[ -]{_MONTH}[ -]{_YEAR}"
        rf"|{_MONTH} {_DAY},? \d{{4}}|({_ERA})[. ]?(\d\d?|元)[/.年] ?{_LOW}[/.月] ?{_DAY}日?"
    ),
    "any_first": rf"(0[1-9]|1[0-2])[-/]{_LOW}[-/]{_DAY_OR_YEAR}",
    "day_or_year_first": rf"{_HIGH}[-/]{_LOW}[-/]{_DAY_OR_YEAR}",
    "day_first": rf"{_DAY}\.{_LOW}\.\d{{4}}|{_HIGH}[-/]{_LOW}[-/]{_YEAR}",
    "month_first": rf"{_LOW}[-/]{_HIGH}[-/]{_YEAR}",
    "either_first": rf"{_LOW}[-/]{_LOW}[-/]{_YEAR}",
    "year_first": rf"\d\d[-/]{_LOW}[-/]{_DAY}",
}
SHAPES = {
    **_DATES,
    **{f"{name}_time": f"({pattern}){_CLOCK}" for name, pattern in _DATES.items()},
    "instant": rf"({_DATES['date']}){_CLOCK} ?(z|utc|[-+]\d\d:?\d\d)",
}
# The shapes that each order can read, by the ending of its types' names.
ORDERS = {
    "": ["date"],
    "_day_first": ["date", "any_first", "day_or_year_first", "day_first", "either_first"],
    "_month_first": ["date", "any_first", "month_first", "either_first"],
    "_year_first": ["date", "any_first", "day_or_year_first", "year_first"],
}
_FIELDS = (
    rf"^(?:(?P<era>{_ERA})[. ]?)?'?(?P<year>\d+|元)[-/.年] ?(?P<month>\d+|[a-z]+)[-/.月] ?"
    r"(?P<day>\d+)日?(?:[ t](?P<hour>\d+):(?P<minute>\d+)(?::(?P<second>[\d.]+))?"
    r"(?: ?(?P<half>[ap])m)?)? ?(?:z|utc|(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d))?$"
)


def moments(text: pa.Array, kind: str, last_year: int | None) -> pa.Array:
    """Timestamps from text that has a shape of the type `kind`, or is null.

    A two-digit year is the latest that is not after `last_year`. A day that no calendar has,
    or whose century is open, becomes null.
    """
    fields = _fields(text, kind)
    year, day, hour = (_numbers(fields[name]) for name in ("year", "day", "hour"))
    short = _has_short_year(fields)
    known = text.is_valid().to_numpy(zero_copy_only=False)
    if last_year is None:
        last_year, known = 2000 + OPEN_YEARS.start, known & ~(short & np.isin(year, OPEN_YEARS))
    year = np.where(short, last_year - (last_year - year) % 100, year)
    year += _looked_up(fields["era"], ERAS)
    months = {f"{n:{form}}": n for n in range(1, 13) for form in ("d", "02d")}
    month = _looked_up(fields["month"], months | {name: n for n, name in enumerate(MONTHS, 1)})
    start = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    date = start.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    known &= (year > 0) & (month > 0) & (date.astype(start.dtype) == start)

    half = _looked_up(fields["half"], {"a": 1, "p": 2})
    hour = np.where((half > 0) & (hour <= 12), hour % 12 + 12 * (half - 1), hour)
    ahead = 60 * _numbers(fields["hours"]) + _numbers(fields["minutes"])
    minutes = 60 * hour + _numbers(fields["minute"])
    minutes -= _looked_up(fields["sign"], {"+": 1, "-": -1}) * ahead
    nanoseconds = np.rint(_numbers(fields["second"], pa.float64()) * 1e9).astype(np.int64)
    clock = (minutes * 60_000_000 + nanoseconds // 1000).astype("timedelta64[us]")
    return pa.array(date + clock, mask=~known)


def has_open_century(text: pa.Array, kind: str) -> np.ndarray:
    """Which of the values that `moments` takes need a `last_year`."""
    fields = _fields(text, kind)
    return _has_short_year(fields) & np.isin(_numbers(fields["year"]), OPEN_YEARS)


def _fields(text: pa.Array, kind: str) -> dict[str, pa.Array]:
    """Every spelling is first put in year, month, day order. A field that is absent is empty."""
    rewrites = [
        (r"^(\d\d?)[ -]([a-z]{3})[a-z]*\.?[ -](\d+)", r"\3-\2-\1"),
        (r"^([a-z]{3})[a-z]*\.? (\d\d?),? (\d+)", r"\3-\1-\2"),
        ("元", "1"),
    ]
    if order := re.search("day|month", kind):
        turned = r"\3-\2-\1" if order[0] == "day" else r"\3-\1-\2"
        rewrites.append((r"^(\d\d?)[-/.](\d\d?)[-/.](\d+)", turned))
    text = pc.ascii_lower(text)
    for pattern, replacement in rewrites:
        text = pc.replace_substring_regex(text, pattern, replacement)
    found = pc.extract_regex(text, _FIELDS)
    return {f.name: part.fill_null("") for f, part in zip(found.type, found.flatten(), strict=True)}


def _has_short_year(fields: dict[str, pa.Array]) -> np.ndarray:
    year, era = (pc.binary_length(fields[name]).to_numpy() for name in ("year", "era"))
    return (year == 2) & (era == 0)


def _numbers(digits: pa.Array, kind: pa.DataType | None = None) -> np.ndarray:
    return pc.ascii_lpad(digits, 1, "0").cast(kind or pa.int64()).to_numpy()


def _looked_up(text: pa.Array, numbers: dict[str, int]) -> np.ndarray:
    """Each value's number, or 0."""
    places = pc.index_in(text, pa.array(list(numbers))).fill_null(len(numbers))
    return np.array([*numbers.values(), 0])[places.to_numpy()]
