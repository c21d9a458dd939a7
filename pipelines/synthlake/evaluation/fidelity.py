"""Fidelity: marginals, associations, and whether a classifier can tell the tables apart."""

import math
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from synthlake.distance.threads import in_parallel
from synthlake.distance.view import View
from synthlake.measures import trees
from synthlake.measures.score import Score, around, auc_score, bootstrap_error

MAX_PAIRS = 1000  # a wide table is scored on this many pairs, drawn at random
PAIRS_FOR_ERROR = 150  # of those, for the bootstrap, which counts them again in every resample
FEWEST_FOR_DETECTION = 40  # from each table, as LightGBM's leaves take 20 rows


@dataclass(frozen=True)
class Marginals:
    """A table's shares in each cell of every column and of the chosen pairs."""

    singles: list[np.ndarray]  # one-way
    pairs: list[np.ndarray]  # two-way

    @staticmethod
    def of(view: View, cells: np.ndarray, pairs: list[tuple[int, int]]) -> "Marginals":
        """Count what `View.cells` gave, by column and for the given pairs of columns."""
        sizes, rows = [column.cell_count for column in view.columns], len(cells)
        cells = np.asfortranarray(cells)
        singles = [np.bincount(cells[:, i], minlength=size) / rows for i, size in enumerate(sizes)]
        joints = [
            np.bincount(cells[:, a] * sizes[b] + cells[:, b], minlength=sizes[a] * sizes[b])
            for a, b in pairs
        ]
        shaped = [
            joint.reshape(sizes[a], -1) / rows for joint, (a, _) in zip(joints, pairs, strict=True)
        ]
        return Marginals(singles, shaped)

    @property
    def associations(self) -> np.ndarray:
        """Cramér's V of each pair."""
        found = []
        for joint in self.pairs:
            joint = joint[joint.any(1)][:, joint.any(0)]
            phi_squared = (joint**2 / np.outer(joint.sum(1), joint.sum(0))).sum() - 1
            found.append(np.sqrt(max(phi_squared, 0) / max(min(joint.shape) - 1, 1)))
        return np.array(found)

    def gaps(self, other: "Marginals") -> np.ndarray:
        """Mean total variation of columns and of pairs, and the mean gap in association."""
        tvd1, tvd2 = (
            [np.abs(p - q).sum() / 2 for p, q in zip(mine, theirs, strict=False)] or [0]
            for mine, theirs in ((self.singles, other.singles), (self.pairs, other.pairs))
        )
        apart = np.abs(self.associations[: len(other.pairs)] - other.associations)
        return np.array([np.mean(tvd1), np.mean(tvd2), apart.sum() / max(len(apart), 1)])


def chosen_pairs(columns: int) -> list[tuple[int, int]]:
    """The pairs of columns that are scored. They are the same for any table of this width."""
    pairs = list(combinations(range(columns), 2))
    return [pairs[i] for i in np.random.default_rng(0).permutation(len(pairs))[:MAX_PAIRS]]


def marginal_scores(
    view: View, train: np.ndarray, test: np.ndarray, synthetic: np.ndarray, shuffled: np.ndarray
) -> tuple[dict[str, Score], Marginals, Marginals]:
    """The distances between marginals, and the real and the synthetic marginals themselves."""
    pairs, cells = chosen_pairs(len(view.columns)), view.cells(synthetic)
    real, made = Marginals.of(view, view.cells(train), pairs), Marginals.of(view, cells, pairs)
    fresh, independent = (
        real.gaps(Marginals.of(view, view.cells(m), pairs)) for m in (test, shuffled)
    )

    def resampled(rows: np.ndarray) -> np.ndarray:
        return real.gaps(Marginals.of(view, cells.T[:, rows].T, pairs[:PAIRS_FOR_ERROR]))

    errors = bootstrap_error(resampled, len(cells))
    figures = zip(real.gaps(made), errors, fresh, independent, strict=True)
    scores = [around(value, error).beside(*beside) for value, error, *beside in figures]
    if not pairs:
        scores[1:] = [Score(why="the table has one column")] * 2
    return dict(zip(("tvd1", "tvd2", "association_gap"), scores, strict=True)), real, made


def detection_score(
    view: View, train: np.ndarray, test: np.ndarray, synthetic: np.ndarray, shuffled: np.ndarray
) -> Score:
    """The AUC of LightGBM at telling holdout rows from the others; 0.5 is ideal."""
    size = min(len(test), len(synthetic))
    if min(size, len(train)) < FEWEST_FOR_DETECTION:
        return Score(why=f"a classifier needs {FEWEST_FOR_DETECTION} rows from each table")

    def detect(other: np.ndarray) -> Score:
        both = [m[np.random.RandomState(0).permutation(len(m))[:size]] for m in (test, other)]
        rows, labels = np.vstack(both), np.repeat([False, True], [len(m) for m in both])
        order = np.random.RandomState(0).permutation(len(rows))
        held, seen = np.split(order, [math.ceil(len(rows) / 4)])
        model = trees.boost(rows[seen], view.labelled, labels[seen], 2)
        return auc_score(labels[held], trees.predict(model, rows[held], view.labelled))

    made, fresh, independent = in_parallel(detect, (synthetic, train, shuffled))
    return made.beside(fresh.value, independent.value)
