"""Utility: train on synthetic rows, test on real ones, as in the bank study."""

import warnings
from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn.model_selection import KFold, StratifiedKFold

from synthlake.distance.threads import in_parallel
from synthlake.distance.view import View
from synthlake.measures import trees
from synthlake.measures.score import Score, around, auc_of, bootstrap_error

FOLDS = 4  # of each training table; their models' spread goes into the interval
MAX_CLASSES = 30  # the commonest are scored, since LightGBM grows trees for every class
MAX_NUMERIC_CLASSES = 10  # whole numbers with no more values are taken for codes
CLASS_SCORES = ("auc", "average_precision", "f1", "recall")


@dataclass(frozen=True)
class Task:
    """Predicting one column from the others."""

    column: int
    labelled: np.ndarray  # which of the other columns are labels
    classes: np.ndarray | None  # commonest first, so that class 1 of two is the rare one

    @staticmethod
    def of(view: View, column: int, matrix: np.ndarray) -> "Task":
        """A classification if the matrix has labels or a few codes there; else a regression."""
        values = matrix[:, column]
        found, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        coded = len(found) <= MAX_NUMERIC_CLASSES and (found == found.round()).all()
        classes = found[np.argsort(-counts, kind="stable")][:MAX_CLASSES]
        is_class = view.labelled[column] or coded or len(found) <= 2
        return Task(column, np.delete(view.labelled, column), classes if is_class else None)

    @property
    def class_count(self) -> int:
        """0 for a regression."""
        return 0 if self.classes is None else len(self.classes)

    def split(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Features and outcomes of the rows whose outcome is known."""
        outcome = matrix[:, self.column]
        known = ~np.isnan(outcome)
        if self.classes is not None:
            matches = outcome[:, None] == self.classes
            known, outcome = matches.any(1), matches @ np.arange(len(self.classes))
        return np.delete(matrix[known], self.column, axis=1), outcome[known]

    def why_unusable(self, outcome: np.ndarray, name: str, least: int) -> str:
        """Why these outcomes cannot be learned or tested, if they cannot."""
        if not len(self.labelled):
            return "the target is the only column"
        if self.classes is None:
            varies = len(outcome) >= 2 * least and outcome.std()
            return "" if varies else f"the target is constant in the {name}"
        if (np.bincount(outcome) >= least).sum() < 2:
            return f"fewer than two classes of the target have {least} or more rows in the {name}"
        return ""


def utility_scores(
    task: Task, train: np.ndarray, test: np.ndarray, synthetic: np.ndarray, shuffled: np.ndarray
) -> dict[str, Score]:
    """The holdout scores of models trained on synthetic rows, beside real and shuffled rows'."""
    names = ("r2",) if task.classes is None else CLASS_SCORES
    features, truth = task.split(test)
    made, real, independent = (task.split(matrix) for matrix in (synthetic, train, shuffled))
    why = task.why_unusable(truth, "holdout", 1) or task.why_unusable(real[1], "real table", FOLDS)
    if why:
        return dict.fromkeys(names, Score(why=why))
    why = task.why_unusable(made[1], "synthetic table", FOLDS)
    # One fold is enough for the baseline that should learn nothing.
    counted = (made, 0 if why else FOLDS), (real, FOLDS), (independent, 1)
    fits = [(*source, rows) for source, count in counted for rows in _folds(task, source[1], count)]

    def predict(fit: tuple[np.ndarray, np.ndarray, np.ndarray]) -> np.ndarray:
        inputs, outcome, rows = fit
        model = trees.boost(inputs[rows], task.labelled, outcome[rows], task.class_count)
        return trees.predict(model, features, task.labelled)

    predictions = in_parallel(predict, fits)
    figures = np.array([_measure(task, truth, predicted, slice(None)) for predicted in predictions])
    of_made, of_real, of_independent = np.split(figures, [-FOLDS - 1, -1])
    if why:
        scores = [Score(why=why)] * len(names)
    else:
        # Both the holdout's rows and the training folds are samples.
        holdout_error = bootstrap_error(partial(_measure, task, truth, predictions[0]), len(truth))
        errors = np.hypot(holdout_error, of_made.std(0, ddof=1) / np.sqrt(FOLDS))
        floor = -np.inf if task.classes is None else 0
        scores = [around(*pair, floor) for pair in zip(of_made.mean(0), errors, strict=True)]
    columns = zip(names, scores, of_real.mean(0), of_independent[0], strict=True)
    return {name: score.beside(*baselines) for name, score, *baselines in columns}


def _folds(task: Task, outcome: np.ndarray, count: int) -> list[np.ndarray]:
    if not count:
        return []
    kind = KFold if task.classes is None else StratifiedKFold
    splitter = kind(FOLDS, shuffle=True, random_state=0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # about a class with fewer rows than folds
        return [rows for rows, _ in splitter.split(outcome, outcome)][:count]


def _measure(
    task: Task, truth: np.ndarray, predicted: np.ndarray, rows: np.ndarray | slice
) -> np.ndarray:
    """R², or the class scores: of the minority class of two, or the mean over those present.

    It runs for every fold and bootstrap resample. For 13,000 rows it takes 1.5 ms, and
    scikit-learn's metrics, which a test holds it to, 12 ms.
    """
    truth, predicted = truth[rows], predicted[rows]
    if task.classes is None:
        return np.array([1 - np.mean((truth - predicted) ** 2) / (truth.var() or np.nan)])
    present = np.unique(truth)
    if len(present) < 2:
        return np.full(len(CLASS_SCORES), np.nan)
    if predicted.ndim == 1:
        predicted, present = np.column_stack([1 - predicted, predicted]), np.array([1])
    chosen, figures = predicted.argmax(1), []
    for label in present:
        actual, said = truth == label, chosen == label
        _, rank = np.unique(-predicted[:, label], return_inverse=True)
        hits = np.bincount(rank, actual)
        precisions = np.cumsum(hits) / np.cumsum(np.bincount(rank))
        average_precision = hits @ precisions / actual.sum()
        found = (actual & said).sum()
        f1 = 2 * found / (actual.sum() + said.sum())
        recall = found / actual.sum()
        figures.append([auc_of(actual, predicted[:, label]), average_precision, f1, recall])
    return np.mean(figures, axis=0)
