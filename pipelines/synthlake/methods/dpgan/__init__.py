"""DP-GAN (Xie et al. 2018): the critic learns by DP-SGD, and the generator sees only the critic."""

from functools import partial

from synthlake.contract import Job, Request, Traits, Weights
from synthlake.domain.layout import Rows
from synthlake.methods.dpgan.options import Options

TRAITS = Traits(private=True, trains="on devices")


def fit(job: Job, options: Options) -> Weights:
    from synthlake.methods.dpgan.network import train

    reads = options.steps * options.batch
    rate = min(options.batch / job.training_rows(reads), 1.0)
    noise = job.ledger.gradient_noise("critic", rate, options.steps)
    return job.train(partial(train, options, noise, rate * job.training_rows(reads)), reads)


def sample(weights: Weights, options: Options, request: Request) -> Rows:
    from synthlake.nn.generator import sample_generator

    return sample_generator(weights, options.hidden, request)
