"""TVAE (Xu et al. 2019): a variational autoencoder whose decoder is the GANs' generator."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from synthlake.domain.layout import Rows
from synthlake.methods.contract import Encoding, Job, Request, Training, Weights, option
from synthlake.methods.neural.generator import NOISE, Generator
from synthlake.methods.neural.parts import Adam, Average, in_blocks, noise, restored, steps_for
from synthlake.methods.neural.space import Data

PRIVATE = False


@dataclass(frozen=True)
class Options:
    encoding: Encoding = "bins"
    bins: int = option(24, ge=2, le=128)
    steps: int = option(2500, ge=1)
    epochs: int | None = option(None, ge=1)  # replaces steps
    batch: int = option(256, ge=1)
    rate: float = option(4e-3, gt=0)
    hidden: int = option(128, ge=1)


class Decoder(Generator):
    def __init__(self, run: Training | Request, hidden: int) -> None:
        super().__init__(run.layout, hidden, depth=2)
        self.log_spread = nn.Parameter(torch.full((len(run.layout.with_offset),), -1.5))

    @property
    def spread(self) -> Tensor:
        """Of each offset around its decoded value."""
        return self.log_spread.exp().clamp(0.01, 1)


def fit(job: Job, options: Options) -> Weights:
    return job.train(partial(_train, options))


def _train(options: Options, run: Training) -> Weights:
    decoder = Decoder(run, options.hidden).to(run.device)
    space, hidden = decoder.space, options.hidden
    encoder = nn.Sequential(nn.Linear(space.width, hidden), nn.ReLU(), nn.Linear(hidden, 2 * NOISE))
    data = Data(space, run.rows)
    parameters = [*encoder.to(run.device).parameters(), *decoder.parameters()]
    adam = Adam(parameters, options.rate, momentum=0.9, decay=0.05)
    steps = steps_for(options.epochs, len(data), options.batch, options.steps)
    average = Average(decoder, steps / 20)
    for step in run.steps(steps):
        index = data.pick_by_class(options.batch)
        mean, log_scale = encoder(data[index]).chunk(2, 1)
        scale = log_scale.exp()
        logits, offsets = decoder.logits(mean + scale * torch.randn_like(mean), data.classes[index])
        misfit = (
            (offsets - data.offsets[index]) / decoder.spread
        ).square() / 2 + decoder.spread.log()
        misfit = misfit.sum() - space.log_likelihood(logits, data.flat[index].long()).sum()
        divergence = ((mean.square() + scale.square()) / 2 - log_scale).sum()
        # The divergence is eased in, or the decoder would learn to ignore its code.
        weight = min(1, 0.3 + 3 * step / steps)
        adam.minimise(
            (misfit + weight * divergence) / options.batch, min(1, 3 * (1 - step / steps))
        )
        average.update()
    return average.weights()


def sample(weights: Weights, options: Options, request: Request) -> Rows:
    decoder = restored(lambda: Decoder(request, options.hidden), weights)
    classes = torch.from_numpy(request.classes())

    def make(block: slice, uniform: Tensor) -> Rows:
        shares, offsets = decoder(noise(request, len(uniform), NOISE), classes[block])
        offsets = (offsets + decoder.spread * noise(request, *offsets.shape)).clamp(-1, 1)
        return decoder.space.rows(decoder.space.draw(shares, uniform), offsets)

    return in_blocks(request, make)
