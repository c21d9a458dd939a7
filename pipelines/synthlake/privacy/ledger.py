"""The ledger. Whatever a private fit learns from real rows passes through one of its methods."""

import math
from dataclasses import asdict, dataclass, field
from statistics import NormalDist
from typing import Any

import numpy as np

from synthlake.errors import BudgetError
from synthlake.privacy import accountant, randomness
from synthlake.privacy.composition import Cost, Guarantee
from synthlake.privacy.training import GradientNoise, VoteNoise

# At δ = 1e-5, ten million ids would push some real ones over a threshold.
THRESHOLD_DELTA = 1e-12


@dataclass(frozen=True)
class Charge:
    step: str
    mechanism: str
    rho: float
    delta: float = 0.0
    details: dict[str, float] = field(default_factory=dict)

    def rho_at(self, order: float) -> float:
        """Its Rényi divergence over the order. That is `rho` at any order, but for DP-SGD."""
        if self.mechanism != "DP-SGD":
            return self.rho
        rate, multiplier, steps = (self.details[key] for key in ("rate", "multiplier", "steps"))
        return accountant.sgd_rho(rate, multiplier, int(steps), order)


class Ledger:
    """Charges each mechanism before it draws, and refuses to pass the budget.

    Neighbouring tables differ by one unit, which has at most `rows_per_unit` rows.
    """

    def __init__(self, epsilon: float, delta: float, rows_per_unit: int = 1) -> None:
        self.limit, self.delta = epsilon, delta
        self.rows_per_unit = rows_per_unit
        self.threshold_delta = min(THRESHOLD_DELTA, delta / 10)
        self.order, self.total = accountant.capacity(epsilon, delta - self.threshold_delta)
        self.charges: list[Charge] = []
        self._orders = [self.order]  # at each of which the divergence stays within `total`
        if self.total <= 0:
            raise BudgetError(f"ε = {epsilon} is too small to account for at δ = {delta}. Raise ε.")

    @property
    def spent(self) -> float:
        return math.fsum(charge.rho for charge in self.charges)

    @property
    def remaining(self) -> float:
        return self.total - self.spent

    @property
    def epsilon(self) -> float:
        return accountant.epsilon(self.spent, self.order, self.delta - self.threshold_delta)

    def hold_at(self, order: float) -> None:
        """Keep within `full_cost` at a stored budget's order too, which only DP-SGD could pass."""
        self._orders.append(order)

    def full_cost(self, order: float) -> Cost:
        """What spending everything costs a stored budget that counts at `order`."""
        return Cost(Guarantee(self.limit, self.delta), order * self.total, self.threshold_delta)

    def cost(self, order: float) -> Cost:
        """What the charges so far cost a stored budget that counts at `order`."""
        if not self.charges:
            return Cost(Guarantee(0, 0), 0)
        divergence = order * math.fsum(charge.rho_at(order) for charge in self.charges)
        return Cost(Guarantee(self.epsilon, self.delta), divergence, self.threshold_delta)

    def sigma(self, rho: float) -> float:
        """The noise that `rho` buys for a histogram in which a row fills one cell."""
        return self.rows_per_unit / math.sqrt(2 * rho)

    def threshold(self, rho: float, delta_share: float) -> float:
        """The noisy count that a value held by one unit reaches only within its share of δ."""
        tail = self.threshold_delta * delta_share / self.rows_per_unit
        return self.rows_per_unit + 1 + math.ceil(-NormalDist().inv_cdf(tail) * self.sigma(rho))

    def counts(self, step: str, exact: np.ndarray, rho: float) -> np.ndarray:
        """Release a histogram whose cells were fixed without looking at the rows."""
        sigma = self.sigma(rho)
        self._charge(Charge(step, "discrete Gaussian", rho, details={"sigma": sigma}))
        return randomness.with_discrete_gaussian(exact, sigma)

    def frequent(
        self,
        step: str,
        values: np.ndarray,
        exact: np.ndarray,
        rho: float,
        delta_share: float,
        floor: int,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Release which values are common, with their noisy counts.

        `values` must hold every value with more than `floor` rows.
        """
        sigma, threshold = self.sigma(rho), floor + self.threshold(rho, delta_share)
        delta = self.threshold_delta * delta_share
        details = {"sigma": sigma, "threshold": threshold}
        self._charge(Charge(step, "thresholded discrete Gaussian", rho, delta, details))
        present = np.flatnonzero(exact > floor)
        noisy = randomness.with_discrete_gaussian(exact[present], sigma)
        return values[present[noisy >= threshold]], noisy[noisy >= threshold]

    def select(self, step: str, scores: np.ndarray, rho: float, per_row: float = 1) -> int:
        """The exponential mechanism, for scores that one row moves by at most `per_row`."""
        epsilon = math.sqrt(8 * rho)
        self._charge(Charge(step, "exponential", rho, details={"epsilon": epsilon}))
        scale = 2 * per_row * self.rows_per_unit / epsilon
        return int(np.argmax(scores + scale * randomness.gumbel(len(scores))))

    def gradient_noise(self, step: str, rate: float, steps: int) -> GradientNoise:
        """Spend the rest on DP-SGD steps."""
        multiplier = max(
            accountant.sgd_multiplier(rate, steps, order, self.remaining) for order in self._orders
        )
        rho = accountant.sgd_rho(rate, multiplier, steps, self.order)
        details = {"rate": rate, "multiplier": multiplier, "steps": steps}
        self._charge(Charge(step, "DP-SGD", rho, details=details))
        return GradientNoise(rate, multiplier * self.rows_per_unit, steps)

    def vote_noise(self, step: str, queries: np.ndarray) -> VoteNoise:
        """Spend the rest on teachers' votes, given the number of queries about each class."""
        # A unit moves one vote per query, and only in the classes that its rows are in.
        reach = int(np.sort(queries)[-self.rows_per_unit :].sum())
        rho = self.remaining
        sigma = math.sqrt(reach / (2 * rho))
        self._charge(Charge(step, "Gaussian", rho, details={"sigma": sigma, "queries": reach}))
        return VoteNoise(sigma, queries.copy())

    def record(self) -> dict[str, Any]:
        """What was spent, as JSON. It holds nothing exact, so it may leave."""
        return {
            "epsilon": self.epsilon,
            "delta": self.delta,
            "threshold_delta": self.threshold_delta,
            "order": self.order,
            "rows_per_unit": self.rows_per_unit,
            "charges": [asdict(charge) for charge in self.charges],
        }

    def _charge(self, charge: Charge) -> None:
        delta = math.fsum(earlier.delta for earlier in self.charges) + charge.delta
        slack = 1 + 1e-12
        if not (
            0 < charge.rho <= self.total * slack - self.spent
            and delta <= self.threshold_delta * slack
        ):
            raise BudgetError(f"The step {charge.step!r} would pass the privacy budget.")
        self.charges.append(charge)


def adds_up(record: dict[str, Any]) -> bool:
    """Whether the ε in what `Ledger.record` returned is the one that its charges give."""
    spent = math.fsum(charge["rho"] for charge in record["charges"])
    delta = record["delta"] - record["threshold_delta"]
    return math.isclose(accountant.epsilon(spent, record["order"], delta), record["epsilon"])


class NoGuarantee:
    """Stands in for the ledger while the domain of a method without an ε is found."""

    total = remaining = 1.0
    rows_per_unit = 1

    def sigma(self, rho: float) -> float:
        return 0.0

    def threshold(self, rho: float, delta_share: float) -> float:
        return 3  # even here, a value that one or two people hold is not kept

    def counts(self, step: str, exact: np.ndarray, rho: float) -> np.ndarray:
        return exact.astype(float)

    def frequent(
        self,
        step: str,
        values: np.ndarray,
        exact: np.ndarray,
        rho: float,
        delta_share: float,
        floor: int,
    ) -> tuple[np.ndarray, np.ndarray]:
        kept = np.flatnonzero((exact > floor) & (exact >= self.threshold(rho, delta_share)))
        return values[kept], exact[kept].astype(float)


Releaser = Ledger | NoGuarantee
