"""Objects for scikit-learn and imbalanced-learn pipelines. They take raw columns and nulls."""

from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.validation import check_is_fitted

from synthlake.config import ResampleSettings, checked
from synthlake.distance.threads import in_parallel
from synthlake.distance.view import View
from synthlake.engines import frames
from synthlake.engines.tables import features_and_labels, features_like
from synthlake.errors import ConfigError
from synthlake.measures import trees
from synthlake.rebalance import undersampling
from synthlake.rebalance.resample import resample


class Resampler(BaseEstimator):
    """Any method of `synthlake.resample`. Afterwards `outcome_` has the counts and the copies."""

    def __init__(
        self,
        method: str = "smote",
        *,
        k: int = 5,
        ratio: float = 1.0,
        scale: bool = True,
        seed: int = 0,
        settings: dict[str, Any] | None = None,
    ) -> None:
        self.method, self.k, self.ratio, self.scale = method, k, ratio, scale
        self.seed, self.settings = seed, settings

    def fit(self, X: Any, y: Any) -> Self:
        """Resample only to set `outcome_`. Pipelines call `fit_resample`."""
        self.fit_resample(X, y)
        return self

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        """The resampled X and y: pandas objects if those were given, and arrays otherwise."""
        frame, labels = features_and_labels(X, y)
        given, target = self.get_params(deep=False), "y"
        while target in frame.columns:
            target += "_"
        more = given.pop("settings") or {}
        settings = checked(ResampleSettings, given | more | {"target": target})
        if settings.mark:
            raise ConfigError("Marks would become features here. Use synthlake.resample for them.")
        table = pd.concat([frame, labels.rename(target)], axis=1)
        both, self.outcome_ = resample(table, settings)
        self.outcome_.warn(self.method)
        labels, rows = both.pop(target).rename(labels.name), both.set_axis(frame.columns, axis=1)
        return (
            rows if isinstance(X, pd.DataFrame) else rows.to_numpy(),
            labels if isinstance(y, pd.Series) else labels.to_numpy(),
        )


class _OnRawColumns(ClassifierMixin, BaseEstimator):
    def _learn_columns(
        self, frame: pd.DataFrame, labels: pd.Series
    ) -> tuple[np.ndarray, np.ndarray]:
        codes, classes = frames.class_codes(labels)
        rows = frames.to_arrow(frame)
        self.classes_, self.schema_, self.view_ = classes, rows.schema, View.of(rows)
        return self.view_.matrix(rows), codes

    def _rows(self, X: Any) -> pa.Table:
        check_is_fitted(self)
        return features_like(X, self.schema_)

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each row."""
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]


class UnderBagging(_OnRawColumns):
    """The mean of models that each see a balanced sample. They are LightGBM unless one is given.

    Probabilities are corrected to the true class shares, so choose a threshold for them. With
    `correct=False` they stay those of balanced classes, which `predict` always goes by.
    """

    def __init__(
        self, estimator: Any = None, bags: int = 10, correct: bool = True, seed: int = 0
    ) -> None:
        self.estimator, self.bags, self.correct, self.seed = estimator, bags, correct, seed

    def fit(self, X: Any, y: Any) -> Self:
        """Fit one model to each of `bags` random undersamples."""
        if self.bags < 1:
            raise ConfigError("UnderBagging needs at least one bag.")
        frame, labels = features_and_labels(X, y)
        matrix, codes = self._learn_columns(frame, labels)
        counts, rng = np.bincount(codes), np.random.default_rng(self.seed)
        candidates = undersampling.Candidates(lambda: matrix, codes, None, int(counts.min()), rng)

        def learn(kept: np.ndarray) -> Any:
            if self.estimator is not None:
                return clone(self.estimator).fit(frame[kept], codes[kept])
            return trees.boost(matrix[kept], self.view_.labelled, codes[kept], len(counts))

        self.shares_ = counts / len(codes)
        self.models_ = in_parallel(
            learn, [undersampling.at_random(candidates) for _ in range(self.bags)]
        )
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Rows × classes, in the order of `classes_`."""
        found = self._balanced(X) * (self.shares_ if self.correct else 1)
        return found / found.sum(1, keepdims=True)

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each row, were the classes balanced."""
        likeliest = self._balanced(X).argmax(1)
        return self.classes_[likeliest]

    def _balanced(self, X: Any) -> np.ndarray:
        rows = self._rows(X)
        if self.estimator is not None:
            return np.mean([model.predict_proba(pd.DataFrame(X)) for model in self.models_], axis=0)
        matrix = self.view_.matrix(rows)
        return np.mean([trees.shares(m, matrix, self.view_.labelled) for m in self.models_], axis=0)


class AnomalyBaseline(_OnRawColumns):
    """An isolation forest that sees only the common class, and flags as many rows as were rare.

    Its scores rank rows. They are not calibrated probabilities.
    """

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the forest to the majority class, and set the threshold from all the rows."""
        from sklearn.ensemble import IsolationForest

        matrix, codes = self._learn_columns(*features_and_labels(X, y))
        if len(self.classes_) != 2:
            raise ConfigError("The anomaly baseline takes two classes. Merge the rare ones.")
        self.rare_, points = int(np.bincount(codes).argmin()), self.view_.points(matrix)
        self.forest_ = IsolationForest(random_state=self.seed).fit(points[codes != self.rare_])
        self.cut_ = np.quantile(-self.forest_.score_samples(points), np.mean(codes != self.rare_))
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Rows × classes: the anomaly score, rescaled so that the threshold is at a half."""
        rows = self._rows(X)
        anomaly_scores = -self.forest_.score_samples(self.view_.points(self.view_.matrix(rows)))
        rare = np.interp(anomaly_scores, [0, self.cut_, 1], [0, 0.5, 1])
        return np.column_stack([1 - rare, rare] if self.rare_ else [rare, 1 - rare])
