"""TVAE's decoder, training and sampling."""

from functools import partial

import torch
from torch import Tensor, nn

from synthlake.contract import Request, Training, Weights
from synthlake.domain.layout import Layout, Rows
from synthlake.methods.counting.pairs import draw
from synthlake.methods.tvae.options import Options
from synthlake.nn.feed import windows
from synthlake.nn.generator import NOISE, Generator
from synthlake.nn.parts import Adam, Average, arrays, in_blocks, noise, restored
from synthlake.nn.space import Data


class Decoder(Generator):
    def __init__(self, layout: Layout, options: Options) -> None:
        super().__init__(layout, options.hidden, depth=2)
        self.log_spread = nn.Parameter(torch.full((len(layout.with_offset),), -1.5))
        self.centres = nn.Parameter(0.1 * torch.randn(options.clusters, NOISE))
        self.log_widths = nn.Parameter(torch.zeros(options.clusters, NOISE))
        self.cluster_logits = nn.Parameter(torch.zeros(self.space.classes, options.clusters))

    @property
    def spread(self) -> Tensor:
        """Of each offset around its decoded value."""
        return self.log_spread.exp().clamp(0.01, 1)

    def log_prior(self, codes: Tensor, classes: Tensor) -> Tensor:
        precision = (-2 * self.log_widths).exp()
        fixed = (self.centres.square() * precision / 2 + self.log_widths).sum(1)
        fit = codes @ (self.centres * precision).T - codes.square() @ precision.T / 2 - fixed
        fit = fit + self.cluster_logits.log_softmax(1).index_select(0, classes)
        # The floor keeps exp clear of slow denormal floats.
        return fit.maximum(fit.detach().amax(1, keepdim=True) - 30).logsumexp(1)


def train(options: Options, steps: int, run: Training) -> Weights:
    decoder = Decoder(run.layout, options).to(run.device)
    space, hidden = decoder.space, options.hidden
    encoder = nn.Sequential(nn.Linear(space.width, hidden), nn.ReLU(), nn.Linear(hidden, 2 * NOISE))
    parameters = [*encoder.to(run.device).parameters(), *decoder.parameters()]
    adam = Adam(parameters, options.rate, momentum=0.9, decay=0.05, ranks=run.ranks)
    average, batch = Average(decoder, steps / 20), run.share(options.batch)
    for step, data in windows(run, steps, partial(Data, space)):
        index = data.pick_by_class(batch)
        classes, offsets = data.classes[index], data.offsets[index]
        mean, log_scale = encoder(data[index]).chunk(2, 1)
        codes = mean + log_scale.exp() * torch.randn_like(mean)
        logits, decoded = decoder.logits(codes, classes)
        misfit = (((decoded - offsets) / decoder.spread).square() / 2 + decoder.spread.log()).sum()
        misfit = misfit - space.log_likelihood(logits, data.flat[index].long()).sum()
        divergence = -log_scale.sum() - decoder.log_prior(codes, classes).sum()
        # The divergence is eased in, or the decoder would learn to ignore its code.
        weight = options.divergence * min(1, 0.3 + 3 * step / steps)
        pace = min(1, 3 * (1 - step / steps))
        adam.minimise((misfit + weight * divergence) / batch, pace)
        average.update()
    decoder.load_state_dict(
        {name: torch.tensor(value) for name, value in average.weights().items()}
    )
    _match_shares(decoder, data)
    return arrays(decoder)


@torch.no_grad()
def _match_shares(decoder: Decoder, data: Data) -> None:
    """The prior never quite fits the encoder's codes, which skews each column. Shift that back."""
    space, size = decoder.space, 4096
    for group in data.classes.unique():
        flat = data.flat[data.classes == group]
        wanted = torch.bincount(flat.ravel(), minlength=space.codes) / len(flat)
        clusters = torch.multinomial(
            decoder.cluster_logits[group].softmax(0), size, replacement=True
        )
        codes = torch.normal(decoder.centres[clusters], decoder.log_widths[clusters].exp())
        logits, _ = decoder.logits(codes, group.expand(size))
        for _ in range(15):
            shift = ((wanted + 1e-5) / (space.softmax(logits).mean(0) + 1e-5)).log().clamp(-1, 1)
            logits += shift
            decoder.class_out[group, : space.codes] += shift


def sample(weights: Weights, options: Options, request: Request) -> Rows:
    decoder, classes = (
        restored(lambda: Decoder(request.layout, options), weights),
        request.classes(),
    )
    shares = decoder.cluster_logits.softmax(1).numpy()
    clusters = draw(shares, classes, request.rng.random(request.size))

    def make(block: slice, uniform: Tensor) -> Rows:
        centres, log_widths = decoder.centres[clusters[block]], decoder.log_widths[clusters[block]]
        codes = centres + log_widths.exp() * noise(request, len(centres), NOISE)
        rows = decoder.rows(decoder.first(codes), torch.from_numpy(classes[block]), uniform)
        jitter = decoder.spread * noise(request, *rows.offsets.shape)
        return Rows(rows.codes, (rows.offsets + jitter.numpy()).clip(-1, 1))

    return in_blocks(request, make)
