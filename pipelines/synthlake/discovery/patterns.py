"""From noisy counts to a column's step, and to how often its dates fall on each kind of day."""

import numpy as np

CLEAR = 3.5  # standard deviations
# The share of all days that are of each kind, in the order of `columns.patterns`.
WEEK = np.full(7, 1 / 7)
MONTH = np.array([365.25 - 24, 12, 12]) / 365.25


def common_step(noisy: np.ndarray, sigma: float, steps: np.ndarray) -> int:
    """The largest step that no clear number of values lacks. `noisy` is by largest step."""
    for place in range(len(steps) - 1, 0, -1):
        finer, round_ones = noisy[:place], noisy[place:]
        clear = round_ones.sum() > 2 * CLEAR * sigma * np.sqrt(len(round_ones))
        if clear and finer.max() <= CLEAR * sigma and finer.sum() <= CLEAR * sigma * np.sqrt(place):
            return int(steps[place])
    return 1


def day_odds(noisy: np.ndarray, sigma: float, usual: np.ndarray) -> np.ndarray:
    """How much likelier a day of each kind is than `usual` has it; all 1 if that is not clear."""
    expected = usual * max(noisy.sum(), 1)
    if (np.abs(noisy - expected) <= CLEAR * np.sqrt(sigma**2 + expected)).all():
        return np.ones(len(usual))
    is_unclear = noisy <= CLEAR * sigma
    is_absent = is_unclear & (noisy < expected / 2)
    if usual[is_absent].sum() > 0.5:  # the dates keep to special days, so each kind must show
        is_absent = is_unclear
    return np.where(is_absent, 0, noisy.clip(0) / expected)
