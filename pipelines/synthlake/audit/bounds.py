"""From an attack's hits and misses to a lower bound on ε."""

import math

import numpy as np
from scipy import optimize, stats


def from_errors(false_alarms: int, misses: int, tests: int, delta: float, risk: float) -> float:
    """Each error rate gets a Clopper-Pearson upper limit; the bound is wrong with chance `risk`."""
    a, b = (
        stats.beta.ppf(1 - risk / 2, errors + 1, tests - errors) if errors < tests else 1.0
        for errors in (false_alarms, misses)
    )
    return max(0.0, *(math.log(max(1 - delta - x, 1e-300) / y) for x, y in ((a, b), (b, a))))


def from_guesses(
    right: int, guesses: int, canaries: int, delta: float, risk: float, rows: int = 1
) -> float:
    """Steinke, Nasr and Jagielski (2023): the largest ε that so many right guesses rule out.

    A canary of several `rows` is held to group privacy: rows × ε, and δ × (1 + e^ε + ...).
    """

    def excess(epsilon: float) -> float:
        hits = stats.binom(guesses, 1 / (1 + math.exp(-rows * epsilon)))
        spans = np.arange(1, right + 1)
        near = (hits.cdf(right - 1) - hits.cdf(right - spans - 1)) / spans
        group_delta = delta * np.exp(epsilon * np.arange(rows)).sum()
        return float(hits.sf(right - 1) + 2 * canaries * group_delta * near.max(initial=0) - risk)

    return 0.0 if excess(0) >= 0 else float(optimize.brentq(excess, 0, 30))
