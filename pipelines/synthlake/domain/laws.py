"""The laws of a table: what holds in every row, whether it was learned or declared.

A derivation makes one column from others, so no method models that column. A constraint says which
rows can exist. Laws work on columns by name, after dates are read from their spellings.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from synthlake.columns import formulas, types
from synthlake.config.expressions import parse
from synthlake.domain.features import Feature, Labels, Numbers
from synthlake.domain.sheet import Sheet, magnitudes

LARGEST_GAP = 2**62  # so that an anchor plus its gap fits 64 bits


@dataclass(frozen=True, kw_only=True)
class Constraint:
    """A law that some combinations of values break."""

    columns: tuple[str, ...]

    def broken(self, sheet: Sheet) -> np.ndarray:
        """Which rows break it."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class AtMost(Constraint):
    """The first column is at most the second. As in SQL, a null breaks nothing."""

    def __str__(self) -> str:
        return " <= ".join(self.columns)

    def broken(self, sheet: Sheet) -> np.ndarray:
        low, high = map(sheet.numbers, self.columns)
        parts = {len(sheet.features[name]) for name in self.columns}
        # Against a date, a timestamp counts by its day.
        return np.floor(low) > np.floor(high) if len(parts) > 1 else low > high


@dataclass(frozen=True, kw_only=True)
class Never(Constraint):
    """Some states of two columns never meet. A state is a label, null, a number or the rest."""

    left: np.ndarray  # the state of each cell of the first column
    right: np.ndarray
    pairs: np.ndarray  # pairs × 2: the states that never meet

    def __str__(self) -> str:
        return " with ".join(self.columns)

    def broken(self, sheet: Sheet) -> np.ndarray:
        left, right = map(sheet.cells, self.columns)
        return self.banned[self.left[left], self.right[right]]

    @cached_property
    def banned(self) -> np.ndarray:
        """States × states: whether the two never meet."""
        banned = np.zeros((self.left.max() + 1, self.right.max() + 1), bool)
        banned[*self.pairs.T] = True
        return banned


@dataclass(frozen=True, kw_only=True)
class Within(Constraint):
    """A derived number stays within the range that was found or declared for its column."""

    def broken(self, sheet: Sheet) -> np.ndarray:
        (name,) = self.columns
        feature = sheet.features[name][0]
        assert isinstance(feature, Numbers)
        numbers, null = types.numbers(sheet[name], feature.part)
        low, high = feature.axis.numbers(np.r_[feature.low[:1], feature.high[-1:]])
        return np.where(null, not feature.weights[-1], (numbers < low) | (numbers > high))


@dataclass(frozen=True, kw_only=True)
class Derivation:
    """A law that gives one column from others."""

    column: str

    @property
    def inputs(self) -> tuple[str, ...]:
        """The columns that it needs."""
        raise NotImplementedError

    def derive(self, sheet: Sheet) -> pa.Array:
        """The column's values. What `sheet` holds for it only gives its type."""
        raise NotImplementedError

    def turned(self) -> list["Computed | Gap"]:
        """The same law, written to give each of its inputs that it can."""
        return []


@dataclass(frozen=True, kw_only=True)
class Computed(Derivation):
    """A column that is an expression of others, to the decimal places that it was found to have."""

    expression: str

    def __str__(self) -> str:
        return f"{self.column} = {self.expression}".replace("`", "")

    @property
    def inputs(self) -> tuple[str, ...]:
        return parse(self.expression).columns

    def derive(self, sheet: Sheet) -> pa.Array:
        feature, kind = sheet.features[self.column][0], sheet[self.column].type
        places = feature.axis.places if isinstance(feature, Numbers) else None
        return formulas.computed(parse(self.expression), sheet.named(self.inputs), kind, places)

    @property
    def is_sum(self) -> bool:
        """Whether the expression adds up its columns, in the form that a fit writes."""
        return self.expression == " + ".join(f"`{name}`" for name in self.inputs)

    def turned(self) -> list["Computed | Gap"]:
        quoted = [f"`{name}`" for name in self.inputs]
        if self.expression == " - ".join(quoted):
            return [
                Computed(
                    column=self.inputs[0], expression=" + ".join([f"`{self.column}`", *quoted[1:]])
                )
            ]
        if not self.is_sum:
            return []
        return [
            Computed(
                column=name,
                expression=" - ".join([f"`{self.column}`", *(q for q in quoted if q != own)]),
            )
            for name, own in zip(self.inputs, quoted, strict=True)
        ]


