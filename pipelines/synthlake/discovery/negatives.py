"""Negative values in a column where no range of them stands out, as with a few overpaid bills.

Spread over twenty doublings, even 2% of the rows can hide in the noise. Counted as one cell they
show, and a few wide groups then say roughly how large they are.
"""

from dataclasses import dataclass, replace

import numpy as np

from synthlake.discovery.histogram import Histogram
from synthlake.discovery.ranges import Ranges

CLEAR, SUSPECT = 4.0, 1.5  # standard deviations; a negative age is worse than a missing refund
GROUP = 3  # doublings
REACH = 0.95  # they are looked for down to minus this quantile of the other values


@dataclass(frozen=True)
class Negatives:
    """Noisy counts of the doublings below zero, which are taken out of the column's histogram."""

    starts: np.ndarray  # of the doublings; the last one ends at -1
    looks: tuple[tuple[float, float], ...] = ()  # noisy totals, each with its noise
    groups: np.ndarray | None = None  # noisy counts, in standard deviations

    @staticmethod
    def below(cells: Histogram) -> "Negatives":
        """With no doubling if the column has clear negative values, or can have none."""
        rows = cells.mass.clip(0) * cells.occupied
        if not cells.noise.any() or not rows.any() or rows[cells.starts < 0].any():
            return Negatives(cells.starts[:0])
        top = np.quantile(cells.lasts, REACH, weights=rows, method="inverted_cdf")
        return Negatives(cells.starts[(cells.starts >= -top) & (cells.lasts < 0)])

    def holds(self, starts: np.ndarray) -> np.ndarray:
        """Which cells of a histogram lie among these."""
        return (starts < 0) & (starts >= self.starts.min(initial=0))

    @property
    def group_count(self) -> int:
        """How many rare cells to count them in: one, unless they seem to be there."""
        if self._stands_out(SUSPECT):
            return -(-len(self.starts) // GROUP)
        return min(len(self.starts), 1)

    def group_of(self, starts: np.ndarray) -> np.ndarray:
        """The rare cell of each cell that lies among these."""
        doubling = np.searchsorted(self.starts, starts, "right") - 1
        return np.minimum(doubling // GROUP, self.group_count - 1)

    def with_total(self, noisy: np.ndarray, sigma: float) -> "Negatives":
        """After a count of all of them, in one cell or in several."""
        if not len(noisy):
            return self
        look = float(noisy.sum()), sigma * float(np.sqrt(len(noisy)))
        groups = noisy / sigma if len(noisy) > 1 else self.groups
        return replace(self, looks=(*self.looks, look), groups=groups)

    def ranges(self) -> Ranges:
        """Their doublings and rows, or none if they do not stand out."""
        lasts, shares = (
            np.r_[self.starts[1:] - 1, -1][: len(self.starts)],
            np.zeros(len(self.starts)),
        )
        total, noise = self._estimate
        if self._stands_out(CLEAR):
            groups = np.zeros(1) if self.groups is None else self.groups
            # A far group that only noise filled would weigh most in a total.
            kept = np.cumsum(groups > 2) > 0 if (groups > 2).any() else np.ones(len(groups))
            of_group = np.minimum(np.arange(len(shares)) // GROUP, len(groups) - 1)
            shares = (groups.clip(0.1) * kept)[of_group] / np.bincount(of_group)[of_group]
            shares /= shares.sum()
        live = shares > 0
        return Ranges(
            self.starts[live], lasts[live], total * shares[live], noise * np.sqrt(shares[live])
        )

    @property
    def _estimate(self) -> tuple[float, float]:
        precision = sum(noise**-2 for _, noise in self.looks) or 1e-300
        return sum(total / noise**2 for total, noise in self.looks) / precision, precision**-0.5

    def _stands_out(self, deviations: float) -> bool:
        total, noise = self._estimate
        return total > deviations * noise
