"""PATE-GAN (Jordon et al. 2019): teachers see real rows, a student sees only their noisy votes.

There are thousands of linear teachers, held in one tensor. Each is refitted in closed form every
round: it points from the mean fake row to the mean of its own few real rows.
"""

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
from synthlake.methods.neural.space import Data, Space
from synthlake.privacy.training import VoteNoise

PRIVATE = True
TEACHER_CELLS = 4_000_000  # bounds the tensor of one class's teachers
H = dict(
    gsteps=3,
    glr=3e-3,
    slr=1e-2,
    ssteps=3,
    avg=0.25,
    white=0.5,
    decay=1.0,
    gb=256,
    sh=64,
    load=1.0,
    amp=3,
)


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
    rows = job.layout.class_shares * job.training_rows / job.ledger.rows_per_unit
    most = TEACHER_CELLS // job.layout.width
    counts = (
        np.full(len(rows), options.teachers or 0)
        if options.teachers
        else np.clip(rows * H["load"], 1, most).astype(int)
    )
    queries = np.full(len(rows), options.rounds * options.queries)
    noise = job.ledger.vote_noise("teachers' votes", queries)
    # How many teachers are expected to have a row, which the noisy votes are divided by.
    voters = np.maximum(counts * -np.expm1(-rows / counts), 1)
    return job.train(partial(_train, options, noise, counts, voters))


class Teachers:
    """The teachers of one class. A unit's rows all go to one of them, drawn once and in secret."""

    def __init__(self, data: Data, rows: Rows, group: int, count: int) -> None:
        device = data.flat.device
        index = torch.nonzero(data.classes == group)[:, 0]
        keys = np.arange(len(rows)) if rows.units is None else rows.units
        units, unit_of = np.unique(keys[index.cpu().numpy()], return_inverse=True)
        owner = torch.from_numpy(VoteNoise.teachers(len(units), count)[unit_of]).to(device)
        sums = torch.zeros(count, data.space.width, device=device)
        for block, owners in zip(index.split(8192), owner.split(8192), strict=True):
            sums.index_add_(0, owners, data[block])
        sizes = torch.bincount(owner, minlength=count)
        self.means = sums[sizes > 0] / sizes[sizes > 0, None]  # a teacher with no row abstains

    def vote(self, queries: Tensor, centre: Tensor, scale: Tensor) -> Tensor:
        """Per query, half of (votes for real − votes for fake). One unit moves it by at most 1."""
        directions = (queries - centre) * scale
        margins = torch.addmm(-(directions @ centre)[:, None], directions, self.means.T)
        return margins.sign_().sum(1) / 2


def _train(
    options: Options, noise: VoteNoise, counts: np.ndarray, voters: np.ndarray, run: Training
) -> Weights:
    generator = Generator(run.layout, options.hidden).to(run.device)
    space: Space = generator.space
    student = SmallCritic(space, H["sh"]).to(run.device)
    data = Data(space, run.rows)
    teachers = [Teachers(data, run.rows, group, count) for group, count in enumerate(counts)]
    student_adam = Adam(student.parameters(), H["slr"], decay=H["decay"])
    generator_adam = Adam(generator.parameters(), H["glr"])
    average = Average(generator, options.rounds * H["avg"] / 2)
    classes = torch.arange(space.classes, device=run.device).repeat_interleave(options.queries)

    for number in run.steps(options.rounds):
        with torch.no_grad():
            queries = generator.fake(classes)
            labels = []
            for group, asked in enumerate(queries.split(options.queries)):
                centre = generator.fake(classes.new_full((1024,), group))
                scale = (centre.var(0) + 0.02) ** -H["white"]
                votes = teachers[group].vote(asked, centre.mean(0), scale)
                noisy = noise.release(votes.double().cpu().numpy(), group)
                labels.append(
                    noisy > 0
                    if options.votes == "majority"
                    else 0.5 + H["amp"] * noisy / voters[group]
                )
        wanted = torch.tensor(np.concatenate(labels), dtype=torch.float32, device=run.device)
        for _ in range(H["ssteps"]):
            student_adam.minimise(
                binary_cross_entropy_with_logits(student(queries, classes), wanted)
            )
        for _ in range(H["gsteps"]):
            some = torch.randint(space.classes, (H["gb"],), device=run.device)
            generator_adam.minimise(
                -student(generator.fake(some), some).mean(),
                1 - number / options.rounds * H.get("fade", 0),
            )
        average.update()
    return average.weights()


def sample(weights: Weights, options: Options, request: Request) -> Rows:
    return sample_generator(weights, options.hidden, request)
