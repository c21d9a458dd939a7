"""Safe-Level-SMOTE (Bunkhumpornpat et al. 2009): new rows lie towards the safer end of a line.

A row's safe level is how many of its k nearest are of its class.
"""

import numpy as np

from synthlake.rebalance.steps import Draw, Lines, Rare


def plan(rare: Rare) -> Draw:
    levels, partners = rare.surroundings(rare.k)
    own, theirs = np.broadcast_arrays(levels[:, None], levels[partners])
    safer = np.maximum(own, theirs)
    stretch = np.where(safer > 0, np.minimum(own, theirs) / safer.clip(1), 1)
    start = np.where(own < theirs, 1 - stretch, 0)
    return Lines(partners, rare.or_all(safer > 0, "row that is safe"), start, start + stretch)
