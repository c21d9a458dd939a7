"""The critic of the GANs that carry no guarantee, with their choice of losses."""

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, softplus

from synthlake.contract import Loss

LEAK = 0.2


class Adversary(nn.Module):
    """Two hidden layers over `pack` rows at a time (PacGAN), each row beside its condition."""

    def __init__(self, width: int, hidden: int, loss: Loss, penalty: float, pack: int = 1) -> None:
        super().__init__()
        self.loss, self.penalty = loss, penalty
        self.first = nn.Linear(width * pack, hidden)
        self.second = nn.Linear(hidden, hidden)
        self.last = nn.Linear(hidden, 1)

    def forward(self, rows: Tensor) -> Tensor:
        hidden = leaky_relu(self.first(rows.view(-1, self.first.in_features)), LEAK)
        return self.last(leaky_relu(self.second(hidden), LEAK))[:, 0]

    def critic_loss(self, real: Tensor, fake: Tensor) -> Tensor:
        if self.loss == "logistic":
            return softplus(-self(real)).mean() + softplus(self(fake)).mean()
        return self(fake).mean() - self(real).mean() + self.penalty * self._steepness(real, fake)

    def generator_loss(self, fake: Tensor) -> Tensor:
        return (softplus(-self(fake)) if self.loss == "logistic" else -self(fake)).mean()

    def slopes(self, packed: Tensor) -> Tensor:
        """The score's gradient by its input. The network is piecewise linear, so writing it out
        saves differentiating twice."""
        with torch.no_grad():
            first = self.first(packed)
            second = self.second(leaky_relu(first, LEAK))
            gates = [(layer > 0) * (1 - LEAK) + LEAK for layer in (first, second)]
        return ((gates[1] * self.last.weight) @ self.second.weight * gates[0]) @ self.first.weight

    def _steepness(self, real: Tensor, fake: Tensor) -> Tensor:
        """WGAN-GP's penalty, estimated on a part of the batch."""
        real, fake = (rows.view(-1, self.first.in_features)[:128] for rows in (real, fake))
        between = torch.lerp(real, fake, torch.rand(len(real), 1, device=real.device))
        return (self.slopes(between).norm(dim=1) - 1).square().mean()
