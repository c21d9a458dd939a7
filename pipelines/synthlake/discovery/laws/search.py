"""Pick the likeliest laws by the exponential mechanism, and have them checked."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import numpy as np

from synthlake.discovery.laws.candidates import Candidates
from synthlake.discovery.laws.check import TOLERANCE, Check, Pair, can_count_all, rho_for
from synthlake.discovery.laws.counting import Counter
from synthlake.domain.domain import Domain
from synthlake.domain.laws import AtMost, Computed, Determined, Never, following
from synthlake.domain.table import Table
from synthlake.privacy.mechanisms import Mechanisms

# A score is the rows that independence would break a law in, over this, less the real rows that
# break it. More would tell laws from mere tendencies better, but shrink the scores against noise.
PENALTY = 2.5
# Shares of the whole budget, at most. A large table needs less, for noise of a share of its rows.
PICK_SHARE, PICK_NOISE = 0.0012, 1 / 600
PICKS_SHARE = 0.08  # for all picks, which makes 66 or more
LOOKUP_SHARE, LOOKUP_NOISE = 0.02, 1 / 600
MOST_LOOKUPS = 6  # so that they take an eighth of the budget at most
COMMON = 0.01  # a key needs a state for each of the column's values that has this share of the rows
BY_CHANCE = 20  # a cell that independence gives fewer rows can be empty by chance
LOOKUP_MARGIN = 15  # tolerances; a lookup could otherwise erase all of a column's rarer values
MOST_POOLED = 0.03  # a lookup gives one value a state, so it may blur this share of those that vary


@dataclass(frozen=True)
class EmptyCells:
    """The candidate that some states of a pair of columns never meet."""

    pair: Pair


@dataclass(frozen=True)
class Lookup:
    """The candidate that one column determines another."""

    key: str
    column: str


Candidate = AtMost | Computed | EmptyCells | Lookup


@dataclass
class Found:
    """The laws that passed their checks."""

    constraints: list[AtMost | Never] = field(default_factory=list)
    derivations: list[Computed | Determined] = field(default_factory=list)
    exceptions: float = 0  # about how many real rows may break one


class Search:
    """One search of a table. `skipped` names the laws that the user declared or turned off."""

    def __init__(
        self,
        table: Table,
        domain: Domain,
        candidates: Candidates,
        ledger: Mechanisms,
        skipped: Collection[str],
    ) -> None:
        self._table, self._domain, self._ledger = table, domain, ledger
        self._candidates, self._skipped, self._found = candidates, skipped, Found()
        laws: dict[AtMost | Computed, float] = candidates.orders | candidates.formulas
        self._expected = {law: rows for law, rows in laws.items() if not _names(law) & {*skipped}}

    def run(self) -> Found:
        """Takes one pass, and up to three more if anything was picked."""
        candidates = self._candidates
        if not candidates.pairs:
            return self._found
        counter = Counter(self._domain, candidates.states, candidates.pairs, list(self._expected))
        tables, breaches = self._table.total(counter.tables_and_breaches)
        self._tables = dict(zip(candidates.pairs, tables, strict=True))
        scores: dict[Candidate, float] = {
            law: rows / PENALTY - broken
            for (law, rows), broken in zip(self._expected.items(), breaches, strict=True)
        }
        for pair in candidates.pairs:
            scores |= self._pair_scores(pair)
        laws, pairs = self._picked(scores)
        check = Check(self._table, self._domain, candidates, self._ledger)
        passed = check.run(
            {law: self._expected[law] for law in laws}, {pair: self._tables[pair] for pair in pairs}
        )
        self._found.constraints += [law for law in passed if not isinstance(law, Computed)]
        self._found.derivations += [law for law in passed if isinstance(law, Computed)]
        self._found.exceptions = max(self._found.exceptions, check.tolerance)
        return self._found

    def _pair_scores(self, pair: Pair) -> dict[Candidate, float]:
        """One more row is in one cell, so it lowers each of these by 0 to 1."""
        candidates = self._candidates
        scores: dict[Candidate, float] = {}
        expected = candidates.expected(*pair)
        leads, matters = expected / PENALTY - self._tables[pair], expected >= candidates.fewest
        is_skipped = any(" with ".join(names) in self._skipped for names in (pair, pair[::-1]))
        if matters.any() and not is_skipped:
            lead = leads[expected >= BY_CHANCE].clip(0).sum()
            # With no lead in any cell, the score falls below 0, out of the way of noise.
            scores[EmptyCells(pair)] = lead + min(leads[matters].max(), 0)
        for key, column in (pair, pair[::-1]):
            # With no lookup, the best guess at the column is its commonest value.
            guessed_wrong = candidates.rows * (1 - candidates.states[column].shares.max())
            if self._may_look_up(key, column, guessed_wrong):
                misses = _misses(self._keyed(key, column))
                scores[Lookup(key, column)] = guessed_wrong / PENALTY - misses
        return scores

    def _may_look_up(self, key: str, column: str, guessed_wrong: float) -> bool:
        domain, candidates = self._domain, self._candidates
        keys, values = candidates.states[key], candidates.states[column]
        return bool(
            f"{key} determines {column}" not in self._skipped
            and column not in (domain.target, *domain.replaced)
            and len(domain.by_column[column]) == 1
            and (keys.shares > 0).sum() >= (values.shares > COMMON).sum()
            and values.pooled_share * candidates.rows <= MOST_POOLED * guessed_wrong
            and guessed_wrong >= max(candidates.fewest, LOOKUP_MARGIN * self._lookup_tolerance)
        )

    def _keyed(self, key: str, column: str) -> np.ndarray:
        """The pair's table, with a row for each state of the key."""
        if (key, column) in self._tables:
            return self._tables[key, column]
        return self._tables[column, key].T

    def _picks(self, scores: dict[Candidate, float]) -> Iterator[Candidate]:
        """Pick until stopping wins, or the picks' share of the budget is spent.

        Each pick leaves `scores`, and the caller may remove others before the next.
        """
        ledger, candidates = self._ledger, self._candidates
        rho = rho_for(ledger, candidates.rows, PICK_SHARE, PICK_NOISE)
        noise = ledger.sigma(rho) / 2
        stopping = candidates.fewest / PENALTY / 2 + noise
        if not noise:  # the picks would come in order of score, until none passed stopping
            leading = sorted(
                (name for name in scores if scores[name] > stopping), key=scores.__getitem__
            )
            yield from (name for name in reversed(leading) if name in scores)
            return
        for _ in range(int(PICKS_SHARE * ledger.total / rho)):
            if not scores:
                return
            left = np.array([*scores.values(), stopping])
            place = ledger.select("laws: choosing", left, rho, is_monotone=True)
            if place == len(scores):
                return
            pick = list(scores)[place]
            del scores[pick]
            yield pick

    def _picked(self, scores: dict[Candidate, float]) -> tuple[list[AtMost | Computed], list[Pair]]:
        """The laws and the pairs to check. A lookup is checked as soon as it is picked."""
        laws: list[AtMost | Computed] = []
        pairs = [name.pair for name in scores if isinstance(name, EmptyCells)]
        if can_count_all(self._ledger, self._candidates.rows, len(pairs)):
            scores = {
                name: score for name, score in scores.items() if not isinstance(name, EmptyCells)
            }
        else:
            pairs = []
        lookups_left = MOST_LOOKUPS if self._ledger.sigma(1) else len(scores)
        for pick in self._picks(scores):
            settled: list[Candidate] = []
            match pick:
                case EmptyCells(pair):
                    pairs.append(pair)
                case Lookup(key, column) if lookups_left:
                    lookups_left -= 1
                    if self._looked_up(key, column):
                        pairs = [pair for pair in pairs if {*pair} != {key, column}]
                        both_ways = (key, column), (column, key)
                        settled = [Lookup(column, key), *map(EmptyCells, both_ways)]
                case AtMost() | Computed():
                    laws.append(pick)
                    # An order that follows from others would waste a pick. It fails to follow
                    # where the column between them is null, so with no noise it is kept.
                    orders = following([law.columns for law in laws if isinstance(law, AtMost)])
                    settled = [
                        AtMost(columns=columns) for columns in orders if self._ledger.sigma(1)
                    ]
            for candidate in settled:
                scores.pop(candidate, None)
        return laws, pairs

    @property
    def _lookup_tolerance(self) -> float:
        rho = rho_for(self._ledger, self._candidates.rows, LOOKUP_SHARE, LOOKUP_NOISE)
        return TOLERANCE * self._ledger.sigma(rho / 3)

    def _looked_up(self, key: str, column: str) -> bool:
        """Release a pair's table and its exceptions. Keep it as a lookup if those pass for none."""
        table, states = self._keyed(key, column), self._candidates.states
        rho = rho_for(self._ledger, self._candidates.rows, LOOKUP_SHARE, LOOKUP_NOISE)
        misses = self._ledger.counts("laws: lookups", np.array([_misses(table)]), rho / 3)[0]
        tolerance = self._lookup_tolerance
        if misses > tolerance:
            return False
        noisy = self._ledger.counts("laws: lookups", table, 2 * rho / 3)
        # Where noise hides a key's few rows, the commonest value is the best guess.
        prior = self._ledger.sigma(rho) * states[column].shares
        chosen = np.where(states[column].shares > 0, noisy + prior, -np.inf).argmax(1)
        weights = self._domain.by_column[column][0].weights
        cells = [np.argmax(weights * (states[column].of_cell == state)) for state in chosen]
        law = Determined(column=column, key=key, cells=np.array(cells)[states[key].of_cell])
        self._found.derivations.append(law)
        self._found.exceptions = max(self._found.exceptions, tolerance)
        return True


def _names(law: AtMost | Computed) -> set[str]:
    """A sum may be listed as a difference."""
    return set(map(str, [law, *law.turned()] if isinstance(law, Computed) else [law]))


def _misses(table: np.ndarray) -> int:
    """The rows that do not have their key's commonest value. One more row adds 0 or 1."""
    return int(table.sum() - table.max(1).sum())
