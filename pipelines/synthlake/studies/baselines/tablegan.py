"""TableGAN (Park et al. 2018): a row as a square image, with information and label losses."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, softplus

from synthlake.contract import Job, Request, Training, Traits, Weights
from synthlake.domain.layout import Layout, Rows
from synthlake.nn.parts import Adam, arrays, in_blocks, noise, restored
from synthlake.studies.baselines import plain
from synthlake.studies.baselines.plain import NOISE, RATE, Options

TRAITS = Traits(private=False, trains="on devices")
CHANNELS = 16


def _side(layout: Layout) -> int:
    return 4 * math.ceil(math.sqrt(len(layout.sizes) + len(layout.with_offset)) / 4)


def _generator(side: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(NOISE, 2 * CHANNELS * (side // 4) ** 2),
        nn.ReLU(),
        nn.Unflatten(1, (2 * CHANNELS, side // 4, side // 4)),
        nn.ConvTranspose2d(2 * CHANNELS, CHANNELS, 4, 2, 1),
        nn.ReLU(),
        nn.ConvTranspose2d(CHANNELS, 1, 4, 2, 1),
        nn.Tanh(),
        nn.Flatten(),
    )


def _reader(side: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Unflatten(1, (1, side, side)),
        nn.Conv2d(1, CHANNELS, 4, 2, 1),
        nn.LeakyReLU(0.2),
        nn.Conv2d(CHANNELS, 2 * CHANNELS, 4, 2, 1),
        nn.LeakyReLU(0.2),
        nn.Flatten(),
        nn.Linear(2 * CHANNELS * (side // 4) ** 2, 1),
    )


def fit(job: Job, options: Options) -> Weights:
    def train(run: Training) -> Weights:
        layout, side = run.layout, _side(run.layout)
        levels = torch.tensor((2 * run.rows.codes + 1) / layout.sizes - 1).float()
        images = torch.cat([levels, torch.tensor(run.rows.offsets)], 1).to(run.device)
        images = pad(images, (0, side**2 - images.shape[1]))
        generator = _generator(side).to(run.device)
        critic, classifier = _reader(side).to(run.device), _reader(side).to(run.device)
        label = layout.target or 0
        unlabelled = (torch.arange(side**2, device=run.device) != label).float()

        def label_loss(rows: Tensor) -> Tensor:
            guess: Tensor = classifier(rows * unlabelled)[:, 0].tanh()
            return (guess - rows[:, label]).abs().mean() * (layout.target is not None)

        critic_adam = Adam([*critic.parameters(), *classifier.parameters()], RATE)
        adam = Adam(generator.parameters(), RATE / 2)
        for _ in run.steps(options.steps):
            real = images[torch.randint(len(images), (options.batch,))]
            fake = generator(torch.randn(options.batch, NOISE, device=run.device))
            critic_adam.minimise(
                plain.critic_loss(critic(real), critic(fake.detach())) + label_loss(real)
            )
            seen, made = critic[:-1](real).detach(), critic[:-1](fake)
            information = (seen.mean(0) - made.mean(0)).norm() + (seen.std(0) - made.std(0)).norm()
            adam.minimise(softplus(-critic[-1](made)).mean() + information + label_loss(fake))
        return arrays(generator)

    return job.train(train)


def sample(weights: Weights, options: Options, request: Request) -> Rows:
    layout = request.layout
    generator = restored(lambda: _generator(_side(layout)), weights)

    def make(_: slice, uniform: Tensor) -> Rows:
        image = generator(noise(request, uniform.shape[1], NOISE)).numpy()
        levels, offsets = image[:, : len(layout.sizes)], image[:, len(layout.sizes) :]
        codes = ((levels + 1) / 2 * layout.sizes).astype("int16").clip(max=layout.sizes - 1)
        return Rows(codes, offsets[:, : len(layout.with_offset)])

    return in_blocks(request, make)
