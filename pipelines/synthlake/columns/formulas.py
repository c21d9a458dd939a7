"""The value of a parsed expression in each row, by Arrow's functions.

Numbers are floats. Dates and timestamps are days since 1970, so that a difference is in days. As
in SQL, arithmetic on a null is null, and so is a result that is not finite.
"""

import ast
from collections.abc import Mapping
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthlake.columns import types
from synthlake.config.expressions import Expression
from synthlake.errors import ConfigError

Columns = Mapping[str, pa.Array]
OPERATORS = {
    ast.Add: pc.add,
    ast.Sub: pc.subtract,
    ast.Mult: pc.multiply,
    ast.Div: pc.divide,
    ast.Pow: pc.power,
    ast.USub: pc.negate,
    ast.Not: pc.invert,
    ast.And: pc.and_kleene,
    ast.Or: pc.or_kleene,
    ast.Eq: pc.equal,
    ast.NotEq: pc.not_equal,
    ast.Lt: pc.less,
    ast.LtE: pc.less_equal,
    ast.Gt: pc.greater,
    ast.GtE: pc.greater_equal,
}
FUNCTIONS = {
    "abs": pc.abs,
    "ceil": pc.ceil,
    "exp": pc.exp,
    "floor": pc.floor,
    "log": pc.ln,
    "sqrt": pc.sqrt,
    "max": pc.max_element_wise,
    "min": pc.min_element_wise,
    "coalesce": pc.coalesce,
}


def condition(expression: Expression, columns: Columns) -> pa.Array:
    """True, false or null for each row."""
    found = _evaluated(expression, columns)
    if not pa.types.is_boolean(found.type):
        raise ConfigError(f"{expression.text!r} is not a condition. Compare it with something.")
    return found


def computed(
    expression: Expression, columns: Columns, kind: pa.DataType, places: int | None = None
) -> pa.Array:
    """The values as a column of a type, rounded to `places`. One that does not fit is null."""
    found = _evaluated(expression, columns)
    if pa.types.is_boolean(found.type) and types.parts(kind) == ("number",):
        found = found.cast(pa.float64())
    if types.parts(kind) == ("label",):
        fits = types.is_text(found.type) if types.is_text(kind) else found.type == kind
    else:
        fits = pa.types.is_floating(found.type)
    if not fits:
        raise ConfigError(f"{expression.text!r} does not give a value of type {kind}. Check it.")
    if types.parts(kind) == ("label",):
        return found.cast(kind)
    numbers = found.to_numpy(zero_copy_only=False)
    if pa.types.is_timestamp(kind):
        ticks = np.rint(numbers * 86_400) * types.PER_SECOND[kind.unit]
        null = ~(np.abs(ticks) < 9e18)
        return pa.array(np.where(null, 0, ticks).astype(np.int64), mask=null).view(kind)
    (part,) = types.parts(kind)
    axis = types.axis_for(kind, part, places if types.is_fractional(kind, part) else 0)
    numbers = np.floor(numbers) if part == "day" else numbers
    low, high = axis.numbers(np.array([axis.low, axis.high]))
    null = ~((numbers >= low) & (numbers <= high))
    return types.column_from(kind, [axis], [axis.ticks(np.where(null, 0, numbers))], 2 * null)


def as_operand(column: pa.Array) -> pa.Array:
    """A column as an expression sees it."""
    if types.parts(column.type) == ("label",):
        return column
    if pa.types.is_timestamp(column.type):
        per_day = 86_400.0 * types.PER_SECOND[column.type.unit]
        return pc.divide(column.view(pa.int64()).cast(pa.float64(), safe=False), per_day)
    if pa.types.is_date32(column.type):
        column = column.view(pa.int32())
    return column.cast(pa.float64(), safe=False)


def _evaluated(expression: Expression, columns: Columns) -> pa.Array:
    try:
        found = _value(expression.tree, columns)
    except (pa.ArrowException, TypeError, ValueError, OverflowError):
        # From the types alone: no function here fails on a value.
        raise ConfigError(
            f"{expression.text!r} mixes text, numbers, dates or conditions in a way that cannot "
            "be computed. Check the columns' types."
        ) from None
    return pc.if_else(pc.is_finite(found), found, None) if found.type == pa.float64() else found


def _value(node: ast.expr, columns: Columns) -> Any:
    def value(child: ast.expr) -> Any:
        return _value(child, columns)

    match node:
        case ast.Name(name):
            return as_operand(columns[name])
        case ast.Constant(constant):
            is_number = type(constant) in (int, float)
            return pa.scalar(float(constant) if is_number else constant)  # type: ignore[arg-type]
        case ast.BinOp(left, operator, right):
            return OPERATORS[type(operator)](_number(value(left)), _number(value(right)))
        case ast.UnaryOp(operator, operand):
            return OPERATORS[type(operator)](value(operand))
        case ast.BoolOp(operator, operands):
            return reduce(OPERATORS[type(operator)], map(value, operands))
        case ast.IfExp(test, body, orelse):
            return pc.if_else(pc.fill_null(value(test), False), value(body), value(orelse))
        case ast.Compare(left, operators, others):
            steps = zip(operators, pairwise([left, *others]), strict=True)
            return reduce(pc.and_kleene, (_compared(op, *pair, columns) for op, pair in steps))
        case ast.Call(ast.Name("round"), [number, *places]):
            digits = int(ast.literal_eval(places[0])) if places else 0
            scale = 10.0**digits  # Arrow's own `ndigits` raises where a value would overflow
            rounded = pc.round(
                pc.multiply(value(number), scale), round_mode="half_towards_infinity"
            )
            return pc.divide(rounded, scale)
        case ast.Call(ast.Name(name), arguments):
            return FUNCTIONS[name](*map(value, arguments))
    raise TypeError("a list may only follow `in`")


def _number(operand: Any) -> Any:
    return operand.cast(pa.float64()) if pa.types.is_boolean(operand.type) else operand


def _compared(operator: ast.cmpop, left: ast.expr, right: ast.expr, columns: Columns) -> Any:
    if isinstance(operator, ast.In | ast.NotIn) and isinstance(right, ast.List | ast.Tuple):
        found = reduce(pc.or_kleene, (_compared(ast.Eq(), left, e, columns) for e in right.elts))
        return pc.invert(found) if isinstance(operator, ast.NotIn) else found
    is_null = isinstance(right, ast.Constant) and right.value is None
    if is_null and isinstance(operator, ast.Is | ast.IsNot | ast.Eq | ast.NotEq):
        found = pc.is_null(_value(left, columns), nan_is_null=True)
        return pc.invert(found) if isinstance(operator, ast.IsNot | ast.NotEq) else found
    if type(operator) not in OPERATORS:
        raise TypeError("`is` takes null, and `in` takes a list")
    return OPERATORS[type(operator)](_side(left, right, columns), _side(right, left, columns))


def _side(node: ast.expr, other: ast.expr, columns: Columns) -> Any:
    """Text that is compared with a date column is a date."""
    if (
        isinstance(node, ast.Constant)
        and isinstance(node.value, str)
        and isinstance(other, ast.Name)
    ):
        kind = columns[other.id].type
        if pa.types.is_temporal(kind):
            return as_operand(types.typed([node.value], other.id, kind))[0]
    return _value(node, columns)
