"""The discriminator of DP-GAN, which is also PATE-GAN's student."""

import torch
from torch import Tensor, nn

from synthlake.contract import Loss
from synthlake.nn.one_hot import OneHotSpace

INITIAL_SCALE = 0.3  # of the hidden units: small ones use up little of the clipping norm


class ShallowDiscriminator(nn.Module):
    """One hidden layer, plus a linear term for each class that is multiplied by `linear_gain`.

    Rows are centred on the domain's shares, so that what all rows have in common does not use
    up the clipping norm.
    """

    centre: Tensor

    def __init__(self, space: OneHotSpace, hidden: int, linear_gain: float = 1) -> None:
        super().__init__()
        self.linear_gain = linear_gain
        self.first = nn.Linear(space.width, hidden)
        self.last = nn.Linear(hidden, 1)
        self.linear = nn.Parameter(torch.zeros(space.classes, space.width))
        nn.init.normal_(self.first.weight, std=INITIAL_SCALE * len(space.starts) ** -0.5)
        centre = torch.zeros(space.width)
        centre[: space.codes] = torch.tensor(space.layout.shares)
        self.register_buffer("centre", centre, persistent=False)

    def forward(self, rows: Tensor, classes: Tensor) -> Tensor:
        """A score for each row, given its class. Higher means more real."""
        _, _, scores = self._activations(rows, classes)
        return scores

    @torch.no_grad()
    def clipped_gradient_sum(
        self, rows: Tensor, classes: Tensor, real: bool, loss: Loss, max_grad_norm: float
    ) -> list[Tensor]:
        """Clip each row's gradient to `max_grad_norm`, and sum them, for each parameter in turn.

        The sum is divided by `max_grad_norm`, so one row moves it by at most 1 in Euclidean length.
        That is the sensitivity that DP-SGD's noise is scaled to.

        This is ghost clipping: a linear layer's per-sample gradient is the outer product of its
        input and its output's gradient, so its norm is known without forming it. For 1,024 rows of
        157 codes it takes 0.8 ms, and Opacus's `GradSampleModule`, which a test holds it to, 26 ms.
        """
        inputs, hidden, scores = self._activations(rows, classes)
        if loss == "logistic":
            score_grads = scores.sigmoid() - float(real)
        else:
            score_grads = torch.full_like(scores, -1.0 if real else 1.0)
        hidden_grads = (hidden > 0) * self.last.weight  # of the score, before the ReLU

        # The squared norm of the score's gradient in each layer. A bias is an input of 1.
        input_squares = inputs.square().sum(1)
        in_first = hidden_grads.square().sum(1) * (input_squares + 1)
        in_last_weight = hidden.square().sum(1)
        in_linear = self.linear_gain**2 * input_squares
        squared_norms = in_first + in_last_weight + 1 + in_linear
        per_sample_norms = score_grads.abs() * squared_norms.sqrt()

        clipped = score_grads / per_sample_norms.clamp(min=max_grad_norm)
        hidden_grads = hidden_grads * clipped[:, None]
        by_class = torch.eye(len(self.linear), device=rows.device)[classes] * clipped[:, None]
        return [
            self.linear_gain * by_class.T @ inputs,  # linear
            hidden_grads.T @ inputs,  # first.weight
            hidden_grads.sum(0),  # first.bias
            clipped[None] @ hidden,  # last.weight
            clipped.sum(0, keepdim=True),  # last.bias
        ]

    def _activations(self, rows: Tensor, classes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The centred rows, the hidden layer and the scores."""
        centred = rows - self.centre
        hidden = self.first(centred).relu()
        linear = (centred @ self.linear.T).gather(1, classes[:, None])
        return centred, hidden, (self.last(hidden) + self.linear_gain * linear)[:, 0]
