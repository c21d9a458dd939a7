"""What the domain asks of an engine: passes over rows whose results add up."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, Self

import pyarrow as pa


class Table(Protocol):
    @property
    def schema(self) -> pa.Schema: ...

    def total[T](self, count: Callable[[pa.RecordBatch], T]) -> T:
        """Apply `count` to every batch and `add` the results. Columns go by position."""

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
