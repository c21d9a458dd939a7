"""Borderline-SMOTE 1 (Han et al. 2005): seeds are the rows in danger.

At least half of their nearest rows are of other classes, but not all, which would mark noise.
"""

from synthlake.rebalance.steps import Draw, Lines, Rare

AROUND = 10


def plan(rare: Rare) -> Draw:
    alike, partners = rare.surroundings(AROUND)
    danger = (alike > 0) & (alike <= AROUND / 2)
    return Lines(partners, rare.or_all(danger, "row on a border")[:, None])
