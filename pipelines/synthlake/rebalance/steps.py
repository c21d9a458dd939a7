"""What oversamplers are made of: a rare class with its neighbours, and ways to draw new rows."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from synthlake.config import ResampleSettings
from synthlake.distance.neighbours import Nearest, among_themselves, nearest
from synthlake.domain.table import Batch
from synthlake.engines.engine import Engine, at_most
from synthlake.errors import DataError, SynthlakeWarning
from synthlake.rebalance.building import Moves, Parents
from synthlake.rebalance.features import Features, Space

MAX_PAIRS = 2e12  # distances in one search: about an hour of one core
MAX_CLUSTERED = 15_000  # rows; agglomerative clustering holds every distance
SCALE_ROWS = 60_000

# Given an even spread of numbers from 0 to 1, one for each new row, and their places in the output.
Draw = Callable[[np.ndarray, np.ndarray, np.random.Generator], Moves]


@dataclass(frozen=True)
class Rare:
    """One class to be grown. Other classes' rows are read only if a method asks about them."""

    label: Any
    rows: pa.Table
    features: Features
    settings: ResampleSettings
    others: Callable[[], Engine]
    other_count: int

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def parents(self) -> Parents:
        return Parents.of(self.rows, self.features)

    @cached_property
    def points(self) -> np.ndarray:
        """Scaled by the class itself."""
        return self.features.space(self.rows).points(self.rows)

    @cached_property
    def k(self) -> int:
        if self.settings.k >= len(self):
            self.warn(f"has only {len(self)} rows, so k is lowered to {len(self) - 1}")
        return min(self.settings.k, len(self) - 1)

    def neighbours(self, k: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Distances to, and numbers of, each row's nearest in the class."""
        require_searchable(len(self), len(self), self.settings.method)
        return among_themselves(self.points, k or self.k)

    def surroundings(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """How many of each row's `size` nearest in the whole table are of its class, and its k
        nearest in the class."""
        require_searchable(len(self), len(self) + self.other_count, self.settings.method)
        others, space = self.beside_others()
        points = space.points(self.rows)
        distances, own = among_themselves(points, min(max(size, self.k), len(self) - 1))
        theirs = others.total(partial(_nearest_others, space, points, size)).distances
        # Its jth nearest in the class is among them unless size - j + 1 others are nearer.
        distances = distances[:, :size]
        return (distances <= theirs[:, ::-1][:, : distances.shape[1]]).sum(1), own[:, : self.k]

    def beside_others(self) -> tuple[Engine, Space]:
        """The other classes, and a space that is scaled by all."""
        others = self.others()
        some = at_most(others, self.other_count, SCALE_ROWS).local().rows
        return others, self.features.space(pa.concat_tables([some, self.rows]))

    def or_all(self, weights: np.ndarray, lack: str) -> np.ndarray:
        """The weights, or equal ones if a method's rule leaves it no seed."""
        if weights.any():
            return weights
        self.warn(f"has no {lack}, so all its rows are seeds, as in 'smote'")
        return np.ones(weights.shape)

    def warn(self, text: str) -> None:
        warnings.warn(f"The class {self.label!r} {text}.", SynthlakeWarning, stacklevel=2)


def require_searchable(asking: int, among: int, method: str) -> None:
    if asking * among > MAX_PAIRS:
        raise DataError(
            f"{method!r} would measure {asking:,} rows against {among:,}, past its limit of "
            f"{MAX_PAIRS:.0e} pairs. Undersample first, or use 'rose' or 'random'."
        )


def distances_within(rare: Rare, points: np.ndarray) -> np.ndarray:
    """Between every two rows of the class, condensed as SciPy's clustering takes them."""
    from scipy.spatial.distance import pdist

    if len(rare) > MAX_CLUSTERED:
        raise DataError(
            f"{rare.settings.method!r} takes up to {MAX_CLUSTERED:,} rows of a class, and "
            f"{rare.label!r} has {len(rare):,}. Use 'smote', or a sample of the table."
        )
    return pdist(points)


def pick(weights: np.ndarray, evenly: np.ndarray) -> np.ndarray:
    """Items in proportion to their weights, with next to no sampling noise."""
    ends = np.cumsum(weights, dtype=float)
    return np.minimum(
        np.searchsorted(ends, evenly * ends[-1], "right"), np.flatnonzero(weights)[-1]
    )


@dataclass(frozen=True)
class Lines:
    """New rows lie on lines from each row to its partners. Arrays are rows × partners."""

    partners: np.ndarray
    weights: np.ndarray | float = 1
    start: np.ndarray | float = 0  # the stretch of the line that is used
    end: np.ndarray | float = 1

    def __call__(self, evenly: np.ndarray, places: np.ndarray, rng: np.random.Generator) -> Moves:
        shape = self.partners.shape
        weights = np.broadcast_to(self.weights, shape)
        line = np.divmod(pick(weights.ravel(), evenly), shape[1])
        start, end = (
            np.broadcast_to(a, shape)[line] if np.ndim(a) else a for a in (self.start, self.end)
        )
        return Moves(line[0], self.partners[line], start + (end - start) * rng.random(len(evenly)))


def _nearest_others(space: Space, points: np.ndarray, size: int, batch: Batch) -> Nearest:
    return nearest(space.points(batch.rows), points, size)
