"""Cross-validated LightGBM under each way of handling a rare class, within the training folds."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.metrics import average_precision_score
from sklearn.model_selection import StratifiedKFold

from synthlake.config import RebalanceSettings
from synthlake.engines import frames
from synthlake.errors import DataError, SynthlakeWarning
from synthlake.measures import trees
from synthlake.measures.score import half_interval
from synthlake.rebalance import local
from synthlake.rebalance.estimators import AnomalyBaseline, UnderBagging
from synthlake.rebalance.features import Features
from synthlake.rebalance.growth import goal

BASELINES = ("nothing", "class_weights", "tuned_threshold")
ENSEMBLES = {"underbagging": UnderBagging, "anomaly": AnomalyBaseline}
DEFAULTS = ("random_under", "random", "smote", "borderline_smote", "adasyn", "rose", *ENSEMBLES)
METRICS = ("recall", "precision", "f1", "average_precision", "calibration_error", "expected_cost")
BINS = 10
CURVE = np.linspace(0.02, 1, 50)


@dataclass(frozen=True)
class Fold:
    """One approach's results on one test fold."""

    figures: dict[str, float]
    precisions: np.ndarray  # at the recalls of CURVE
    reliability: np.ndarray  # 2 × bins: the mean prediction, and the true rate


class Comparison:
    def __init__(self, rows: pa.Table, settings: RebalanceSettings) -> None:
        local.check(rows.schema, settings)
        classes = local.LocalClasses(rows, settings, np.arange(len(rows)))
        goal(classes.counts, settings)
        self.rows, self.codes = rows.filter(classes.codes >= 0), classes.codes[classes.codes >= 0]
        self.settings, self.labels, counts = settings, classes.labels, np.bincount(self.codes)
        if counts.min() < 2 * settings.folds:
            raise DataError(
                f"The class {self.labels[counts.argmin()]!r} has {counts.min()} rows, and "
                f"{settings.folds} folds need {2 * settings.folds}. Use fewer folds, or merge it."
            )
        self.common = int(counts.argmax())
        self.rare = [code for code in range(len(counts)) if code != self.common]
        # Without costs, each class's mistakes weigh the same in all.
        self.miss = (
            settings.miss_cost or settings.alarm_cost * counts.max() / counts[self.rare].sum()
        )
        self.space = Features.of(self.rows, settings).space(self.rows)
        if not self.space.columns:
            raise DataError("No column is left to predict from. Check `columns` and `ignore`.")

    def folds(self, codes: np.ndarray, count: int) -> list[tuple[np.ndarray, np.ndarray]]:
        splitter = StratifiedKFold(count, shuffle=True, random_state=self.settings.seed)
        return list(splitter.split(codes, codes))

    def run(self, approach: str) -> list[Fold]:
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
        weights = (len(codes) / len(self.labels) / np.bincount(codes).clip(1))[codes]
        matrix = self.space.matrix(rows)
        shares = self._predict(
            matrix,
            codes,
            self.space.matrix(asked),
            weights if approach == "class_weights" else None,
        )
        cut = self._best_cut(matrix, codes) if approach == "tuned_threshold" else None
        return self._scored(self.codes[test], shares, self._chosen(shares, cut))

    def _predict(
        self,
        matrix: np.ndarray,
        codes: np.ndarray,
        asked: np.ndarray,
        weights: np.ndarray | None = None,
    ) -> np.ndarray:
        labelled = self.space.view.labelled
        return trees.shares(
            trees.boost(matrix, labelled, codes, len(self.labels), weights), asked, labelled
        )

    def _chosen(self, shares: np.ndarray, cut: float | None) -> np.ndarray:
        if cut is None:
            return shares.argmax(1)
        likeliest = np.array(self.rare)[shares[:, self.rare].argmax(1)]
        return np.where(1 - shares[:, self.common] >= cut, likeliest, self.common)

    def _best_cut(self, matrix: np.ndarray, codes: np.ndarray) -> float:
        """The cheapest threshold, on predictions from folds within the training rows."""
        risks = np.zeros(len(codes))
        for seen, unseen in self.folds(codes, 3):
            risks[unseen] = (
                1 - self._predict(matrix[seen], codes[seen], matrix[unseen])[:, self.common]
            )
        cuts, place = np.unique(-risks, return_inverse=True)
        gains = np.where(codes == self.common, -self.settings.alarm_cost, self.miss)
        return float(-cuts[np.cumsum(np.bincount(place, gains)).argmax()])

    def _scored(self, truth: np.ndarray, shares: np.ndarray, chosen: np.ndarray) -> Fold:
        """Of the rare class, or the mean over the rare classes."""
        figures = []
        for code in self.rare:
            actual, said = truth == code, chosen == code
            hits = (actual & said).sum()
            precision = hits / said.sum() if said.any() else np.nan
            f1 = 2 * hits / (actual.sum() + said.sum())
            figures.append(
                [
                    hits / actual.sum(),
                    precision,
                    f1,
                    average_precision_score(actual, shares[:, code]),
                ]
            )
        rare, risks = truth != self.common, 1 - shares[:, self.common]
        order = np.argsort(-risks, kind="stable")
        bins = np.array(
            [
                [risks[part].mean(), rare[part].mean()]
                for part in np.array_split(order, min(BINS, len(order)))
            ]
        )
        cost = np.mean((chosen != truth) * np.where(rare, self.miss, self.settings.alarm_cost))
        values = [*pd.DataFrame(figures).mean(), np.abs(np.diff(bins)).mean(), cost]
        found = np.cumsum(rare[order])
        depth = np.searchsorted(found, CURVE * found[-1] - 1e-9)
        return Fold(
            dict(zip(METRICS, map(float, values), strict=True)), found[depth] / (depth + 1), bins.T
        )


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
