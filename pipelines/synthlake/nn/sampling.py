"""Drawing rows from a trained network."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from synthlake.contract import Request
from synthlake.domain.layout import Rows

BLOCK_ROWS = 2048  # per forward pass, which keeps a block in cache


def in_blocks(request: Request, make: Callable[[slice, Tensor], Rows]) -> Rows:
    """Sample block by block. `make` gets its part of the request, and features × rows uniforms."""
    uniform = torch.from_numpy(request.uniforms()).float()
    blocks = [slice(start, start + BLOCK_ROWS) for start in range(0, request.size, BLOCK_ROWS)]
    threads = torch.get_num_threads()
    torch.set_num_threads(threads if request.layout.suits_threads else 1)
    try:
        return Rows.join([make(block, uniform[:, block]) for block in blocks])
    finally:
        torch.set_num_threads(threads)


def standard_normal(request: Request, rows: int, width: int) -> Tensor:
    """Rows × width draws that follow from the request's seed. They are not privacy noise."""
    source = torch.Generator().manual_seed(int(request.rng.integers(2**63)))
    return torch.randn(rows, width, generator=source)


def draw_categorical(odds: Tensor, uniform: Tensor) -> Tensor:
    """A code for each row, by the inverse CDF, from one feature's codes × rows of odds.

    For 24 codes and 2,048 rows, summing by a matrix product takes 0.08 ms in all, `cumsum` 0.29 ms
    and `torch.multinomial` 1.6 ms.
    """
    cumulative = _lower_triangle(len(odds)) @ odds
    passed = cumulative[:-1].lt_(uniform * cumulative[-1])
    return passed.sum(0).long()


@cache
def _lower_triangle(size: int) -> Tensor:
    return torch.ones(size, size).tril()
