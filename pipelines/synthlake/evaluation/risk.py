"""Risk: how near synthetic rows lie to the training rows, beside rows that the model never saw.

Sampling a table would hide most of its copies. So only the rows that ask are sampled, and they
search the whole of each table, in one pass.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from synthlake.distance.neighbours import Nearest, nearest
from synthlake.distance.view import View
from synthlake.domain.table import Batch
from synthlake.engines.engine import Engine, at_most
from synthlake.measures.score import Score, Z, around, auc_score, share

PAIRS = 2e9  # about how many distances one search may take
FEWEST_QUERIES = 1000  # however large the table: a share is then known to about 3 points
SIDE_QUERIES = 3000  # for the attacks and the baselines, of which there are many
HIDDEN_COLUMNS, HIDDEN_QUERIES = 3, 1000  # attribute inference takes a search for each column
# How far above a fresh real sample the low end of a score's interval may lie.
MARGINS = {
    "exact_copies": 0.01,
    "closer_to_train": 0.05,
    "membership_auc": 0.05,
    "identifiability": 0.1,
}


@dataclass(frozen=True)
class Side:
    """A whole table with its size, and a sample of it in random order."""

    table: Engine
    size: int
    sample: np.ndarray


@dataclass(frozen=True)
class Search:
    """A nearest-neighbour query that can be run on each batch of a table."""

    queries: np.ndarray
    rank: int = 1
    hidden: int | None = None  # a column to leave out, and to read from the nearest row

    def run(self, view: View, among: np.ndarray) -> Nearest:
        """The queries' nearest rows in the matrix `among`."""
        points, queries = view.points(among, self.hidden), view.points(self.queries, self.hidden)
        if self.hidden is None:
            return nearest(points, queries, self.rank)
        hidden_values = view.columns[self.hidden].cells(among[:, self.hidden])
        return nearest(points, queries, answers=hidden_values)


def risk_scores(
    view: View, train: Side, test: Side, made: Side, shuffled: np.ndarray, target: int | None
) -> dict[str, Score]:
    """Every risk score of the synthetic table `made`, beside fresh and shuffled real rows'."""
    asking = max(int(PAIRS / max(train.size, made.size)), FEWEST_QUERIES)
    fewer = min(asking, SIDE_QUERIES)
    members, non_members, fake = train.sample[:asking], test.sample[:fewer], made.sample[:asking]
    attacked_members = len(members[:HIDDEN_QUERIES])
    attacked = np.vstack([members[:HIDDEN_QUERIES], non_members[:HIDDEN_QUERIES]])
    attacks = [Search(attacked, hidden=column) for column in _hidden_columns(view, target)]

    # A member's nearest training row is itself, so the second is its neighbour.
    (to_neighbour,), copies = _search(
        view, train.table, [Search(members, rank=2)], [fake, test.sample, shuffled]
    )
    (members_to_made, non_members_to_made, *guesses), _ = _search(
        view, made.table, [Search(members), Search(non_members), *attacks]
    )
    # Whichever of the two tables is larger would be nearer for that reason alone.
    size, searches = min(train.size, test.size), [Search(fake), Search(shuffled[:fewer])]
    made_to_train, shuffled_to_train = _search_some(view, train, size, searches)
    made_to_test, shuffled_to_test = _search_some(view, test, size, searches)

    identified = members_to_made.distances[:, 0] < to_neighbour.distances[:, 1]
    identifiability = share(identified).beside(
        _identifiability(view, train.sample, test.sample, made.size / train.size),
        _identifiability(view, train.sample, shuffled, made.size / train.size),
    )
    of_made, of_fresh, of_shuffled = (found > 0 for found in copies)
    exact_copies = share(of_made).beside(of_fresh.mean(), of_shuffled.mean())
    closer_to_train = share(_nearer(made_to_train, made_to_test)).beside(
        0.5, _nearer(shuffled_to_train, shuffled_to_test).mean()
    )
    closest_record = _median(made_to_train.distances[:, 0]).beside(
        np.median(made_to_test.distances), np.median(shuffled_to_train.distances)
    )
    to_shuffled = [
        Search(rows[:FEWEST_QUERIES]).run(view, shuffled) for rows in (members, non_members)
    ]
    membership = _membership_inference(members_to_made, non_members_to_made).beside(
        0.5, _membership_inference(*to_shuffled).value
    )
    shuffled_guesses = [attack.run(view, shuffled) for attack in attacks]
    attribute = _attribute_inference(view, attacks, guesses, attacked_members).beside(
        0, _attribute_inference(view, attacks, shuffled_guesses, attacked_members).value
    )
    return {
        "identifiability": identifiability,
        "exact_copies": exact_copies,
        "closer_to_train": closer_to_train,
        "closest_record": closest_record,
        "membership_auc": membership,
        "attribute_advantage": attribute,
    }


