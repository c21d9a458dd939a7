"""MedGAN (Choi et al. 2017): a GAN in the code space of an autoencoder."""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from synthlake.contract import Job, Request, Training, Traits, Weights
from synthlake.domain.layout import Layout, Rows
from synthlake.nn.parts import Adam, arrays, restored
from synthlake.nn.space import Data, Space
from synthlake.studies.baselines import plain
from synthlake.studies.baselines.plain import NOISE, RATE, Options, layers

TRAITS = Traits(private=False, trains="on devices")


class Network(nn.Module):
    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.space = Space(layout)
        self.shortcut, self.decoder = (
            layers(NOISE, NOISE, NOISE),
            nn.Linear(NOISE, self.space.width),
        )

    def forward(self, draws: Tensor) -> Tensor:
        return plain.activate(self.space, self.decoder((draws + self.shortcut(draws)).tanh()))


def fit(job: Job, options: Options) -> Weights:
    def train(run: Training) -> Weights:
        network = Network(run.layout).to(run.device)
        space, data = network.space, Data(network.space, run.rows)
        encoder, critic = (
            m.to(run.device)
            for m in (layers(space.width, NOISE), layers(2 * space.width, 128, 64, 1))
        )
        adam = Adam([*encoder.parameters(), *network.decoder.parameters()], 5 * RATE)
        for _ in range(options.steps):
            index = data.pick(options.batch)
            out = network.decoder(encoder(data[index]).tanh())
            fit = space.log_likelihood(out[:, : space.codes], data.flat[index].long()).sum()
            adam.minimise((out[:, space.codes :].tanh() - data.offsets[index]).square().sum() - fit)

        def judge(rows: Tensor) -> Tensor:  # minibatch averaging, against mode collapse
            return critic(torch.cat([rows, rows.mean(0).expand_as(rows)], 1))

        critic_adam, adam = Adam(critic.parameters(), RATE), Adam(network.parameters(), RATE)
        for _ in run.steps(options.steps):
            fake = network(torch.randn(options.batch, NOISE, device=run.device))
            critic_adam.minimise(
                plain.critic_loss(judge(data[data.pick(options.batch)]), judge(fake.detach()))
            )
            adam.minimise(softplus(-judge(fake)).mean())
        return arrays(network)

    return job.train(train)


def sample(weights: Weights, options: Options, request: Request) -> Rows:
    network = restored(lambda: Network(request.layout), weights)
    return plain.sample_vectors(network.space, network, request)
