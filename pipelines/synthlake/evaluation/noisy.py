"""One private score on the holdout, which may leave and which a gate may read.

The holdout's units are not in the fit, so a release on them within the same budget costs no
further ε. Everything but the noised histogram comes from the synthetic table.
"""

from functools import partial

import lightgbm
import numpy as np
import pyarrow as pa

from synthlake.distance.view import View
from synthlake.domain.table import Batch
from synthlake.engines.engine import Engine
from synthlake.evaluation.utility import FOLDS, Task
from synthlake.measures import trees
from synthlake.measures.score import Score, around, auc_of_counts
from synthlake.privacy.ledger import Ledger

BINS = 12  # few, since each one gets noise
CLEAR_OF_NOISE = 3  # standard deviations by which each side's count must be above 0
SIMULATIONS = 200  # of the noise and the sampling, which give the interval


def noisy_auc(synthetic: pa.Table, holdout: Engine, target: str, ledger: Ledger) -> Score:
    """The holdout AUC of a model trained on the synthetic rows, for the rest of the ledger.

    The holdout is read only as histograms of the model's scores, which get Gaussian noise. For a
    numeric target it is the AUC of telling its upper half from its lower.
    """
    view = View.of(synthetic)
    matrix = view.matrix(synthetic)
    task = Task.of(view, view.index(target), matrix)
    features, outcome = task.split(matrix)
    if why := task.why_unusable(outcome, "synthetic table", FOLDS):
        return Score(why=why)
    model = trees.boost(features, task.labelled, outcome, task.class_count)
    middle = float(np.median(outcome))
    sides, scores = _sides(task, model, middle, matrix)
    # Half of the edges follow each side, so that a rare class is spread over many bins too.
    steps = np.arange(1, BINS // 2 + 1) / (BINS // 2 + 1)
    edges = [
        np.sort([np.quantile(score[s] if s.any() else score, steps) for s in (side, ~side)], None)
        for side, score in zip(sides, scores, strict=True)
    ]
    exact = holdout.total(partial(_histograms, view, task, model, middle, edges))
    rho = ledger.remaining / len(exact)  # a row is in every question's histogram
    noisy = np.array([ledger.counts("holdout score", counts, rho) for counts in exact])
    sigma = ledger.sigma(rho)
    smaller_sides = noisy.sum(2).min(1)
    clear = noisy[smaller_sides > CLEAR_OF_NOISE * sigma * np.sqrt(BINS + 1)]
    if not len(clear):
        return Score(why="the holdout is too small to score through the noise")
    rng = np.random.default_rng(0)
    errors = np.sqrt(sigma**2 + clear.clip(0))
    again = [_mean_auc(rng.normal(clear, errors)) for _ in range(SIMULATIONS)]
    return around(min(max(_mean_auc(clear), 0), 1), float(np.nanstd(again)))


def _sides(
    task: Task, model: lightgbm.Booster, middle: float, matrix: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each one-against-the-rest question, the rows' true sides and their scores."""
    features, outcome = task.split(matrix)
    questions = task.class_count if task.class_count > 2 else 1
    scores = trees.predict(model, features, task.labelled) if len(outcome) else np.zeros(0)
    if task.classes is None:
        sides = outcome[None] > middle
    else:
        sides = outcome == np.arange(task.class_count)[-questions:, None]
    return sides, scores.reshape(len(outcome), questions).T


def _histograms(
    view: View,
    task: Task,
    model: lightgbm.Booster,
    middle: float,
    edges: list[np.ndarray],
    batch: Batch,
) -> list[np.ndarray]:
    """For each question, exact counts by true side × score bin. A row fills one cell of each."""
    sides, scores = _sides(task, model, middle, view.matrix(batch.rows))
    histograms = []
    for cuts, side, score in zip(edges, sides, scores, strict=True):
        cells = 2 * np.searchsorted(cuts, score) + side
        histograms.append(np.bincount(cells, minlength=2 * (BINS + 1)).reshape(-1, 2).T)
    return histograms


def _mean_auc(histograms: np.ndarray) -> float:
    return float(np.mean([auc_of_counts(*counts) for counts in histograms]))
