"""DP-GAN (Xie et al. 2018): the critic learns by DP-SGD, and the generator sees only the critic."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import torch
from torch.nn.functional import softplus

from synthlake.domain.layout import Rows
from synthlake.methods.contract import Encoding, Job, Request, Training, Weights, option
from synthlake.methods.neural.critic import SmallCritic
from synthlake.methods.neural.generator import Generator, sample_generator
from synthlake.methods.neural.parts import Adam, Average
from synthlake.methods.neural.space import Data
from synthlake.privacy.training import GradientNoise

PRIVATE = True
FAKE_ROWS = 512
WEIGHT_LIMIT = 0.2  # the paper keeps its critic Lipschitz by clamping the weights


@dataclass(frozen=True)
class Options:
    encoding: Encoding = "bins"
    bins: int = option(16, ge=2, le=128)
    loss: Literal["logistic", "wasserstein"] = "logistic"  # the paper's is wasserstein
    steps: int = option(1500, ge=1)
    batch: int = option(1024, ge=1)
    clip: float = option(1.0, gt=0)
    hidden: int = option(128, ge=1)
    critic_hidden: int = option(32, ge=1)


def fit(job: Job, options: Options) -> Weights:
    rate = min(options.batch / job.training_rows, 1.0)
    noise = job.ledger.gradient_noise("critic", rate, options.steps)
    return job.train(partial(_train, options, noise, rate * job.training_rows))


def _train(options: Options, noise: GradientNoise, expected: float, run: Training) -> Weights:
    generator = Generator(run.layout, options.hidden).to(run.device)
    space = generator.space
    critic = SmallCritic(space, options.critic_hidden, gain=2).to(run.device)
    data, units = Data(space, run.rows), Units(run.rows)
    # A quick critic whose old noise decays, against a slow generator that averages the rest.
    critic_adam = Adam(critic.parameters(), 2e-2, decay=1)
    generator_adam = Adam(generator.parameters(), 1e-3)
    average = Average(generator, options.steps / 8)
    sizes = [parameter.numel() for parameter in critic.parameters()]
    clipped = partial(critic.clipped_gradient, loss=options.loss, clip=options.clip)

    for _ in run.steps(options.steps):
        index = torch.from_numpy(units.rows_of(noise.batch(len(units)))).to(run.device)
        real = clipped(data[index], data.classes[index], real=True)
        released = noise.release(torch.cat([part.ravel() for part in real]).cpu().numpy())
        # The divisor is the expected batch size. The true size is private.
        means = torch.from_numpy(released / expected).float().to(run.device).split(sizes)
        classes = space.draw_classes(FAKE_ROWS)
        fake_rows = generator.fake(classes)
        # Fake rows are clipped as well, or their side of the gradient would outweigh the real one.
        fake = clipped(fake_rows.detach(), classes, real=False)
        critic_adam.step([m.view_as(f) + f / FAKE_ROWS for m, f in zip(means, fake, strict=True)])
        if options.loss == "wasserstein":
            for parameter in critic.parameters():
                parameter.data.clamp_(-WEIGHT_LIMIT, WEIGHT_LIMIT)
        score = critic(fake_rows, classes)
        generator_adam.minimise((softplus(-score) if options.loss == "logistic" else -score).mean())
        average.update()
    return average.weights()


class Units:
    """Finds the rows of the units in a batch."""

    def __init__(self, rows: Rows) -> None:
        numbers = rows.unit_numbers()
        self._order, self._sizes = np.argsort(numbers, kind="stable"), np.bincount(numbers)
        self._starts = np.cumsum(self._sizes) - self._sizes

    def __len__(self) -> int:
        return len(self._starts)

    def rows_of(self, units: np.ndarray) -> np.ndarray:
        sizes = self._sizes[units]
        shift = np.repeat(self._starts[units] - (np.cumsum(sizes) - sizes), sizes)
        return self._order[shift + np.arange(len(shift))]


def sample(weights: Weights, options: Options, request: Request) -> Rows:
    return sample_generator(weights, options.hidden, request)
