"""The options of the autoregressive network, which can be checked without loading torch."""

from dataclasses import dataclass

import numpy as np

from synthlake.contract import option


@dataclass(frozen=True)
class Options:
    bins: int = option(32, ge=2, le=128)
    steps: int = option(1200, ge=1)  # at most
    batch: int = option(256, ge=1)
    hidden: int = option(192, ge=1)


@dataclass(frozen=True)
class Structure:
    order: np.ndarray  # of the features
    parents: np.ndarray | None = None  # child × parent, in that order; by default all before it
