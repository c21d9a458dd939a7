"""Counts of events that few rows have, released for many columns at the price of a few.

A row is in one cell of every column, so histograms of d columns have a sensitivity of √d. But
few of its cells are rare ones. If only those are counted, and a row with more than `cap` of them
is scaled down to a length of √cap, the sensitivity is √cap however many columns there are.
"""

from dataclasses import dataclass

import numpy as np

from synthlake.privacy.mechanisms import Mechanisms

CAPS = np.array([1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64])  # each about 1.4 times the last
WHOLE_ROW = 64  # weights are whole multiples of 1/64, since the noise is discrete
CAP_SHARE = 0.05  # of the release's ρ, for the histogram of events per row that chooses the cap
CLEAR = 2.5  # standard deviations; noise in an empty cell of that histogram would raise the cap


@dataclass(frozen=True)
class Events:
    """Exact counts, which only `release` may read. Those of batches add up."""

    weighted: np.ndarray  # caps × cells, in units of 1 / WHOLE_ROW
    loads: np.ndarray  # rows, by the first of CAPS that their events do not exceed

    @staticmethod
    def of(rows: np.ndarray, cells: np.ndarray, size: int) -> "Events":
        """From the row and the cell of each event. A row has no cell twice."""
        per_row = np.bincount(rows)
        # Rounded down, so that a row's length never passes √cap.
        weights = np.floor(WHOLE_ROW * _scales(per_row.clip(1)))
        weighted = [np.bincount(cells, of_cap[rows], size) for of_cap in weights]
        levels = np.searchsorted(CAPS[:-1], per_row[per_row > 0])
        return Events(np.array(weighted, np.int64), np.bincount(levels, minlength=len(CAPS)))

    def __add__(self, other: "Events") -> "Events":
        return Events(self.weighted + other.weighted, self.loads + other.loads)

    def release(
        self, ledger: Mechanisms, step: str, rho: float, typical: float
    ) -> tuple[np.ndarray, float]:
        """Each cell's noisy count, and the noise. The cap suits cells of about `typical` rows."""
        cap_rho, count_rho = rho * CAP_SHARE, rho * (1 - CAP_SHARE)
        loads = ledger.counts(step, self.loads, cap_rho)
        events = CAPS * np.where(loads > CLEAR * ledger.sigma(cap_rho), loads, 0) + 1e-9 * (
            CAPS == 1
        )
        kept = _scales(CAPS) @ events / events.sum()  # the mean weight of an event, under each cap
        noise = ledger.sigma(count_rho) * np.sqrt(CAPS) / kept
        best = int(np.argmin(np.hypot(noise, (1 - kept) * typical)))
        per_row = WHOLE_ROW * float(np.sqrt(CAPS[best]))
        noisy = ledger.counts(step, self.weighted[best], count_rho, per_row)
        return noisy / (WHOLE_ROW * kept[best]), float(noise[best])


def _scales(events: np.ndarray) -> np.ndarray:
    """Caps × rows: the weight of each event of a row that has so many."""
    return np.sqrt(np.minimum(CAPS[:, None] / events, 1))