@dataclass(frozen=True, kw_only=True)
class Determined(Derivation):
    """A column that is looked up from another, as a county is from a town."""

    key: str
    cells: np.ndarray  # for each cell of the key, the cell of the column

    def __str__(self) -> str:
        return f"{self.key} determines {self.column}"

    @property
    def inputs(self) -> tuple[str, ...]:
        return (self.key,)

    def derive(self, sheet: Sheet) -> pa.Array:
        (feature,), kind = sheet.features[self.column], sheet[self.column].type
        cells = self.cells[sheet.cells(self.key)]
        if isinstance(feature, Labels):
            return feature.labels.take(cells)
        assert isinstance(feature, Numbers)
        ticks = np.r_[feature.low + (feature.high - feature.low) // 2, 0, 0][cells]
        special = np.maximum(cells - len(feature.low) + 1, 0)
        return types.column_from(kind, [feature.axis], [ticks], special)


@dataclass(frozen=True, kw_only=True)
class Gap(Derivation):
    """A column that lies just above or below another, as a shipping date does its order's.

    Methods model the gap in a column of its own, since bins of the two would be far wider than it.
    The gap is a whole number of the column's ticks, so the column keeps its resolution.
    """

    anchor: str
    side: int  # +1 if the column is at least the anchor, and -1 if it is at most

    def __str__(self) -> str:
        return " <= ".join([self.anchor, self.column][:: self.side])

    @property
    def name(self) -> str:
        """Of the column that holds the gap."""
        return f"gap: {self}"

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.anchor, self.name

    def measure(self, sheet: Sheet) -> pa.Array:
        """The gap in real rows. It is 0 where a row breaks the law."""
        own, anchor = sheet[self.column], self._anchor_steps(sheet)
        gaps = self.side * (_steps(own, sheet.features[self.column], np.rint) - anchor)
        return pa.array(gaps.clip(0, LARGEST_GAP), mask=np.isnan(magnitudes(own)))

    def derive(self, sheet: Sheet) -> pa.Array:
        kind, own = sheet[self.column].type, sheet.features[self.column]
        gaps, null = types.numbers(sheet[self.name], "number")
        steps = self._anchor_steps(sheet) + self.side * gaps
        if pa.types.is_timestamp(kind):
            unit, offset = _resolution(kind, own)
            return pa.array(steps * unit + offset, mask=null).view(kind)
        assert isinstance(own[0], Numbers)
        axis = own[0].axis
        ticks = np.clip(steps * own[0].step, axis.low, axis.high)
        return types.column_from(kind, [axis], [ticks], 2 * null)

    def turned(self) -> list["Computed | Gap"]:
        return [Gap(column=self.anchor, anchor=self.column, side=-self.side)]

    def _anchor_steps(self, sheet: Sheet) -> np.ndarray:
        """The nearest of the column's possible values that keeps the law."""
        anchor = sheet[self.anchor]
        return _steps(anchor, sheet.features[self.column], np.ceil if self.side > 0 else np.floor)


Law = AtMost | Never | Computed | Determined | Gap


def following(bounds: Sequence[tuple[str, ...]]) -> set[tuple[str, ...]]:
    """All that follows from orders between pairs of columns."""
    known = set(bounds)
    while more := {(a, d) for a, b in known for c, d in bounds if b == c} - known:
        known |= more
    return known


def _resolution(kind: pa.DataType, features: Sequence[Feature]) -> tuple[int, int]:
    """A timestamp's step, and its time of day if that never changes, in the type's own unit."""
    time, per_second = features[1], types.PER_SECOND[kind.unit]
    assert isinstance(time, Numbers)
    if len(time.low) == 1 and time.low[0] == time.high[0]:
        return 86_400 * per_second, round(float(time.axis.numbers(time.low)[0]) * per_second)
    places = time.axis.places
    return (1 if places is None else max(per_second * time.step // 10**places, 1)), 0


def _steps(values: pa.Array, features: Sequence[Feature], rounded: np.ufunc) -> np.ndarray:
    """Values in whole steps of the column that has these features."""
    own = features[0]
    assert isinstance(own, Numbers)
    if len(features) == 2:  # a gap is only taken between timestamps of one type
        unit, offset = _resolution(values.type, features)
        whole, rest = np.divmod(values.view(pa.int64()).fill_null(0).to_numpy() - offset, unit)
        return (whole + rounded(rest / unit).astype(np.int64)).clip(
            -LARGEST_GAP // 2, LARGEST_GAP // 2
        )
    numbers = np.nan_to_num(magnitudes(values, own.part == "day"))
    scaled = numbers.clip(-1e100, 1e100) * 10 ** (own.axis.places or 0) / own.step
    # Rounded first, or a float's last digit could add a whole step.
    return rounded(scaled.round(6)).clip(-LARGEST_GAP // 2, LARGEST_GAP // 2).astype(np.int64)
