"""One network that gives each feature's distribution from its parents.

It has NADE's form (Larochelle and Murray 2011): a column's hidden layer sums the embeddings of
its parents. Training stops when held-out rows stop getting likelier, so it does not memorise.
"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, embedding

from synthlake.contract import Request, Training, Weights
from synthlake.domain.layout import Layout, Rows
from synthlake.methods.autoregressive.options import Options, Structure
from synthlake.nn.feed import on_device, windows
from synthlake.nn.parts import WAVES, Adam, Average, drawn, in_blocks, restored, slow_waves, summed

HELD_OUT, MOST_HELD_OUT = 0.1, 2000
PATIENCE = 3
CHECK_EVERY = 100
FEWEST_SHUFFLED = 512
TARGET_WEIGHT = 3.0  # of the target in the loss, since predicting it is what the table is for


class Network(nn.Module):
    """Tensors are feature × row × unit, with features in the order in which they are made."""

    order: Tensor
    basis: Tensor
    prior: Tensor
    parents: Tensor

    def __init__(self, layout: Layout, hidden: int, structure: Structure) -> None:
        super().__init__()
        features, size = len(layout.sizes), int(layout.sizes.max())
        order, self.all_before = structure.order, structure.parents is None
        parents = np.tri(features, k=-1) if structure.parents is None else structure.parents
        prior = np.full((features, 1, size), -1e4, np.float32)
        # Each code has its own weights, and neighbouring bins also share a few slow waves.
        basis = np.zeros((features, size, size + WAVES), np.float32)
        for place, feature in enumerate(order):
            count, span = layout.sizes[feature], layout.span(feature)
            waves = slow_waves(count, layout.ordered[feature])
            prior[place, 0, :count] = np.log(layout.shares[span])
            basis[place, :count, :count] = np.diag(np.where(waves.any(1), 0.3, 1))
            basis[place, :count, size:] = waves
        fixed = {"order": order, "basis": basis, "prior": prior, "parents": parents.astype("f")}
        for name, value in fixed.items():
            self.register_buffer(name, torch.from_numpy(value), persistent=False)
        self.inward = nn.Parameter(0.1 * torch.randn(features, size + WAVES, hidden))
        self.outward = nn.Parameter(0.01 * torch.randn(features, size + WAVES, hidden))
        self.hidden_bias = nn.Parameter(torch.zeros(features, 1, hidden))
        self.bias = nn.Parameter(torch.zeros(features, 1, size))

    def tables(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.basis @ self.inward, self.basis @ self.outward, self.bias + self.prior

    def forward(self, codes: Tensor) -> Tensor:
        """The negative log-likelihood of each feature, averaged over rows."""
        inward, outward, bias = self.tables()
        features, size = inward.shape[:2]
        steps = torch.arange(features, device=codes.device)
        seen = embedding(codes + size * steps[:, None], inward.flatten(0, 1))
        if features <= 64 or not self.all_before:  # the product is faster until its square tells
            before = (self.parents @ seen.flatten(1)).view_as(seen)
        else:
            before = seen.cumsum(0) - seen
        hidden = (before + self.hidden_bias).relu_()
        logits = torch.baddbmm(bias.mT, outward, hidden.mT)
        return cross_entropy(logits, codes, reduction="none").mean(1)


def _split(order: Tensor, batch: int, rows: Rows) -> tuple[Tensor, Iterator[Tensor]]:
    """Held-out rows, and the others in batches without end."""
    codes = on_device(rows.codes, order.device)[torch.randperm(len(rows))].T[order]
    cut = max(min(int(HELD_OUT * len(rows)), MOST_HELD_OUT), 1)
    seen, count = codes[:, cut:], len(rows) - cut

    def batches() -> Iterator[Tensor]:
        while True:
            picks = torch.randperm(count, device=order.device).split(batch)
            yield from (seen[:, pick].long() for pick in picks[: count // batch or 1])

    return codes[:, :cut].long(), batches()


def _steps_between_checks(rows: float, batch: int) -> int:
    return int(np.clip((1 - HELD_OUT) * rows // batch, 5, CHECK_EVERY))


def train(options: Options, structure: Structure, run: Training) -> Weights:
    network, judged = (
        Network(run.layout, options.hidden, structure).to(run.device) for _ in range(2)
    )
    is_target = structure.order == run.layout.target
    weight = on_device(np.where(is_target, TARGET_WEIGHT, 1).astype(np.float32), run.device)
    every = _steps_between_checks(run.layout.rows, options.batch)
    adam = Adam(network.parameters(), 1e-2, momentum=0.9, decay=0.1, ranks=run.ranks)
    average = Average(network, every)
    best, kept, misses = math.inf, average.weights(), 0
    load = partial(_split, network.order, run.share(options.batch))
    for step, (unseen, batches) in windows(run, options.steps, load):
        if not step:
            held = unseen.split(options.batch, 1)
        pace = min(1, (step + 1) / 20, 2 * (1 - step / options.steps))
        adam.minimise(network(next(batches)) @ weight, pace)
        average.update()
        if (step + 1) % every and step + 1 < options.steps:
            continue
        current = average.weights()
        judged.load_state_dict({name: torch.from_numpy(value) for name, value in current.items()})
        with torch.no_grad():
            losses = torch.stack([judged(part) @ weight * part.shape[1] for part in held])
            loss = float(summed(losses.sum(), run.ranks))
        best, kept, misses = (loss, current, 0) if loss < best else (best, kept, misses + 1)
        if misses == PATIENCE:
            run.reporter.say(f"Stopped after {step + 1} steps: held-out rows got no likelier.")
            break
    return kept


def sample(
    weights: Weights,
    options: Options,
    request: Request,
    structure: Structure,
    cut: np.ndarray | None = None,
) -> Rows:
    """Across an edge that is `cut`, a child sees the parent's value in some other row."""
    network = restored(lambda: Network(request.layout, options.hidden, structure), weights)
    inward, outward, bias = network.tables()
    sizes, rng = request.layout.sizes, request.rng
    parents = network.parents.bool().numpy()
    severed = parents & (False if cut is None else cut)

    def make(block: slice, uniform: Tensor) -> Rows:
        wanted = uniform.shape[1]
        if severed.any() and wanted < FEWEST_SHUFFLED:  # too few to shuffle among
            more = rng.random((len(sizes), FEWEST_SHUFFLED - wanted), np.float32)
            uniform = torch.cat([uniform, torch.from_numpy(more)], 1)
        codes: list[Tensor] = []
        total, summed_up = torch.zeros(uniform.shape[1], options.hidden), np.zeros(len(sizes), bool)
        for place, feature in enumerate(structure.order):
            own = parents[place] & ~severed[place]
            if (summed_up & ~own).any():  # otherwise the last sum is carried on
                total, summed_up = total.zero_(), np.zeros(len(sizes), bool)
            for parent in np.flatnonzero(own & ~summed_up):
                total += inward[parent].index_select(0, codes[parent])
            summed_up, seen = own, total + network.hidden_bias[place]
            if severed[place].any():
                shuffle = torch.from_numpy(rng.permutation(len(total)))
                for parent in np.flatnonzero(severed[place]):
                    seen += inward[parent].index_select(0, codes[parent][shuffle])
            hidden, size = seen.relu_(), sizes[feature]
            logits = torch.addmm(bias[place, :, :size].T, outward[place, :size], hidden.T)
            codes.append(drawn(logits.softmax(0), uniform[feature]))
        return Rows.of(torch.stack(codes).short().numpy()[np.argsort(structure.order), :wanted].T)

    return in_blocks(request, make)
