"""VEEGAN (Srivastava et al. 2017): a reconstructor maps rows back to noise, against collapse."""

import torch
from torch import nn
from torch.nn.functional import softplus

from synthlake.contract import Job, Request, Training, Traits, Weights
from synthlake.domain.layout import Rows
from synthlake.nn.parts import Adam, arrays, restored
from synthlake.nn.space import Data, Space
from synthlake.studies.baselines import plain
from synthlake.studies.baselines.plain import NOISE, RATE, Options, layers

TRAITS = Traits(private=False, trains="on devices")


def _generator(space: Space) -> nn.Module:
    return layers(NOISE, 128, 128, space.width)


def fit(job: Job, options: Options) -> Weights:
    def train(run: Training) -> Weights:
        space = Space(run.layout).to(run.device)
        data = Data(space, run.rows)
        networks = (
            _generator(space),
            layers(space.width, 128, NOISE),
            layers(space.width + NOISE, 128, 1),
        )
        generator, reconstructor, critic = (network.to(run.device) for network in networks)
        critic_adam = Adam(critic.parameters(), RATE)
        adam = Adam([*generator.parameters(), *reconstructor.parameters()], RATE)
        for _ in run.steps(options.steps):
            real, draws = (
                data[data.pick(options.batch)],
                torch.randn(options.batch, NOISE, device=run.device),
            )
            fake = plain.activate(space, generator(draws))
            pairs = torch.cat([real, reconstructor(real)], 1), torch.cat([fake, draws], 1)
            critic_adam.minimise(plain.critic_loss(*(critic(pair.detach()) for pair in pairs)))
            adam.minimise(
                softplus(-critic(pairs[1])).mean() + (reconstructor(fake) - draws).square().mean()
            )
        return arrays(generator)

    return job.train(train)


def sample(weights: Weights, options: Options, request: Request) -> Rows:
    space = Space(request.layout)
    generator = restored(lambda: _generator(space), weights)
    return plain.sample_vectors(
        space, lambda draws: plain.activate(space, generator(draws)), request
    )