def failed_checks(scores: dict[str, Score]) -> list[str]:
    """The scores by which the table is clearly nearer to the training rows than fresh rows are."""
    return [
        name for name, margin in MARGINS.items() if scores[name].low > scores[name].fresh + margin
    ]


def _search(
    view: View, table: Engine, searches: list[Search], matched: list[np.ndarray] | None = None
) -> tuple[list[Nearest], list[np.ndarray]]:
    """One pass: the searches, and for each row of `matched` whether the table holds its like."""
    hashes = [_hashes(matrix) for matrix in matched or []]
    found, copies = table.total(partial(_search_batch, view, searches, hashes))
    return found, copies


def _search_batch(
    view: View, searches: list[Search], hashes: list[np.ndarray], batch: Batch
) -> list[Any]:
    among = view.matrix(batch.rows)
    held = _hashes(among) if hashes else np.zeros(0)
    return [[search.run(view, among) for search in searches], [np.isin(h, held) for h in hashes]]


def _hashes(matrix: np.ndarray) -> np.ndarray:
    return pd.util.hash_pandas_object(pd.DataFrame(matrix), index=False).to_numpy()


def _search_some(view: View, side: Side, size: int, searches: list[Search]) -> list[Nearest]:
    if size <= len(side.sample):
        return [search.run(view, side.sample[:size]) for search in searches]
    return _search(view, at_most(side.table, side.size, size), searches)[0]


def _nearer(to_train: Nearest, to_test: Nearest) -> np.ndarray:
    """1 where a training row is the nearer, 0 where a holdout row is, and ½ for a tie."""
    with np.errstate(invalid="ignore"):
        margin = np.nan_to_num(
            to_test.distances[:, 0] - to_train.distances[:, 0], posinf=1, neginf=-1
        )
    return np.sign(margin.round(9)) / 2 + 0.5


def _median(values: np.ndarray) -> Score:
    """With the interval that the order statistics give."""
    levels = np.clip(0.5 + np.array([0, -Z / 2, Z / 2]) / np.sqrt(len(values)), 0, 1)
    middle, low, high = np.quantile(values, levels).tolist()
    return Score(middle, low, high)


def _identifiability(view: View, real: np.ndarray, other: np.ndarray, ratio: float) -> float:
    """The score of `other`, with both cut so that it has `ratio` times the real rows."""
    size = max(int(min(len(real), len(other) / ratio)), 2)
    real, other = view.points(real[:size]), view.points(other[: max(round(size * ratio), 1)])
    asking = real[:SIDE_QUERIES]
    own = nearest(real, asking, rank=2).distances[:, 1]
    return float(np.mean(nearest(other, asking).distances[:, 0] < own))


def _membership_inference(members: Nearest, non_members: Nearest) -> Score:
    """The attacker says that a row was trained on if a synthetic row lies near it."""
    labels = np.repeat([True, False], [len(members.distances), len(non_members.distances)])
    return auc_score(labels, -np.vstack([members.distances, non_members.distances])[:, 0])


def _hidden_columns(view: View, target: int | None) -> list[int]:
    shuffled: list[int] = np.random.default_rng(0).permutation(len(view.columns)).tolist()
    others = [c for c in shuffled if c != target]
    if not others:
        return []
    return (others if target is None else [target, *others])[:HIDDEN_COLUMNS]


def _attribute_inference(
    view: View, attacks: list[Search], guesses: list[Nearest], members: int
) -> Score:
    """The attacker knows all of a row but one column, and copies that from the nearest synthetic
    row. This is how much more often that is right for training rows than for holdout rows."""
    if len(view.columns) < 2:
        return Score(why="the table has one column")
    cells = view.cells(attacks[0].queries)
    right = np.mean(
        [g.answers == cells[:, a.hidden] for a, g in zip(attacks, guesses, strict=True)], 0
    )
    sides = right[:members], right[members:]
    error = np.sqrt(sum(side.var() / len(side) for side in sides))
    return around(sides[0].mean() - sides[1].mean(), error, floor=-1)
