"""Rényi accounting by Opacus, at one order that is fixed before the first draw.

How much a step spends may depend on earlier noisy results. That is sound for a filter at a
fixed order (Feldman and Zrnic 2021), but not if the best order is picked afterwards.
"""

import importlib.util
import warnings
from functools import cache
from pathlib import Path
from types import ModuleType

import numpy as np

ORDERS = np.concatenate([np.arange(11, 120) / 10, np.arange(12, 1001)])


@cache
def opacus_rdp() -> ModuleType:
    """Opacus's RDP analysis alone. Importing its package loads torch's compiler: 3 s, 600 MB."""
    package = importlib.util.find_spec("opacus")
    assert package and package.origin
    path = Path(package.origin).parent / "accountants" / "analysis" / "rdp.py"
    spec = importlib.util.spec_from_file_location("opacus_rdp", path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def epsilon(rho: float, order: float, delta: float) -> float:
    """The ε of a Rényi divergence of `order * rho`."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it advises more orders whenever there is just one
        spent, _ = opacus_rdp().get_privacy_spent(orders=[order], rdp=[order * rho], delta=delta)
    return float(spent)


def capacity(target: float, delta: float) -> tuple[float, float]:
    """The order at which the most ρ fits in (target, delta), and that ρ."""
    overhead = np.log1p(-1 / ORDERS) - np.log(delta * ORDERS) / (ORDERS - 1)
    order = float(ORDERS[np.argmax((target - overhead) / ORDERS)])
    # The margin keeps rounding from reporting a hair more than was asked for.
    return order, (target * (1 - 1e-9) - epsilon(0, order, delta)) / order


def sgd_rho(rate: float, multiplier: float, steps: int, order: float) -> float:
    """What Poisson-sampled Gaussian steps cost, as a Rényi divergence over its order."""
    rdp = opacus_rdp().compute_rdp(q=rate, noise_multiplier=multiplier, steps=steps, orders=order)
    return float(rdp) / order


def sgd_multiplier(rate: float, steps: int, order: float, rho: float) -> float:
    """The least noise, to a part in 10,000, at which the steps cost at most `rho`."""
    low, high = 0.05, np.sqrt(steps / (2 * rho)) * 1.001  # enough even with no sampling
    while high > low * 1.0001:
        middle = np.sqrt(low * high)
        if sgd_rho(rate, middle, steps, order) <= rho:
            high = middle
        else:
            low = middle
    return float(high)
