"""A small critic whose per-row gradients have a closed form, so clipping costs no extra pass."""

import torch
from torch import Tensor, nn

from synthlake.nn.space import Space


class SmallCritic(nn.Module):
    """One hidden layer, plus a linear term for each class.

    Rows are centred on the domain's shares, so that what all rows have in common does not use
    up the clipping norm.
    """

    centre: Tensor

    def __init__(self, space: Space, hidden: int, gain: float = 1) -> None:
        super().__init__()
        self.gain = gain
        self.first = nn.Linear(space.width, hidden)
        self.last = nn.Linear(hidden, 1)
        self.linear = nn.Parameter(torch.zeros(space.classes, space.width))
        nn.init.normal_(self.first.weight, std=0.3 * len(space.starts) ** -0.5)
        centre = torch.zeros(space.width)
        centre[: space.codes] = torch.tensor(space.layout.shares)
        self.register_buffer("centre", centre, persistent=False)

    def forward(self, rows: Tensor, classes: Tensor) -> Tensor:
        return self.layers(rows, classes)[-1]

    def layers(self, rows: Tensor, classes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        centred = rows - self.centre
        hidden = self.first(centred).relu()
        linear = (centred @ self.linear.T).gather(1, classes[:, None])
        return centred, hidden, (self.last(hidden) + self.gain * linear)[:, 0]

    @torch.no_grad()
    def clipped_gradient(
        self, rows: Tensor, classes: Tensor, real: bool, loss: str, clip: float
    ) -> list[Tensor]:
        """The sum over rows of each one's gradient cut to norm `clip`, in units of `clip`."""
        centred, hidden, score = self.layers(rows, classes)
        if loss == "logistic":
            slope = score.sigmoid() - float(real)
        else:
            slope = torch.full_like(score, -1.0 if real else 1.0)
        back = (hidden > 0) * self.last.weight
        length, back_length = centred.square().sum(1), back.square().sum(1)
        squared = back_length * (length + 1) + hidden.square().sum(1) + 1 + self.gain**2 * length
        slope = slope / (slope.abs() * squared.sqrt()).clamp(min=clip)
        back = back * slope[:, None]
        by_class = torch.eye(len(self.linear), device=rows.device)[classes] * slope[:, None]
        # In the order of parameters(): linear, first.weight, first.bias, last.weight, last.bias.
        return [
            self.gain * by_class.T @ centred,
            back.T @ centred,
            back.sum(0),
            slope[None] @ hidden,
            slope.sum(0, keepdim=True),
        ]
