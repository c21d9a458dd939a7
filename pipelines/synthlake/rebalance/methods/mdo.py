"""MDO (Abdi and Hashemi 2016): at its seed's Mahalanobis distance from the mean of the seeds.

Seeds are the rows whose neighbours are mostly of their class, weighted by how many.
"""

from functools import partial

import numpy as np

from synthlake.rebalance.building import Moves
from synthlake.rebalance.steps import Draw, Rare, pick

AROUND, FEWEST_ALIKE = 10, 5


def plan(rare: Rare) -> Draw:
    alike, _ = rare.surroundings(AROUND)
    weights = alike * (alike >= FEWEST_ALIKE)
    weights = rare.or_all(weights * (np.count_nonzero(weights) > 1), "two rows in a dense region")
    numbers = np.ma.masked_invalid(rare.parents.matrix)
    gaps = (numbers - numbers[weights > 0].mean(0)).filled(0)
    # Standardised first, or a column in small units would be lost beside one in large units.
    units = np.where(gaps.any(0), np.abs(gaps).max(0), 1)
    _, spreads, axes = np.linalg.svd(gaps[weights > 0] / units, full_matrices=False)
    live = spreads > 1e-7 * spreads.max(initial=0)
    radii = np.linalg.norm(gaps / units @ axes[live].T / spreads[live], axis=1)
    return partial(_draw, weights, gaps, radii, spreads[live, None] * axes[live] * units)


def _draw(
    weights: np.ndarray,
    gaps: np.ndarray,
    radii: np.ndarray,
    axes: np.ndarray,
    evenly: np.ndarray,
    places: np.ndarray,
    rng: np.random.Generator,
) -> Moves:
    seeds, directions = pick(weights, evenly), rng.standard_normal((len(evenly), len(axes)))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return Moves(seeds, shifts=radii[seeds, None] * directions @ axes - gaps[seeds])
