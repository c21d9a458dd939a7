"""PATE-GAN (Jordon et al. 2019): teachers see real rows, a student sees only their noisy votes.

There are thousands of linear teachers, held in one tensor. Each is refitted in closed form every
round: it points from the mean fake row to the mean of its own few real rows.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from synthlake.domain.layout import Rows
from synthlake.methods.contract import Encoding, Job, Request, Training, Weights, option
from synthlake.methods.neural.critic import SmallCritic
from synthlake.methods.neural.generator import Generator, sample_generator
from synthlake.methods.neural.parts import Adam, Average
from synthlake.methods.neural.space import Data
from synthlake.privacy.training import VoteNoise

PRIVATE = True
TEACHER_CELLS = 4_000_000  # bounds the tensor of one class's teachers
FAKE_ROWS, BLOCK = 1536, 8192
STEPS = 3  # of the student, and of the generator, in each round
GAIN = 3  # votes lean only a little either way, so the soft labels magnify them


@dataclass(frozen=True)
class Options:
    encoding: Encoding = "bins"
    bins: int = option(10, ge=2, le=128)
    # "soft" gives the student the noisy share of votes; the paper's is the noisy "majority".
    votes: Literal["soft", "majority"] = "soft"
    rounds: int = option(80, ge=1)
    queries: int = option(256, ge=1)  # per round and class
    teachers: int | None = option(None, ge=1)  # per class; by default from the noisy row count
    hidden: int = option(128, ge=1)


def fit(job: Job, options: Options) -> Weights:
    units = job.layout.class_shares * job.training_rows / job.ledger.rows_per_unit
    counts = np.clip(units, 1, TEACHER_CELLS // job.layout.width).astype(int)
    counts[:] = options.teachers or counts
    queries = np.full(len(units), options.rounds * options.queries)
    noise = job.ledger.vote_noise("teachers' votes", queries)
    return job.train(partial(_train, options, noise, counts, units / counts))


class Teachers:
    """Each teacher is the mean of its rows. One with no row abstains."""

    def __init__(self, blocks: Iterable[Tensor], owners: Tensor, count: int, width: int) -> None:
        sums = torch.zeros(count, width, device=owners.device)
        for rows, some in zip(blocks, owners.split(BLOCK), strict=True):
            sums.index_add_(0, some, rows)
        sizes = torch.bincount(owners, minlength=count)
        self.means = sums[sizes > 0] / sizes[sizes > 0, None]

    @staticmethod
    def of_class(data: Data, units: np.ndarray, group: int, count: int) -> "Teachers":
        """A unit's rows of the class all go to one teacher, drawn once and in secret."""
        index = torch.nonzero(data.classes == group)[:, 0]
        drawn = VoteNoise.teachers(units.max(initial=0) + 1, count)
        owners = torch.from_numpy(drawn[units]).to(index.device)[index]
        return Teachers(map(data.__getitem__, index.split(BLOCK)), owners, count, data.space.width)

    def vote(self, queries: Tensor, fakes: Tensor) -> np.ndarray:
        """Per query, half of (votes for real − votes for fake). One unit moves it by at most 1."""
        centre = fakes.mean(0)
        directions = (queries - centre) / (fakes.var(0) + 0.02).sqrt()
        margins = torch.addmm(-(directions @ centre)[:, None], directions, self.means.T)
        return margins.sign_().sum(1).double().cpu().numpy() / 2


def _train(
    options: Options, noise: VoteNoise, counts: np.ndarray, loads: np.ndarray, run: Training
) -> Weights:
    generator = Generator(run.layout, options.hidden).to(run.device)
    space = generator.space
    student = SmallCritic(space, 64).to(run.device)
    data, units = Data(space, run.rows), run.rows.unit_numbers()
    teachers = [Teachers.of_class(data, units, group, count) for group, count in enumerate(counts)]
    student_adam = Adam(student.parameters(), 1e-2, decay=1)
    generator_adam = Adam(generator.parameters(), 3e-3)
    average = Average(generator, options.rounds / 8)
    classes = torch.arange(space.classes, device=run.device).repeat_interleave(options.queries)

    # How many teachers are expected to have a row. The true number is private.
    voters = np.maximum(counts * -np.expm1(-loads), 1)

    def labels(group: int, asked: Tensor) -> np.ndarray:
        fakes = generator.fake(classes.new_full((FAKE_ROWS,), group))
        noisy = noise.release(teachers[group].vote(asked, fakes), group) / voters[group]
        # Votes are lopsided even when the fakes are perfect. Teachers of fakes show by how much.
        count = int(FAKE_ROWS / np.clip(loads[group], 0.5, 8))
        owners = torch.randint(count, (FAKE_ROWS,), device=run.device)
        control = Teachers([fakes], owners, count, space.width)
        lean = noisy - control.vote(asked, fakes) / len(control.means)
        return lean > 0 if options.votes == "majority" else 0.5 + GAIN * lean

    for _ in run.steps(options.rounds):
        with torch.no_grad():
            queries = generator.fake(classes)
            found = [labels(*asked) for asked in enumerate(queries.split(options.queries))]
        wanted = torch.tensor(np.concatenate(found), dtype=torch.float32, device=run.device)
        for _ in range(STEPS):
            student_adam.minimise(
                binary_cross_entropy_with_logits(student(queries, classes), wanted)
            )
        for _ in range(STEPS):
            some = torch.randint(space.classes, (256,), device=run.device)
            generator_adam.minimise(-student(generator.fake(some), some).mean())
        average.update()
    return average.weights()


def sample(weights: Weights, options: Options, request: Request) -> Rows:
    return sample_generator(weights, options.hidden, request)
