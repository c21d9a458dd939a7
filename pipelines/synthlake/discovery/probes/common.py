"""What every probe uses: its part of the budget."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from synthlake.privacy.mechanisms import Mechanisms

Counter = Callable[[pa.Array], list[Any]]


@dataclass(frozen=True)
class Allowance:
    """A probe's part of the budget."""

    ledger: Mechanisms
    rho: float  # per unit of a probe's cost
    delta_share: float
    rows: float  # noisy
    most_rows: float  # above the true count but for a chance far below δ
    spare: list[float]  # one amount of ρ, shared by all probes, for looks that were not planned

    def affords(self, cost: float) -> bool:
        """Take `cost` from the spare, if it is there."""
        if enough := self.spare[0] >= self.rho * cost:
            self.spare[0] -= self.rho * cost
        return enough

    def counts(self, step: str, exact: np.ndarray, cost: float) -> tuple[np.ndarray, float]:
        rho = self.rho * cost
        return self.ledger.counts(f"domain: {step}", exact, rho), self.ledger.sigma(rho)

    def frequent(
        self, step: str, values: np.ndarray, exact: np.ndarray, cost: float, share: float
    ) -> tuple[np.ndarray, np.ndarray, float]:
        rho, floor = self.rho * cost, int(share * self.most_rows)
        found = self.ledger.frequent(f"domain: {step}", values, exact, rho, self.delta_share, floor)
        return *found, self.ledger.sigma(rho)


def live_special(noisy: np.ndarray, sigma: float, possible: list[bool]) -> np.ndarray:
    return np.where((noisy > 3.5 * sigma) & possible, noisy, 0)


def count_nothing(column: pa.Array) -> list[Any]:
    return []
