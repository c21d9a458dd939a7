"""CTGAN's conditions, training and sampling."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from synthlake.contract import Request, Training, Weights
from synthlake.domain.layout import Layout, Rows
from synthlake.methods.counting.pairs import draw
from synthlake.methods.ctgan.options import Options
from synthlake.nn.adversary import Adversary
from synthlake.nn.feed import windows
from synthlake.nn.generator import NOISE, Generator, harden
from synthlake.nn.parts import Adam, Average, in_blocks, noise, restored, summed
from synthlake.nn.space import Data, draw_within

HEAD_START = 6.0  # added to the logit of the condition, which the generator must repeat


def _build(layout: Layout, options: Options) -> tuple[Generator, np.ndarray]:
    """The generator, and the flat codes that can be its condition."""
    if options.condition == "none":
        layout, codes = replace(layout, target=None), np.zeros(0, np.int64)
    else:
        codes = np.flatnonzero((layout.ordered == 0)[layout.owner])
    return Generator(layout, options.hidden, extra=len(codes), depth=2), codes


class Conditions:
    """Draws real rows by their label in some column, with that label."""

    def __init__(self, data: Data, codes: np.ndarray, by_logarithm: bool) -> None:
        space = data.space
        self.data, self.codes = data, torch.tensor(codes, device=data.flat.device)
        flat = data.flat[:, space.owner[self.codes].unique()]
        self.rows = flat.ravel().argsort(stable=True) // max(flat.shape[1], 1)
        pairs = (data.classes[:, None] * space.codes + flat).ravel()
        counts = torch.bincount(pairs, minlength=space.classes * space.codes).view(
            space.classes, -1
        )
        self.counts, self.sizes = counts[:, self.codes], counts.sum(0)
        odds = self.sizes.log1p() if by_logarithm else self.sizes.float()
        odds = odds / (odds @ space.member)[space.owner]
        if by_logarithm and (target := space.layout.target) is not None:
            # The target is the chosen column in half of all draws.
            odds[space.layout.span(target)] *= max(flat.shape[1] - 1, 1)
        self.odds = odds[self.codes]

    def draw(self, size: int) -> tuple[Tensor, Tensor]:
        """Row numbers, and their conditions one-hot."""
        hot = torch.zeros(size, len(self.codes), device=self.codes.device)
        if not len(self.codes):
            return self.data.pick(size), hot
        chosen = torch.multinomial(self.odds, size, replacement=True)
        return self.rows[draw_within(self.sizes, self.codes[chosen])], hot.scatter_(
            1, chosen[:, None], 1.0
        )


def _generate(
    generator: Generator, codes: Tensor, draws: Tensor, classes: Tensor, condition: Tensor
) -> tuple[Tensor, Tensor]:
    bias = draws.new_zeros(len(draws), generator.space.codes).index_copy_(
        1, codes, HEAD_START * condition
    )
    return generator(torch.cat([draws, condition], 1), classes, bias)


def train(options: Options, steps: int, run: Training) -> Weights:
    generator, codes = _build(run.layout, options)
    space = generator.to(run.device).space
    width = space.width + len(codes)
    critic = Adversary(width, options.hidden, options.loss, options.penalty, options.pack)
    critic_adam = Adam(critic.to(run.device).parameters(), options.critic_rate, ranks=run.ranks)
    generator_adam = Adam(generator.parameters(), options.rate, ranks=run.ranks)
    batch = -(-run.share(options.batch) // options.pack) * options.pack
    average = Average(generator, steps / 10)

    def load(rows: Rows) -> Conditions:
        return Conditions(Data(space, rows), codes, options.condition == "log_frequency")

    for _, conditions in windows(run, steps, load):
        data, (index, condition) = conditions.data, conditions.draw(batch)
        draws = torch.randn(batch, NOISE, device=run.device)
        shares, offsets = _generate(
            generator, conditions.codes, draws, data.classes[index], condition
        )
        real, fake = (
            torch.cat([rows, condition], 1)
            for rows in (data[index], harden(space, shares, offsets))
        )
        critic_adam.minimise(critic.critic_loss(real, fake.detach()))
        missed = -(condition * (shares[:, conditions.codes] + 1e-9).log()).sum() / batch
        generator_adam.minimise(critic.generator_loss(fake) + missed)
        average.update()
    return average.weights() | {
        "conditions": summed(conditions.counts.contiguous(), run.ranks).cpu().numpy()
    }


def sample(weights: Weights, options: Options, request: Request) -> Rows:
    """Conditions are now drawn by their true frequency, so the output's shares are the source's."""
    weights = dict(weights)
    counts, codes = weights.pop("conditions"), _build(request.layout, options)[1]
    generator = restored(lambda: _build(request.layout, options)[0], weights)
    classes = request.classes() if options.condition != "none" else np.zeros(request.size, np.int64)
    if len(codes):
        chosen = draw(counts + 1e-9, classes, request.rng.random(request.size))[:, None]

    def make(block: slice, uniform: Tensor) -> Rows:
        draws, given = noise(request, uniform.shape[1], NOISE), torch.from_numpy(classes[block])
        if not len(codes):
            return generator.rows(generator.first(draws), given, uniform)
        first = generator.first_of(draws, torch.from_numpy(chosen[block]))
        bias = torch.from_numpy(codes[chosen[block].T]), torch.tensor(HEAD_START)
        return generator.rows(first, given, uniform, bias)

    return in_blocks(request, make)
