"""The options of ADS-GAN, which can be checked without loading torch."""

from dataclasses import dataclass

from synthlake.contract import Encoding, option


@dataclass(frozen=True)
class Options:
    """What a user may set. The names are saved with a model."""

    weight: float = option(0.1, name="lambda", ge=0)
    encoding: Encoding = "bins"
    bins: int = option(24, ge=2, le=128)
    steps: int = option(1500, ge=1)
    batch: int = option(384, ge=1)
    penalty: float = option(0.3, ge=0)  # the weight of the gradient penalty; the paper has 10
    hidden: int = option(128, ge=1)
