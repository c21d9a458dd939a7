"""SMOTE (Chawla et al. 2002): anywhere between a row and one of its k nearest in the class."""

from synthlake.rebalance.minority import Draw, Interpolation, MinorityClass


def plan(minority: MinorityClass) -> Draw:
    """Lines from every row to its k nearest neighbours, all as likely."""
    return Interpolation(minority.neighbours()[1])
