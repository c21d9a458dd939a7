"""SMOTER (Torgo et al. 2015): SMOTE among the rows whose target is rare, the target included.

On a line, the paper's mean of the two targets by inverse distance is the target interpolated. The
time-series form (Moniz et al. 2017) keeps within each run of rare rows, and of the k nearest in
the run takes the most recent.
"""

import numpy as np

from synthlake.distance.neighbours import knn_within
from synthlake.rebalance.minority import Draw, Interpolation, MinorityClass


def plan(minority: MinorityClass) -> Draw:
    """Lines as in SMOTE or, with a time column, one to each row's latest neighbour in its run."""
    if not minority.settings.time:
        return Interpolation(minority.neighbours()[1])
    times, between = (
        np.asarray(rows[minority.settings.time])
        for rows in (minority.rows, minority.others().select([minority.settings.time]).local().rows)
    )
    order = np.argsort(times, kind="stable")
    runs = np.searchsorted(np.sort(between), times[order])
    partners = np.arange(len(minority))  # a run of one row can only be repeated
    for rows in np.split(order, np.flatnonzero(np.diff(runs)) + 1):
        if len(rows) > 1:
            _, found = knn_within(minority.points[rows], min(minority.settings.k, len(rows) - 1))
            partners[rows] = rows[found.max(1)]
    return Interpolation(partners[:, None])
