"""CTGAN's conditional vector, training-by-sampling and sampling."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from synthlake.contract import Request, Training, Weights
from synthlake.domain.layout import Layout, Rows
from synthlake.methods.counting.pairs import draw
from synthlake.methods.ctgan.options import Options
from synthlake.nn.discriminator import Discriminator, generator_loss
from synthlake.nn.distributed import all_reduce
from synthlake.nn.generator import LATENT_DIM, Generator
from synthlake.nn.loading import windows
from synthlake.nn.one_hot import Dataset, draw_within
from synthlake.nn.optim import AdamW, MovingAverage
from synthlake.nn.sampling import in_blocks, standard_normal
from synthlake.nn.weights import restored

# Added to the condition's logit, so that the generator repeats it from the first step and need not
# learn to. Saved models depend on it.
CONDITION_LOGIT = 6.0
AVERAGED_PART = 10  # the saved weights are a mean over about the last tenth of the steps
TINY = 1e-9  # keeps a logarithm finite, and a class with no rows drawable


def _condition_codes(layout: Layout, options: Options) -> np.ndarray:
    """The flat codes that can be a condition: those of the label columns."""
    if options.condition == "none":
        return np.zeros(0, np.int64)
    is_label = layout.ordered == 0
    return np.flatnonzero(is_label[layout.owner])


def _generator(layout: Layout, options: Options) -> Generator:
    """An untrained generator, with an input for each condition."""
    conditions = len(_condition_codes(layout, options))
    if options.condition == "none":
        layout = replace(layout, target=None)
    return Generator(layout, options.hidden, extra=conditions, depth=2)


class DataSampler:
    """Training-by-sampling: picks a label column, one of its labels, and a row that has it."""

    def __init__(self, data: Dataset, codes: np.ndarray, log_frequency: bool) -> None:
        space = data.space
        self.data, self.codes = data, torch.tensor(codes, device=data.flat.device)
        labels = data.flat[:, space.feature_of[self.codes].unique()]
        label_columns = labels.shape[1]
        self._rows_by_code = labels.ravel().argsort(stable=True) // max(label_columns, 1)

        cells = (data.classes[:, None] * space.codes + labels).ravel()
        counts = torch.bincount(cells, minlength=space.classes * space.codes)
        counts = counts.view(space.classes, space.codes)
        self.counts = counts[:, self.codes]  # classes × conditions
        self._code_counts = counts.sum(0)

        odds = self._code_counts.log1p() if log_frequency else self._code_counts.float()
        odds = odds / (odds @ space.membership)[space.feature_of]  # each column is as likely
        if log_frequency and (target := space.layout.target) is not None:
            # The target is the chosen column in half of all draws.
            odds[space.layout.span(target)] *= max(label_columns - 1, 1)
        self._odds = odds[self.codes]

    def draw(self, size: int) -> tuple[Tensor, Tensor]:
        """Row numbers, and their one-hot conditional vectors."""
        conditions = torch.zeros(size, len(self.codes), device=self.codes.device)
        if not len(self.codes):
            return self.data.random_batch(size), conditions
        chosen = torch.multinomial(self._odds, size, replacement=True)
        rows = self._rows_by_code[draw_within(self._code_counts, self.codes[chosen])]
        return rows, conditions.scatter_(1, chosen[:, None], 1.0)


def _generate(
    generator: Generator, codes: Tensor, classes: Tensor, conditions: Tensor
) -> tuple[Tensor, Tensor]:
    """Each code's probability, and the offsets, of a fake row for each conditional vector."""
    latent = torch.randn(len(classes), LATENT_DIM, device=classes.device)
    bias = latent.new_zeros(len(latent), generator.space.codes)
    bias.index_copy_(1, codes, CONDITION_LOGIT * conditions)
    return generator(torch.cat([latent, conditions], 1), classes, bias)


def train(options: Options, steps: int, run: Training) -> Weights:
    """Returns the generator's weights, and each class's count of every condition."""
    generator, codes = _generator(run.layout, options), _condition_codes(run.layout, options)
    space = generator.to(run.device).space
    discriminator = Discriminator(
        space.width + len(codes), options.hidden, options.loss, options.penalty, options.pack
    ).to(run.device)
    discriminator_adam = AdamW(discriminator.parameters(), options.critic_rate, ranks=run.ranks)
    generator_adam = AdamW(generator.parameters(), options.rate, ranks=run.ranks)
    batch = math.ceil(run.share(options.batch) / options.pack) * options.pack
    average = MovingAverage(generator, steps / AVERAGED_PART)

    def load(rows: Rows) -> DataSampler:
        return DataSampler(Dataset(space, rows), codes, options.condition == "log_frequency")

    for _, sampler in windows(run, steps, load):
        index, conditions = sampler.draw(batch)
        classes = sampler.data.classes[index]
        probabilities, offsets = _generate(generator, sampler.codes, classes, conditions)
        real = torch.cat([sampler.data[index], conditions], 1)
        fake = torch.cat([space.straight_through(probabilities, offsets), conditions], 1)
        discriminator_adam.minimise(discriminator.discriminator_loss(real, fake.detach()))
        log_probabilities = (probabilities[:, sampler.codes] + TINY).log()
        cross_entropy = -(conditions * log_probabilities).sum() / batch
        generator_adam.minimise(generator_loss(discriminator(fake), options.loss) + cross_entropy)
        average.update()
    counts = all_reduce(sampler.counts.contiguous(), run.ranks)
    return average.weights() | {"conditions": counts.cpu().numpy()}


def sample(weights: Weights, options: Options, request: Request) -> Rows:
    """Conditions are now drawn by their true frequency, so the output's shares are the source's."""
    weights = dict(weights)
    counts = weights.pop("conditions")
    codes = _condition_codes(request.layout, options)
    generator = restored(lambda: _generator(request.layout, options), weights)
    classes = request.classes() if options.condition != "none" else np.zeros(request.size, np.int64)
    if len(codes):
        chosen = draw(counts + TINY, classes, request.rng.random(request.size))[:, None]

    def make(block: slice, uniform: Tensor) -> Rows:
        latent = standard_normal(request, uniform.shape[1], LATENT_DIM)
        given = torch.from_numpy(classes[block])
        if not len(codes):
            return generator.sample(generator.first(latent), given, uniform)
        first = generator.first_from_indices(latent, torch.from_numpy(chosen[block]))
        bias = torch.from_numpy(codes[chosen[block].T]), torch.tensor(CONDITION_LOGIT)
        return generator.sample(first, given, uniform, bias)

    return in_blocks(request, make)
