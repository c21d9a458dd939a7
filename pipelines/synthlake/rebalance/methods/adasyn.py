"""ADASYN (He et al. 2008): a row seeds in proportion to its neighbours of other classes."""

from synthlake.rebalance.steps import Draw, Lines, Rare


def plan(rare: Rare) -> Draw:
    alike, partners = rare.surroundings(rare.k)
    return Lines(partners, rare.or_all(rare.k - alike, "row near another class")[:, None])
