"""The shape of a tail whose cells are too thin to stand out from the noise one by one.

Past a high enough point, nearly any distribution is close to a generalised Pareto. Its shapes run
from a sharp end, as of dates, through an exponential to a power law, as of payments. Each shape
and scale is weighed by how well it explains the noisy counts, and the tail is their average.
Distances are measured outwards from where the tail starts.
"""

from dataclasses import dataclass

import numpy as np

# -1 is level up to a sharp end, and 0 is exponential. From 1 on, a mean would not exist.
SHAPES = np.array([-1.3, -1.0, -0.75, -0.5, -0.3, -0.15, 0.01, 0.12, 0.25, 0.38, 0.5, 0.65, 0.8])
SHAPE_ODDS = np.array([0.3, 3, 1, 1, 1, 1, 1, 1, 1, 1, 0.8, 0.5, 0.3])  # level columns are common
SHARP = -0.6  # shapes below this end where they still have many rows
# Medians that are tried, as multiples of a first guess: finely near it, to place a sharp end.
MEDIANS = np.unique(np.r_[np.geomspace(1 / 30, 4, 50), np.geomspace(0.5, 2, 110)])
MISFIT = 0.08  # the share by which a real count may differ from the curve, besides the noise
FEWEST_BEYOND = 3  # the tail is cut where fewer real rows than this lie beyond
# How sure that must be. A date too late is plainly wrong, but a tail cut short loses a total.
SURE_IF_SHARP, SURE_IF_SOFT = 0.995, 0.7
# Past the last rows that the counts can see, a tail goes on by at most this share of the range.
STRETCH = 0.6
COUNT_STRETCH = 1.4  # of the tail's own length, where a further whole number may invent a code


@dataclass(frozen=True)
class Counts:
    """Noisy counts of rows between two distances. The ranges may overlap."""

    near: np.ndarray
    far: np.ndarray
    mass: np.ndarray
    noise: np.ndarray


@dataclass(frozen=True)
class Tail:
    """Generalised Pareto curves with their chances. Arrays have one row for each curve."""

    shapes: np.ndarray
    scales: np.ndarray
    rows: np.ndarray  # in the whole curve, some of which may lie past `room`
    chances: np.ndarray
    room: float  # the distance to zero, to a bound or to other rows, which no tail crosses

    @staticmethod
    def fit(counts: Counts, median: float, room: float, is_inward: bool) -> "Tail":
        """`median` is a first guess at the distance within which half of the tail lies."""
        shapes = SHAPES.repeat(len(MEDIANS))[:, None]
        scales = np.tile(median * MEDIANS, len(SHAPES))[:, None] * shapes / (2**shapes - 1)
        shares = _survival(shapes, scales, counts.near) - _survival(shapes, scales, counts.far)
        seen = counts.mass.clip(0)
        precision = 1 / (counts.noise**2 + seen + (MISFIT * seen) ** 2)
        rows = (shares @ (precision * counts.mass) / (shares**2 @ precision + 1e-300)).clip(0)
        misfit = (rows[:, None] * shares - counts.mass) ** 2 @ precision
        odds = SHAPE_ODDS * np.where(is_inward & (SHAPES > 0), 1e-3, 1)  # no long tail ends at zero
        prior = np.outer(odds, np.gradient(np.log(MEDIANS))).ravel()
        chances = prior * np.exp((misfit.min() - misfit) / 2)
        kept = chances > 1e-6 * chances.max()
        chances = chances[kept] / chances[kept].sum()
        return Tail(shapes[kept], scales[kept], rows[kept, None], chances, room)

    def rows_beyond(self, distances: np.ndarray) -> np.ndarray:
        """The expected rows past each distance."""
        return self.chances @ (self.rows * _survival(self.shapes, self.scales, distances))

    @property
    def is_sharp(self) -> bool:
        """Whether the rows probably stop all at once."""
        return bool(self.chances @ (self.shapes.ravel() < SHARP) > 0.5)

    def reach(self, noise: float, extent: float, is_count: bool, is_day: bool = False) -> float:
        """How far the tail goes. Real rows probably lie further still.

        A count has this `noise`, and the other rows take up `extent` before the tail starts.
        Days are cut as if their end were sharp.
        """
        sure = 1 - (SURE_IF_SHARP if is_day or self.is_sharp else SURE_IF_SOFT)
        if self.rows_beyond(np.array([0.9 * self.room]))[0] > 0.03 * self.chances @ self.rows[:, 0]:
            return self.room
        seen = self._distance(noise, 0.3)
        furthest = COUNT_STRETCH * seen if is_count else seen + STRETCH * (extent + seen)
        return min(self._distance(FEWEST_BEYOND, sure), furthest)

    def _distance(self, rows: float, level: float) -> float:
        """A quantile, over the curves, of the distance that has so many rows beyond it."""
        share = np.minimum(rows / (self.rows + 1e-9), 1)
        distances = (self.scales / self.shapes * (share**-self.shapes - 1)).ravel()
        return float(np.quantile(distances, level, weights=self.chances, method="inverted_cdf"))


def _survival(shapes: np.ndarray, scales: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Curves × distances: the share of a generalised Pareto that lies beyond."""
    return np.maximum(1 + shapes * distances / scales, 1e-30) ** (-1 / shapes)
