"""What one fit may spend."""

import math
from dataclasses import dataclass
from functools import cached_property

from synthlake.errors import BudgetError
from synthlake.privacy import rdp
from synthlake.privacy.composition import Cost, Guarantee

# At δ = 1e-5, ten million ids would push some real ones over a threshold.
THRESHOLD_DELTA = 1e-12


@dataclass(frozen=True)
class Budget:
    """An (ε, δ) that is known to be large enough to account for."""

    epsilon: float
    delta: float

    def __post_init__(self) -> None:
        if not (0 < self.epsilon < math.inf and 0 < self.delta < 1):  # which NaN fails too
            raise BudgetError("Set ε to a finite number above 0, and δ to one between 0 and 1.")
        if self.rho <= 0:
            raise BudgetError(
                f"ε = {self.epsilon} is too small to account for at δ = {self.delta}. Raise ε."
            )

    @property
    def threshold_delta(self) -> float:
        """The part of δ that is kept for thresholds, which no Rényi divergence covers."""
        return min(THRESHOLD_DELTA, self.delta / 10)

    @property
    def conversion_delta(self) -> float:
        """The rest of δ, at which the summed divergences become an ε."""
        return self.delta - self.threshold_delta

    @property
    def order(self) -> float:
        """The Rényi order at which the fit is accounted."""
        return self._capacity[0]

    @property
    def rho(self) -> float:
        """The sum that the fit's charges may reach."""
        return self._capacity[1]

    def full_cost(self, order: float) -> Cost:
        """What spending everything costs a stored budget that counts at `order`."""
        return Cost(Guarantee(self.epsilon, self.delta), order * self.rho, self.threshold_delta)

    @cached_property
    def _capacity(self) -> tuple[float, float]:
        return rdp.capacity(self.epsilon, self.conversion_delta)
