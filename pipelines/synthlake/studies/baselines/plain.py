"""What the three baseline GANs share: min-max numbers, the plain GAN loss, and no condition."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

from synthlake.contract import Encoding, Request, option
from synthlake.domain.layout import Rows
from synthlake.nn.one_hot import OneHotSpace
from synthlake.nn.sampling import in_blocks, standard_normal

LATENT_DIM = 64  # small, like the networks, so that a benchmark takes minutes
LR = 1e-3  # Adam's default


@dataclass(frozen=True)
class Options:
    """What a user may set for any of the three."""

    encoding: Encoding = "minmax"
    bins: int = option(16, ge=2, le=128)
    steps: int = option(600, ge=1)
    batch: int = option(128, ge=2)


def mlp(*widths: int) -> nn.Sequential:
    """Linear layers of these widths, with a leaky ReLU between them."""
    pieces: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        pieces += [nn.Linear(inputs, outputs), nn.LeakyReLU(0.2)]
    return nn.Sequential(*pieces[:-1])


def activate(space: OneHotSpace, out: Tensor) -> Tensor:
    """A network's output as probabilities for each feature, then offsets from -1 to 1."""
    return torch.cat([space.softmax(out[:, : space.codes]), out[:, space.codes :].tanh()], 1)


def sample_vectors(space: OneHotSpace, make: Callable[[Tensor], Tensor], request: Request) -> Rows:
    """The requested rows, where `make` turns latent vectors into activated output."""

    def block(_: slice, uniform: Tensor) -> Rows:
        made = make(standard_normal(request, uniform.shape[1], LATENT_DIM)).T
        return space.sample(made[: space.codes], made[space.codes :], uniform)

    return in_blocks(request, block)
