"""Cross-validated LightGBM under each way of handling a rare class, within the training folds."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.metrics import average_precision_score, precision_recall_fscore_support
from sklearn.model_selection import StratifiedKFold
from sklearn.utils.class_weight import compute_sample_weight

from synthlake.config import RebalanceSettings
from synthlake.engines import frames
from synthlake.errors import DataError, SynthlakeWarning
from synthlake.measures import trees
from synthlake.measures.score import half_interval
from synthlake.rebalance import local
from synthlake.rebalance.estimators import AnomalyBaseline, UnderBagging
from synthlake.rebalance.features import Features
from synthlake.rebalance.oversampling import target_size

BASELINES = ("nothing", "class_weights", "tuned_threshold")
ENSEMBLES = {"underbagging": UnderBagging, "anomaly": AnomalyBaseline}
DEFAULTS = ("random_under", "random", "smote", "borderline_smote", "adasyn", "rose", *ENSEMBLES)
METRICS = ("recall", "precision", "f1", "average_precision", "calibration_error", "expected_cost")
BINS = 10  # the reliability curve is by decile
CURVE = np.linspace(0.02, 1, 50)  # the recalls at which the folds' precisions are averaged
TUNING_FOLDS = 3  # few, since each is one more fit inside every outer fold


@dataclass(frozen=True)
class Fold:
    """One approach's results on one test fold."""

    figures: dict[str, float]
    precisions: np.ndarray  # at the recalls of CURVE
    reliability: np.ndarray  # 2 × bins: the mean prediction, and the true rate


