"""What several fits on the same people cost together.

Each fit may be chosen after seeing the last, so the total comes from a Rényi filter (Feldman and
Zrnic 2021), whose order and δ are fixed before the first fit and never change.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from synthlake.privacy import rdp

# Without a cap to suit: about the best order for four fits at ε = 1, and a fit's default δ.
DEFAULT_ORDER, DEFAULT_DELTA = 18.0, 1e-9


@dataclass(frozen=True)
class Guarantee:
    """An (ε, δ) pair."""

    epsilon: float
    delta: float


@dataclass(frozen=True)
class Cost:
    """What one fit spent."""

    guarantee: Guarantee  # that of the fit alone
    # Its Rényi divergence at the filter's order. A fit from a ledger of format 1 has none.
    divergence: float | None = None
    threshold_delta: float = 0.0  # the δ that its thresholds spent, which no divergence covers


@dataclass(frozen=True)
class RenyiFilter:
    """Adds up Rényi divergences at one order, and converts the sum at one δ."""

    order: float = DEFAULT_ORDER
    delta: float = DEFAULT_DELTA

    @classmethod
    def for_cap(cls, cap: float | None, delta: float) -> Self:
        """The filter that lets the most through under `cap`, for fits with this δ."""
        if cap is None or cap <= 0:
            return cls(delta=min(delta, DEFAULT_DELTA))
        return cls(rdp.capacity(cap, delta)[0], delta)

    def total(self, costs: Sequence[Cost]) -> Guarantee:
        """The guarantee of all the fits. Those that have no divergence are added plainly."""
        parts = [cost.guarantee for cost in costs if cost.divergence is None]
        divergence = math.fsum(cost.divergence or 0 for cost in costs)
        if divergence:
            epsilon = rdp.epsilon(divergence / self.order, self.order, self.delta)
            thresholds = math.fsum(cost.threshold_delta for cost in costs)
            parts.append(Guarantee(epsilon, self.delta + thresholds))
        return plain_sum(parts)


def plain_sum(guarantees: Sequence[Guarantee]) -> Guarantee:
    """Basic composition, which beats the filter for the first fit and for a few large ones."""
    return Guarantee(
        math.fsum(each.epsilon for each in guarantees), math.fsum(each.delta for each in guarantees)
    )
