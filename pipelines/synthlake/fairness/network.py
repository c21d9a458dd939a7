"""A shared representation with a task head, a fairness head and a transfer head.

Each step draws one batch for the task, and a few rows of every group for the other heads, so that
a small group, or an attribute that is known for few rows, counts as much as a large one.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.linalg import block_diag
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from synthlake.config import FairSettings
from synthlake.contract import Weights
from synthlake.domain.layout import Layout
from synthlake.nn.parts import Adam, Average, slow_waves

BATCH, GROUP_ROWS = 384, 128
CUTS = torch.linspace(-2, 2, 5)  # of the task's logit; MMD compares the share of rows above each
MMD_GAIN, ADVERSARY_GAIN = 20, 2.4  # so that one weight suits both kinds of head
TRUE_CLASSES = {"false_positives": [[0]], "odds": [[0], [1]], "parity": [[0, 1]]}


@dataclass(frozen=True)
class Examples:
    codes: np.ndarray
    labels: np.ndarray
    source: np.ndarray  # each row's group under the protected attribute; -1 is not known
    target: np.ndarray  # the same under the attribute to transfer to


class Reversed(torch.autograd.Function):
    """A head learns to tell groups apart, and the representation learns the opposite."""

    @staticmethod
    def forward(context: Any, rows: Tensor, weight: float) -> Tensor:
        context.weight = weight
        return rows.view_as(rows)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return -context.weight * gradient, None


class Head(nn.Module):
    """Pushes some sets of rows to look alike."""

    def __init__(self, sets: list[list[int]], weight: float, settings: FairSettings) -> None:
        super().__init__()
        self.sets, self.weight, self.adversary = sets, weight, None
        if settings.head == "adversarial":
            self.adversary = nn.Sequential(
                nn.Linear(settings.dimensions + len(CUTS), 32), nn.ReLU(), nn.Linear(32, len(sets))
            )

    def forward(self, hidden: Tensor, above: Tensor, pace: float) -> Tensor:
        """Both are group × row × feature: the representation, and the task's side of each cut."""
        if self.adversary is None:
            halves = above.unflatten(1, (2, -1)).mean(2)
            means = torch.stack([halves[groups].mean(0) for groups in self.sets])
            gaps = means - means.mean(0)
            # The product of two halves' gaps is unbiased, where a square would also punish spread.
            return MMD_GAIN * self.weight * pace * 4 * (gaps[:, 0] * gaps[:, 1]).mean()
        # With the representation alone, the network learns to dodge the adversary, not to forget.
        losses, seen = [], torch.cat([hidden.tanh(), 4 * above - 2], 2)
        for number, groups in enumerate(self.sets):
            rows = Reversed.apply(seen[groups].flatten(0, 1), ADVERSARY_GAIN * self.weight * pace)
            losses.append(cross_entropy(self.adversary(rows), torch.full((len(rows),), number)))
        return torch.stack(losses).mean()


def train(examples: Examples, layout: Layout, settings: FairSettings) -> Weights:
    with torch.random.fork_rng([]):
        torch.manual_seed(settings.seed)
        return _train(examples, layout, settings)


def _train(examples: Examples, layout: Layout, settings: FairSettings) -> Weights:
    rng, size = np.random.default_rng(settings.seed), settings.dimensions
    groups, heads = _heads(examples, settings)
    own, waves = _inputs(layout)
    spread = 0.3 / len(layout.sizes) ** 0.5
    network = nn.ParameterDict(
        {
            "codes": torch.randn(layout.width, size) * spread,
            "waves": torch.randn(waves.shape[1], size) * spread,
            "hidden_bias": torch.zeros(size),
            "task": torch.randn(size) / size**0.5,
            "bias": torch.tensor(examples.labels.mean()).float().logit().reshape(1),
        }
    )
    momentum = 0.9 if settings.head == "mmd" else 0  # which sets two opponents swinging
    adam = Adam([*network.parameters(), *heads.parameters()], 1e-2, momentum, decay=0.1)
    # A small table would be learned by heart in the steps that a large one needs.
    steps = min(settings.steps, max(12 * len(examples.codes) // BATCH, 150))
    average, flat = Average(network, steps / 6), torch.from_numpy(examples.codes + layout.starts)
    labels = torch.from_numpy(examples.labels).float()
    for step in range(steps):
        picks = [
            rng.integers(len(flat), size=BATCH),
            *(rows[rng.integers(len(rows), size=GROUP_ROWS)] for rows in groups),
        ]
        index = torch.from_numpy(np.concatenate(picks))
        hot = torch.zeros(len(index), layout.width).scatter_(1, flat[index], 1.0)
        inward = torch.addmm(own * network["codes"], waves, network["waves"])
        hidden = torch.addmm(network["hidden_bias"], hot, inward).relu()
        logits = hidden @ network["task"] + network["bias"]
        loss = binary_cross_entropy_with_logits(logits[:BATCH], labels[index[:BATCH]])
        above = (3 * (logits[BATCH:].view(len(groups), GROUP_ROWS, 1) - CUTS)).sigmoid()
        for head in heads:
            loss = loss + head(
                hidden[BATCH:].view(len(groups), GROUP_ROWS, size), above, min(1, 5 * step / steps)
            )
        adam.minimise(loss, min(1, 2 * (1 - step / steps)))
        average.update()
    weights = average.weights()
    folded = own.numpy() * weights.pop("codes") + waves.numpy() @ weights.pop("waves")
    return weights | {"inward": folded}


def _heads(examples: Examples, settings: FairSettings) -> tuple[list[np.ndarray], nn.ModuleList]:
    """The rows of each group that is drawn, and the heads, which know groups by number."""
    groups: list[np.ndarray] = []
    heads = nn.ModuleList()
    for classes in TRUE_CLASSES[settings.equalise]:
        domains, counted = [], np.isin(examples.labels, classes)
        for attribute in (examples.source, examples.target):
            present = np.unique(attribute[counted & (attribute >= 0)])
            domains.append(list(range(len(groups), len(groups) + len(present))))
            groups += [np.flatnonzero(counted & (attribute == group)) for group in present]
            if len(present) > 1 and settings.fairness_weight:
                heads.append(Head([[g] for g in domains[-1]], settings.fairness_weight, settings))
        if all(domains) and settings.transfer_weight:
            heads.append(Head(domains, settings.transfer_weight, settings))
    return (groups if heads else []), heads


def _inputs(layout: Layout) -> tuple[Tensor, Tensor]:
    """How much each code's own weights count, and the slow waves that a number's bins share."""
    waves = torch.tensor(block_diag(*map(slow_waves, layout.sizes, layout.ordered))).float()
    return 1 - 0.5 * waves.any(1, keepdim=True), waves[:, waves.any(0)]
