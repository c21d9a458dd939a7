"""Dates that a column holds in another form: as text, as yyyymmdd numbers, or with a time zone.

They are read as plain dates or local times before anything is learned, and written back last.
"""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthlake.columns import types

PACKED = "%Y%m%d"
LOCAL = "local time"  # opening hours and weekdays follow the local clock, through summer time too
DAY_FIRST = ("%d/%m/%Y", "%d-%m-%Y", "%d.%m.%Y")
MONTH_FIRST = ("%m/%d/%Y", "%m-%d-%Y")
DAYS = ("%Y-%m-%d", "%Y/%m/%d", "%Y年%m月%d日", PACKED, *DAY_FIRST, *MONTH_FIRST)
# Where no day passes 12, two of these fit. Either writes back the same text.
FORMATS = (
    *DAYS,
    *(
        day + clock
        for day in DAYS[:2] + DAY_FIRST[:1] + MONTH_FIRST[:1]
        for clock in (" %H:%M:%S", " %H:%M")
    ),
    "%Y-%m-%dT%H:%M:%S",
)
_DATE_LIKE = r"^(\d{8}|\d{1,4}[-/.年]\d\d?[-/.月]\d{1,4}.{0,9})$"
_PACKED_YEARS = 18_000_101, 99_991_231


def formats_for(kind: pa.DataType) -> tuple[str, ...]:
    """The spellings that a column of this type could hold."""
    if types.is_text(kind):
        return FORMATS
    is_wide = kind == pa.float64() or (pa.types.is_integer(kind) and kind.bit_width >= 32)
    return (PACKED,) if is_wide else ()


def read_type(kind: pa.DataType, spelling: str) -> pa.DataType:
    """The type that `read` gives."""
    if spelling == LOCAL:
        return pa.timestamp(kind.unit)
    return pa.timestamp("s") if "%H" in spelling else pa.date32()


def read_schema(schema: pa.Schema, spellings: Mapping[str, str]) -> pa.Schema:
    """The schema with each spelt column in the type that it is read as."""
    return pa.schema(
        field.with_type(read_type(field.type, spellings[field.name]))
        if field.name in spellings
        else field
        for field in schema
    )


def read(column: pa.Array, spelling: str) -> pa.Array:
    """Each value by itself. One that is not a date in this spelling becomes null."""
    if spelling == LOCAL:
        return pc.local_timestamp(column)
    if not types.is_text(column.type):
        return _unpacked(column)
    coded = column.dictionary_encode()
    text = coded.dictionary
    moments = pc.strptime(text, spelling, "s", error_is_null=True)
    # Arrow takes 31 April for 1 May, and `24` for a year, so a date must write back as it was.
    written = pc.strftime(moments, spelling).cast(text.type)
    same = pc.equal(_unpadded(written), _unpadded(text))
    same = pc.and_(same, pc.greater_equal(pc.year(moments), 1000))
    moments = pc.if_else(same, moments, None).cast(read_type(text.type, spelling), safe=False)
    return moments.take(coded.indices)


def written(column: pa.Array, spelling: str, kind: pa.DataType) -> pa.Array:
    """The way back from `read`, to a column of type `kind`."""
    if spelling == LOCAL:
        return pc.assume_timezone(column, kind.tz, ambiguous="earliest", nonexistent="latest")
    coded = column.dictionary_encode()
    text = pc.strftime(coded.dictionary.cast(pa.timestamp("s")), spelling)
    return text.cast(kind).take(coded.indices)


def count_fits(column: pa.Array) -> np.ndarray:
    """For each of `formats_for`, the rows that have it; and then the rows that hold a value."""
    formats = formats_for(column.type)
    filled = len(column) - column.null_count
    if not types.is_text(column.type):
        return np.array([len(column) - _unpacked(column).null_count, filled])
    found = column.drop_null().value_counts()
    found = found.filter(pc.match_substring_regex(found.field("values"), _DATE_LIKE))
    text, rows = found.field("values"), found.field("counts").to_numpy()
    if not len(text):
        return np.r_[np.zeros(len(formats), np.int64), filled]
    valid = [read(text, spelling).is_valid().to_numpy(zero_copy_only=False) for spelling in formats]
    return np.r_[np.array(valid) @ rows, filled]


def _unpadded(text: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(text, r"(^|\D)0(\d)", r"\1\2")


def _unpacked(column: pa.Array) -> pa.Array:
    numbers, _ = types.numbers(column, "number")
    known = (numbers >= _PACKED_YEARS[0]) & (numbers <= _PACKED_YEARS[1])
    if not known.any():
        return pa.nulls(len(column), pa.date32())
    packed = np.where(known, numbers, _PACKED_YEARS[0]).astype(np.int64)
    year, month, day = packed // 10_000, packed // 100 % 100, packed % 100
    start = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    date = start.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    known &= (
        (packed == numbers) & (month >= 1) & (month <= 12) & (date.astype(start.dtype) == start)
    )
    return pa.array(date, mask=~known)
