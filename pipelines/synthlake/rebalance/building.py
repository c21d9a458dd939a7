"""New rows from real ones, in the table's own types."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthlake.rebalance.features import Features

MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Moves:
    """A new row lies `gaps` of the way from its seed to its partner, or `shifts` from its seed."""

    seeds: np.ndarray
    partners: np.ndarray | None = None
    gaps: np.ndarray | None = None
    shifts: np.ndarray | None = None  # new rows × numbers, in each column's own units


@dataclass(frozen=True)
class Number:
    """Whole types stay in integers, so that no digit of a large one is lost."""

    kind: pa.DataType
    values: np.ndarray  # a missing one holds the smallest that is not
    known: np.ndarray

    @staticmethod
    def of(column: pa.Array) -> "Number":
        plain = column.cast(pa.float64()) if pa.types.is_decimal(column.type) else column
        if pa.types.is_temporal(column.type):
            plain = column.view(pa.int32() if pa.types.is_date32(column.type) else pa.int64())
        values = (plain.fill_null(0) if column.null_count else plain).to_numpy()
        known = np.isfinite(values)
        if column.null_count:
            known &= column.is_valid().to_numpy(zero_copy_only=False)
        if not known.all():
            values = np.where(known, values, values[known].min() if known.any() else 0)
        return Number(column.type, values, known)

    @cached_property
    def floats(self) -> np.ndarray:
        return np.where(self.known, self.values.astype(float), np.nan)

    def moved(self, bases: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """Within the range of the class. A shift of NaN is none."""
        start, low, high = self.values[bases], self.values.min(), self.values.max()
        shifts = (
            shifts if self.known.all() else np.where(self.known[bases], np.nan_to_num(shifts), 0)
        )
        if start.dtype.kind == "f":
            moved = np.clip(start + shifts, low, high).astype(start.dtype, copy=False)
            if not pa.types.is_decimal(self.kind):
                return moved
            return np.where(shifts == 0, start, moved.round(self.kind.scale))
        floats = self.floats[bases] if self.known.all() else start.astype(float)
        steps = np.rint(np.clip(shifts, float(low) - floats, float(high) - floats))
        return np.clip(start + steps.astype(np.int64).astype(start.dtype), low, high)

    def column(self, real: pa.Array, bases: np.ndarray, moved: np.ndarray) -> pa.Array:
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
    numbers: dict[int, Number]  # by column
    codes: dict[int, np.ndarray]  # of the labels

    @staticmethod
    def of(table: pa.Table, features: Features) -> "Parents":
        (rows,) = table.combine_chunks().to_batches()
        numbers = {i: Number.of(rows.column(i)) for i in (*features.numbers, *features.unmeasured)}
        codes = {
            i: rows.column(i).dictionary_encode(null_encoding="encode").indices.to_numpy()
            for i in features.labels
        }
        return Parents(rows, numbers, codes)

    @property
    def matrix(self) -> np.ndarray:
        """Rows × numbers, with NaN where one is missing."""
        return np.array([n.floats for n in self.numbers.values()]).reshape(-1, len(self.rows)).T

    def build(self, moves: Moves, rng: np.random.Generator) -> tuple[pa.RecordBatch, np.ndarray]:
        """The new rows, and which of them equal a real one.

        Labels and nulls all come from the nearer parent, so they agree with each other. In a table
        of labels alone that would only copy, so there each comes from either parent.
        """
        bases = others = moves.seeds
        reach = np.zeros(len(bases))
        if moves.partners is not None and moves.gaps is not None:
            far = moves.gaps > 0.5
            bases, others = (
                np.where(far, *pair) for pair in ((moves.partners, bases), (bases, moves.partners))
            )
            reach = np.where(far, 1 - moves.gaps, moves.gaps)
        columns, made, real = (
            {},
            np.zeros(len(bases), np.uint64),
            np.zeros(len(self.rows), np.uint64),
        )
        for index, codes in self.codes.items():
            _stir(real, codes)
            if not self.numbers:
                donors = np.where(rng.random(len(bases)) < reach, others, bases)
                columns[index] = self.rows.column(index).take(donors)
                _stir(made, codes[donors])
        made = real[bases] if self.numbers else made
        for place, (index, number) in enumerate(self.numbers.items()):
            if moves.shifts is None:
                moved = number.moved(bases, reach * (number.floats[others] - number.floats[bases]))
            else:
                moved = number.moved(bases, moves.shifts[:, place])
            columns[index] = number.column(self.rows.column(index), bases, moved)
            _stir(made, moved), _stir(real, number.values)
            if not number.known.all():
                _stir(made, number.known[bases]), _stir(real, number.known)
        taken = pa.array(bases)
        arrays = [
            columns[i] if i in columns else c.take(taken) for i, c in enumerate(self.rows.columns)
        ]
        copies = pc.is_in(pa.array(made), pa.array(real)).to_numpy(zero_copy_only=False)
        return pa.record_batch(arrays, schema=self.rows.schema), copies


def _stir(hashes: np.ndarray, values: np.ndarray) -> np.ndarray:
    hashes ^= values.view(f"u{values.itemsize}")
    hashes *= MIXER
    hashes ^= hashes >> np.uint64(29)
    return hashes
