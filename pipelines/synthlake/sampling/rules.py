"""Rules that always hold in the output. They are declared, so they cost no privacy.

Most rows keep them already, from `sampling.laws`. In the others each rule repairs what it can, and
a row that still breaks one is drawn again. As in a SQL check, a rule about a null value holds.
"""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import reduce
from graphlib import CycleError, TopologicalSorter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthlake import config
from synthlake.columns import formulas, types
from synthlake.columns.axis import MAX_PLACES
from synthlake.config.expressions import parse
from synthlake.config.tables import pinned_by
from synthlake.domain.sheet import magnitudes
from synthlake.domain.table import Batch
from synthlake.errors import ConfigError

Columns = dict[str, pa.Array]
EXACT = pa.decimal256(60, 18)  # Spark's 38 digits before the point, with room for sums
HALF_A_PLACE = 0.501  # the most that rounding moves a value, and a hair for the float's own error
BLOCK_PAIRS = 2**22  # of a row and a combination, compared at a time, which bounds memory


@dataclass(frozen=True)
class Rules:
    """A table's declared rules."""

    rules: Sequence[config.Rule]

    def check(self, schema: pa.Schema) -> None:
        """Refuse a rule that does not fit its columns' types, or a circle of computed columns."""
        for rule in self.rules:
            kinds = {types.parts(schema.field(name).type)[0] for name in rule.columns}
            allowed = [{"number"}] if rule.sum or rule.multiple else [{"number"}, {"day"}]
            is_typed = rule.sum or rule.multiple or rule.range or rule.at_most
            if is_typed and kinds not in allowed:
                raise ConfigError(
                    f"A rule cannot compare or add the types of {rule.columns}. Cast them to "
                    "numbers or to dates, or declare the `type` of one that spells dates."
                )
        derived = [rule.columns for rule in self.rules if rule.computed or rule.sum]
        computed = [rule.columns[0] for rule in self.rules if rule.computed]
        if twice := [name for name in computed if sum(d[0] == name for d in derived) > 1]:
            raise ConfigError(f"Two rules give the value of {twice[0]!r}. Keep one.")
        try:
            TopologicalSorter(
                {r.columns[0]: r.columns[1:] for r in self.rules if r.computed}
            ).prepare()
        except CycleError as error:
            circle = " → ".join(error.args[1])
            raise ConfigError(f"The computed columns go round in a circle: {circle}.") from None
        nulls = pa.record_batch([pa.nulls(1, kind) for kind in schema.types], names=schema.names)
        self.apply(nulls, True, np.random.default_rng(0))

    def count_breaches(self, names: Sequence[str], batch: Batch) -> np.ndarray:
        """A batch's rows that break each rule. It is exact, so a private model never has it."""
        columns = dict(zip(names, batch.columns, strict=True))
        return np.array([broken(rule, columns).sum() for rule in self.rules])

    def apply(
        self,
        batch: pa.RecordBatch,
        force: bool,
        rng: np.random.Generator,
        fixed: Sequence[str] = (),
    ) -> pa.RecordBatch:
        """The rows that keep every rule. Dropping those out of range or order distorts least, but
        `force` moves them instead, for when the model seldom makes any other. `fixed` columns are
        under a condition, so a sum is mended elsewhere."""
        if not self.rules:
            return batch
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        pinned = {*fixed, *pinned_by(self.rules)}
        # Sorted, so that the order in which the rules were written does not matter.
        rules = sorted(
            self.rules, key=lambda rule: (bool(rule.sum or rule.computed), rule.model_dump_json())
        )
        for _ in range(len(rules) + 1):
            held = [_holds(rule, columns).fill_null(True) for rule in rules]
            if all(pc.all(rows).as_py() is not False for rows in held):
                break
            for rule in rules:
                _repair(rule, columns, force, pinned, rng)
        held = [_holds(rule, columns).fill_null(True) for rule in rules]
        held += [columns[f.name].is_valid() for f in batch.schema if not f.nullable]
        return pa.record_batch(list(columns.values()), schema=batch.schema).filter(
            reduce(pc.and_, held)
        )


