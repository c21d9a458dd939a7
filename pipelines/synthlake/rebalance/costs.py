"""Cost-sensitive learning: leave the rows alone, and change what a mistake weighs."""

from typing import Any

import numpy as np
import pandas as pd

from synthlake.errors import ConfigError


def class_weights(labels: Any) -> dict[Any, float]:
    """Weights under which every class counts the same, for a `class_weight` parameter."""
    counts = pd.Series(labels).value_counts()
    counts = counts[counts > 0]
    return dict((counts.sum() / len(counts) / counts).to_dict())


def cost_threshold(costs: Any) -> float:
    """The probability above which flagging a row is the cheaper choice (Elkan 2001).

    `costs[actual][predicted]`, with the rare class second: [[0, false alarm], [miss, 0]].
    """
    matrix = np.asarray(costs, float)
    if matrix.shape == (2, 2):
        alarm, miss = matrix[0, 1] - matrix[0, 0], matrix[1, 0] - matrix[1, 1]
        if 0 < alarm < np.inf and 0 < miss < np.inf:
            return float(alarm / (alarm + miss))
    raise ConfigError("Give a 2 × 2 cost matrix in which each mistake costs more than being right.")
