"""SMOTE (Chawla et al. 2002): anywhere between a row and one of its k nearest in the class."""

from synthlake.rebalance.steps import Draw, Lines, Rare


def plan(rare: Rare) -> Draw:
    return Lines(rare.neighbours()[1])
