"""What the three baseline GANs share: min-max numbers, the plain GAN loss, and no condition."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from synthlake.contract import Encoding, Request, option
from synthlake.domain.layout import Rows
from synthlake.nn.parts import in_blocks, noise
from synthlake.nn.space import Space

NOISE = 64
RATE = 1e-3


@dataclass(frozen=True)
class Options:
    encoding: Encoding = "minmax"
    bins: int = option(16, ge=2, le=128)
    steps: int = option(600, ge=1)
    batch: int = option(128, ge=2)


def layers(*widths: int) -> nn.Sequential:
    pieces = [piece for pair in pairwise(widths) for piece in (nn.Linear(*pair), nn.LeakyReLU(0.2))]
    return nn.Sequential(*pieces[:-1])


def activate(space: Space, out: Tensor) -> Tensor:
    return torch.cat([space.softmax(out[:, : space.codes]), out[:, space.codes :].tanh()], 1)


def critic_loss(real: Tensor, fake: Tensor) -> Tensor:
    return softplus(-real).mean() + softplus(fake).mean()


def sample_vectors(space: Space, make: Callable[[Tensor], Tensor], request: Request) -> Rows:
    def block(_: slice, uniform: Tensor) -> Rows:
        made = make(noise(request, uniform.shape[1], NOISE)).T
        return space.rows(made[: space.codes], made[space.codes :], uniform)

    return in_blocks(request, block)
