"""Real tables are scored by the mean of several predictors trained on the synthetic rows."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn import ensemble, linear_model, metrics, neural_network, tree
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder

# The paper's Table 5 lists each table's predictors. Trees and logistic models balance classes.
BINARY = ("adaboost", "tree30", "mlp100")
MANY = ("tree30", "mlp100")
NUMERIC = ("linear", "regressor100")


def _predictor(name: str) -> Any:
    network = {"max_iter": 50, "random_state": 0}
    return {
        "adaboost": ensemble.AdaBoostClassifier(n_estimators=50, random_state=0),
        "tree20": tree.DecisionTreeClassifier(
            max_depth=20, class_weight="balanced", random_state=0
        ),
        "tree30": tree.DecisionTreeClassifier(
            max_depth=30, class_weight="balanced", random_state=0
        ),
        "logistic": linear_model.LogisticRegression(class_weight="balanced", max_iter=50),
        "mlp50": neural_network.MLPClassifier((50,), **network),
        "mlp100": neural_network.MLPClassifier((100,), **network),
        "linear": linear_model.LinearRegression(),
        "regressor100": neural_network.MLPRegressor(hidden_layer_sizes=(100,), **network),
    }[name]


@dataclass(frozen=True)
class Efficacy:
    """The paper's machine learning efficacy: train on synthetic rows, test on real ones."""

    target: str
    metric: str  # f1, macro_f1, accuracy or r2
    predictors: tuple[str, ...]

    @staticmethod
    def suited_to(rows: pd.DataFrame, target: str) -> "Efficacy":
        """The metric and predictors that the paper uses for a target like this one."""
        classes = rows[target].nunique()
        if classes > 10 and pd.api.types.is_numeric_dtype(rows[target]):
            return Efficacy(target, "r2", NUMERIC)
        return (
            Efficacy(target, "f1", BINARY) if classes == 2 else Efficacy(target, "macro_f1", MANY)
        )

    def score(self, synthetic: pd.DataFrame, test: pd.DataFrame) -> dict[str, float]:
        """The predictors' mean score, under the metric's name."""
        synthetic, test = (rows.dropna(subset=self.target) for rows in (synthetic, test))
        features = test.drop(columns=self.target)
        numbers = list(features.select_dtypes("number"))
        encode = make_column_transformer(
            (make_pipeline(SimpleImputer(), MinMaxScaler((0, 5))), numbers),
            (
                OneHotEncoder(handle_unknown="ignore", max_categories=100),
                list(features.drop(columns=numbers)),
            ),
        )
        seen = encode.fit_transform(synthetic).astype("float32")
        unseen = encode.transform(test).astype("float32")
        outcome, truth = (rows[self.target].to_numpy() for rows in (synthetic, test))
        scores = []
        for name in self.predictors:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # the paper's 50 iterations seldom converge
                constant = len(set(outcome)) == 1
                predicted = (
                    outcome[:1].repeat(len(truth))
                    if constant
                    else _predictor(name).fit(seen, outcome).predict(unseen)
                )
            if self.metric == "r2":  # one wild extrapolation would swamp the score
                predicted = predicted.clip(outcome.min(), outcome.max())
            scores.append(self._measure(truth, predicted))
        return {self.metric: float(np.mean(scores))}

    def _measure(self, truth: np.ndarray, predicted: np.ndarray) -> float:
        if self.metric == "f1":
            rare = pd.Series(truth).value_counts().idxmin()
            return float(metrics.f1_score(truth == rare, predicted == rare))
        if self.metric == "macro_f1":
            return float(
                metrics.f1_score(truth, predicted, labels=np.unique(truth), average="macro")
            )
        score = metrics.r2_score if self.metric == "r2" else metrics.accuracy_score
        return float(score(truth, predicted))
