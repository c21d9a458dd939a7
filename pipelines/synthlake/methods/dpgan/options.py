"""The options of DP-GAN, which can be checked without loading torch."""

from dataclasses import dataclass

from synthlake.contract import Encoding, Loss, option


@dataclass(frozen=True)
class Options:
    """What a user may set. The names are saved with a model."""

    encoding: Encoding = "bins"
    bins: int = option(16, ge=2, le=128)
    loss: Loss = "logistic"  # the paper's is wasserstein
    steps: int = option(1500, ge=1)
    batch: int = option(1024, ge=1)  # expected, since batches are Poisson samples
    clip: float = option(1.0, gt=0)  # of each per-sample gradient: Opacus's max_grad_norm
    hidden: int = option(128, ge=1)
    critic_hidden: int = option(32, ge=1)  # the discriminator's
