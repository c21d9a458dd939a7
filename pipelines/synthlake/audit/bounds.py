"""From an attack's hits and misses to a lower bound on ε."""

import math

import numpy as np
from scipy import optimize, stats

LARGEST_EPSILON = 30  # where the search ends: it allows all but 1 guess in 10¹³ to be right


def from_errors(
    false_positives: int, false_negatives: int, tests: int, delta: float, risk: float
) -> float:
    """The largest ε that an attack's errors rule out, in `tests` runs on each side.

    Each error rate gets a Clopper-Pearson upper limit, so the bound is wrong with chance `risk`.
    """

    def upper_limit(errors: int) -> float:
        return stats.beta.ppf(1 - risk / 2, errors + 1, tests - errors) if errors < tests else 1.0

    def least_epsilon(one: float, other: float) -> float:
        """(ε, δ)-privacy requires that one + e^ε × other ≥ 1 − δ."""
        return math.log(max(1 - delta - one, 1e-300) / other)

    fpr, fnr = upper_limit(false_positives), upper_limit(false_negatives)
    return max(0.0, least_epsilon(fpr, fnr), least_epsilon(fnr, fpr))


def from_guesses(
    right: int, guesses: int, canaries: int, delta: float, risk: float, rows: int = 1
) -> float:
    """Steinke, Nasr and Jagielski (2023): the largest ε that so many right guesses rule out.

    A canary of several `rows` is held to group privacy: rows × ε, and δ × (1 + e^ε + ...).
    """

    def excess(epsilon: float) -> float:
        """The p-value of so many right guesses under this ε, less the risk."""
        hits = stats.binom(guesses, 1 / (1 + math.exp(-rows * epsilon)))
        spans = np.arange(1, right + 1)
        near = (hits.cdf(right - 1) - hits.cdf(right - spans - 1)) / spans
        group_delta = delta * np.exp(epsilon * np.arange(rows)).sum()
        return float(hits.sf(right - 1) + 2 * canaries * group_delta * near.max(initial=0) - risk)

    return 0.0 if excess(0) >= 0 else float(optimize.brentq(excess, 0, LARGEST_EPSILON))
