"""DP-GAN's training loop, and its Poisson sampling."""

from collections.abc import Iterator
from functools import partial
from itertools import accumulate, pairwise

import numpy as np

from synthlake.contract import Training, Weights
from synthlake.domain.layout import Rows
from synthlake.methods.dpgan.options import Options
from synthlake.nn.discriminator import generator_loss
from synthlake.nn.distributed import all_reduce, flatten, unflatten
from synthlake.nn.generator import Generator
from synthlake.nn.loading import NoiseBuffer, prefetched
from synthlake.nn.one_hot import Dataset, OneHotSpace
from synthlake.nn.optim import AdamW, MovingAverage
from synthlake.nn.shallow import ShallowDiscriminator
from synthlake.privacy.training import GradientNoise

# A quick discriminator whose old noise decays, against a slow generator that averages the rest.
DISCRIMINATOR_LR, DISCRIMINATOR_DECAY, GENERATOR_LR = 2e-2, 1, 1e-3
AVERAGED_PART = 8  # the saved weights are a mean over about the last eighth of the steps
LINEAR_GAIN = 2  # gives the class's linear term a larger part of each clipped gradient
WEIGHT_LIMIT = 0.2  # the paper keeps its discriminator Lipschitz by clamping the weights
FAKE_ROWS = 512  # in a step. They cost no privacy, so their number trades only time for variance
BLOCK_CELLS = 2**19  # of rows and noise that go to the device at once: a few megabytes


def train(
    options: Options, noise: GradientNoise, expected_batch_size: float, run: Training
) -> Weights:
    """Train the discriminator by DP-SGD, and return the weights of the generator that it taught.

    Real rows reach the networks only as a sum of clipped gradients with noise added. The ranks
    share out the real rows. All else they do alike, from one seed.
    """
    generator = Generator(run.layout, options.hidden).to(run.device)
    space = generator.space
    discriminator = ShallowDiscriminator(space, options.critic_hidden, LINEAR_GAIN).to(run.device)
    parameters = list(discriminator.parameters())
    discriminator_adam = AdamW(
        parameters, DISCRIMINATOR_LR, weight_decay=DISCRIMINATOR_DECAY, ranks=run.ranks
    )
    generator_adam = AdamW(generator.parameters(), GENERATOR_LR, ranks=run.ranks)
    average = MovingAverage(generator, options.steps / AVERAGED_PART)
    clipped_sum = partial(
        discriminator.clipped_gradient_sum, loss=options.loss, max_grad_norm=options.clip
    )
    size = sum(parameter.numel() for parameter in parameters)
    batches = poisson_batches(run, space, noise, size, expected_batch_size)

    for _, (data, batch, buffer) in zip(run.steps(options.steps), batches, strict=True):
        exact_sums = clipped_sum(data[batch], data.classes[batch], real=True)
        noisy_sum = all_reduce(buffer.release(flatten(exact_sums)), run.ranks)
        # The divisor is the expected batch size. The true size is private.
        real_means = unflatten((noisy_sum / expected_batch_size).float(), parameters)

        classes = space.draw_classes(FAKE_ROWS)
        fake = generator.fake(classes)
        # Fake rows are clipped as well, or their side of the gradient would outweigh the real one.
        fake_sums = clipped_sum(fake.detach(), classes, real=False)
        both = zip(real_means, fake_sums, strict=True)
        discriminator_adam.step([real_mean + fake_sum / FAKE_ROWS for real_mean, fake_sum in both])
        if options.loss == "wasserstein":
            for parameter in parameters:
                parameter.data.clamp_(-WEIGHT_LIMIT, WEIGHT_LIMIT)

        generator_adam.minimise(generator_loss(discriminator(fake, classes), options.loss))
        average.update()
    return average.weights()


def poisson_batches(
    run: Training, space: OneHotSpace, noise: GradientNoise, size: int, expected_batch_size: float
) -> Iterator[tuple[Dataset, slice, NoiseBuffer]]:
    """For each step: rows on the device, the slice that is its batch, and noise of this `size`.

    Each of this rank's units joins a batch independently, with all its rows. The rows and the noise
    of many steps are moved to the device together.
    """
    units, total = UnitIndex(run.rows), noise.steps
    cells_per_step = size + expected_batch_size * len(run.layout.sizes)
    steps_per_block = max(int(BLOCK_CELLS / cells_per_step), 1)

    def blocks() -> Iterator[tuple[Rows, list[int], np.ndarray]]:
        for first in range(0, total, steps_per_block):
            steps = min(steps_per_block, total - first)
            batches = [units.rows_of(noise.batch(len(units))) for _ in range(steps)]
            ends = [0, *accumulate(map(len, batches))]
            # The ranks' sums are added up, so one rank's noise is the noise of the whole.
            drawn = np.zeros((steps, size)) if run.rank else noise.draw(steps, size)
            yield run.rows[np.concatenate(batches)], ends, drawn

    for rows, ends, drawn in prefetched(blocks()):
        data, buffer = Dataset(space, rows), NoiseBuffer(drawn, noise.add, run.device)
        for start, stop in pairwise(ends):
            yield data, slice(start, stop), buffer


class UnitIndex:
    """Finds the rows of units, which are numbered from 0. Its length is the number of units."""

    def __init__(self, rows: Rows) -> None:
        self._count, self._order = len(rows), None
        if rows.units is not None:
            numbers = rows.unit_numbers()
            self._order, self._sizes = np.argsort(numbers, kind="stable"), np.bincount(numbers)
            self._starts = np.cumsum(self._sizes) - self._sizes
            self._count = len(self._sizes)

    def __len__(self) -> int:
        return self._count

    def rows_of(self, units: np.ndarray) -> np.ndarray:
        """The numbers of all the rows of these units."""
        if self._order is None:
            return units
        sizes = self._sizes[units]
        starts_in_batch = np.cumsum(sizes) - sizes
        shifts = np.repeat(self._starts[units] - starts_in_batch, sizes)
        return self._order[shifts + np.arange(len(shifts))]
