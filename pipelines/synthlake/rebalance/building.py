"""New rows from real ones, in the table's own types."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthlake.rebalance.features import Features

MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio, the usual hash multiplier
FILTER_AFTER = (4, 16, 64)  # columns; a look-up costs more than hashing one, so they are spaced out


@dataclass(frozen=True)
class Placements:
    """A new row lies `gaps` of the way from its seed to its partner, or `shifts` from its seed."""

    seeds: np.ndarray
    partners: np.ndarray | None = None
    gaps: np.ndarray | None = None
    shifts: np.ndarray | None = None  # new rows × numbers, in each column's own units


@dataclass(frozen=True)
class NumericColumn:
    """A column of the real rows. Whole types stay integers, so that no digit is lost."""

    kind: pa.DataType
    values: np.ndarray  # a missing one holds the smallest that is not
    known: np.ndarray

    @staticmethod
    def of(column: pa.Array) -> "NumericColumn":
        """From an Arrow column of numbers, decimals, dates or timestamps."""
        plain = column.cast(pa.float64()) if pa.types.is_decimal(column.type) else column
        if pa.types.is_temporal(column.type):
            plain = column.view(pa.int32() if pa.types.is_date32(column.type) else pa.int64())
        values = (plain.fill_null(0) if column.null_count else plain).to_numpy()
        known = np.isfinite(values)
        if column.null_count:
            known &= column.is_valid().to_numpy(zero_copy_only=False)
        if not known.all():
            values = np.where(known, values, values[known].min() if known.any() else 0)
        return NumericColumn(column.type, values, known)

    @cached_property
    def floats(self) -> np.ndarray:
        """The values, with NaN where one is missing."""
        return np.where(self.known, self.values.astype(float), np.nan)

    def between(self, bases: np.ndarray, others: np.ndarray, fractions: np.ndarray) -> np.ndarray:
        """Values that lie these fractions, a half at most, from the base rows to the others."""
        start, shifts = self.floats.take(bases), self.floats.take(others)
        shifts -= start
        shifts *= fractions
        if self.kind == pa.float64() and self.known.all():  # nothing to round, clip or leave out
            return np.add(start, shifts, out=shifts)
        return self.moved(bases, shifts)

    def moved(self, bases: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """The base rows' values plus the shifts, within the class's range. NaN is no shift."""
        start, low, high = self.values[bases], self.values.min(), self.values.max()
        if not self.known.all():
            shifts = np.where(self.known[bases], np.nan_to_num(shifts), 0)
        if start.dtype.kind == "f":
            moved = np.clip(start + shifts, low, high).astype(start.dtype, copy=False)
            if not pa.types.is_decimal(self.kind):
                return moved
            return np.where(shifts == 0, start, moved.round(self.kind.scale))
        floats = self.floats[bases] if self.known.all() else start.astype(float)
        steps = np.rint(np.clip(shifts, float(low) - floats, float(high) - floats))
        return np.clip(start + steps.astype(np.int64).astype(start.dtype), low, high)

    def column(self, real: pa.Array, bases: np.ndarray, moved: np.ndarray) -> pa.Array:
        """The moved values in the real column's Arrow type."""
        made = pa.array(moved)
        if pa.types.is_decimal(self.kind):
            made = pc.cast(made, self.kind, safe=False)
        elif self.known.all():
            return made.view(self.kind)
        # What did not move is the real value, be it null, NaN or a decimal of many digits.
        return pc.if_else(moved == self.values[bases], real.take(bases), made.view(self.kind))


@dataclass(frozen=True)
class Parents:
    """The real rows of a class."""

    rows: pa.RecordBatch
    numbers: dict[int, NumericColumn]  # by column
    codes: dict[int, np.ndarray]  # of the labels

    @staticmethod
    def of(table: pa.Table, features: Features) -> "Parents":
        """Prepare the columns that `features` measures or interpolates."""
        (rows,) = table.combine_chunks().to_batches()
        numbers = {
            i: NumericColumn.of(rows.column(i)) for i in (*features.numbers, *features.unmeasured)
        }
        codes = {
            i: rows.column(i).dictionary_encode(null_encoding="encode").indices.to_numpy()
            for i in features.labels
        }
        return Parents(rows, numbers, codes)

    @property
    def matrix(self) -> np.ndarray:
        """Rows × numbers, with NaN where one is missing."""
        return np.array([n.floats for n in self.numbers.values()]).reshape(-1, len(self.rows)).T

    def build(
        self, placements: Placements, rng: np.random.Generator
    ) -> tuple[pa.RecordBatch, np.ndarray]:
        """The new rows, and which of them equal a real one.

        Labels and nulls all come from the nearer parent, so they agree with each other. In a table
        of labels alone that would only copy, so there each comes from either parent.
        """
        bases = others = placements.seeds
        fractions = np.zeros(len(bases))
        if placements.partners is not None and placements.gaps is not None:
            far = placements.gaps > 0.5
            bases = np.where(far, placements.partners, placements.seeds)
            others = np.where(far, placements.seeds, placements.partners)
            fractions = np.where(far, 1 - placements.gaps, placements.gaps)
        columns, compared = {}, []
        for place, (index, number) in enumerate(self.numbers.items()):
            if placements.shifts is None:
                moved = number.between(bases, others, fractions)
            else:
                moved = number.moved(bases, placements.shifts[:, place])
            columns[index] = number.column(self.rows.column(index), bases, moved)
            compared.append((moved, number.values))
            if not number.known.all():
                compared.append((number.known[bases], number.known))
        for index, codes in self.codes.items():
            donors = bases
            if not self.numbers:
                donors = np.where(rng.random(len(bases)) < fractions, others, bases)
                columns[index] = self.rows.column(index).take(donors)
            compared.append((codes[donors], codes))
        taken = pa.array(bases)
        arrays = [
            columns[i] if i in columns else c.take(taken) for i, c in enumerate(self.rows.columns)
        ]
        copies = _find_copies(compared, len(bases), len(self.rows))
        return pa.record_batch(arrays, schema=self.rows.schema), copies


def _find_copies(compared: list[tuple[np.ndarray, np.ndarray]], made: int, real: int) -> np.ndarray:
    """Which new rows equal a real one, given each column's new and real values.

    A few columns rule most rows out, so the others are hashed only for the rows that are left. For
    65,536 rows of 30 numbers that takes 2 ms, and pandas' row hashes 14 ms, in a SMOTE of 47 ms.
    """
    left, ours, theirs = np.arange(made), np.zeros(made, np.uint64), np.zeros(real, np.uint64)
    for count, (new, old) in enumerate(compared, 1):
        _hash_into(ours, new[left])
        _hash_into(theirs, old)
        if count in (*FILTER_AFTER, len(compared)):
            kept = pc.is_in(pa.array(ours), pa.array(theirs)).to_numpy(zero_copy_only=False)
            left, ours = left[kept], ours[kept]
    return np.bincount(left, minlength=made) > 0


def _hash_into(hashes: np.ndarray, values: np.ndarray) -> None:
    hashes ^= values.view(f"u{values.itemsize}")
    hashes *= MIXER
    hashes ^= hashes >> np.uint64(29)
