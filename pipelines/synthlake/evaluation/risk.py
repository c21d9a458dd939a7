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
from synthlake.measures.score import Score, around, auc_score, share

PAIRS = 2e9  # about how many distances one search may take
FEWEST_QUERIES = 1000
SIDE_QUERIES = 3000  # for the attacks and the yardsticks
HIDDEN_COLUMNS, HIDDEN_QUERIES = 3, 1000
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
    queries: np.ndarray
    rank: int = 1
    hidden: int | None = None  # a column to leave out, and to read from the nearest row

    def run(self, view: View, among: np.ndarray) -> Nearest:
        points = [view.points(matrix, self.hidden) for matrix in (among, self.queries)]
        if self.hidden is None:
            return nearest(points[0], points[1], self.rank)
        return nearest(
            points[0], points[1], answers=view.columns[self.hidden].cells(among[:, self.hidden])
        )


def risk_scores(
    view: View, train: Side, test: Side, made: Side, shuffled: np.ndarray, target: int | None
) -> dict[str, Score]:
    asking = max(int(PAIRS / max(train.size, made.size)), FEWEST_QUERIES)
    seen, unseen, fake = (
        train.sample[:asking],
        test.sample[: min(asking, SIDE_QUERIES)],
        made.sample[:asking],
    )
    hidden = _hidden_columns(view, target)
    attacked = np.vstack([seen[:HIDDEN_QUERIES], unseen[:HIDDEN_QUERIES]])
    attacks = [Search(attacked, hidden=column) for column in hidden]

    (own,), copies = _search(
        view, train.table, [Search(seen, rank=2)], [fake, test.sample, shuffled]
    )
    (to_made, unseen_to_made, *guessed), _ = _search(
        view, made.table, [Search(seen), Search(unseen), *attacks]
    )
    # Whichever of the two tables is larger would be nearer for that reason alone.
    size = min(train.size, test.size)
    asks = [Search(fake), Search(shuffled[: min(asking, SIDE_QUERIES)])]
    to_train, to_test = (_search_some(view, side, size, asks) for side in (train, test))

    def beside_shuffled(search: Search) -> Nearest:
        return search.run(view, shuffled)

    nearer = [_nearer(a, b) for a, b in zip(to_train, to_test, strict=True)]
    closest = to_train[0].distances[:, 0]
    ratio = made.size / train.size
    return {
        "identifiability": share(to_made.distances[:, 0] < own.distances[:, 1]).beside(
            *(
                _identifiability(view, train.sample, other, ratio)
                for other in (test.sample, shuffled)
            )
        ),
        "exact_copies": share(copies[0] > 0).beside(
            *(float(np.mean(found > 0)) for found in copies[1:])
        ),
        "closer_to_train": share(nearer[0]).beside(0.5, nearer[1].mean()),
        "closest_record": _median(closest).beside(
            np.median(to_test[0].distances), np.median(to_train[1].distances)
        ),
        "membership_auc": _membership(to_made, unseen_to_made).beside(
            0.5,
            _membership(
                *(beside_shuffled(Search(m[:FEWEST_QUERIES])) for m in (seen, unseen))
            ).value,
        ),
        "attribute_advantage": _advantage(
            view, attacks, guessed, len(seen[:HIDDEN_QUERIES])
        ).beside(
            0,
            _advantage(
                view, attacks, list(map(beside_shuffled, attacks)), len(seen[:HIDDEN_QUERIES])
            ).value,
        ),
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
    levels = np.clip(0.5 + np.array([0, -0.98, 0.98]) / np.sqrt(len(values)), 0, 1)
    middle, low, high = np.quantile(values, levels).tolist()
    return Score(middle, low, high)


def _identifiability(view: View, real: np.ndarray, other: np.ndarray, ratio: float) -> float:
    """The score of `other`, with both cut so that it has `ratio` times the real rows."""
    size = max(int(min(len(real), len(other) / ratio)), 2)
    real, other = view.points(real[:size]), view.points(other[: max(round(size * ratio), 1)])
    asking = real[:SIDE_QUERIES]
    own = nearest(real, asking, rank=2).distances[:, 1]
    return float(np.mean(nearest(other, asking).distances[:, 0] < own))


def _membership(seen: Nearest, unseen: Nearest) -> Score:
    """The attacker says that a row was trained on if a synthetic row lies near it."""
    labels = np.repeat([True, False], [len(seen.distances), len(unseen.distances)])
    return auc_score(labels, -np.vstack([seen.distances, unseen.distances])[:, 0])


def _hidden_columns(view: View, target: int | None) -> list[int]:
    shuffled: list[int] = np.random.default_rng(0).permutation(len(view.columns)).tolist()
    others = [c for c in shuffled if c != target]
    return [c for c in [target, *others] if c is not None][:HIDDEN_COLUMNS] if others else []


def _advantage(view: View, attacks: list[Search], guesses: list[Nearest], members: int) -> Score:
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
