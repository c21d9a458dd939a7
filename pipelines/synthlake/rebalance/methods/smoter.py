"""SMOTER (Torgo et al. 2015): SMOTE among the rows whose target is rare, the target included.

On a line, the paper's mean of the two targets by inverse distance is the target interpolated. The
time-series form (Moniz et al. 2017) keeps within each run of rare rows, and of the k nearest in
the run takes the most recent.
"""

import numpy as np

from synthlake.distance.neighbours import among_themselves
from synthlake.rebalance.steps import Draw, Lines, Rare


def plan(rare: Rare) -> Draw:
    if not rare.settings.time:
        return Lines(rare.neighbours()[1])
    times, between = (
        np.asarray(rows[rare.settings.time])
        for rows in (rare.rows, rare.others().select([rare.settings.time]).local().rows)
    )
    order = np.argsort(times, kind="stable")
    runs = np.searchsorted(np.sort(between), times[order])
    partners = np.arange(len(rare))  # a run of one row can only be repeated
    for rows in np.split(order, np.flatnonzero(np.diff(runs)) + 1):
        if len(rows) > 1:
            _, found = among_themselves(rare.points[rows], min(rare.settings.k, len(rows) - 1))
            partners[rows] = rows[found.max(1)]
    return Lines(partners[:, None])
