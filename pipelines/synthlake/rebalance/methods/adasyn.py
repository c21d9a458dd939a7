"""ADASYN (He et al. 2008): a row seeds in proportion to its neighbours of other classes."""

from synthlake.rebalance.minority import Draw, Interpolation, MinorityClass


def plan(minority: MinorityClass) -> Draw:
    """Lines to the k nearest neighbours, weighted by how many of a row's are of other classes."""
    same_class, partners = minority.same_class_counts(minority.k)
    return Interpolation(
        partners, minority.seed_weights(minority.k - same_class, "row near another class")[:, None]
    )
