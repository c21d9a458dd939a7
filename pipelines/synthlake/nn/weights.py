"""A network's weights as the NumPy arrays that a model saves, and back."""

from collections.abc import Callable

import torch
from torch import nn

from synthlake.contract import Weights


def weights_of(network: nn.Module) -> Weights:
    """Its state dict as arrays. The names are part of the saved format."""
    return {name: value.cpu().numpy() for name, value in network.state_dict().items()}


def load_weights(network: nn.Module, weights: Weights) -> None:
    """Copy the arrays into the network's parameters of the same names."""
    tensors = {name: torch.tensor(value) for name, value in weights.items()}
    network.load_state_dict(network.state_dict() | tensors)


def restored[M: nn.Module](build: Callable[[], M], weights: Weights) -> M:
    """The network that `build` makes, with these weights and frozen for sampling."""
    with torch.random.fork_rng(devices=[]):  # building draws weights from the caller's seed
        network = build()
    load_weights(network, weights)
    return network.eval().requires_grad_(False)
