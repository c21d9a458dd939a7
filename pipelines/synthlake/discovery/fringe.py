"""The few rows above a count that is nearly always one number, such as liens or late payments.

Noise can hide 1% of a small table, and the column would then come out constant. Declared bounds
say that higher numbers exist, so they need no threshold and get their best estimate instead.
"""

from statistics import NormalDist

import numpy as np

from synthlake.discovery.histogram import Histogram
from synthlake.discovery.ranges import Ranges

# The shares of those rows at 1, 2 and 3 above the usual number. Rare counts fall off about so fast.
SHARES = np.array([0.75, 0.19, 0.06])
WIDEST = 200  # ticks above the usual number; wider bounds are an amount's, which has no such shape
PRIOR_NOISES = 2.5  # the rows expected beforehand, in deviations; many more would have shown
FEWEST_NOISES = -5  # an estimate further below zero is taken to be this, which keeps it finite


def with_fringe(ranges: Ranges, cells: Histogram) -> Ranges:
    """A bounded whole number's ranges, with some rows above them if they are a single value."""
    usual = ranges.low[:1]
    if len(ranges.low) != 1 or usual != ranges.high or not 0 < cells.end - int(usual[0]) <= WIDEST:
        return ranges
    ticks = np.arange(usual[0] + 1, min(usual[0] + len(SHARES), cells.end) + 1)
    shares = SHARES[: len(ticks)] / SHARES[: len(ticks)].sum()
    of_cell = np.bincount(cells.cell_of(ticks), shares, len(cells.starts))
    precision = of_cell @ (of_cell / cells.noise**2)
    rows, noise = cells.mass @ (of_cell / cells.noise**2) / precision, precision**-0.5
    # The posterior mean under an exponential prior, which is that of a shifted, truncated normal.
    score, normal = max(rows / noise - 1 / PRIOR_NOISES, FEWEST_NOISES), NormalDist()
    rows = noise * (score + normal.pdf(score) / normal.cdf(score))
    return Ranges.joined([ranges, Ranges(ticks, ticks, rows * shares, noise * shares)])
