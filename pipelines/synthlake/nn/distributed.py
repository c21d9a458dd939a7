"""Adding up tensors over the ranks that train together."""

from collections.abc import Sequence

import torch
from torch import Tensor


def all_reduce(tensor: Tensor, ranks: int) -> Tensor:
    """Sum the tensor over the ranks in place, and return it. One rank needs no process group."""
    if ranks > 1:
        torch.distributed.all_reduce(tensor)
    return tensor


def flatten(tensors: Sequence[Tensor]) -> Tensor:
    """One vector of all their values, so that they are sent, or given noise, in one call."""
    return torch.cat([tensor.ravel() for tensor in tensors])


def unflatten(vector: Tensor, like: Sequence[Tensor]) -> list[Tensor]:
    """Views of the vector in the shapes of the tensors that `flatten` was given."""
    parts = vector.split([tensor.numel() for tensor in like])
    return [part.view_as(tensor) for part, tensor in zip(parts, like, strict=True)]
