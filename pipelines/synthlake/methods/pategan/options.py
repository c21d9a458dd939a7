"""The options of PATE-GAN, which can be checked without loading torch."""

from dataclasses import dataclass
from typing import Literal

from synthlake.contract import Encoding, option


@dataclass(frozen=True)
class Options:
    """What a user may set. The names are saved with a model."""

    encoding: Encoding = "bins"
    bins: int = option(10, ge=2, le=128)
    # "soft" gives the student the noisy share of votes; the paper's is the noisy "majority".
    votes: Literal["soft", "majority"] = "soft"
    rounds: int = option(80, ge=1)
    queries: int = option(256, ge=1)  # per round and class
    teachers: int | None = option(None, ge=1)  # per class; by default from the noisy row count
    hidden: int = option(128, ge=1)