def broken(rule: config.Rule, columns: Mapping[str, pa.Array]) -> np.ndarray:
    """Which rows break a rule."""
    return ~_holds(rule, columns).fill_null(True).to_numpy(zero_copy_only=False)


def _holds(rule: config.Rule, columns: Mapping[str, pa.Array]) -> pa.Array:
    values = [columns[name] for name in rule.columns]
    if rule.when:
        given, follows = (
            formulas.condition(parse(rule.when[part]), columns) for part in ("if", "then")
        )
        return pc.or_kleene(pc.invert(given), follows)
    if rule.computed:
        return _agrees(
            values[0], formulas.computed(parse(rule.computed.expression), columns, values[0].type)
        )
    if rule.at_most and values[0].type != values[1].type and pa.types.is_temporal(values[0].type):
        by_day = pa.date32() in (values[0].type, values[1].type)
        return pa.array(~(magnitudes(values[0], by_day) > magnitudes(values[1], by_day)))
    if rule.range:
        low, high = _limits(rule.range, values[0].type)
        above, below = pc.greater_equal(values[0], low), pc.less_equal(values[0], high)
        return pc.and_(above.fill_null(True), below.fill_null(True))
    if rule.at_most:
        return pc.less_equal(*_widened(values))
    if rule.sum:
        total, *parts = _widened(values)
        return pc.equal(total, _sum(parts))
    if rule.multiple:
        return pc.equal(_rounded(values[0], rule.multiple.of), _widened(values)[0])
    if rule.combinations:
        rows, allowed = _coded(rule.combinations, values)
        return pa.array(np.isin(_keys(rows, allowed), _keys(allowed, allowed)))
    return reduce(pc.and_, [pc.equal(v.is_null(), values[0].is_null()) for v in values])


def _repair(
    rule: config.Rule, columns: Columns, force: bool, pinned: set[str], rng: np.random.Generator
) -> None:
    names = rule.columns
    values = [columns[name] for name in names]
    broken = pc.invert(_holds(rule, columns).fill_null(True))

    def put(name: str, new: pa.Array) -> None:
        columns[name] = pc.if_else(broken, _narrowed(new, columns[name]), columns[name])

    if rule.computed:
        put(names[0], formulas.computed(parse(rule.computed.expression), columns, values[0].type))
    elif rule.when:
        if fixed := _assignment(rule.when["then"], columns):
            put(*fixed)
    elif rule.sum:
        total, *parts = _widened(values)
        free = next((i for i, name in enumerate(names) if name not in pinned), 0)
        rest = [pc.negate(part) for i, part in enumerate(parts, 1) if i != free]
        put(names[free], _sum([total, *rest] if free else parts))
    elif rule.multiple:
        put(names[0], _rounded(values[0], rule.multiple.of))
    elif rule.combinations:
        chosen = _nearest(
            *_coded(rule.combinations, values), broken.to_numpy(zero_copy_only=False), rng
        )
        for name, listed in zip(names, _allowed(rule.combinations, values), strict=True):
            put(name, listed.take(chosen))
    elif rule.null_together:
        if not force:  # the first column decides, where the others have a value to give up
            broken = pc.and_(broken, values[0].is_null())
        for name, value in zip(names, values, strict=True):
            put(name, pa.nulls(len(value), value.type))
    elif rule.range and force:
        low, high = _limits(rule.range, values[0].type)
        under = pc.less(values[0], low).fill_null(False)
        put(names[0], pc.if_else(under, low, high))
    elif rule.at_most and force:
        free = int(names[0] in pinned)
        put(names[free], _widened(values)[1 - free])


def _agrees(column: pa.Array, exact: pa.Array) -> pa.Array:
    """Whether each value is the computed one, rounded to some number of decimal places."""
    if not types.is_fractional(column.type, "number"):
        return pc.equal(column, exact)
    held, wanted = magnitudes(column), magnitudes(exact)
    agrees = np.isnan(held) | np.isnan(wanted) | np.isclose(held, wanted, rtol=1e-7, atol=0)
    with np.errstate(over="ignore", invalid="ignore"):
        for places in range(MAX_PLACES + 1):
            is_round = np.isclose(held, held.round(places), rtol=1e-7, atol=0)
            agrees |= is_round & (np.abs(held - wanted) <= HALF_A_PLACE * 10.0**-places)
    return pa.array(agrees)


