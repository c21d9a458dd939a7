"""ROSE (Menardi and Torelli 2014): a real row plus Gaussian noise of Silverman's bandwidth."""

from functools import partial

import numpy as np

from synthlake.rebalance.building import Moves
from synthlake.rebalance.steps import Draw, Rare


def plan(rare: Rare) -> Draw:
    rows, width = rare.parents.matrix.shape
    spreads = np.ma.masked_invalid(rare.parents.matrix).std(0, ddof=1).filled(0)
    return partial(_draw, rows, spreads * (4 / ((width + 2) * rows)) ** (1 / (width + 4)))


def _draw(
    rows: int, widths: np.ndarray, evenly: np.ndarray, places: np.ndarray, rng: np.random.Generator
) -> Moves:
    shifts = widths[:, None] * rng.standard_normal((len(widths), len(evenly)))
    return Moves((evenly * rows).astype(int).clip(max=rows - 1), shifts=shifts.T)
