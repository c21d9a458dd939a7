"""Random oversampling: each real row is repeated about equally often."""

import numpy as np

from synthlake.rebalance.minority import Draw, Interpolation, MinorityClass


def plan(minority: MinorityClass) -> Draw:
    """A line from each row to itself."""
    return Interpolation(np.arange(len(minority))[:, None])
