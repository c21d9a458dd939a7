"""Safe-Level-SMOTE (Bunkhumpornpat et al. 2009): new rows lie towards the safer end of a line.

A row's safe level is how many of its k nearest are of its class.
"""

import numpy as np

from synthlake.rebalance.minority import Draw, Interpolation, MinorityClass


def plan(minority: MinorityClass) -> Draw:
    """Lines to the k nearest neighbours, each cut to the stretch beside its safer end."""
    levels, partners = minority.same_class_counts(minority.k)
    own, theirs = np.broadcast_arrays(levels[:, None], levels[partners])
    safer = np.maximum(own, theirs)
    stretch = np.where(safer > 0, np.minimum(own, theirs) / safer.clip(1), 1)
    start = np.where(own < theirs, 1 - stretch, 0)
    return Interpolation(
        partners, minority.seed_weights(safer > 0, "row that is safe"), start, start + stretch
    )
