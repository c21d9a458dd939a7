"""DP-GAN (Xie et al. 2018): the discriminator learns by DP-SGD, and teaches the generator."""

from functools import partial

from synthlake.contract import Job, Request, Traits, Weights
from synthlake.domain.layout import Rows
from synthlake.methods.dpgan.options import Options

TRAITS = Traits(private=True, trains="on devices")


def fit(job: Job, options: Options) -> Weights:
    """Spend the rest of the budget on DP-SGD, and return the generator's weights."""
    from synthlake.methods.dpgan.network import train

    reads = options.steps * options.batch
    rows = job.training_rows(reads)  # a noisy count, so the sample rate may be public
    sample_rate = min(options.batch / rows, 1.0)
    noise = job.ledger.gradient_noise("critic", sample_rate, options.steps)
    return job.train(partial(train, options, noise, sample_rate * rows), reads)


def sample(weights: Weights, options: Options, request: Request) -> Rows:
    """Draw the requested rows from the saved generator."""
    from synthlake.nn.generator import sample_generator

    return sample_generator(weights, options.hidden, request)
