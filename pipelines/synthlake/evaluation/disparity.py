"""Whether synthesis thinned a small group, or widened the gaps of a model trained on its rows."""

from dataclasses import dataclass

import numpy as np

from synthlake.distance.threads import in_parallel
from synthlake.distance.view import View
from synthlake.evaluation.utility import FOLDS, Task
from synthlake.measures import trees
from synthlake.measures.groups import GAPS, GroupMetrics
from synthlake.measures.score import Score, wilson

MOST_GROUPS = 30  # the largest are reported, so that the table stays readable
RANGES = 4  # of a number with more values than that
THINNED = 0.8  # of a group's real share, after the four-fifths rule


@dataclass(frozen=True)
class Disparity:
    """How the groups of one protected column fare in a synthetic table."""

    column: str
    shares: dict[str, Score]  # of the synthetic rows, with the real share as `fresh`
    gaps: dict[str, Score]  # with the gap of a model trained on real rows as `fresh`

    @property
    def thinned(self) -> list[str]:
        """The groups whose share is clearly well below their real one."""
        return [group for group, share in self.shares.items() if share.high < THINNED * share.fresh]

    @property
    def widened(self) -> list[str]:
        """The gaps that are clearly wider than after training on real rows."""
        return [name for name, gap in self.gaps.items() if gap.low > gap.fresh]

    @staticmethod
    def of(
        view: View,
        column: int,
        task: Task | None,
        real: np.ndarray,
        held: np.ndarray,
        made: np.ndarray,
    ) -> "Disparity":
        """From the training, holdout and synthetic matrices. Gaps need a task of two classes."""
        names, (real_codes, held_codes, made_codes) = _groups(view, column, real, held, made)
        shares = {
            name: wilson((made_codes == code).sum(), len(made)).beside(
                np.mean(real_codes == code), np.nan
            )
            for code, name in enumerate(names)
        }
        why = "the target must have two classes, and not be the protected column"
        if task and task.class_count == 2 and task.column != column:
            sources = [task.split(matrix) for matrix in (made, real)]
            (_, made_classes), (_, real_classes) = sources
            why = task.why_unusable(made_classes, "synthetic table", FOLDS)
            why = why or task.why_unusable(real_classes, "real table", FOLDS)
        if why or not task or task.classes is None:
            return Disparity(view.columns[column].name, shares, dict.fromkeys(GAPS, Score(why=why)))
        features, truth = task.split(held)
        known = np.isin(held[:, task.column], task.classes)

        def gaps(source: tuple[np.ndarray, np.ndarray]) -> dict[str, Score]:
            model = trees.boost(source[0], task.labelled, source[1], 2)
            said = trees.predict(model, features, task.labelled) > 0.5
            return GroupMetrics.of(names, held_codes[known], truth, said).gaps

        ours, theirs = in_parallel(gaps, sources)
        found = {name: gap.beside(theirs[name].value, np.nan) for name, gap in ours.items()}
        return Disparity(view.columns[column].name, shares, found)


def _groups(view: View, column: int, *matrices: np.ndarray) -> tuple[list[str], list[np.ndarray]]:
    """The groups of the first matrix, and each row's; -1 is none."""
    about, columns = view.columns[column], [matrix[:, column] for matrix in matrices]
    values, counts = np.unique(columns[0][~np.isnan(columns[0])], return_counts=True)
    if about.labels is None and len(values) > MOST_GROUPS:
        edges = np.unique(np.nanquantile(columns[0], np.arange(1, RANGES) / RANGES, method="lower"))
        names = [*(f"≤ {about.shown(edge)}" for edge in edges), f"> {about.shown(edges[-1])}"]
        return names, [np.where(np.isnan(c), -1, np.searchsorted(edges, c)) for c in columns]
    values = values[np.argsort(-counts, kind="stable")[:MOST_GROUPS]]
    codes = [(c[:, None] == values) @ np.arange(1, len(values) + 1) - 1 for c in columns]
    return list(map(about.shown, values)), codes
