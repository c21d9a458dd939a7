"""ADS-GAN's generator, training and sampling."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from synthlake.contract import Request, Training, Weights
from synthlake.domain.layout import Layout, Rows
from synthlake.methods.adsgan.options import Options
from synthlake.nn.adversary import Adversary
from synthlake.nn.feed import windows
from synthlake.nn.generator import NOISE, Generator, harden
from synthlake.nn.parts import Adam, Average, in_blocks, noise, restored
from synthlake.nn.space import Data

FARTHEST = 4.0  # the cap on one squared gap


class Rewriter(nn.Module):
    """A generator that also reads a real row, and starts out by keeping its codes."""

    positions: Tensor
    is_number: Tensor

    def __init__(self, layout: Layout, hidden: int) -> None:
        super().__init__()
        self.generator = Generator(layout, hidden, extra=layout.width + len(layout.with_offset))
        self.space = self.generator.space
        self.keep = nn.Parameter(torch.zeros(len(layout.sizes)))
        place = np.arange(layout.width) - layout.starts[layout.owner]
        is_number = torch.tensor(place < layout.ordered[layout.owner])
        self.register_buffer("is_number", is_number, persistent=False)
        self.register_buffer("positions", torch.tensor(layout.positions).float(), persistent=False)

    @property
    def head_start(self) -> Tensor:
        """For each feature, what the real row's code gains."""
        return 7 + 4 * self.keep

    def forward(self, real: Tensor, classes: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
        keep = self.head_start[self.space.owner] * real[:, : self.space.codes]
        return self.generator(torch.cat([draws, real], 1), classes, keep)

    def distance(self, real: Tensor, shares: Tensor) -> Tensor:
        """The root of the expected squared distance from each row to its own rewrite.

        A changed label counts 1 and a number counts its standardised gap, capped so that
        outliers are no cheap way to seem far.
        """
        hot, member = real[:, : self.space.codes], self.space.member
        own = (hot * self.positions) @ member @ member.T
        both_numbers = ((hot * self.is_number) @ member @ member.T) * self.is_number
        gaps = (self.positions - own).square().clamp(max=FARTHEST)
        costs = torch.lerp(1 - hot, gaps, both_numbers)
        return ((costs * shares).sum(1) + 0.1).sqrt()


def train(options: Options, run: Training) -> Weights:
    rewriter = Rewriter(run.layout, options.hidden).to(run.device)
    space = rewriter.space
    critic = Adversary(space.width, options.hidden, "wasserstein", options.penalty).to(run.device)
    critic_adam = Adam(critic.parameters(), 5e-3, ranks=run.ranks)
    rewriter_adam = Adam(rewriter.parameters(), 1e-3, ranks=run.ranks)
    average, batch = Average(rewriter, options.steps / 10), run.share(options.batch)
    for _, data in windows(run, options.steps, partial(Data, space)):
        index = data.pick_by_class(batch)
        real, draws = data[index], torch.randn(batch, NOISE, device=run.device)
        shares, offsets = rewriter(real, data.classes[index], draws)
        fake = harden(space, shares, offsets)
        critic_adam.minimise(critic.critic_loss(real, fake.detach()))
        apart = rewriter.distance(real, shares).mean()
        rewriter_adam.minimise(critic.generator_loss(fake) - options.weight * apart)
        average.update()
    return average.weights()


def sample(weights: Weights, options: Options, request: Request) -> Rows:
    assert request.source is not None
    rewriter = restored(lambda: Rewriter(request.layout, options.hidden), weights)
    generator, data = rewriter.generator, Data(rewriter.space, request.source)
    by_offset = generator.first.weight[:, NOISE + rewriter.space.codes :].T

    def make(block: slice, uniform: Tensor) -> Rows:
        flat = data.flat[block].long()
        first = generator.first_of(noise(request, len(flat), NOISE), flat)
        first.addmm_(data.offsets[block], by_offset)
        bias = flat.T, rewriter.head_start[:, None]
        return generator.rows(first, data.classes[block], uniform, bias)

    return in_blocks(request, make)
