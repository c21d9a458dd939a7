"""Conditions on sampled rows: a value, a list of values, a range or null, per column.

They are judged from the model alone, so they spend no privacy.
"""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthlake.columns import spellings, types
from synthlake.config.tables import pinned_by
from synthlake.domain.domain import Domain
from synthlake.domain.features import OTHER, Feature, Labels, Numbers
from synthlake.domain.laws import Derivation, Gap, Law
from synthlake.domain.modes import Modes
from synthlake.errors import ConfigError, suggest

# A condition on a derived column is met by filtering, if this share of rows meet it.
FILTERED = 0.01


@dataclass(frozen=True)
class Test:
    """One column's condition: closed ranges (a value is a range of one), and perhaps null."""

    column: int
    low: pa.Array  # null stands for no limit
    high: pa.Array
    null: bool
    negated: bool = False

    def passes(self, values: pa.Array) -> pa.Array:
        """Whether each value meets the condition."""
        if self.low.equals(self.high) and not self.low.null_count:
            passed = pc.is_in(values, self.low)
        else:
            above = pc.greater_equal(values, self.low[0]).fill_null(True)
            passed = pc.and_(above, pc.less_equal(values, self.high[0]).fill_null(True))
        passed = pc.if_else(values.is_null(), self.null, passed)
        return pc.invert(passed) if self.negated else passed


@dataclass(frozen=True)
class AnyBut:
    """The condition of the rows that `shares` leaves over."""

    values: list[Any]


