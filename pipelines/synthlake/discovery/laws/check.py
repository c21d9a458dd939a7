"""Check picked laws by noisy counts of the real rows that break them.

A rough count of each pair's table finds the cells that may be empty. Few rows are in those, so one
close count of them all is cheap. Noise cannot tell an empty cell from one of thirty rows, and many
such cells would add up. So a last count takes those that passed together, in a few bundles a pair.
"""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from synthlake.discovery.laws.candidates import Candidates
from synthlake.discovery.laws.counting import Counter
from synthlake.domain.domain import Domain
from synthlake.domain.laws import AtMost, Computed, Never
from synthlake.domain.table import Table
from synthlake.privacy.mechanisms import Mechanisms

Pair = tuple[str, str]
# Shares of the whole budget, at most. A large table needs less, for noise of a share of its rows.
TABLES_SHARE, TABLES_NOISE = 0.025, 1 / 500
ALL_TABLES_SHARE = 0.07  # if it buys that noise for every pair, none need be picked
CLOSE_SHARE, CLOSE_NOISE = 0.05, 1 / 5000
LAST_SHARE = 0.4  # of a close count's cost, for the last one
FEWEST_ROWS, FEWEST_NOISES = 50, 4  # a law matters from so many rows, and deviations
UNCLEAR, DOUBTED = 2.3, 0.6  # a rough count within these deviations, and this share, may be of none
CLEAR = 3.2  # deviations; a cell of a state's row that passes this holds rows
TOLERANCE = 2.3  # standard deviations within which a count of exceptions passes for none
# Real rows as a share of those that independence would give, at most: in a cell, and in a bundle.
CELL_EXCEPTIONS, BUNDLE_EXCEPTIONS = 0.25, 0.12
MERITS = (40, 15, 7)  # a cell's bundle goes by its independent rows over its likely real ones
ALL_EXCEPTIONS = 0.02  # the share of the real rows that all bundles together may rule out


def rho_for(ledger: Mechanisms, rows: float, share: float, noise: float) -> float:
    """What noise of a share of the rows costs, or else a share of the budget if that is less."""
    return min(share * ledger.total, (ledger.sigma(1) / (noise * rows)) ** 2 or 1)


def fewest_rows(ledger: Mechanisms, rows: float) -> float:
    """In how many of `rows` independence must break a law, for a check to tell that it holds."""
    sigma = ledger.sigma(rho_for(ledger, rows, CLOSE_SHARE, CLOSE_NOISE))
    return max(FEWEST_ROWS, FEWEST_NOISES * sigma)


def can_count_all(ledger: Mechanisms, rows: float, pairs: int) -> bool:
    """Whether a rough count of every pair's table costs no more than picking some would."""
    needed = pairs * (ledger.sigma(1) / (TABLES_NOISE * rows)) ** 2
    return 0 < needed <= ALL_TABLES_SHARE * ledger.total


