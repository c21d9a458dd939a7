"""ADS-GAN (Yoon et al. 2020): each row is made from a real one, and pushed away from it by λ.

It gives no guarantee. The model holds no row, so sampling needs the source again.
"""

from functools import partial

from synthlake.contract import Job, Request, Traits, Weights
from synthlake.domain.layout import Rows
from synthlake.methods.adsgan.options import Options

TRAITS = Traits(private=False, trains="on devices", needs_source=True)


def fit(job: Job, options: Options) -> Weights:
    """Train on the job's rows, and return the generator's weights."""
    from synthlake.methods.adsgan.network import train

    return job.train(partial(train, options), options.steps * options.batch)


def sample(weights: Weights, options: Options, request: Request) -> Rows:
    """Make one row from each of the request's source rows."""
    from synthlake.methods.adsgan import network

    return network.sample(weights, options, request)
