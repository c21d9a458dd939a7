"""The options of CTGAN, which can be checked without loading torch."""

from dataclasses import dataclass
from typing import Literal

from synthlake.contract import Encoding, Loss, option


@dataclass(frozen=True)
class Options:
    """What a user may set. The names are saved with a model."""

    encoding: Encoding = "bins"
    bins: int = option(24, ge=2, le=128)
    # The paper's ablations: "frequency" turns training-by-sampling off, "none" the condition too.
    condition: Literal["log_frequency", "frequency", "none"] = "log_frequency"
    loss: Loss = "wasserstein"
    pack: int = option(1, ge=1, le=64)  # rows that the discriminator scores together (PacGAN)
    steps: int = option(6000, ge=1)
    epochs: int | None = option(None, ge=1)  # replaces steps
    batch: int = option(400, ge=1)
    rate: float = option(1e-3, gt=0)  # the generator's learning rate
    critic_rate: float = option(4e-3, gt=0)  # the discriminator's
    penalty: float = option(0.5, ge=0)  # the weight of the gradient penalty; the paper has 10
    hidden: int = option(128, ge=1)