class Check:
    """One check of some laws and pairs. Sets of a pair's cells are sets × states × states."""

    def __init__(
        self, table: Table, domain: Domain, candidates: Candidates, ledger: Mechanisms
    ) -> None:
        self._table, self._domain, self._candidates, self._ledger = (
            table,
            domain,
            candidates,
            ledger,
        )
        self._rho = rho_for(ledger, candidates.rows, CLOSE_SHARE, CLOSE_NOISE)
        self.tolerance = 0.0  # about how many real rows may break a law that passed

    def run(
        self, laws: Mapping[AtMost | Computed, float], tables: Mapping[Pair, np.ndarray]
    ) -> list[AtMost | Computed | Never]:
        """The laws that hold. `laws` gives the rows that independence would break each in."""
        rows = self._candidates.rows
        share = ALL_TABLES_SHARE if can_count_all(self._ledger, rows, len(tables)) else TABLES_SHARE
        rho = rho_for(self._ledger, rows, share / max(len(tables), 1), TABLES_NOISE)
        doubted = {pair: self._doubted(pair, table, rho) for pair, table in tables.items()}
        if not laws and not any(map(len, doubted.values())):
            return []
        of_laws, of_sets, sigma = self._count(list(laws), doubted, self._rho)
        self.tolerance = TOLERANCE * sigma
        passed: list[AtMost | Computed | Never] = [
            law
            for law, rows in zip(laws, of_laws, strict=True)
            if rows <= min(self.tolerance, CELL_EXCEPTIONS * laws[law])
        ]
        bundles = {
            pair: self._bundled(pair, doubted[pair], of_sets[pair], sigma) for pair in doubted
        }
        if sigma and any(map(len, bundles.values())):
            bundles = self._affordable(bundles)
        for pair, sets in bundles.items():
            if len(sets):
                left, right = (self._candidates.states[name].of_cell for name in pair)
                passed.append(
                    Never(columns=pair, left=left, right=right, pairs=np.argwhere(sets.any(0)))
                )
        return passed

    def _doubted(self, pair: Pair, table: np.ndarray, rho: float) -> np.ndarray:
        """The sets of cells that may be empty, by a rough count of the table.

        A set is one large cell, or all the unclear cells of a state whose rows the clear cells
        account for. The second finds that a value fixes another, however small its cells are.
        """
        candidates, sigma = self._candidates, self._ledger.sigma(rho)
        noisy, expected = self._ledger.counts("laws: pairs", table, rho), candidates.expected(*pair)
        unclear, is_large = (
            (noisy <= UNCLEAR * sigma) & (expected > 0),
            expected >= candidates.fewest,
        )
        cells = np.flatnonzero(unclear & is_large & (noisy <= DOUBTED * expected))
        sets = list((cells[:, None] == np.arange(table.size)).reshape(-1, *table.shape))
        unclear = (noisy <= CLEAR * sigma) & (expected > 0)  # among many cells, noise lifts some
        for axis, name in enumerate(pair):
            rows = candidates.rows * candidates.states[name].shares
            clear = np.where(unclear, 0, noisy).sum(1 - axis)
            small = (expected * (unclear & ~is_large)).sum(1 - axis)
            in_doubt = (expected * unclear).sum(1 - axis)
            noise = sigma * np.sqrt((~unclear & (noisy != 0)).sum(1 - axis) + 1)
            is_accounted = (clear > 0) & (
                rows - clear < np.minimum(UNCLEAR * noise + 1, in_doubt / 2)
            )
            for state in np.flatnonzero(is_accounted & (small > in_doubt / 100)):
                sets.append(unclear & (np.indices(table.shape)[axis] == state))
        sets = [cells for cells in sets if expected[cells].sum() >= candidates.fewest]
        return np.array(sets, bool).reshape(len(sets), *table.shape)

    def _bundled(self, pair: Pair, sets: np.ndarray, noisy: np.ndarray, sigma: float) -> np.ndarray:
        """The cells of the sets that passed, in bundles from the surest down."""
        usual = self._usual(pair, sets)
        passes = noisy <= np.minimum(self.tolerance, CELL_EXCEPTIONS * usual)
        merits = passes * usual / (noisy.clip(0) + sigma + 1e-9)
        of_cell = (sets * merits[:, None, None]).max(0, initial=0)
        levels = np.where(of_cell > 0, np.digitize(of_cell, MERITS), -1)
        return levels == np.unique(levels[levels >= 0])[:, None, None]

    def _affordable(self, bundles: Mapping[Pair, np.ndarray]) -> dict[Pair, np.ndarray]:
        """The bundles that rule out fewest real rows for the impossible ones that they prevent."""
        _, of_bundles, sigma = self._count([], bundles, LAST_SHARE * self._rho)
        noisy = np.concatenate(list(of_bundles.values()))
        usual = np.concatenate([self._usual(pair, sets) for pair, sets in bundles.items()])
        # A count within the noise is most likely of none at all.
        likely = np.maximum(noisy - sigma, sigma / 8)
        order = np.argsort(likely / usual)
        kept = np.zeros(len(noisy), bool)
        kept[order] = np.cumsum(likely[order]) <= max(
            ALL_EXCEPTIONS * self._candidates.rows, 4 * sigma
        )
        kept &= likely <= BUNDLE_EXCEPTIONS * usual
        by_pair = np.split(kept, np.cumsum(list(map(len, bundles.values())))[:-1])
        return {pair: sets[own] for (pair, sets), own in zip(bundles.items(), by_pair, strict=True)}

    def _count(
        self, laws: Sequence[AtMost | Computed], sets: Mapping[Pair, np.ndarray], rho: float
    ) -> tuple[np.ndarray, dict[Pair, np.ndarray], float]:
        """Release the rows that break each law and that lie in each set, and the noise."""
        counter = Counter(self._domain, self._candidates.states, list(sets), laws)
        events = self._table.total(partial(counter.events, list(sets.values())))
        noisy, sigma = events.release(
            self._ledger, "laws: exceptions", rho, self._candidates.fewest / 2
        )
        of_laws, *of_sets, _ = np.split(noisy, np.cumsum([len(laws), *map(len, sets.values())]))
        return of_laws, dict(zip(sets, of_sets, strict=True)), sigma

    def _usual(self, pair: Pair, sets: np.ndarray) -> np.ndarray:
        return (sets * self._candidates.expected(*pair)).sum((1, 2))
