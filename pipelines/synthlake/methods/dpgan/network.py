"""DP-GAN's training loop, and its Poisson batches."""

from collections.abc import Iterator
from functools import partial
from itertools import accumulate, pairwise

import numpy as np
from torch.nn.functional import softplus

from synthlake.contract import Training, Weights
from synthlake.domain.layout import Rows
from synthlake.methods.dpgan.options import Options
from synthlake.nn.critic import SmallCritic
from synthlake.nn.feed import Noise, ahead
from synthlake.nn.generator import Generator
from synthlake.nn.parts import Adam, Average, joined, shaped_like, summed
from synthlake.nn.space import Data, Space
from synthlake.privacy.training import GradientNoise

FAKE_ROWS, BLOCK_CELLS = 512, 2**19
WEIGHT_LIMIT = 0.2  # the paper keeps its critic Lipschitz by clamping the weights


def train(options: Options, noise: GradientNoise, expected: float, run: Training) -> Weights:
    """The ranks share out the real rows. All else they do alike, from one seed."""
    generator = Generator(run.layout, options.hidden).to(run.device)
    space = generator.space
    critic = SmallCritic(space, options.critic_hidden, gain=2).to(run.device)
    # A quick critic whose old noise decays, against a slow generator that averages the rest.
    critic_adam = Adam(critic.parameters(), 2e-2, decay=1, ranks=run.ranks)
    generator_adam = Adam(generator.parameters(), 1e-3, ranks=run.ranks)
    average = Average(generator, options.steps / 8)
    clipped = partial(critic.clipped_gradient, loss=options.loss, clip=options.clip)
    size = sum(parameter.numel() for parameter in critic.parameters())

    for _, (data, batch, drawn) in zip(
        run.steps(options.steps), batches(run, space, noise, size, expected), strict=True
    ):
        real = clipped(data[batch], data.classes[batch], real=True)
        released = summed(drawn.release(joined(real)), run.ranks)
        # The divisor is the expected batch size. The true size is private.
        means = shaped_like(real, (released / expected).float())
        classes = space.draw_classes(FAKE_ROWS)
        fake_rows = generator.fake(classes)
        # Fake rows are clipped as well, or their side of the gradient would outweigh the real one.
        fake = clipped(fake_rows.detach(), classes, real=False)
        critic_adam.step([m + f / FAKE_ROWS for m, f in zip(means, fake, strict=True)])
        if options.loss == "wasserstein":
            for parameter in critic.parameters():
                parameter.data.clamp_(-WEIGHT_LIMIT, WEIGHT_LIMIT)
        score = critic(fake_rows, classes)
        generator_adam.minimise((softplus(-score) if options.loss == "logistic" else -score).mean())
        average.update()
    return average.weights()


def batches(
    run: Training, space: Space, noise: GradientNoise, size: int, expected: float
) -> Iterator[tuple[Data, slice, Noise]]:
    """Each step's Poisson batch of this rank's units, and its noise, moved many steps at a time."""
    units, total = Units(run.rows), noise.steps
    block = max(int(BLOCK_CELLS / (size + expected * len(run.layout.sizes))), 1)

    def blocks() -> Iterator[tuple[Rows, list[int], np.ndarray]]:
        for steps in np.diff([*range(0, total, block), total]):
            picked = [units.rows_of(noise.batch(len(units))) for _ in range(steps)]
            # The ranks' sums are added up, so one rank's noise is the noise of the whole.
            drawn = np.zeros((steps, size)) if run.rank else noise.draw(steps, size)
            yield run.rows[np.concatenate(picked)], [0, *accumulate(map(len, picked))], drawn

    for rows, ends, drawn in ahead(blocks()):
        data, waiting = Data(space, rows), Noise(drawn, noise.add, run.device)
        yield from ((data, slice(*pair), waiting) for pair in pairwise(ends))


class Units:
    """Finds the rows of the units in a batch."""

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
        if self._order is None:
            return units
        sizes = self._sizes[units]
        shift = np.repeat(self._starts[units] - (np.cumsum(sizes) - sizes), sizes)
        return self._order[shift + np.arange(len(shift))]
