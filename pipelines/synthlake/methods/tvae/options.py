"""The options of TVAE, which can be checked without loading torch."""

from dataclasses import dataclass

from synthlake.contract import Encoding, option


@dataclass(frozen=True)
class Options:
    """What a user may set. The names are saved with a model."""

    encoding: Encoding = "bins"
    bins: int = option(32, ge=2, le=128)
    steps: int = option(3000, ge=1)
    epochs: int | None = option(None, ge=1)  # replaces steps
    batch: int = option(256, ge=1)
    rate: float = option(6e-3, gt=0)
    hidden: int = option(128, ge=1)
    clusters: int = option(256, ge=1)  # the components of the prior
    divergence: float = option(0.4, gt=0)  # the KL term's weight; the paper's code has 0.5