@dataclass(frozen=True)
class Conditions:
    """All the conditions on some rows, and what they leave of the domain."""

    tests: tuple[Test, ...]
    narrowed: Domain  # the same codes, with only the cells that pass
    wanted: np.ndarray | None  # flat: the share of each code that passes, scaled to a top of 1

    @staticmethod
    def parse(domain: Domain, where: Mapping[str, Any]) -> "Conditions":
        """Raises ConfigError for a condition that the model cannot meet."""
        layout = domain.layout
        tests, features, wanted = [], list(domain.features), np.ones(layout.width)
        seldom: set[str] = set()
        for name, asked in where.items():
            if name not in domain.schema.names:
                hint = suggest(str(name), domain.schema.names)
                raise ConfigError(f"The model has no column {name!r} to set a condition on. {hint}")
            if name in domain.replaced:
                raise ConfigError(
                    f"{name!r} is filled with made-up values, so it takes no condition."
                )
            tests.append(_test(domain, name, asked))
            index = domain.features_of(name)[0]
            whole = features[index]
            part = _narrow(whole, tests[-1])
            if not part.weights.any():
                said = f"none of {asked.values!r}" if isinstance(asked, AnyBut) else repr(asked)
                raise ConfigError(
                    f"The model makes no row where {name!r} is {said}. {_hint(whole)}"
                )
            if part.weights.sum() < FILTERED * whole.weights.sum():
                seldom.add(name)
            if not isinstance(whole, Modes):  # a mode's value is known only once it is decoded
                share = np.bincount(part.codes, part.weights, whole.size) / whole.counts
                features[index], wanted[layout.span(index)] = part, share / share.max()
        narrowed = replace(domain, features=tuple(features), laws=_turned(domain, seldom, where))
        return Conditions(tuple(tests), narrowed, wanted if tests else None)

    @property
    def columns(self) -> list[str]:
        """The names of the columns that have a condition."""
        return [self.narrowed.schema.names[test.column] for test in self.tests]

    def passing(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """The rows that meet every condition."""
        passed = [test.passes(batch.column(test.column)) for test in self.tests]
        return batch.filter(reduce(pc.and_, passed)) if passed else batch


def _turned(domain: Domain, seldom: set[str], where: Mapping[str, Any]) -> tuple[Law, ...]:
    """The laws, where a derived column that would seldom meet its condition is drawn instead."""
    derivations = [law for law in domain.laws if isinstance(law, Derivation)]
    pinned = pinned_by(domain.rules)
    taken = {*where, *pinned, domain.target, *(law.column for law in derivations)}
    laws = []
    for law in domain.laws:
        if isinstance(law, Derivation) and law.column in seldom:
            inputs = {name for other in derivations if other is not law for name in other.inputs}
            kinds = {domain.plain.field(name).type for name in (law.column, law.inputs[0])}
            ways = law.turned() if not isinstance(law, Gap) or len(kinds) == 1 else []
            law = next((way for way in ways if way.column not in taken | inputs), law)
        laws.append(law)
    return tuple(laws)


def strata(
    domain: Domain, where: Mapping[str, Any], shares: Mapping[str, Mapping[Any, float]]
) -> list[tuple[float, Conditions]]:
    """Conditions with the share of the rows that each gets. Set columns cross independently."""
    choices = []
    for name, listed in shares.items():
        if name in where:
            raise ConfigError(f"{name!r} has both a condition and shares. Keep one.")
        if (
            not isinstance(listed, Mapping)
            or not all(0 <= s <= 1 for s in listed.values())
            or sum(listed.values()) > 1 + 1e-9
        ):
            raise ConfigError(
                f"Give {name!r} a share from 0 to 1 for each value, adding to at most 1."
            )
        named = [(share, name, value) for value, share in listed.items()]
        rest = (1 - sum(listed.values()), name, AnyBut(list(listed)))
        choices.append([choice for choice in (*named, rest) if choice[0] > 1e-9])
    return [
        (
            math.prod(share for share, _, _ in picked),
            Conditions.parse(domain, {**where, **{name: value for _, name, value in picked}}),
        )
        for picked in product(*choices)
    ]


def _typed(domain: Domain, name: str, values: list[Any]) -> pa.Array:
    """A date can be given in its column's own spelling, or as any other date is."""
    kind, spelling = domain.schema.field(name).type, domain.spellings.get(name)
    if not spelling:
        return types.typed(values, name, kind)
    with suppress(ConfigError):
        found = spellings.read(types.typed(values, name, kind), spelling)
        if found.null_count == values.count(None):
            return found
    return types.typed(values, name, domain.plain.field(name).type)


def _test(domain: Domain, name: str, asked: Any) -> Test:
    column = domain.schema.get_field_index(name)
    if isinstance(asked, AnyBut):
        return replace(_test(domain, name, asked.values), negated=True)
    if isinstance(asked, Mapping):
        if not asked or set(asked) - {"min", "max"}:
            raise ConfigError(f"Write the range for {name!r} with the keys 'min' and 'max'.")
        low, high = (_typed(domain, name, [asked.get(end)]) for end in ("min", "max"))
        return Test(column, low, high, False)
    listed = list(asked) if isinstance(asked, list | tuple | set | range) else [asked]
    values = _typed(domain, name, [value for value in listed if value is not None]).unique().sort()
    return Test(column, values, values, None in listed)


def _narrow(feature: Feature, test: Test) -> Feature:
    null = feature.weights[-1] * (test.null != test.negated)
    if isinstance(feature, Labels):
        passed = test.passes(feature.labels[:-1]).to_numpy(zero_copy_only=False)
        return replace(feature, weights=np.r_[feature.weights[:-1] * passed, null])
    assert isinstance(feature, Numbers)
    first = _ticks(feature, test.low, feature.axis.low)
    last = _ticks(feature, test.high, feature.axis.high)
    if test.negated:  # a wider cell keeps its other values, and the rest are filtered out later
        excluded = (
            (feature.low == feature.high) & np.isin(feature.low, first) & (feature.part != "day")
        )
        return replace(feature, weights=np.r_[feature.weights[:-1] * ~np.r_[excluded, False], null])
    low = np.maximum(feature.low[:, None], first)
    high = np.minimum(feature.high[:, None], last)
    cell, _ = inside = np.nonzero(low <= high)
    low, high = low[inside], high[inside]
    weights = feature.weights[cell] * (high - low + 1.0) / (feature.high - feature.low + 1.0)[cell]
    codes = np.r_[feature.codes[cell], feature.codes[-2:]]
    return replace(feature, low=low, high=high, weights=np.r_[weights, 0, null], codes=codes)


def _ticks(feature: Numbers, limits: pa.Array, unlimited: int) -> np.ndarray:
    numbers, absent = types.numbers(limits, feature.part)
    # Not clamped to the axis, or a value beyond declared bounds would pass for the bound.
    free = replace(feature.axis, low=-(2**63), high=2**63 - 1)
    return np.where(absent, unlimited, free.ticks(numbers))


def _hint(feature: Feature) -> str:
    if isinstance(feature, Labels):
        known = [str(value) for value in feature.values.to_pylist()]
        return suggest("", known + [OTHER] * bool(feature.weights[-2]))
    return "Widen the condition, or declare the column's bounds and fit again."
