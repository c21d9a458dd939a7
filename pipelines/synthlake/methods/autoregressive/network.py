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
from synthlake.nn.basis import COSINES, cosine_basis
from synthlake.nn.distributed import all_reduce
from synthlake.nn.loading import on_device, windows
from synthlake.nn.one_hot import IMPOSSIBLE
from synthlake.nn.optim import AdamW, MovingAverage
from synthlake.nn.sampling import draw_categorical, in_blocks
from synthlake.nn.weights import load_weights, restored

LR, BETA1, WEIGHT_DECAY = 1e-2, 0.9, 0.1  # a high rate for a short fit, steadied by the average
WARMUP_STEPS = 20  # while Adam's estimate of the gradients' scale is still rough
TARGET_WEIGHT = 3.0  # of the target in the loss, since predicting it is what the table is for
OWN_BIN_SCALE = 0.3  # a bin's own embedding counts less than the cosines that it shares
MAX_MATMUL_FEATURES = 64  # summing parents by a product is faster until its square tells
# Early stopping. The cap keeps a check cheap, and a small table is checked once an epoch.
VALIDATION_SHARE, MAX_VALIDATION_ROWS = 0.1, 2000
STEPS_BETWEEN_CHECKS = (5, 100)
PATIENCE = 3  # checks in a row with no gain, since one alone may be chance
MIN_SHUFFLED_ROWS = 512  # among fewer, a row would too often be dealt its own parent's value
RAKINGS, RAKED_ROWS, RAKED_CELLS = 3, 20_000, 1_000_000  # rows enough for a share to about 0.002
RAKING_PRIOR = 3  # rows added to both counts of a code, so that chance moves no rare one far


class Nade(nn.Module):
    """Tensors are feature × row × unit, with features in the order in which they are made."""

    order: Tensor
    basis: Tensor
    log_prior: Tensor
    parents: Tensor

    def __init__(self, layout: Layout, hidden: int, structure: Structure) -> None:
        super().__init__()
        features, size = len(layout.sizes), int(layout.sizes.max())
        self.follows_all_before = structure.parents is None
        parents = np.tri(features, k=-1) if structure.parents is None else structure.parents
        log_prior = np.full((features, 1, size), IMPOSSIBLE, np.float32)
        # Each code has its own weights, and neighbouring bins also share a few slow cosines.
        basis = np.zeros((features, size, size + COSINES), np.float32)
        for place, feature in enumerate(structure.order):
            count = layout.sizes[feature]
            cosines = cosine_basis(count, layout.ordered[feature])
            log_prior[place, 0, :count] = np.log(layout.shares[layout.span(feature)])
            basis[place, :count, :count] = np.diag(np.where(cosines.any(1), OWN_BIN_SCALE, 1))
            basis[place, :count, size:] = cosines
        buffers = {
            "order": structure.order,
            "basis": basis,
            "log_prior": log_prior,
            "parents": parents.astype(np.float32),
        }
        for name, value in buffers.items():
            self.register_buffer(name, torch.from_numpy(value), persistent=False)
        # The input embeddings and the output weights, in that basis.
        self.inward = nn.Parameter(0.1 * torch.randn(features, size + COSINES, hidden))
        self.outward = nn.Parameter(0.01 * torch.randn(features, size + COSINES, hidden))
        self.hidden_bias = nn.Parameter(torch.zeros(features, 1, hidden))
        self.bias = nn.Parameter(torch.zeros(features, 1, size))

    def weights_by_code(self) -> tuple[Tensor, Tensor, Tensor]:
        """Each code's input embedding, output weights and output bias."""
        return self.basis @ self.inward, self.basis @ self.outward, self.bias + self.log_prior

    def forward(self, codes: Tensor) -> Tensor:
        """The negative log-likelihood of each feature, averaged over rows."""
        embeddings, output_weights, bias = self.weights_by_code()
        features, size = embeddings.shape[:2]
        places = torch.arange(features, device=codes.device)
        embedded = embedding(codes + size * places[:, None], embeddings.flatten(0, 1))
        if features <= MAX_MATMUL_FEATURES or not self.follows_all_before:
            of_parents = (self.parents @ embedded.flatten(1)).view_as(embedded)
        else:
            of_parents = embedded.cumsum(0) - embedded
        hidden = (of_parents + self.hidden_bias).relu_()
        logits = torch.baddbmm(bias.mT, output_weights, hidden.mT)
        return cross_entropy(logits, codes, reduction="none").mean(1)


