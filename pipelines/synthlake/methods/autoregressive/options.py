"""The options of the autoregressive network, which can be checked without loading torch."""

from dataclasses import dataclass

import numpy as np

from synthlake.contract import option


@dataclass(frozen=True)
class Options:
    """What a user may set. The names are saved with a model."""

    bins: int = option(32, ge=2, le=128)
    steps: int = option(1200, ge=1)  # at most
    batch: int = option(256, ge=1)
    hidden: int = option(192, ge=1)


@dataclass(frozen=True)
class Structure:
    """The order in which features are made, and which earlier ones each is given."""

    order: np.ndarray  # of the features
    parents: np.ndarray | None = None  # child × parent, in that order; by default all before it