class Comparison:
    """One table, on whose same folds each approach is scored."""

    def __init__(self, rows: pa.Table, settings: RebalanceSettings) -> None:
        local.check(rows.schema, settings)
        classes = local.LocalClasses(rows, settings, np.arange(len(rows)))
        target_size(classes.counts, settings)
        known = classes.codes >= 0
        self.rows, self.codes = rows.filter(known), classes.codes[known]
        self.settings, self.labels = settings, classes.labels
        counts = np.bincount(self.codes)
        if counts.min() < 2 * settings.folds:
            raise DataError(
                f"The class {self.labels[counts.argmin()]!r} has {counts.min()} rows, and "
                f"{settings.folds} folds need {2 * settings.folds}. Use fewer folds, or merge it."
            )
        self.majority = int(counts.argmax())
        self.minorities = [code for code in range(len(counts)) if code != self.majority]
        # Without costs, each class's mistakes weigh the same in all.
        self.miss = (
            settings.miss_cost or settings.alarm_cost * counts.max() / counts[self.minorities].sum()
        )
        self.space = Features.of(self.rows, settings).space(self.rows)
        if not self.space.columns:
            raise DataError("No column is left to predict from. Check `columns` and `ignore`.")

    def folds(self, codes: np.ndarray, count: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """The training and test row numbers of each stratified fold."""
        splitter = StratifiedKFold(count, shuffle=True, random_state=self.settings.seed)
        return list(splitter.split(codes, codes))

    def run(self, approach: str) -> list[Fold]:
        """Cross-validate a baseline, an ensemble or a resampler, by its name."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", SynthlakeWarning)
            return [
                self._fold(approach, *fold) for fold in self.folds(self.codes, self.settings.folds)
            ]

    def _fold(self, approach: str, train: np.ndarray, test: np.ndarray) -> Fold:
        rows, codes, asked = self.rows.take(train), self.codes[train], self.rows.take(test)
        if approach in ENSEMBLES:
            seen, unseen = (
                frames.to_pandas(part.select(self.space.columns)) for part in (rows, asked)
            )
            model = ENSEMBLES[approach](seed=self.settings.seed).fit(seen, codes)
            return self._scored(
                self.codes[test], model.predict_proba(unseen), model.predict(unseen)
            )
        if approach not in BASELINES:
            settings = self.settings.model_copy(update={"method": approach, "mark": False})
            rows, _ = local.resample_arrow(rows, settings, train)
            found = local.LocalClasses(rows, settings, train)
            codes = np.array([self.labels.index(label) for label in found.labels])[found.codes]
        weights = compute_sample_weight("balanced", codes) if approach == "class_weights" else None
        matrix = self.space.matrix(rows)
        probabilities = self._predict(matrix, codes, self.space.matrix(asked), weights)
        cut = self._best_cut(matrix, codes) if approach == "tuned_threshold" else None
        return self._scored(self.codes[test], probabilities, self._chosen(probabilities, cut))

    def _predict(
        self,
        matrix: np.ndarray,
        codes: np.ndarray,
        asked: np.ndarray,
        weights: np.ndarray | None = None,
    ) -> np.ndarray:
        labelled = self.space.view.labelled
        model = trees.boost(matrix, labelled, codes, len(self.labels), weights)
        return trees.shares(model, asked, labelled)

    def _chosen(self, probabilities: np.ndarray, cut: float | None) -> np.ndarray:
        if cut is None:
            return probabilities.argmax(1)
        likeliest = np.array(self.minorities)[probabilities[:, self.minorities].argmax(1)]
        return np.where(1 - probabilities[:, self.majority] >= cut, likeliest, self.majority)

    def _best_cut(self, matrix: np.ndarray, codes: np.ndarray) -> float:
        """The cheapest threshold, on predictions from folds within the training rows."""
        risks = np.zeros(len(codes))
        for seen, unseen in self.folds(codes, TUNING_FOLDS):
            risks[unseen] = (
                1 - self._predict(matrix[seen], codes[seen], matrix[unseen])[:, self.majority]
            )
        cuts, place = np.unique(-risks, return_inverse=True)
        gains = np.where(codes == self.majority, -self.settings.alarm_cost, self.miss)
        gains_by_cut = np.cumsum(np.bincount(place, gains))
        return float(-cuts[gains_by_cut.argmax()])

    def _scored(self, truth: np.ndarray, probabilities: np.ndarray, chosen: np.ndarray) -> Fold:
        """The figures of the minority class, or their mean over the minority classes."""
        precision, recall, f1, _ = precision_recall_fscore_support(
            truth, chosen, labels=self.minorities, average="macro", zero_division=np.nan
        )
        average_precision = np.mean(
            [
                average_precision_score(truth == code, probabilities[:, code])
                for code in self.minorities
            ]
        )
        rare, risks = truth != self.majority, 1 - probabilities[:, self.majority]
        order = np.argsort(-risks, kind="stable")
        bins = np.array_split(order, min(BINS, len(order)))
        reliability = np.array([[risks[rows].mean(), rare[rows].mean()] for rows in bins]).T
        calibration_error = np.abs(reliability[0] - reliability[1]).mean()
        cost = np.mean((chosen != truth) * np.where(rare, self.miss, self.settings.alarm_cost))
        values = recall, precision, f1, average_precision, calibration_error, cost

        hits = np.cumsum(rare[order])
        depths = np.searchsorted(hits, CURVE * hits[-1] - 1e-9)
        precisions = hits[depths] / (depths + 1)
        return Fold(dict(zip(METRICS, map(float, values), strict=True)), precisions, reliability)


def summarise(results: dict[str, list[Fold]]) -> pd.DataFrame:
    """A row for each approach, cheapest first: each metric, and half of its 95% interval."""
    rows = {}
    for approach, folds in results.items():
        figures = pd.DataFrame([fold.figures for fold in folds])
        rows[approach] = pd.concat([figures.mean(), figures.apply(_over_folds).add_suffix("_ci")])
    return pd.DataFrame(rows).T.sort_values("expected_cost").rename_axis("approach")


def _over_folds(figures: pd.Series) -> float:
    """Folds share training rows, so the interval is widened as in Nadeau and Bengio (2003)."""
    return half_interval(figures) * float(np.sqrt(1 + len(figures) / (len(figures) - 1)))


def verdict(results: dict[str, list[Fold]]) -> str:
    """One sentence on whether the cheapest approach beats leaving the rows alone."""
    costs = pd.DataFrame(
        {name: [f.figures["expected_cost"] for f in folds] for name, folds in results.items()}
    )
    best, plain = costs.mean().idxmin(), costs[list(BASELINES)].mean().idxmin()
    means = costs.mean()
    if best == plain:
        return f"Do not resample: {plain!r} has the lowest expected cost ({means[plain]:.3g})."
    lead = (
        f"{best!r} has the lowest expected cost, {means[best]:.3g} "
        f"against {means[plain]:.3g} for {plain!r}"
    )
    saving = costs[plain] - costs[best]
    if saving.mean() <= _over_folds(saving):
        return f"No need to resample: {lead}, but that is within chance."
    return f"{lead}, by more than chance."
