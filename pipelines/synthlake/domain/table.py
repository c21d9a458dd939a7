"""What the domain asks of an engine: passes over rows whose results add up."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol, Self

import numpy as np
import pyarrow as pa


@dataclass(frozen=True)
class Batch:
    """Some rows of a table. Its columns are in the schema's order, and go by position."""

    rows: pa.RecordBatch
    units: np.ndarray | None = None  # each row's unit, where rows share units

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def columns(self) -> list[pa.Array]:
        """The rows' columns."""
        return self.rows.columns

    def column(self, place: int) -> pa.Array:
        """The column at a place in the schema."""
        return self.rows.column(place)


class Table(Protocol):
    """A table in either engine."""

    @property
    def schema(self) -> pa.Schema:
        """The columns' names and types."""

    def total[T](self, count: Callable[[Batch], T]) -> T:
        """Apply `count` to every batch and `add` the results."""

    def map[T, R](self, task: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """Run tasks that read no rows, in parallel where the engine can."""

    def split(self, share: float) -> tuple[Self, Self]:
        """The rest, and a part that takes each unit independently with probability `share`.

        The same table splits the same way every time, and a part can be split again.
        """

    def select(self, names: Sequence[str]) -> Self:
        """The same rows, with only these columns."""

    def count(self) -> int:
        """The exact number of rows, which only the ledger may release."""


@dataclass(frozen=True)
class Converted:
    """A table whose columns are made from another's, row by row, in each pass. See `Table`."""

    table: Table
    schema: pa.Schema
    convert: Callable[[Batch], list[pa.Array]]

    def total[T](self, count: Callable[[Batch], T]) -> T:
        return self.table.total(partial(_count_converted, self.convert, count))

    def map[T, R](self, task: Callable[[T], R], items: Sequence[T]) -> list[R]:
        return self.table.map(task, items)

    def split(self, share: float) -> tuple[Self, Self]:
        rest, part = self.table.split(share)
        return replace(self, table=rest), replace(self, table=part)

    def select(self, names: Sequence[str]) -> Self:
        places = list(map(self.schema.get_field_index, names))
        schema = pa.schema(map(self.schema.field, names))
        return replace(self, schema=schema, convert=partial(_selected, self.convert, places))

    def count(self) -> int:
        return self.table.count()


def _count_converted[T](
    convert: Callable[[Batch], list[pa.Array]], count: Callable[[Batch], T], batch: Batch
) -> T:
    columns = convert(batch)
    return count(
        Batch(pa.record_batch(columns, names=list(map(str, range(len(columns))))), batch.units)
    )


def _selected(
    convert: Callable[[Batch], list[pa.Array]], places: list[int], batch: Batch
) -> list[pa.Array]:
    columns = convert(batch)
    return [columns[place] for place in places]


def add(left: Any, right: Any) -> Any:
    """Counts add, sets of values (Arrow arrays) unite, and lists do either item by item."""
    if isinstance(left, list):
        return [add(*pair) for pair in zip(left, right, strict=True)]
    if isinstance(left, pa.Array):
        return pa.concat_arrays([left, right]).unique()
    return left + right