def _assignment(condition: str, columns: Columns) -> tuple[str, pa.Array] | None:
    """The column and values that a condition such as `fee == 0` or `closed is null` asks for."""
    match parse(condition).tree:
        case ast.Compare(ast.Name(name), [ast.Eq() | ast.Is()], [ast.Constant(value)]):
            column = columns[name]
            return name, types.typed([value], name, column.type).take(np.zeros(len(column), int))
    return None


def _limits(rule: config.Range, kind: pa.DataType) -> pa.Array:
    return [types.typed([end], rule.column, kind)[0] for end in (rule.min, rule.max)]


def _widened(values: list[pa.Array]) -> list[pa.Array]:
    """In one type that holds them all, and in which whole numbers and money add exactly."""
    if any(pa.types.is_floating(value.type) for value in values):
        kind = values[0].type if len({value.type for value in values}) == 1 else pa.float64()
        return [value.cast(kind, safe=False) for value in values]
    if pa.types.is_temporal(values[0].type):
        return [value.cast(values[0].type, safe=False) for value in values]
    return [value.cast(EXACT, safe=False) for value in values]


def _narrowed(new: pa.Array, old: pa.Array) -> pa.Array:
    """`new` in the type of `old`, whose value stays wherever the new one would overflow."""
    kind = old.type
    if new.type == kind or not (pa.types.is_integer(kind) or pa.types.is_decimal(kind)):
        return new.cast(kind, safe=False)
    axis = types.axis_for(kind, "number", 0)
    whole = pc.trunc(new.cast(pa.float64()))
    fits = pc.and_(pc.greater_equal(whole, float(axis.low)), pc.less_equal(whole, float(axis.high)))
    return pc.coalesce(pc.if_else(fits, new, None).cast(kind, safe=False), old)


def _sum(parts: list[pa.Array]) -> pa.Array:
    return reduce(lambda left, right: pc.add(left, right).cast(left.type), parts)


def _rounded(values: pa.Array, step: Decimal) -> pa.Array:
    (wide,) = _widened([values])
    if wide.type == EXACT:
        return pc.round_to_multiple(wide, pa.scalar(step).cast(EXACT))
    places = max(-int(step.as_tuple().exponent), 0)
    numbers = wide.cast(pa.float64()).to_numpy(zero_copy_only=False)
    rounded = (np.rint(numbers / float(step)) * float(step)).round(places)
    return pa.array(rounded, from_pandas=True).cast(wide.type)


def _allowed(rule: config.Combinations, values: list[pa.Array]) -> list[pa.Array]:
    listed = zip(zip(*rule.allowed, strict=True), rule.columns, values, strict=True)
    return [types.typed(list(given), name, value.type) for given, name, value in listed]


def _coded(rule: config.Combinations, values: list[pa.Array]) -> tuple[np.ndarray, np.ndarray]:
    """The rows and the allowed combinations as numbers; 0 is a value that none of those has."""
    listed = _allowed(rule, values)
    rows, allowed = (
        np.column_stack(
            [
                pc.index_in(a, b).fill_null(-1).to_numpy() + 1
                for a, b in zip(side, listed, strict=True)
            ]
        )
        for side in (values, listed)
    )
    return rows, allowed


def _keys(rows: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    kind = np.dtype((np.void, allowed.itemsize * allowed.shape[1]))
    return np.ascontiguousarray(rows, allowed.dtype).view(kind).ravel()


def _nearest(
    rows: np.ndarray, allowed: np.ndarray, broken: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """For each broken row, an allowed combination that changes fewest of its values."""
    chosen = np.zeros(len(rows), np.int64)
    blocks = broken.sum() * len(allowed) // BLOCK_PAIRS + 1
    for block in np.array_split(np.flatnonzero(broken), blocks):
        agreement = (rows[block, None] == allowed).sum(2)
        chosen[block] = (agreement + rng.random(agreement.shape)).argmax(1)
    return chosen