def _split(order: Tensor, batch: int, rows: Rows) -> tuple[Tensor, Iterator[Tensor]]:
    """Validation rows, and the others in batches without end. Each is features × rows."""
    shuffled = on_device(rows.codes, order.device)[torch.randperm(len(rows))]
    codes = shuffled.T[order]
    cut = max(min(int(VALIDATION_SHARE * len(rows)), MAX_VALIDATION_ROWS), 1)
    training, count = codes[:, cut:], len(rows) - cut

    def batches() -> Iterator[Tensor]:
        while True:
            epoch = torch.randperm(count, device=order.device).split(batch)
            for index in epoch[: count // batch or 1]:  # a short batch only if it is the only one
                yield training[:, index].long()

    return codes[:, :cut].long(), batches()


def _steps_between_checks(rows: float, batch: int) -> int:
    return int(np.clip((1 - VALIDATION_SHARE) * rows // batch, *STEPS_BETWEEN_CHECKS))


def train(options: Options, structure: Structure, run: Training) -> Weights:
    """Maximise the likelihood, and return the averaged weights that did best in validation."""
    network = Nade(run.layout, options.hidden, structure).to(run.device)
    averaged = Nade(run.layout, options.hidden, structure).to(run.device)
    loss_weights = np.where(structure.order == run.layout.target, TARGET_WEIGHT, 1)
    by_feature = on_device(loss_weights.astype(np.float32), run.device)
    every = _steps_between_checks(run.layout.rows, options.batch)
    adam = AdamW(network.parameters(), LR, BETA1, WEIGHT_DECAY, run.ranks)
    average = MovingAverage(network, every)
    best_loss, best_weights, checks_without_gain = math.inf, average.weights(), 0
    load = partial(_split, network.order, run.share(options.batch))
    for step, (held_out, batches) in windows(run, options.steps, load):
        if not step:  # the first window's, so that every check reads the same rows
            validation = held_out.split(options.batch, 1)
        warmup, decay = (step + 1) / WARMUP_STEPS, 2 * (1 - step / options.steps)
        adam.minimise(network(next(batches)) @ by_feature, min(1, warmup, decay))
        average.update()
        if (step + 1) % every and step + 1 < options.steps:
            continue
        weights = average.weights()
        load_weights(averaged, weights)
        with torch.no_grad():
            losses = [averaged(part) @ by_feature * part.shape[1] for part in validation]
            loss = float(all_reduce(torch.stack(losses).sum(), run.ranks))
        if loss < best_loss:
            best_loss, best_weights, checks_without_gain = loss, weights, 0
        else:
            checks_without_gain += 1
        if checks_without_gain == PATIENCE:
            run.reporter.say(f"Stopped after {step + 1} steps: held-out rows got no likelier.")
            break
    return best_weights


def raked(
    weights: Weights, options: Options, layout: Layout, structure: Structure, seed: int
) -> Weights:
    """The weights with biases that give each code its share of the table.

    Training stops early, when a share can still be some points off.
    """
    size, bias = min(RAKED_ROWS, RAKED_CELLS // len(layout.sizes)), weights["bias"].copy()
    request = Request(layout, size, np.random.default_rng(seed))
    for _ in range(RAKINGS):
        codes = sample(weights | {"bias": bias}, options, request, structure).codes
        made = np.bincount((codes + layout.starts).ravel(), minlength=layout.width)
        shifts = np.log((layout.shares * size + RAKING_PRIOR) / (made + RAKING_PRIOR))
        for place, feature in enumerate(structure.order):
            bias[place, 0, : layout.sizes[feature]] += shifts[layout.span(feature)]
    return weights | {"bias": bias}


def sample(
    weights: Weights,
    options: Options,
    request: Request,
    structure: Structure,
    cut: np.ndarray | None = None,
) -> Rows:
    """Ancestral sampling: each feature in turn, given its parents.

    `cut` marks edges, as child × parent, across which a child sees some other row's parent.
    """
    network = restored(lambda: Nade(request.layout, options.hidden, structure), weights)
    embeddings, output_weights, bias = network.weights_by_code()
    sizes, rng = request.layout.sizes, request.rng
    parents = network.parents.bool().numpy()
    severed = parents & (False if cut is None else cut)

    def make(block: slice, uniform: Tensor) -> Rows:
        wanted = uniform.shape[1]
        if severed.any() and wanted < MIN_SHUFFLED_ROWS:
            more = rng.random((len(sizes), MIN_SHUFFLED_ROWS - wanted), np.float32)
            uniform = torch.cat([uniform, torch.from_numpy(more)], 1)
        codes: list[Tensor] = []
        # The sum of some features' embeddings. The next feature carries it on, if they are all
        # its parents too.
        total, in_total = torch.zeros(uniform.shape[1], options.hidden), np.zeros(len(sizes), bool)
        for place, feature in enumerate(structure.order):
            intact = parents[place] & ~severed[place]
            if (in_total & ~intact).any():
                total, in_total = total.zero_(), np.zeros(len(sizes), bool)
            for parent in np.flatnonzero(intact & ~in_total):
                total += embeddings[parent].index_select(0, codes[parent])
            in_total = intact
            hidden = total + network.hidden_bias[place]
            if severed[place].any():
                shuffle = torch.from_numpy(rng.permutation(len(total)))
                for parent in np.flatnonzero(severed[place]):
                    hidden += embeddings[parent].index_select(0, codes[parent][shuffle])
            size = sizes[feature]
            logits = torch.addmm(
                bias[place, :, :size].T, output_weights[place, :size], hidden.relu_().T
            )
            codes.append(draw_categorical(logits.softmax(0), uniform[feature]))
        by_place = torch.stack(codes).short().numpy()
        return Rows.of(by_place[np.argsort(structure.order), :wanted].T)

    return in_blocks(request, make)
