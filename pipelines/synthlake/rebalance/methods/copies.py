"""Random oversampling: each real row is repeated about equally often."""

import numpy as np

from synthlake.rebalance.steps import Draw, Lines, Rare


def plan(rare: Rare) -> Draw:
    return Lines(np.arange(len(rare))[:, None])
