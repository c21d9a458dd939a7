"""PATE-GAN's teachers and training loop."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from synthlake.contract import Training, Weights
from synthlake.methods.pategan.options import Options
from synthlake.nn.critic import SmallCritic
from synthlake.nn.feed import Noise, on_device
from synthlake.nn.generator import NOISE, Generator, harden
from synthlake.nn.parts import Adam, Average, summed
from synthlake.nn.space import Data, Space
from synthlake.privacy.training import VoteNoise

FAKE_ROWS, BLOCK = 1536, 8192
STEPS = 3  # of the student, and of the generator, in each round
GAIN = 3  # votes lean only a little either way, so the soft labels magnify them
COVERAGE = 0.02


class Teachers:
    """Each teacher is the mean of its rows."""

    def __init__(self, means: Tensor) -> None:
        self.means = means

    @staticmethod
    def of_class(data: Data, units: np.ndarray, group: int, count: int, ranks: int) -> "Teachers":
        """A unit's rows of the class all go to one teacher, drawn once and in secret."""
        index = torch.nonzero(data.classes == group)[:, 0]
        drawn = VoteNoise.teachers(units.max(initial=0) + 1, count)
        owners = on_device(drawn[units], index.device)[index]
        sums = torch.zeros(count, data.space.width, device=index.device)
        for rows, some in zip(index.split(BLOCK), owners.split(BLOCK), strict=True):
            sums.index_add_(0, some, data[rows])
        sums, sizes = summed(sums, ranks), summed(torch.bincount(owners, minlength=count), ranks)
        return Teachers(sums[sizes > 0] / sizes[sizes > 0, None])  # one with no row abstains

    def vote(self, queries: Tensor, fakes: Tensor) -> Tensor:
        """Per query, half of (votes for real − votes for fake). One unit moves it by at most 1."""
        centre = fakes.mean(0)
        directions = (queries - centre) / (fakes.var(0) + 0.02).sqrt()
        margins = torch.addmm(-(directions @ centre)[:, None], directions, self.means.T)
        return margins.sign_().sum(1) / 2


class Control:
    """Votes are lopsided even when the fakes are perfect. Teachers of fakes show by how much."""

    def __init__(self, load: float, device: str) -> None:
        drawn = torch.randint(int(FAKE_ROWS / np.clip(load, 0.5, 8)), (FAKE_ROWS,), device=device)
        _, self._owners, self._sizes = drawn.unique(return_inverse=True, return_counts=True)

    def lean(self, queries: Tensor, fakes: Tensor) -> Tensor:
        sums = fakes.new_zeros(len(self._sizes), fakes.shape[1]).index_add_(0, self._owners, fakes)
        return Teachers(sums / self._sizes[:, None]).vote(queries, fakes) / len(sums)


def train(
    options: Options, noise: VoteNoise, counts: np.ndarray, loads: np.ndarray, run: Training
) -> Weights:
    generator = Generator(run.layout, options.hidden).to(run.device)
    space = generator.space
    student = SmallCritic(space, 64).to(run.device)
    data, units = Data(space, run.rows), run.rows.unit_numbers()
    teachers = [Teachers.of_class(data, units, *given, run.ranks) for given in enumerate(counts)]
    if run.rank:  # the teachers now hold all that is needed of the rows
        return {}
    controls = [Control(load, run.device) for load in loads]
    drawn = [
        Noise(noise.draw(options.rounds, options.queries, group), noise.add, run.device)
        for group in range(len(counts))
    ]
    student_adam = Adam(student.parameters(), 1e-2, decay=1)
    generator_adam = Adam(generator.parameters(), 3e-3)
    average = Average(generator, options.rounds / 8)
    classes = torch.arange(space.classes, device=run.device).repeat_interleave(options.queries)

    # How many teachers are expected to have a row. The true number is private.
    voters = np.maximum(counts * -np.expm1(-loads), 1).tolist()

    def labels(group: int, asked: Tensor) -> Tensor:
        fakes = generator.fake(classes.new_full((FAKE_ROWS,), group))
        noisy = drawn[group].release(teachers[group].vote(asked, fakes)) / voters[group]
        lean = noisy - controls[group].lean(asked, fakes)
        return (lean > 0 if options.votes == "majority" else 0.5 + GAIN * lean).float()

    for _ in run.steps(options.rounds):
        with torch.no_grad():
            queries = generator.fake(classes)
            wanted = torch.cat(
                [labels(*each) for each in enumerate(queries.split(options.queries))]
            )
        for _ in range(STEPS):
            student_adam.minimise(
                binary_cross_entropy_with_logits(student(queries, classes), wanted)
            )
        for _ in range(STEPS):
            some = torch.randint(space.classes, (256,), device=run.device)
            shares, offsets = generator(torch.randn(256, NOISE, device=run.device), some)
            score = student(harden(space, shares, offsets), some).mean()
            generator_adam.minimise(-score - COVERAGE * _coverage(space, shares, some))
        average.update()
    return average.weights()


def _coverage(space: Space, shares: Tensor, classes: Tensor) -> Tensor:
    """Falls as a class drops a code. No query would then ask about it, so it would be lost."""
    hot = torch.eye(space.classes, device=shares.device)[classes]
    means = hot.T @ shares / hot.sum(0)[:, None].clamp(min=1)
    return (space.prior.exp() * (means + 1e-6).log()).sum(1).mean()
