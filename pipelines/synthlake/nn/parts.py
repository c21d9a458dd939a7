"""Training parts: the optimiser, a running average of weights, and weights as arrays."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from synthlake.contract import Request, Weights
from synthlake.domain.layout import Rows

WAVES = 6
SAMPLE_BLOCK = 2048  # rows per forward pass, which keeps a block in cache


def summed(tensor: Tensor, ranks: int) -> Tensor:
    """Over the ranks, in place."""
    if ranks > 1:
        torch.distributed.all_reduce(tensor)
    return tensor


def joined(tensors: Sequence[Tensor]) -> Tensor:
    return torch.cat([tensor.ravel() for tensor in tensors])


def shaped_like(tensors: Sequence[Tensor], flat: Tensor) -> list[Tensor]:
    parts = flat.split([tensor.numel() for tensor in tensors])
    return [part.view_as(tensor) for part, tensor in zip(parts, tensors, strict=True)]


class Adam:
    """torch's fused Adam, on the ranks' mean gradient.

    Its Optimizer class would load the compiler: 2 s and 150 MB.
    """

    def __init__(
        self,
        parameters: Iterable[Tensor],
        rate: float,
        momentum: float = 0.5,
        decay: float = 0,
        ranks: int = 1,
    ) -> None:
        self.parameters, self.rate, self._ranks = list(parameters), rate, ranks
        self._momentum, self._decay = momentum, decay
        self._means = [torch.zeros_like(p) for p in self.parameters]
        self._squares = [torch.zeros_like(p) for p in self.parameters]
        self._steps = [p.new_zeros(()) for p in self.parameters]

    def minimise(self, loss: Tensor, pace: float = 1) -> None:
        self.step(torch.autograd.grad(loss, self.parameters, materialize_grads=True), pace)

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor], pace: float = 1) -> None:
        if self._ranks > 1:
            gradients = shaped_like(gradients, summed(joined(gradients), self._ranks) / self._ranks)
        adam(
            self.parameters,
            [gradient.contiguous() for gradient in gradients],
            self._means,
            self._squares,
            [],
            self._steps,
            fused=True,
            decoupled_weight_decay=True,
            amsgrad=False,
            beta1=self._momentum,
            beta2=0.99,
            lr=self.rate * pace,
            weight_decay=self._decay,
            eps=1e-8,
            maximize=False,
        )


class Average:
    """Adversarial training circles its goal, so the mean of recent weights is nearer to it."""

    def __init__(self, network: nn.Module, span: float) -> None:
        self._live = {k: v for k, v in network.state_dict().items() if v.is_floating_point()}
        self._mean = [value.clone() for value in self._live.values()]
        self._span, self._count = max(span, 1), 0

    def update(self) -> None:
        self._count += 1
        torch._foreach_lerp_(
            self._mean, list(self._live.values()), max(1 / self._span, 1 / self._count)
        )

    def weights(self) -> Weights:
        return {k: v.cpu().numpy().copy() for k, v in zip(self._live, self._mean, strict=True)}


def slow_waves(codes: int, ordered: int) -> np.ndarray:
    """Codes × waves: inputs that a number's neighbouring bins share, so they learn together."""
    waves, speeds = np.zeros((codes, WAVES)), np.arange(1, WAVES + 1)
    if ordered > WAVES:
        waves[:ordered] = np.cos(np.pi * np.outer((np.arange(ordered) + 0.5) / ordered, speeds))
    return waves / speeds**0.5


def arrays(network: nn.Module) -> Weights:
    return {name: value.cpu().numpy() for name, value in network.state_dict().items()}


def restored[M: nn.Module](build: Callable[[], M], weights: Weights) -> M:
    with torch.random.fork_rng(devices=[]):  # building draws weights from the caller's seed
        network = build()
    state = network.state_dict()
    network.load_state_dict(state | {name: torch.tensor(value) for name, value in weights.items()})
    return network.eval().requires_grad_(False)


def in_blocks(request: Request, make: Callable[[slice, Tensor], Rows]) -> Rows:
    """Sample block by block. `make` gets its part of the request, and features × rows uniforms."""
    uniform = torch.from_numpy(request.uniforms()).float()
    blocks = [slice(start, start + SAMPLE_BLOCK) for start in range(0, request.size, SAMPLE_BLOCK)]
    threads = torch.get_num_threads()
    torch.set_num_threads(threads if request.layout.suits_threads else 1)
    try:
        return Rows.join([make(block, uniform[:, block]) for block in blocks])
    finally:
        torch.set_num_threads(threads)


def noise(request: Request, rows: int, width: int) -> Tensor:
    source = torch.Generator().manual_seed(int(request.rng.integers(2**63)))
    return torch.randn(rows, width, generator=source)  # thrice as fast as NumPy's


def drawn(odds: Tensor, uniform: Tensor) -> Tensor:
    """A code for each column of one feature's codes × rows.

    With the rows side by side every step is vectorised, and a product outruns `cumsum`.
    """
    ends = _running_sum(len(odds)) @ odds
    return ends[:-1].lt_(uniform * ends[-1]).sum(0).long()


@cache
def _running_sum(size: int) -> Tensor:
    return torch.ones(size, size).tril()
