"""What every probe uses: its part of the budget."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from synthlake.privacy.mechanisms import Mechanisms

Counter = Callable[[pa.Array], list[Any]]
# In standard deviations. Noise gives one column in 4,000 a few nulls or `(other)` that it lacks.
CLEAR, DOUBTFUL = 3.5, 2.75
RARE_NOISES = 12  # a special cell with fewer rows than this many deviations is counted again
COARSE = 100  # noise of 1% of the rows is enough to tell a step, a spelling or a weekday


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

    def sigma(self, cost: float) -> float:
        """The noise in a histogram of this cost."""
        return self.ledger.sigma(self.rho * cost)

    def coarse_cost(self, most: float) -> float:
        """The cost, up to `most`, of counts that need only tell most of the rows from few."""
        return min((COARSE * self.sigma(1) / self.rows) ** 2, most) or most

    def counts(self, step: str, exact: np.ndarray, cost: float) -> tuple[np.ndarray, float]:
        """Release a histogram, and return it with its noise."""
        rho = self.rho * cost
        return self.ledger.counts(f"domain: {step}", exact, rho), self.ledger.sigma(rho)

    def frequent(
        self, step: str, values: np.ndarray, exact: np.ndarray, cost: float, share: float
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """Release the values that have over `share` of the rows, their counts and the noise."""
        rho, floor = self.rho * cost, int(share * self.most_rows)
        found = self.ledger.frequent(f"domain: {step}", values, exact, rho, self.delta_share, floor)
        return *found, self.ledger.sigma(rho)


@dataclass(frozen=True)
class RareCells:
    """The cells of a column that seem to hold few rows, and so are counted with other columns'."""

    size: int
    locate: Callable[[pa.Array], np.ndarray]  # each row's place among them, or -1


@dataclass(frozen=True)
class Specials:
    """Noisy counts of a feature's last two cells: NaN or the pooled labels, and then null."""

    mass: np.ndarray
    noise: np.ndarray
    possible: np.ndarray

    @staticmethod
    def unmeasured(possible: list[bool]) -> "Specials":
        """Before any count. A cell that the column's type rules out is never filled."""
        return Specials(np.zeros(2), np.full(2, np.inf), np.array(possible))

    @property
    def rare(self) -> np.ndarray:
        """Which are worth counting again with the other rare cells."""
        return self.mass < RARE_NOISES * self.noise

    @property
    def weights(self) -> np.ndarray:
        """The counts that stand out from the noise, and 0 for the others."""
        return np.where(self.possible & (self.mass > CLEAR * self.noise), self.mass, 0)

    @property
    def doubtful(self) -> np.ndarray:
        """Which were left out although they probably hold rows."""
        return self.possible & (self.mass > DOUBTFUL * self.noise) & (self.weights == 0)

    def less_pooled(self, rows: float, sigma: float) -> "Specials":
        """After so many of the pooled rows were found to have labels of their own."""
        mass, noise = self.mass - [rows, 0], np.hypot(self.noise, [sigma, 0])
        return Specials(mass, noise, self.possible)

    def with_counts(self, noisy: np.ndarray, sigma: float, which: Any = slice(None)) -> "Specials":
        """Combined with another noisy count of some of the cells."""
        mass, noise = self.mass.copy(), self.noise.copy()
        trust = 1 / (1 + (sigma / noise[which]) ** 2) if sigma else 1
        mass[which] += trust * (noisy - mass[which])
        noise[which] = sigma * np.sqrt(trust)
        return Specials(mass, noise, self.possible)


def count_nothing(column: pa.Array) -> list[Any]:
    """The counter of a probe that needs nothing from a pass."""
    return []
