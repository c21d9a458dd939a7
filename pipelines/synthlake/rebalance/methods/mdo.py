"""MDO (Abdi and Hashemi 2016): at its seed's Mahalanobis distance from the mean of the seeds.

Seeds are the rows whose neighbours are mostly of their class, weighted by how many.
"""

from functools import partial

import numpy as np

from synthlake.rebalance.building import Placements
from synthlake.rebalance.minority import Draw, MinorityClass, pick

M_NEIGHBOURS, MIN_SAME_CLASS = 10, 5  # a seed has at least half of its neighbours in its class
MIN_SPREAD = 1e-7  # beside the widest axis; a narrower one is only rounding


def plan(minority: MinorityClass) -> Draw:
    """Find the seeds' principal axes, and each seed's Mahalanobis distance along them."""
    same_class, _ = minority.same_class_counts(M_NEIGHBOURS)
    weights = same_class * (same_class >= MIN_SAME_CLASS)
    if np.count_nonzero(weights) < 2:  # one seed has no spread
        weights[:] = 0
    weights = minority.seed_weights(weights, "two rows in a dense region")
    numbers = np.ma.masked_invalid(minority.parents.matrix)
    gaps = (numbers - numbers[weights > 0].mean(0)).filled(0)
    # Standardised first, or a column in small units would be lost beside one in large units.
    units = np.where(gaps.any(0), np.abs(gaps).max(0), 1)
    _, spreads, axes = np.linalg.svd(gaps[weights > 0] / units, full_matrices=False)
    live = spreads > MIN_SPREAD * spreads.max(initial=0)
    radii = np.linalg.norm(gaps / units @ axes[live].T / spreads[live], axis=1)
    return partial(_draw, weights, gaps, radii, spreads[live, None] * axes[live] * units)


def _draw(
    weights: np.ndarray,
    gaps: np.ndarray,
    radii: np.ndarray,
    axes: np.ndarray,
    quantiles: np.ndarray,
    places: np.ndarray,
    rng: np.random.Generator,
) -> Placements:
    seeds = pick(weights, quantiles)
    directions = rng.standard_normal((len(quantiles), len(axes)))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    from_mean = radii[seeds, None] * directions @ axes
    return Placements(seeds, shifts=from_mean - gaps[seeds])
