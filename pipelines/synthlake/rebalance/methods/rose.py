"""ROSE (Menardi and Torelli 2014): a real row plus Gaussian noise of Silverman's bandwidth."""

from functools import partial

import numpy as np

from synthlake.rebalance.building import Placements
from synthlake.rebalance.minority import Draw, MinorityClass


def plan(minority: MinorityClass) -> Draw:
    """A bandwidth for each numeric column, around seeds that are all as likely."""
    rows, width = minority.parents.matrix.shape
    spreads = np.ma.masked_invalid(minority.parents.matrix).std(0, ddof=1).filled(0)
    silverman = (4 / ((width + 2) * rows)) ** (1 / (width + 4))
    return partial(_draw, rows, spreads * silverman)


def _draw(
    rows: int,
    bandwidths: np.ndarray,
    quantiles: np.ndarray,
    places: np.ndarray,
    rng: np.random.Generator,
) -> Placements:
    shifts = bandwidths[:, None] * rng.standard_normal((len(bandwidths), len(quantiles)))
    seeds = (quantiles * rows).astype(int).clip(max=rows - 1)
    return Placements(seeds, shifts=shifts.T)
