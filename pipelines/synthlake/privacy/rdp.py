"""The arithmetic of Rényi differential privacy, at one order that is fixed before the first draw.

How much a step spends may depend on earlier noisy results. That is sound for a filter at a
fixed order (Feldman and Zrnic 2021), but not if the best order is picked afterwards.

A cost is written as ρ, which is a Rényi divergence over its order. For Gaussian noise and the
exponential mechanism that is the ρ of zero-concentrated privacy, and the same at every order.
"""

import importlib.util
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

# Steps of 0.1 where large budgets have their best order, and of 1 out to where ε = 0.03 has.
ORDERS = np.concatenate([np.arange(11, 120) / 10, np.arange(12, 1001)])
MARGIN = 1e-9  # keeps rounding from reporting a hair more than was asked for
LEAST_MULTIPLIER = 0.05  # where the search starts; less noise would need an ε in the thousands


def epsilon(rho: float, order: float, delta: float) -> float:
    """The ε that a cost of `rho` at this order gives at this δ."""
    return float(order * rho + _overhead(order, delta))


def capacity(target: float, delta: float) -> tuple[float, float]:
    """The order at which the most ρ fits in (target, delta), and that ρ."""
    rhos = (target * (1 - MARGIN) - _overhead(ORDERS, delta)) / ORDERS
    best = np.argmax(rhos)
    return float(ORDERS[best]), float(rhos[best])


def sgd_rho(rate: float, multiplier: float, steps: int, order: float) -> float:
    """What Poisson-sampled Gaussian steps cost at an order, by Opacus's analysis."""
    divergence = _opacus_rdp().compute_rdp(
        q=rate, noise_multiplier=multiplier, steps=steps, orders=order
    )
    return float(divergence) / order


def sgd_multiplier(rate: float, steps: int, order: float, rho: float) -> float:
    """The least noise multiplier, to a part in 10,000, at which the steps cost at most `rho`."""
    low, high = LEAST_MULTIPLIER, np.sqrt(steps / (2 * rho)) * 1.001  # enough with no sampling
    while high > low * 1.0001:
        middle = np.sqrt(low * high)
        if sgd_rho(rate, middle, steps, order) <= rho:
            high = middle
        else:
            low = middle
    return float(high)


@cache
def _opacus_rdp() -> ModuleType:
    """Opacus's one file of RDP analysis, which needs only NumPy and SciPy.

    Importing its package also loads torch's compiler, which takes 3 s and 600 MB. A whole `dpgan`
    fit of Bank Marketing takes 8 s.
    """
    package = importlib.util.find_spec("opacus")
    assert package and package.origin
    path = Path(package.origin).parent / "accountants" / "analysis" / "rdp.py"
    spec = importlib.util.spec_from_file_location("opacus_rdp", path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _overhead(order: float | np.ndarray, delta: float) -> Any:
    """What converting a divergence to an (ε, δ) adds, as in Opacus's `get_privacy_spent`."""
    return np.log1p(-1 / order) - np.log(delta * order) / (order - 1)
