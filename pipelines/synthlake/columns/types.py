"""Each column type as one or more parts that hold numbers or labels, and the way back."""

from collections.abc import Sequence
from functools import cache
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from synthlake.columns.axis import LARGEST, SATURATED, Axis
from synthlake.errors import ConfigError, DataError

# A timestamp is learned as a day and a time of day, or opening hours would be lost in the bins.
Part = Literal["label", "number", "day", "time"]

DTYPE = b"pandas"  # the key of a field's metadata that holds the name of its pandas dtype
ORDER = b"order"  # and the one that lists an ordered category's labels, as JSON
PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
FIRST_DAY, LAST_DAY = -719_162, 2_932_896  # 0001-01-01 and 9999-12-31


def is_text(kind: pa.DataType) -> bool:
    """Whether a type is one of Arrow's strings."""
    return bool(types.is_string(kind) or types.is_large_string(kind))


def is_categorical(field: pa.Field) -> bool:
    """Whether the column came from a pandas Categorical."""
    return (field.metadata or {}).get(DTYPE) == b"category"


def is_fractional(kind: pa.DataType, part: Part) -> bool:
    """Whether a part can have decimal places."""
    return part == "time" or bool(types.is_floating(kind) or types.is_decimal(kind))


def parts(kind: pa.DataType) -> tuple[Part, ...]:
    """The parts of a type; none if it is not supported."""
    return () if isinstance(kind, pa.BaseExtensionType) else _parts(kind)  # pandas's have no hash


@cache
def _parts(kind: pa.DataType) -> tuple[Part, ...]:
    if is_text(kind) or types.is_boolean(kind):
        return ("label",)
    if types.is_integer(kind) or types.is_decimal128(kind) or kind in (pa.float32(), pa.float64()):
        return ("number",)
    if types.is_date32(kind):
        return ("day",)
    return ("day", "time") if types.is_timestamp(kind) else ()


def require_supported(schema: pa.Schema) -> None:
    """Raise one DataError that lists every column whose type cannot be synthesized."""
    if refused := [f"{field.name!r} ({field.type})" for field in schema if not parts(field.type)]:
        raise DataError(
            f"These columns have types that cannot be synthesized: {', '.join(refused)}. "
            "Flatten or cast them, or leave them out."
        )


def joined(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """As `combine_chunks`, which copies even a single chunk."""
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def numbers(column: pa.Array, part: Part) -> tuple[np.ndarray, np.ndarray]:
    """A part's numbers, and which rows are null. A null row holds 0."""
    kind = column.type
    null = np.zeros(len(column), bool)
    if column.null_count:
        null = column.is_null().to_numpy(zero_copy_only=False)
    if types.is_decimal(kind):
        column = column.cast(pa.float64())
    elif types.is_date32(kind):
        column = column.view(pa.int32())
    elif types.is_timestamp(kind):
        column = column.view(pa.int64())
    values = (column.fill_null(0) if column.null_count else column).to_numpy()
    if types.is_timestamp(kind):
        days, rest = np.divmod(values, 86_400 * PER_SECOND[kind.unit])
        return (days if part == "day" else rest / PER_SECOND[kind.unit]), null
    if values.dtype.kind == "u":
        values = np.minimum(values.astype(np.uint64), np.uint64(LARGEST))
    return (values if values.dtype.kind == "f" else values.astype(np.int64, copy=False)), null


def axis_for(kind: pa.DataType, part: Part, places: int | None) -> Axis:
    """The axis of a part, limited to what its type can hold."""
    if part == "day":
        nanoseconds = types.is_timestamp(kind) and kind.unit == "ns"
        return Axis(0, -106_751, 106_750) if nanoseconds else Axis(0, FIRST_DAY, LAST_DAY)
    if part == "time":
        return Axis(places).within(0, 86_400 - 1 / PER_SECOND[kind.unit])
    if types.is_integer(kind):
        info = np.iinfo(kind.to_pandas_dtype())
        return Axis(0, max(int(info.min), -LARGEST), min(int(info.max), LARGEST))
    if types.is_floating(kind):
        return Axis(None).within(-np.inf, np.inf) if places is None else Axis(places)
    digits = kind.precision - kind.scale
    if places is None and kind.precision > 18:
        limit = 10.0**digits * (1 - 1e-15) - 10.0**-kind.scale
        return Axis(None).within(-limit, limit)
    places = kind.scale if places is None else min(places, kind.scale)
    largest = min(10 ** (digits + places) - 1, LARGEST)
    return Axis(places, -largest, largest)


def column_from(
    kind: pa.DataType, axes: Sequence[Axis], ticks: Sequence[np.ndarray], special: np.ndarray
) -> pa.Array:
    """Build a column from the ticks of its parts. `special` is 1 for NaN and 2 for null."""
    values, null = axes[0].numbers(ticks[0]), special > 0
    if types.is_timestamp(kind):
        unit = PER_SECOND[kind.unit]
        time = np.rint(axes[1].numbers(ticks[1]) * unit).astype(np.int64)
        return pa.array(values * 86_400 * unit + time, mask=null).view(kind)
    if types.is_date32(kind):
        return pa.array(values.astype(np.int32), mask=null).view(kind)
    if types.is_floating(kind):
        if axes[0].places is not None:  # infinities were clamped to the last ticks
            values = np.where(np.abs(ticks[0]) >= SATURATED, np.copysign(np.inf, values), values)
        with np.errstate(over="ignore"):
            floats = np.where(special == 1, np.nan, values).astype(kind.to_pandas_dtype())
        return pa.array(floats, mask=special == 2)
    if types.is_decimal(kind) and axes[0].places is not None:
        whole = pa.array(ticks[0], mask=null).cast(pa.decimal128(38, 0))
        return whole.view(pa.decimal128(38, axes[0].places)).cast(kind)
    if kind == pa.int64():  # the axis stops short of the type's ends, which are common markers
        values = values + (values == LARGEST) - 2 * (values == -LARGEST)
    return pc.cast(pa.array(values, mask=null), kind, safe=False)


def conformed(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """Columns in the schema's types, but for numbers, which keep their own and so their values."""
    columns = {}
    for field, column in zip(schema, rows.columns, strict=True):
        try:
            if column.null_count == len(column):
                column = pa.nulls(len(column), field.type)
            numeric = parts(field.type) == parts(column.type) == ("number",)
            columns[field.name] = column if numeric else column.cast(field.type)
        except pa.ArrowException:
            raise DataError(
                f"Column {field.name!r} is {column.type}, and was {field.type} in fitting. Cast it."
            ) from None
    return pa.table(columns)


def typed(values: list[Any], name: str, kind: pa.DataType) -> pa.Array:
    """A user's values in a column's type. Text is read as that type."""
    try:
        given = pa.array(values)
        if types.is_decimal(kind) or is_text(kind):
            given = given.cast(pa.string())
        if types.is_timestamp(kind) and kind.tz and is_text(given.type):
            given = pa.array([v and _moment(v, kind.tz) for v in values])
        return given.cast(kind)
    except (pa.ArrowException, OverflowError, ValueError):
        raise ConfigError(f"{values!r} does not fit {name!r}, whose type is {kind}.") from None


def _moment(text: str, zone: str) -> Any:
    import pandas as pd

    moment = pd.Timestamp(text)
    return moment if moment.tz else moment.tz_localize(zone)
