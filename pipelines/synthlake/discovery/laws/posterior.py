"""How many real rows probably lie in cells that noise cannot tell from empty, by empirical Bayes.

A cell is taken to hold some ratio of the rows that independence would give it. How often each
ratio occurs is estimated from all cells together, and then within each pair of columns: a pair
with many empty cells probably has another.
"""

import numpy as np

RATIOS = np.r_[0, np.geomspace(0.005, 1.3, 15)]
SPREAD = 0.2  # of a count about its ratio's, since the true ratio lies between two of the grid
STEPS = 30  # of expectation-maximisation; more would fit the noise
BORROWED = 4  # cells' worth of say that all pairs together have in each pair's own prior
# Noise cannot tell an empty set from one of thirty rows, and many such sets would add up.
ALL_EXCEPTIONS = 0.05  # their likely rows together, as a share of the table; a row is in several
SMALL_NOISES, LARGE_NOISES = 1.2, 2.3  # the most likely rows in a small set and in a large one
LARGE_RATIO, MOST_RATIO = 0.06, 0.2  # of its usual rows: between those two limits, and ever


def taken_for_empty(
    noisy: np.ndarray, noise: np.ndarray, usual: np.ndarray, pairs: np.ndarray, rows: float
) -> np.ndarray:
    """The sets of cells that rule out fewest real rows for the impossible ones they prevent."""
    likely = likely_rows(noisy, noise, usual, pairs)
    # A model avoids most of a large empty cell by itself, so its size counts by the root.
    order, taken = np.argsort(likely / np.sqrt(usual)), np.zeros(len(usual), bool)
    spared = max(ALL_EXCEPTIONS * rows, 2 * LARGE_NOISES * noise.min())
    taken[order] = np.cumsum(likely[order]) <= spared
    most = np.clip(LARGE_RATIO * usual, SMALL_NOISES * noise, LARGE_NOISES * noise)
    return taken & (likely <= np.minimum(MOST_RATIO * usual, most))


def likely_rows(
    noisy: np.ndarray, noise: np.ndarray, usual: np.ndarray, pairs: np.ndarray
) -> np.ndarray:
    """Each cell's posterior mean. `usual` is its rows under independence, and `pairs` its pair."""
    rows = usual[:, None] * RATIOS
    variance = noise[:, None] ** 2 + (SPREAD * rows) ** 2
    logs = -((noisy[:, None] - rows) ** 2 / variance + np.log(variance)) / 2
    likelihood = np.exp(logs - logs.max(1, keepdims=True))
    common = np.full(len(RATIOS), 1 / len(RATIOS))
    for _ in range(STEPS):
        common = _normalised(_normalised(likelihood * common).sum(0) + 1 / len(RATIOS))
    chances = _normalised(likelihood * common)
    for _ in range(STEPS):
        by_pair = np.zeros((pairs.max() + 1, len(RATIOS)))
        np.add.at(by_pair, pairs, chances)
        # A cell is left out of its own prior, or it would be counted twice.
        chances = _normalised(likelihood * ((by_pair[pairs] - chances).clip(0) + BORROWED * common))
    return (chances * rows).sum(1)


def _normalised(odds: np.ndarray) -> np.ndarray:
    return odds / odds.sum(-1, keepdims=True)
