"""TVAE's encoder, decoder, training and sampling."""

from functools import partial

import torch
from torch import Tensor, nn

from synthlake.contract import Request, Training, Weights
from synthlake.domain.layout import Layout, Rows
from synthlake.methods.counting.pairs import draw
from synthlake.methods.tvae.options import Options
from synthlake.nn.generator import LATENT_DIM, Generator
from synthlake.nn.loading import windows
from synthlake.nn.one_hot import Dataset
from synthlake.nn.optim import AdamW, MovingAverage
from synthlake.nn.sampling import in_blocks, standard_normal
from synthlake.nn.weights import load_weights, restored, weights_of

BETA1, WEIGHT_DECAY = 0.9, 0.05  # Adam's usual momentum, as there is no opponent here
AVERAGED_PART = 20  # the saved weights are a mean over about the last twentieth of the steps
OFFSET_STD_LIMITS = (0.01, 1)  # as in the paper's code; at 0 the likelihood would be unbounded
INITIAL_LOG_STD = -1.5  # of an offset: well inside those limits, where the clamp passes a gradient
INITIAL_CENTRE_STD = 0.1  # the prior starts near a standard normal, yet its components differ
# The KL term's weight starts at this share and rises by the second over the whole fit, up to 1.
# At full weight from the start, the decoder would learn to ignore its latent vector.
KL_START, KL_RISE = 0.3, 3
LR_DECAY_PART = 3  # the learning rate falls to 0 over the last third of the steps
LOG_DENSITY_RANGE = 30  # components further below the best would make slow denormal floats
CALIBRATION_ROWS, CALIBRATION_ROUNDS = 4096, 15  # so many rows put a share within about 1%
LEAST_SHARE = 1e-5  # added to both shares, so that a code with no rows gives a finite ratio


class Encoder(nn.Module):
    """Maps a row to its approximate posterior. It is not saved."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, 2 * LATENT_DIM)
        )

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The mean, and the log of the standard deviation, of each row's latent vector."""
        mean, log_std = self.layers(rows).chunk(2, 1)
        return mean, log_std


class Decoder(Generator):
    """A generator, with the prior that its latent vectors come from: a Gaussian mixture."""

    def __init__(self, layout: Layout, options: Options) -> None:
        super().__init__(layout, options.hidden, depth=2)
        self.log_spread = nn.Parameter(torch.full((len(layout.with_offset),), INITIAL_LOG_STD))
        # The components' means, the logs of their standard deviations, and each class's weights.
        self.centres = nn.Parameter(INITIAL_CENTRE_STD * torch.randn(options.clusters, LATENT_DIM))
        self.log_widths = nn.Parameter(torch.zeros(options.clusters, LATENT_DIM))
        self.cluster_logits = nn.Parameter(torch.zeros(self.space.classes, options.clusters))

    @property
    def offset_std(self) -> Tensor:
        """The standard deviation of each offset around its decoded value."""
        return self.log_spread.exp().clamp(*OFFSET_STD_LIMITS)

    def reconstruction_loss(self, latent: Tensor, data: Dataset, index: Tensor) -> Tensor:
        """Minus the log-likelihood of the rows at `index`, summed, given their latent vectors."""
        logits, offsets = self.logits(latent, data.classes[index])
        errors = (offsets - data.offsets[index]) / self.offset_std
        of_offsets = (errors.square() / 2 + self.offset_std.log()).sum()
        return of_offsets - self.space.log_likelihood(logits, data.flat[index].long()).sum()

    def log_prior(self, latent: Tensor, classes: Tensor) -> Tensor:
        """The log density of each latent vector under its class's mixture, up to a constant."""
        # The Gaussians' squares are multiplied out, so that rows × components is two products.
        precision = (-2 * self.log_widths).exp()
        constant = (self.centres.square() * precision / 2 + self.log_widths).sum(1)
        linear = latent @ (self.centres * precision).T
        quadratic = latent.square() @ precision.T / 2
        log_densities = linear - quadratic - constant
        joint = log_densities + self.cluster_logits.log_softmax(1).index_select(0, classes)
        floor = joint.detach().amax(1, keepdim=True) - LOG_DENSITY_RANGE
        return joint.maximum(floor).logsumexp(1)


def train(options: Options, steps: int, run: Training) -> Weights:
    """Maximise the evidence lower bound, and return the decoder's weights."""
    decoder = Decoder(run.layout, options).to(run.device)
    encoder = Encoder(decoder.space.width, options.hidden).to(run.device)
    parameters = [*encoder.parameters(), *decoder.parameters()]
    adam = AdamW(parameters, options.rate, BETA1, WEIGHT_DECAY, run.ranks)
    average, batch = MovingAverage(decoder, steps / AVERAGED_PART), run.share(options.batch)
    for step, data in windows(run, steps, partial(Dataset, decoder.space)):
        index = data.class_weighted_batch(batch)
        mean, log_std = encoder(data[index])
        latent = mean + log_std.exp() * torch.randn_like(mean)
        reconstruction = decoder.reconstruction_loss(latent, data, index)
        kl = -log_std.sum() - decoder.log_prior(latent, data.classes[index]).sum()
        kl_weight = options.divergence * min(1, KL_START + KL_RISE * step / steps)
        lr_factor = min(1, LR_DECAY_PART * (1 - step / steps))
        adam.minimise((reconstruction + kl_weight * kl) / batch, lr_factor)
        average.update()
    load_weights(decoder, average.weights())
    _calibrate_marginals(decoder, data)
    return weights_of(decoder)


@torch.no_grad()
def _calibrate_marginals(decoder: Decoder, data: Dataset) -> None:
    """The prior never quite fits the encoder's output, which skews each column. Shift that back."""
    space = decoder.space
    for class_ in data.classes.unique():
        flat = data.flat[data.classes == class_]
        wanted = torch.bincount(flat.ravel(), minlength=space.codes) / len(flat)
        weights = decoder.cluster_logits[class_].softmax(0)
        components = torch.multinomial(weights, CALIBRATION_ROWS, replacement=True)
        latent = torch.normal(decoder.centres[components], decoder.log_widths[components].exp())
        logits, _ = decoder.logits(latent, class_.expand(CALIBRATION_ROWS))
        for _ in range(CALIBRATION_ROUNDS):
            made = space.softmax(logits).mean(0)
            shift = ((wanted + LEAST_SHARE) / (made + LEAST_SHARE)).log().clamp(-1, 1)
            logits += shift
            decoder.class_out[class_, : space.codes] += shift


def sample(weights: Weights, options: Options, request: Request) -> Rows:
    """Draw a class, then a latent vector from its mixture, and decode that."""
    decoder = restored(lambda: Decoder(request.layout, options), weights)
    classes = request.classes()
    mixture_weights = decoder.cluster_logits.softmax(1).numpy()
    components = draw(mixture_weights, classes, request.rng.random(request.size))

    def make(block: slice, uniform: Tensor) -> Rows:
        means = decoder.centres[components[block]]
        stds = decoder.log_widths[components[block]].exp()
        latent = means + stds * standard_normal(request, len(means), LATENT_DIM)
        rows = decoder.sample(decoder.first(latent), torch.from_numpy(classes[block]), uniform)
        jitter = decoder.offset_std * standard_normal(request, *rows.offsets.shape)
        return Rows(rows.codes, (rows.offsets + jitter.numpy()).clip(-1, 1))

    return in_blocks(request, make)
