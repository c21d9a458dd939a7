"""PATE-GAN (Jordon et al. 2019): teachers see real rows, a student sees only their noisy votes.

There are thousands of linear teachers, held in one tensor. Each is refitted in closed form every
round: it points from the mean fake row to the mean of its own few real rows.
"""

from functools import partial

import numpy as np

from synthlake.contract import Job, Request, Traits, Weights
from synthlake.domain.layout import Rows
from synthlake.methods.pategan.options import Options

TRAITS = Traits(private=True, trains="on devices")
TEACHER_CELLS = 4_000_000  # bounds the tensor of one class's teachers


def fit(job: Job, options: Options) -> Weights:
    """Spend the rest of the budget on the teachers' votes, and return the generator's weights."""
    from synthlake.methods.pategan.network import train

    units = job.layout.class_shares * job.training_rows() / job.ledger.rows_per_unit
    if options.teachers:
        teachers = np.full(len(units), options.teachers)
    else:  # one for each unit of a class, since more votes stand out more from the same noise
        teachers = np.clip(units, 1, TEACHER_CELLS // job.layout.width).astype(int)
    queries = np.full(len(units), options.rounds * options.queries)
    noise = job.ledger.vote_noise("teachers' votes", queries)
    return job.train(partial(train, options, noise, teachers, units / teachers))


def sample(weights: Weights, options: Options, request: Request) -> Rows:
    """Draw the requested rows from the saved generator."""
    from synthlake.nn.generator import sample_generator

    return sample_generator(weights, options.hidden, request)
