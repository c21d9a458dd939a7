"""The generator that the GANs share: noise and a class in, a row out."""

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, pad

from synthlake.contract import Request, Weights
from synthlake.domain.layout import Layout, Rows
from synthlake.nn.parts import in_blocks, noise, restored
from synthlake.nn.space import Space

NOISE = 32


class Generator(nn.Module):
    """It starts as independent columns with the domain's shares, and learns the departures."""

    def __init__(self, layout: Layout, hidden: int, extra: int = 0, depth: int = 1) -> None:
        super().__init__()
        self.space = space = Space(layout)
        self.first = nn.Linear(NOISE + extra, hidden)
        self.middle = nn.ModuleList(nn.Linear(hidden, hidden) for _ in range(depth - 1))
        self.last = nn.Linear(hidden, space.width, bias=False)
        self.class_in = nn.Parameter(torch.randn(space.classes, hidden) / 2)
        self.class_out = nn.Parameter(torch.zeros(space.classes, space.width))
        self.last.weight.data /= 4

    def forward(
        self, inputs: Tensor, classes: Tensor, bias: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Each code's probability, and the offsets."""
        logits, offsets = self.logits(inputs, classes)
        return self.space.softmax(logits if bias is None else logits + bias), offsets

    def logits(self, inputs: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
        hidden, outward = self._last_layer(self.first(inputs), classes)
        out = hidden @ outward
        return out[:, : self.space.codes], out[:, self.space.codes :].tanh()

    def rows(
        self,
        first: Tensor,
        classes: Tensor,
        uniform: Tensor,
        bias: tuple[Tensor, Tensor] | None = None,
    ) -> Rows:
        """Sample from the first layer's output. `bias` holds flat codes and what each gains."""
        hidden, outward = self._last_layer(first, classes)
        logits, offsets = (outward.T @ hidden.T).tensor_split([self.space.codes])
        if bias:
            logits.scatter_add_(0, bias[0], bias[1].expand_as(bias[0]))
        return self.space.rows(logits.clamp_(-30, 30).exp_(), offsets.tanh(), uniform)

    def first_of(self, draws: Tensor, hot: Tensor) -> Tensor:
        """The first layer's output, given which of its extra inputs are 1 in each row."""
        noisy, extra = self.first.weight.T.contiguous().tensor_split([NOISE])
        return embedding_bag(hot, extra, mode="sum").addmm_(draws, noisy).add_(self.first.bias)

    def _last_layer(self, first: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
        """Its inputs and its weights."""
        space = self.space
        hot = torch.eye(space.classes, device=first.device)[classes]
        hidden = torch.addmm(first, hot, self.class_in).relu()
        for layer in self.middle:
            hidden = hidden + layer(hidden).relu()
        by_class = self.class_out + pad(space.prior, (0, space.width - space.codes))
        return torch.cat([hidden, hot], 1), torch.cat([self.last.weight.T, by_class])

    def fake(self, classes: Tensor) -> Tensor:
        inputs = torch.randn(len(classes), NOISE, device=classes.device)
        return harden(self.space, *self(inputs, classes))


def harden(space: Space, shares: Tensor, offsets: Tensor) -> Tensor:
    """A one-hot row, as real rows are, through which gradients reach the probabilities."""
    hot = space.one_hot(space.draw(shares))
    if shares.requires_grad:
        hot = hot.sub_(shares.detach()) + shares
    return torch.cat([hot, offsets], 1) if offsets.shape[1] else hot


def sample_generator(weights: Weights, hidden: int, request: Request) -> Rows:
    generator = restored(lambda: Generator(request.layout, hidden), weights)
    classes = torch.from_numpy(request.classes())

    def make(block: slice, uniform: Tensor) -> Rows:
        first = generator.first(noise(request, uniform.shape[1], NOISE))
        return generator.rows(first, classes[block], uniform)

    return in_blocks(request, make)
