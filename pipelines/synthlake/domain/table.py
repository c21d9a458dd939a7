"""What the domain asks of an engine: passes over rows whose results add up."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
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
    def schema(self) -> pa.Schema: ...

    def total[T](self, count: Callable[[Batch], T]) -> T:
        """Apply `count` to every batch and `add` the results."""

    def map[T, R](self, task: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """Run tasks that read no rows, in parallel where the engine can."""

    def split(self, share: float) -> tuple[Self, Self]:
        """The rest, and a part that takes each unit independently with probability `share`.

        The same table splits the same way every time, and a part can be split again.
        """

    def select(self, names: Sequence[str]) -> Self: ...

    def count(self) -> int: ...


def add(left: Any, right: Any) -> Any:
    """Counts add, sets of values (Arrow arrays) unite, and lists do either item by item."""
    if isinstance(left, list):
        return [add(*pair) for pair in zip(left, right, strict=True)]
    if isinstance(left, pa.Array):
        return pa.concat_arrays([left, right]).unique()
    return left + right
