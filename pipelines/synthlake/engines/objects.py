"""A pandas column of Python objects as Arrow.

Arrow would pick the type's digits, width and time zone from the values, so that one row could
change them, or fail on one that does not fit. Here only the values' classes count.
"""

from collections.abc import Callable, Iterable
from datetime import UTC, date, datetime
from decimal import Context, Decimal, localcontext
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

DECIMAL = pa.decimal128(38, 18)  # as Spark types a Python Decimal
_DIGITS = Context(prec=DECIMAL.precision, traps=[])  # gives NaN for what does not fit
_LARGEST = 2**63 - 1


def to_array(series: pd.Series, own_places: bool) -> tuple[pa.Array, bool]:
    """The column, and whether it mixes kinds of number, so that one row may have set its type.

    With `own_places`, decimals get the places of the longest. A number that its type cannot
    hold becomes null. Other mixtures raise Arrow's errors or TypeError.
    """
    values = series.to_numpy()
    if pd.api.types.infer_dtype(values) == "string":
        return _text(values), False
    with localcontext(_DIGITS):  # where a signalling NaN is as quiet as any other
        values = np.where(pd.isna(values), None, values)
    classes = set(map(type, values)) - {type(None)}
    kinds = {
        next((k for k, held in _CLASSES.items() if issubclass(c, held)), object) for c in classes
    }
    if kinds == {datetime}:
        kinds = {UTC if value.tzinfo else datetime for value in values if value is not None}
    if kinds <= {str}:
        return _text(values), False
    if kinds in ({Decimal}, {Decimal, int}):
        return _decimals(values, own_places), len(kinds) > 1
    if kinds == {float, int}:
        return pa.array([v and float(Decimal(str(v))) for v in values], pa.float64()), True
    if len(kinds) > 1:
        raise TypeError
    # Arrow types any other class, such as lists, whose column is refused or left out later.
    kind, convert = _TYPES.get(kinds.pop(), (None, None))
    if convert:
        values = [None if value is None else convert(value) for value in values]
    return pa.array(values, kind), False


def to_series(column: pa.ChunkedArray) -> pd.Series:
    """Python objects again. Decimals lose the places that none of them uses."""
    values = column.to_pylist()
    if column.type == DECIMAL:
        step = _step([value.normalize(_DIGITS) for value in values if value is not None])
        values = [None if value is None else _DIGITS.quantize(value, step) for value in values]
    return pd.Series(values, dtype=object)


def _text(values: Any) -> pa.Array:
    try:
        return pa.array(values, pa.string(), from_pandas=True)
    except UnicodeError:  # half of a character, which Python holds and UTF-8 cannot
        whole = [v.encode(errors="replace") if isinstance(v, str) else None for v in values]
        return pa.array(whole, pa.string())


def _decimals(values: Iterable[Any], own_places: bool) -> pa.Array:
    numbers = [v if v is None or isinstance(v, Decimal) else Decimal(int(v)) for v in values]
    step = Decimal(1).scaleb(-DECIMAL.scale)
    if own_places:
        step = _step([number for number in numbers if number is not None and number.is_finite()])
    rounded = (None if number is None else _DIGITS.quantize(number, step) for number in numbers)
    kind = pa.decimal128(DECIMAL.precision, -step.adjusted())
    return pa.array([None if n is None or n.is_nan() else n for n in rounded], kind)


def _step(numbers: list[Decimal]) -> Decimal:
    """One in the last place that any of the numbers has."""
    last = min((int(number.as_tuple().exponent) for number in numbers), default=0)
    return Decimal(1).scaleb(max(min(last, 0), -DECIMAL.scale))


def _microseconds(moment: datetime) -> int:
    """By arithmetic, since a change of time zone fails at the ends of the calendar."""
    clock = datetime.combine(moment.date(), moment.time()) - datetime(1970, 1, 1)
    return (clock - (moment.utcoffset() or clock * 0)) // datetime.resolution


_CLASSES: dict[Any, Any] = {
    str: str,
    bool: bool | np.bool_,
    int: int | np.integer,
    float: float | np.floating,
    Decimal: Decimal,
    datetime: datetime,  # before date, which it also is
    date: date,
}
_TYPES: dict[Any, tuple[pa.DataType, Callable[[Any], Any] | None]] = {
    bool: (pa.bool_(), None),
    int: (pa.int64(), lambda number: int(number) if abs(int(number)) <= _LARGEST else None),
    float: (pa.float64(), float),
    date: (pa.date32(), None),
    datetime: (pa.timestamp("us"), _microseconds),
    UTC: (pa.timestamp("us", "UTC"), _microseconds),
}
