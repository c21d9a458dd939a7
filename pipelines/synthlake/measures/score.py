"""A figure with its 95% interval and its two yardsticks."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

RISK = 0.05  # that an interval misses the true value
Z = 1.96  # standard errors in half of a 95% interval
RESAMPLES = 20  # enough to know a standard error to about a sixth


@dataclass(frozen=True)
class Score:
    """A value with its 95% interval, beside what two baselines score. NaN is undefined."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan
    fresh: float = math.nan  # what real rows that the model never saw score
    independent: float = math.nan  # what the real columns score, each shuffled on its own
    why: str = ""  # why the value is undefined, if it is

    @property
    def defined(self) -> bool:
        """Whether it has a value. If not, `why` says why."""
        return not math.isnan(self.value)

    def beside(self, fresh: float, independent: float) -> Self:
        """The same score with its two baselines filled in."""
        return replace(self, fresh=float(fresh), independent=float(independent))


def around(value: float, error: float, floor: float = 0, ceiling: float = 1) -> Score:
    """A score with a normal interval of this standard error, kept within the limits."""
    value, error = float(value), float(error)
    return Score(value, max(value - Z * error, floor), min(value + Z * error, ceiling))


def share(hits: np.ndarray) -> Score:
    """The mean of these hits, with Wilson's interval."""
    return wilson(hits.sum(), len(hits))


def wilson(hits: float, size: int, z: float = Z) -> Score:
    """A share with Wilson's interval, which holds at 0 and 1 too.

    A tie counts as half of a hit, which SciPy's `binomtest` would refuse.
    """
    if not size:
        return Score(why="there are no rows")
    value, size = float(hits / size), int(size)
    middle = (value + z**2 / (2 * size)) / (1 + z**2 / size)
    half = z * math.sqrt(value * (1 - value) / size + (z / (2 * size)) ** 2) / (1 + z**2 / size)
    low, high = min(middle - half, value), max(middle + half, value)  # in spite of rounding
    return Score(value, max(low, 0), min(high, 1))


def half_interval(figures: Iterable[float]) -> float:
    """Half of the 95% interval of the mean of some repeats, leaving out any that are undefined."""
    from scipy.special import stdtrit

    known = [figure for figure in figures if not math.isnan(figure)]
    if len(known) < 2:
        return math.nan
    return float(
        stdtrit(len(known) - 1, 1 - RISK / 2) * np.std(known, ddof=1) / math.sqrt(len(known))
    )


def bootstrap_error(measure: Callable[[np.ndarray], np.ndarray], size: int) -> np.ndarray:
    """The standard error of what `measure` makes of a set of row numbers."""
    rng = np.random.default_rng(0)
    resampled = [measure(rng.integers(size, size=size)) for _ in range(RESAMPLES)]
    return np.nanstd(resampled, axis=0, ddof=1)


def auc_of(labels: np.ndarray, scores: np.ndarray) -> float:
    """The area under the ROC curve, for boolean labels.

    The bootstrap calls it often. For 13,000 rows it takes 0.5 ms, and scikit-learn's 4.8 ms.
    """
    _, rank = np.unique(scores, return_inverse=True)
    return auc_of_counts(np.bincount(rank, ~labels), np.bincount(rank, labels))


def auc_of_counts(negatives: np.ndarray, positives: np.ndarray) -> float:
    """The AUC from each class's counts in bins of rising score."""
    pairs = negatives.sum() * positives.sum()
    beaten = np.cumsum(negatives) - negatives / 2  # by a positive in each bin; a tie is a half
    return float(positives @ beaten / pairs) if pairs > 0 else math.nan


def auc_score(labels: np.ndarray, scores: np.ndarray) -> Score:
    """An AUC with Hanley and McNeil's interval."""
    area, positives, negatives = auc_of(labels, scores), labels.sum(), (~labels).sum()
    variance = (
        area * (1 - area)
        + (positives - 1) * (area / (2 - area) - area**2)
        + (negatives - 1) * (2 * area**2 / (1 + area) - area**2)
    )
    return around(area, math.sqrt(max(variance, 0) / max(positives * negatives, 1)))
