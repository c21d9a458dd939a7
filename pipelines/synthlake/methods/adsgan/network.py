"""ADS-GAN's generator, training and sampling."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from synthlake.contract import Request, Training, Weights
from synthlake.domain.layout import Layout, Rows
from synthlake.methods.adsgan.options import Options
from synthlake.nn.discriminator import Discriminator, generator_loss
from synthlake.nn.generator import LATENT_DIM, Generator
from synthlake.nn.loading import windows
from synthlake.nn.one_hot import Dataset
from synthlake.nn.optim import AdamW, MovingAverage
from synthlake.nn.sampling import in_blocks, standard_normal
from synthlake.nn.weights import restored

# The discriminator takes one step for each of the generator's, so it learns faster to keep up.
DISCRIMINATOR_LR, GENERATOR_LR = 5e-3, 1e-3
AVERAGED_PART = 10  # the saved weights are a mean over about the last tenth of the steps
# The real row's code starts e⁷ times likelier than its share, so training starts from near copies.
# The scale lets that move faster than other weights. Saved models depend on both.
COPY_LOGIT, COPY_SCALE = 7, 4
MAX_SQUARED_GAP = 4.0  # two standard deviations, so that outliers are no cheap way to seem far
DISTANCE_FLOOR = 0.1  # under the root, whose slope would be infinite for an exact copy


class ConditionalGenerator(nn.Module):
    """A generator that is conditioned on a whole real row, and starts out by copying it."""

    positions: Tensor
    is_number: Tensor

    def __init__(self, layout: Layout, hidden: int) -> None:
        super().__init__()
        self.generator = Generator(layout, hidden, extra=layout.width + len(layout.with_offset))
        self.space = self.generator.space
        self.keep = nn.Parameter(torch.zeros(len(layout.sizes)))
        code_in_feature = np.arange(layout.width) - layout.starts[layout.owner]
        is_number = torch.tensor(code_in_feature < layout.ordered[layout.owner])
        self.register_buffer("is_number", is_number, persistent=False)
        self.register_buffer("positions", torch.tensor(layout.positions).float(), persistent=False)

    @property
    def copy_logits(self) -> Tensor:
        """For each feature, what is added to the logit of the real row's code."""
        return COPY_LOGIT + COPY_SCALE * self.keep

    def forward(self, real: Tensor, classes: Tensor, latent: Tensor) -> tuple[Tensor, Tensor]:
        """Each code's probability, and the offsets, of a new row for each real one."""
        bias = self.copy_logits[self.space.feature_of] * real[:, : self.space.codes]
        return self.generator(torch.cat([latent, real], 1), classes, bias)

    def distance(self, real: Tensor, probabilities: Tensor) -> Tensor:
        """The root of the expected squared distance from each real row to the row made from it.

        A changed label counts 1 and a number counts its standardised gap. The paper's
        identifiability loss is minus this.
        """
        hot, membership = real[:, : self.space.codes], self.space.membership

        def of_real_code(values: Tensor) -> Tensor:
            """At every code of a feature, the value at the code that the real row has."""
            return (hot * values) @ membership @ membership.T

        gaps = (self.positions - of_real_code(self.positions)).square().clamp(max=MAX_SQUARED_GAP)
        both_numbers = of_real_code(self.is_number) * self.is_number
        costs = torch.lerp(1 - hot, gaps, both_numbers)
        return ((costs * probabilities).sum(1) + DISTANCE_FLOOR).sqrt()


def train(options: Options, run: Training) -> Weights:
    """Train as a WGAN-GP whose generator also gains λ for distance. Returns its weights."""
    generator = ConditionalGenerator(run.layout, options.hidden).to(run.device)
    space = generator.space
    discriminator = Discriminator(space.width, options.hidden, "wasserstein", options.penalty)
    discriminator.to(run.device)
    discriminator_adam = AdamW(discriminator.parameters(), DISCRIMINATOR_LR, ranks=run.ranks)
    generator_adam = AdamW(generator.parameters(), GENERATOR_LR, ranks=run.ranks)
    average = MovingAverage(generator, options.steps / AVERAGED_PART)
    batch = run.share(options.batch)
    for _, data in windows(run, options.steps, partial(Dataset, space)):
        index = data.class_weighted_batch(batch)
        real, latent = data[index], torch.randn(batch, LATENT_DIM, device=run.device)
        probabilities, offsets = generator(real, data.classes[index], latent)
        fake = space.straight_through(probabilities, offsets)
        discriminator_adam.minimise(discriminator.discriminator_loss(real, fake.detach()))
        distance = generator.distance(real, probabilities).mean()
        adversarial = generator_loss(discriminator(fake), "wasserstein")
        generator_adam.minimise(adversarial - options.weight * distance)
        average.update()
    return average.weights()


def sample(weights: Weights, options: Options, request: Request) -> Rows:
    """One new row for each of the request's source rows."""
    assert request.source is not None
    network = restored(lambda: ConditionalGenerator(request.layout, options.hidden), weights)
    generator, data = network.generator, Dataset(network.space, request.source)
    offset_weights = generator.first.weight[:, LATENT_DIM + network.space.codes :].T

    def make(block: slice, uniform: Tensor) -> Rows:
        flat = data.flat[block].long()
        first = generator.first_from_indices(standard_normal(request, len(flat), LATENT_DIM), flat)
        first.addmm_(data.offsets[block], offset_weights)
        bias = flat.T, network.copy_logits[:, None]
        return generator.sample(first, data.classes[block], uniform, bias)

    return in_blocks(request, make)
