"""Check picked laws by noisy counts of the real rows that break them.

A rough count of each pair's table finds the cells that may be empty. Few rows are in those, so
close counts of them all are cheap, and each count leaves fewer cells for the next.
"""

from collections.abc import Mapping
from functools import partial
from itertools import compress

import numpy as np

from synthlake.discovery.laws.candidates import Candidates
from synthlake.discovery.laws.counting import Counter
from synthlake.discovery.laws.posterior import taken_for_empty
from synthlake.domain.domain import Domain
from synthlake.domain.laws import AtMost, Computed, Never
from synthlake.domain.table import Table
from synthlake.privacy.mechanisms import Mechanisms

Pair = tuple[str, str]
Sets = dict[Pair, np.ndarray]  # of each pair's cells: sets × states × states
# Shares of the whole budget, at most. A large table needs less, for noise of a share of its rows.
TABLES_SHARE, TABLES_NOISE = 0.025, 1 / 500
ALL_TABLES_SHARE = 0.07  # if it buys that noise for every pair, none need be picked
CLOSE_SHARE, CLOSE_NOISE = 0.07, 1 / 6000
FIRST_SHARE = 0.35  # of that, for the first of two close counts, which only weeds out full sets
# A third count is for noise that, summed over the sets in doubt, passes this share of the rows.
USUAL_STAKE = 0.1
THIRD_SHARE, THIRD_OF_REST = 0.2, 0.4  # its most: of the whole budget, and of what is left of that
RECOUNTED = 1.5, 3.3  # deviations within which a count leaves a small set, or a large one, in doubt
FEWEST_ROWS, FEWEST_NOISES = 50, 4.5  # a law matters from so many rows, and deviations
UNCLEAR = 2.3  # deviations within which a rough count may be of none
DOUBTED, SLACK = 0.6, 0.7  # if it is also below this share of the usual rows plus these deviations
CLEAR = 3.2  # deviations; a large cell, or one of a state's row, that passes this holds rows
TOLERANCE = 2.3  # standard deviations within which a count of exceptions passes for none
LAW_EXCEPTIONS = 0.25  # the most real rows that may break a law, as a share of its usual ones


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
    """One check of some laws and pairs. A law's "usual" rows would break it by independence."""

    def __init__(
        self, table: Table, domain: Domain, candidates: Candidates, ledger: Mechanisms
    ) -> None:
        self._table, self._domain = table, domain
        self._candidates, self._ledger = candidates, ledger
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
        usual = np.concatenate([[*laws.values()], *map(self._usual, doubted, doubted.values())])
        noisy, noise = self._counted(list(laws), doubted, usual)
        self.tolerance = TOLERANCE * noise.min()
        holds = noisy <= np.minimum(TOLERANCE * noise, LAW_EXCEPTIONS * usual)
        if self.tolerance and len(usual) > len(laws):
            sets = slice(len(laws), None)
            pairs = np.repeat(np.arange(len(doubted)), list(map(len, doubted.values())))
            holds[sets] = taken_for_empty(noisy[sets], noise[sets], usual[sets], pairs, rows)
        passed, empty = _chosen(list(laws), doubted, holds)
        return [*passed, *(self._never(pair, sets) for pair, sets in empty.items() if len(sets))]

    def _doubted(self, pair: Pair, table: np.ndarray, rho: float) -> np.ndarray:
        """The sets of cells that may be empty, by a rough count of the table.

        A set is one large cell, or all the unclear cells of a state whose rows the clear cells
        account for. The second finds that a value fixes another, however small its cells are.
        """
        candidates, sigma = self._candidates, self._ledger.sigma(rho)
        noisy, expected = self._ledger.counts("laws: pairs", table, rho), candidates.expected(*pair)
        is_large = expected >= candidates.fewest
        unclear = noisy <= np.clip(expected / 3, UNCLEAR * sigma, CLEAR * sigma)
        cells = np.flatnonzero(unclear & is_large & (noisy <= DOUBTED * expected + SLACK * sigma))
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

    def _counted(
        self, laws: list[AtMost | Computed], sets: Sets, usual: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows that break each law and then that lie in each set, and the noise in those.

        Each count drops the sets that it shows to be full, and most real rows with them. A row is
        then in fewer sets, so the next count has less noise for its price.
        """
        noisy, sigma = self._count(laws, sets, FIRST_SHARE * self._rho)
        noise, unsettled = np.full(len(noisy), sigma), np.ones(len(noisy), bool)
        for is_third in (False, True) if sigma else ():
            unsettled &= noisy <= np.clip(usual / 4 + noise, *np.outer(RECOUNTED, noise))
            rho = self._third_rho(noise[unsettled]) if is_third else (1 - FIRST_SHARE) * self._rho
            if not unsettled.any() or not rho:
                break
            closer, sigma = self._count(*_chosen(laws, sets, unsettled), rho)
            trust = 1 / (1 + (sigma / noise[unsettled]) ** 2)
            noisy[unsettled] += trust * (closer - noisy[unsettled])
            noise[unsettled] = sigma * np.sqrt(trust)
        return noisy, noise

    def _third_rho(self, noise: np.ndarray) -> float:
        """What a third count is worth, which is nothing unless noise could still hide many rows.

        That error falls with the root of ρ, so its best share goes with its size to the 2/3.
        """
        at_stake = noise.sum() / self._candidates.rows
        worth = self._rho * ((at_stake / USUAL_STAKE) ** (2 / 3) - 1)
        most = min(THIRD_SHARE * self._ledger.total, THIRD_OF_REST * self._ledger.remaining)
        return min(worth, most) if worth > self._rho / 3 else 0

    def _count(
        self, laws: list[AtMost | Computed], sets: Sets, rho: float
    ) -> tuple[np.ndarray, float]:
        """Release the rows that break each law and then that lie in each set, and the noise."""
        counter = Counter(self._domain, self._candidates.states, list(sets), laws)
        events = self._table.total(partial(counter.events, list(sets.values())))
        return events.release(self._ledger, "laws: exceptions", rho, self._candidates.fewest / 2)

    def _never(self, pair: Pair, sets: np.ndarray) -> Never:
        left, right = (self._candidates.states[name].of_cell for name in pair)
        return Never(columns=pair, left=left, right=right, pairs=np.argwhere(sets.any(0)))

    def _usual(self, pair: Pair, sets: np.ndarray) -> np.ndarray:
        return (sets * self._candidates.expected(*pair)).sum((1, 2))


def _chosen(
    laws: list[AtMost | Computed], sets: Sets, mask: np.ndarray
) -> tuple[list[AtMost | Computed], Sets]:
    """The laws and sets that a mask over them, in that order, picks."""
    of_laws, *of_sets, _ = np.split(mask, np.cumsum([len(laws), *map(len, sets.values())]))
    chosen = {pair: sets[pair][own] for pair, own in zip(sets, of_sets, strict=True)}
    return list(compress(laws, of_laws)), chosen
