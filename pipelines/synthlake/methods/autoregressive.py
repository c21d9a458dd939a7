"""One masked network that gives each column's distribution from all the columns before it."""

from functools import partial

import numpy as np

from synthlake.domain.layout import Layout, Rows
from synthlake.methods.contract import Job, Request, Weights
from synthlake.methods.neural import masked

PRIVATE = False
Options = masked.Options


def structure(layout: Layout) -> masked.Structure:
    """The target comes last, so that it is predicted from everything else."""
    is_target = np.arange(len(layout.sizes)) == layout.target
    return masked.Structure(np.argsort(np.where(is_target, np.inf, layout.sizes), kind="stable"))


def fit(job: Job, options: Options) -> Weights:
    loop = partial(masked.train, options, structure(job.layout))
    return job.train(loop, options.steps * options.batch)


def sample(weights: Weights, options: Options, request: Request) -> Rows:
    return masked.sample(weights, options, request, structure(request.layout))
