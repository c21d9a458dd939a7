"""Tables as matrices, on terms set by a reference table and independent of any model."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthlake.columns import types
from synthlake.discovery import roles
from synthlake.errors import ConfigError

Weighting = Literal["standard", "entropy", "none"] | Mapping[str, float]

CACHE_CELLS = 2**16  # of a block that is worked on at a time, so that it stays in cache
LARGEST = 1e100  # beyond which sums of squares could overflow
OWN_LABELS, SHARED_LABELS = 100, 28  # the commonest have an axis each, and the rest share a few
# A column is an identifier if this share of its first rows, and this many, are distinct.
ID_ROWS, ID_SHARE, ID_VALUES = 5000, 0.8, 50


@dataclass(frozen=True)
class Column:
    """How one column is read as numbers, cut into cells and scaled in a distance."""

    name: str
    kind: pa.DataType
    labels: pa.Array | None  # in order; None for a number
    slots: np.ndarray  # each label's place among the commonest
    known: np.ndarray  # a number's values in the reference
    centre: float
    scale: float  # multiplies the column in a distance

    @cached_property
    def deciles(self) -> np.ndarray:
        """The distinct deciles of a number in the reference."""
        if len(self.known) < 2:
            return self.known
        return np.unique(np.quantile(self.known, np.arange(1, 10) / 10, method="lower"))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"deciles": self.deciles, "known": self.known[:0]}  # tasks get no rows

    @property
    def cell_count(self) -> int:
        """How many different values `cells` can give."""
        if self.labels is None:
            return len(self.deciles) + 2  # missing, and above the last
        return int(self.slots.max(initial=-1)) + 3  # the slots from 0, missing and unknown

    def values(self, array: pa.Array | pa.ChunkedArray) -> np.ndarray:
        """Numbers, or label codes. NaN is a missing value and -1 an unknown label."""
        array = types.joined(array)
        if self.labels is None:
            return _numbers(array)
        codes = pc.index_in(array.cast(self.labels.type), self.labels).fill_null(-1).to_numpy()
        return np.where(array.is_null().to_numpy(zero_copy_only=False), np.nan, codes)

    def shown(self, value: float) -> str:
        """One of `values`, for a reader."""
        if self.labels is not None:
            return str(self.labels[int(value)].as_py())
        if types.parts(self.kind)[0] == "day":
            days = int(np.clip(value, types.FIRST_DAY, types.LAST_DAY))
            return str(date(1970, 1, 1) + timedelta(days))
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"

    def cells(self, values: np.ndarray) -> np.ndarray:
        """The decile or label of each value; 0 is missing, and the last an unknown label."""
        missing = np.isnan(values)
        if self.labels is None:
            return np.where(missing, 0, np.searchsorted(self.deciles, values) + 1)
        slots = np.r_[self.slots + 1, self.cell_count - 1]
        return np.where(missing, 0, slots[np.where(missing, 0, values).astype(int)])


@dataclass(frozen=True)
class View:
    """Reads any table in a reference table's terms.

    In a distance, a standard deviation counts 1 and so does a changed label.
    """

    columns: tuple[Column, ...]

    @staticmethod
    def of(
        reference: pa.Table, weighting: Weighting = "standard", labels: Collection[str] = ()
    ) -> "View":
        """The view of a reference table. Columns named in `labels` count as such whatever their
        type."""
        weighed = set(weighting) if isinstance(weighting, Mapping) else set()
        if unknown := weighed - set(reference.schema.names):
            raise ConfigError(f"The distance weighs {sorted(unknown)}, which are not columns.")
        columns = zip(reference.schema.names, reference.columns, strict=True)
        return View(
            tuple(_column(name, types.joined(c), weighting, name in labels) for name, c in columns)
        )

    def index(self, name: str) -> int:
        """The place of the column of this name."""
        return [column.name for column in self.columns].index(name)

    @property
    def labelled(self) -> np.ndarray:
        """Which columns are categorical."""
        return np.array([column.labels is not None for column in self.columns])

    def matrix(self, rows: pa.Table | pa.RecordBatch) -> np.ndarray:
        """Rows × columns, as `Column.values` gives them. Columns are taken by position."""
        matrix = np.empty((len(rows), len(self.columns)), order="F")
        for index, column in enumerate(self.columns):
            matrix[:, index] = column.values(rows.column(index))
        return matrix

    def cells(self, matrix: np.ndarray) -> np.ndarray:
        """Each value of a matrix as its decile or label, for counting."""
        return np.array([c.cells(matrix[:, i]) for i, c in enumerate(self.columns)]).T

    def points(self, matrix: np.ndarray, without: int | None = None) -> np.ndarray:
        """Numbers first, a missing one at the mean; then labels, one-hot."""
        used = [(i, column) for i, column in enumerate(self.columns) if i != without]
        numbers = [(i, c.centre, c.scale) for i, c in used if c.labels is None]
        labels = [(i, c) for i, c in used if c.labels is not None]
        start = len(numbers)
        points = np.zeros((len(matrix), start + sum(c.cell_count - 2 for _, c in labels)))
        if numbers:
            places, centres, scales = map(np.array, zip(*numbers, strict=True))
            for first in range(0, len(matrix), step := CACHE_CELLS // start + 1):
                block = matrix[first : first + step, places]
                block -= centres
                block *= scales
                block[np.isnan(block)] = 0
                block.clip(-LARGEST, LARGEST, out=block)
                points[first : first + step, :start] = block
        for index, column in labels:
            cells = column.cells(matrix[:, index])
            rows = np.flatnonzero((cells > 0) & (cells < column.cell_count - 1))
            points[rows, start + cells[rows] - 1] = column.scale / np.sqrt(2)  # two axes change
            start += column.cell_count - 2
        return points


def identifiers(rows: pa.Table) -> list[str]:
    """Columns whose values tell rows apart, and so say nothing of how alike two rows are."""
    first = rows.slice(0, ID_ROWS)
    many = max(ID_SHARE * len(first), ID_VALUES)

    def is_identifier(field: pa.Field) -> bool:
        if roles.by_name(field.name, field.type, roles.CERTAIN):
            return True
        likely = types.is_text(field.type) or roles.by_name(field.name, field.type, roles.LIKELY)
        return bool(likely) and len(first[field.name].unique()) > many

    return [field.name for field in rows.schema if is_identifier(field)]


def _numbers(array: pa.Array) -> np.ndarray:
    parts = types.parts(array.type)
    numbers, null = types.numbers(array, parts[0])
    if "time" in parts:
        numbers = numbers + types.numbers(array, "time")[0] / 86_400
    floats = np.add(numbers, 0.0, dtype=float)  # which also turns -0 into 0
    if array.null_count or not np.isfinite(floats).all():
        floats[null | np.isinf(floats)] = np.nan
    return floats.clip(-LARGEST, LARGEST, out=floats)


def _column(name: str, array: pa.Array, weighting: Weighting, is_label: bool) -> Column:
    weight = weighting.get(name, 1.0) if isinstance(weighting, Mapping) else 1.0
    nothing = np.zeros(0, int)
    if is_label or types.parts(array.type) == ("label",):
        found = array.drop_null().value_counts()
        found = found.take(pc.sort_indices(found.field("values")))
        counts = found.field("counts").to_numpy()
        rank = np.argsort(np.argsort(-counts, kind="stable"))
        slots = np.where(rank < OWN_LABELS, rank, OWN_LABELS + (rank - OWN_LABELS) % SHARED_LABELS)
        scale = _inverse_entropy(counts) if weighting == "entropy" else weight
        return Column(name, array.type, found.field("values"), slots, nothing, 0, scale)
    numbers = _numbers(array)
    if (missing := np.isnan(numbers)).any():
        numbers = numbers[~missing]
    if len(numbers) < 2:
        return Column(name, array.type, None, nothing, numbers, 0, 0)
    if weighting == "entropy":  # as in the ADS-GAN paper, with no other scaling
        scale = _inverse_entropy(np.unique(numbers.round(), return_counts=True)[1])
    elif weighting == "none":
        return Column(name, array.type, None, nothing, numbers, np.rint(numbers.mean()), 1)
    else:
        scale = weight / (numbers.std(ddof=1) or 1)
    return Column(name, array.type, None, nothing, numbers, numbers.mean(), scale)


def _inverse_entropy(counts: np.ndarray) -> float:
    """Zero for a constant column, which would otherwise weigh infinitely."""
    shares = counts / counts.sum()
    return float(-1 / (shares @ np.log(shares))) if len(counts) > 1 else 0.0
