"""Borderline-SMOTE 1 (Han et al. 2005): seeds are the rows in danger.

At least half of their nearest rows are of other classes, but not all, which would mark noise.
"""

from synthlake.rebalance.minority import Draw, Interpolation, MinorityClass

M_NEIGHBOURS = 10  # that decide whether a row is in danger, as in imbalanced-learn


def plan(minority: MinorityClass) -> Draw:
    """Lines from the rows in danger to their k nearest neighbours in the class."""
    same_class, partners = minority.same_class_counts(M_NEIGHBOURS)
    danger = (same_class > 0) & (same_class <= M_NEIGHBOURS / 2)
    return Interpolation(partners, minority.seed_weights(danger, "row on a border")[:, None])
