"""What oversamplers are made of: the minority class, its neighbours, and interpolation."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from synthlake.config import ResampleSettings
from synthlake.distance.neighbours import Nearest, knn_within, nearest
from synthlake.domain.table import Batch
from synthlake.engines.engine import Engine, at_most
from synthlake.errors import DataError, SynthlakeWarning
from synthlake.rebalance.building import Parents, Placements
from synthlake.rebalance.features import Features, Space

MAX_PAIRS = 2e12  # distances in one search: about an hour of one core
MAX_CLUSTERED = 15_000  # rows; agglomerative clustering holds every distance
SCALE_ROWS = 60_000  # of the other classes, which is plenty to find each column's scale

# What an oversampler's `plan` returns. For each new row of a chunk it is given a quantile, and the
# row's place among all the new rows. The quantiles are spread evenly from 0 to 1, so that seeds are
# used in their exact proportions.
Draw = Callable[[np.ndarray, np.ndarray, np.random.Generator], Placements]


@dataclass(frozen=True)
class MinorityClass:
    """One class to be oversampled. The other classes are read only if a method asks."""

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
        """Its rows in the form that new rows are built from."""
        return Parents.of(self.rows, self.features)

    @cached_property
    def points(self) -> np.ndarray:
        """Its rows as points, scaled by the class itself."""
        return self.features.space(self.rows).points(self.rows)

    @cached_property
    def k(self) -> int:
        """The number of nearest neighbours, lowered with a warning if the class is too small."""
        if self.settings.k >= len(self):
            self.warn(f"has only {len(self)} rows, so k is lowered to {len(self) - 1}")
        return min(self.settings.k, len(self) - 1)

    def neighbours(self, k: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Distances to, and numbers of, each row's k nearest neighbours in the class."""
        require_searchable(len(self), len(self), self.settings.method)
        return knn_within(self.points, k or self.k)

    def same_class_counts(self, m: int) -> tuple[np.ndarray, np.ndarray]:
        """How many of each row's `m` nearest neighbours in the whole table are of its class.

        Also returns its k nearest neighbours within the class, which the same search finds.
        """
        require_searchable(len(self), len(self) + self.other_count, self.settings.method)
        others, space = self.others_and_space()
        points = space.points(self.rows)
        to_own, neighbours = knn_within(points, min(max(m, self.k), len(self) - 1))
        to_others = others.total(partial(_nearest_others, space, points, m)).distances
        # Its jth nearest in the class is among the m unless m - j + 1 other rows are nearer.
        to_own = to_own[:, :m]
        to_beat = to_others[:, ::-1][:, : to_own.shape[1]]
        return (to_own <= to_beat).sum(1), neighbours[:, : self.k]

    def others_and_space(self) -> tuple[Engine, Space]:
        """The other classes, and a space that is scaled by all."""
        others = self.others()
        some = at_most(others, self.other_count, SCALE_ROWS).local().rows
        return others, self.features.space(pa.concat_tables([some, self.rows]))

    def seed_weights(self, weights: np.ndarray, lack: str) -> np.ndarray:
        """The weights or, if all are 0, equal ones and a warning of what the class lacks."""
        if weights.any():
            return weights
        self.warn(f"has no {lack}, so all its rows are seeds, as in 'smote'")
        return np.ones(weights.shape)

    def warn(self, text: str) -> None:
        """Warn the user, with a text that goes on from the class's name."""
        warnings.warn(f"The class {self.label!r} {text}.", SynthlakeWarning, stacklevel=2)


def require_searchable(asking: int, among: int, method: str) -> None:
    """Raise DataError if a neighbour search of this size would take too long."""
    if asking * among > MAX_PAIRS:
        raise DataError(
            f"{method!r} would measure {asking:,} rows against {among:,}, past its limit of "
            f"{MAX_PAIRS:.0e} pairs. Undersample first, or use 'rose' or 'random'."
        )


def distances_within(minority: MinorityClass, points: np.ndarray) -> np.ndarray:
    """Between every two rows of the class, condensed as SciPy's clustering takes them."""
    from scipy.spatial.distance import pdist

    if len(minority) > MAX_CLUSTERED:
        raise DataError(
            f"{minority.settings.method!r} takes up to {MAX_CLUSTERED:,} rows of a class, and "
            f"{minority.label!r} has {len(minority):,}. Use 'smote', or a sample of the table."
        )
    return pdist(points)


def pick(weights: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """The item at each quantile of the weights. One of weight 0 is never picked."""
    cumulative = np.cumsum(weights, dtype=float)
    picked = np.searchsorted(cumulative, quantiles * cumulative[-1], "right")
    return np.minimum(picked, np.flatnonzero(weights)[-1])


@dataclass(frozen=True)
class Interpolation:
    """SMOTE's draw: on lines from each row to its partners. Arrays are rows × partners."""

    partners: np.ndarray
    weights: np.ndarray | float = 1  # how often each line is used
    start: np.ndarray | float = 0  # the stretch of the line that is used
    end: np.ndarray | float = 1

    def __call__(
        self, quantiles: np.ndarray, places: np.ndarray, rng: np.random.Generator
    ) -> Placements:
        shape = self.partners.shape
        lines = pick(np.broadcast_to(self.weights, shape).ravel(), quantiles)
        seeds, ranks = np.divmod(lines, shape[1])
        start, end = (
            np.broadcast_to(limit, shape)[seeds, ranks] if np.ndim(limit) else limit
            for limit in (self.start, self.end)
        )
        gaps = start + (end - start) * rng.random(len(quantiles))
        return Placements(seeds, self.partners[seeds, ranks], gaps)


def _nearest_others(space: Space, points: np.ndarray, size: int, batch: Batch) -> Nearest:
    return nearest(space.points(batch.rows), points, size)
