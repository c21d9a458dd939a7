"""TableGAN (Park et al. 2018): a row as a square image, with information and label losses."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from synthlake.contract import Job, Request, Training, Traits, Weights
from synthlake.domain.layout import Layout, Rows
from synthlake.nn.discriminator import generator_loss, logistic_loss
from synthlake.nn.optim import AdamW
from synthlake.nn.sampling import in_blocks, standard_normal
from synthlake.nn.weights import restored, weights_of
from synthlake.studies.baselines.plain import LATENT_DIM, LR, Options

TRAITS = Traits(private=False, trains="on devices")
CHANNELS = 16  # few, since the image of a row is only a few pixels wide


def _side(layout: Layout) -> int:
    """Of the smallest square that holds a row and can be halved twice."""
    return 4 * math.ceil(math.sqrt(len(layout.sizes) + len(layout.with_offset)) / 4)


def _generator(side: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(LATENT_DIM, 2 * CHANNELS * (side // 4) ** 2),
        nn.ReLU(),
        nn.Unflatten(1, (2 * CHANNELS, side // 4, side // 4)),
        nn.ConvTranspose2d(2 * CHANNELS, CHANNELS, 4, 2, 1),
        nn.ReLU(),
        nn.ConvTranspose2d(CHANNELS, 1, 4, 2, 1),
        nn.Tanh(),
        nn.Flatten(),
    )


def _convnet(side: int) -> nn.Sequential:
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
    """Train with the adversarial, information and label losses. Returns the generator's weights."""

    def train(run: Training) -> Weights:
        layout, side = run.layout, _side(run.layout)
        levels = torch.tensor((2 * run.rows.codes + 1) / layout.sizes - 1).float()
        images = torch.cat([levels, torch.tensor(run.rows.offsets)], 1).to(run.device)
        images = pad(images, (0, side**2 - images.shape[1]))
        generator = _generator(side).to(run.device)
        discriminator, classifier = _convnet(side).to(run.device), _convnet(side).to(run.device)
        label = layout.target or 0
        unlabelled = (torch.arange(side**2, device=run.device) != label).float()

        def label_loss(rows: Tensor) -> Tensor:
            guess: Tensor = classifier(rows * unlabelled)[:, 0].tanh()
            return (guess - rows[:, label]).abs().mean() * (layout.target is not None)

        discriminator_adam = AdamW([*discriminator.parameters(), *classifier.parameters()], LR)
        adam = AdamW(generator.parameters(), LR / 2)
        for _ in run.steps(options.steps):
            real = images[torch.randint(len(images), (options.batch,))]
            fake = generator(torch.randn(options.batch, LATENT_DIM, device=run.device))
            discriminator_adam.minimise(
                logistic_loss(discriminator(real), discriminator(fake.detach())) + label_loss(real)
            )
            # The information loss matches the moments of the discriminator's last features.
            of_real, of_fake = discriminator[:-1](real).detach(), discriminator[:-1](fake)
            mean_gap = (of_real.mean(0) - of_fake.mean(0)).norm()
            information = mean_gap + (of_real.std(0) - of_fake.std(0)).norm()
            adversarial = generator_loss(discriminator[-1](of_fake))
            adam.minimise(adversarial + information + label_loss(fake))
        return weights_of(generator)

    return job.train(train)


def sample(weights: Weights, options: Options, request: Request) -> Rows:
    """Draw images from the saved generator, and read each pixel as a code or an offset."""
    layout = request.layout
    generator = restored(lambda: _generator(_side(layout)), weights)

    def make(_: slice, uniform: Tensor) -> Rows:
        image = generator(standard_normal(request, uniform.shape[1], LATENT_DIM)).numpy()
        levels, offsets = image[:, : len(layout.sizes)], image[:, len(layout.sizes) :]
        codes = ((levels + 1) / 2 * layout.sizes).astype("int16").clip(max=layout.sizes - 1)
        return Rows(codes, offsets[:, : len(layout.with_offset)])

    return in_blocks(request, make)
