"""The fair classifier of Schumann et al. (2019), as a scikit-learn estimator."""

from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse, special
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from synthlake.columns import types
from synthlake.columns.names import require_columns, require_distinct
from synthlake.config import FairSettings, checked
from synthlake.contract import Weights
from synthlake.discovery.discover import discover
from synthlake.domain.domain import Domain
from synthlake.domain.layout import Layout, Rows
from synthlake.engines import frames
from synthlake.engines.engine import threads_for
from synthlake.engines.local import LocalTable
from synthlake.engines.tables import (
    features_and_labels,
    features_like,
    is_spark,
    require_features,
    seeded_keys,
)
from synthlake.errors import DataError
from synthlake.model import storage
from synthlake.privacy.mechanisms import NoGuarantee

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

KIND = "fair classifier"
BINS, MAX_WIDTH = 32, 4000  # as for the autoregressive synthesizer
MAX_GROUPS = 30  # every training step draws rows of each


class FairClassifier(ClassifierMixin, BaseEstimator):
    """Predicts one of two classes from raw columns, with like error rates in each group.

    `protected` and `transfer_to` name columns of X, which are null where they are not known. They
    are never inputs, so predicting does not need them. The positive class is the later in order.
    """

    def __init__(
        self,
        protected: str | None = None,
        transfer_to: str | None = None,
        *,
        equalise: str = "false_positives",
        head: str = "mmd",
        fairness_weight: float = 2.5,
        transfer_weight: float = 2.5,
        dimensions: int = 64,
        steps: int = 800,
        seed: int = 0,
    ) -> None:
        self.protected, self.transfer_to = protected, transfer_to
        self.equalise, self.head = equalise, head
        self.fairness_weight, self.transfer_weight = fairness_weight, transfer_weight
        self.dimensions, self.steps, self.seed = dimensions, steps, seed

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from a DataFrame that has the protected columns, and one label for each row."""
        from synthlake.fairness.network import TRUE_CLASSES, Examples, train

        settings = checked(FairSettings, self.get_params())
        frame, labels = features_and_labels(X, y)
        frame, named = frame.rename(columns=str), [settings.protected, settings.transfer_to]
        require_columns(list(frame.columns), protected=named[:1], transfer_to=named[1:])
        codes, self.classes_ = two_classes(labels)
        source, target = (group_codes(frame, name)[0] for name in named)
        for name, groups in zip(settings.attributes, (source, target), strict=False):
            for classes in TRUE_CLASSES[settings.equalise]:
                compared = groups[(groups >= 0) & np.isin(codes, classes)]
                if len(np.unique(compared)) < 2:
                    raise DataError(
                        f"Only one group of {name!r} has rows of the class "
                        f"{self.classes_[classes[0]]}, so there are no rates to compare. Add rows."
                    )
        self.domain_, rows = encoded(frame.drop(columns=[name for name in named if name]))
        with threads_for(self.domain_.layout):
            self.weights_ = train(
                Examples(rows.codes, codes, source, target), self.domain_.layout, settings
            )
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Rows × 2, in the order of `classes_`."""
        check_is_fitted(self)
        positive = positive_probabilities(
            self.weights_, self.domain_.layout, encode_like(self.domain_, X)
        )
        return np.column_stack([1 - positive, positive])

    def predict(self, X: Any) -> np.ndarray:
        """The likelier class of each row."""
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]

    def predict_spark(self, frame: "DataFrame", column: str = "probability") -> "DataFrame":
        """A Spark DataFrame with one more column: the probability of the positive class."""
        from synthlake.engines.spark_frames import with_number

        check_is_fitted(self)
        if not is_spark(frame):
            raise DataError("Pass a Spark DataFrame, or use predict_proba.")
        require_distinct([*frame.columns, column])
        require_features(frame.columns, self.domain_.schema)
        return with_number(frame, column, partial(_score, self.domain_, self.weights_))

    def save(self, path: str | PathLike[str], overwrite: bool = False) -> None:
        """A folder of JSON and safetensors. It was fitted on real rows with no privacy."""
        check_is_fitted(self)
        classes = {"values": self.classes_.tolist(), "type": self.classes_.dtype.str}
        about = {"kind": KIND, "settings": self.get_params(), "classes": classes}
        storage.save(Path(path), about, self.domain_, self.weights_, overwrite)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Open a folder that `save` wrote."""
        with storage.opened(Path(path), KIND) as (about, domain, weights):
            model = cls(**about["settings"])
            model.classes_ = np.array(about["classes"]["values"], about["classes"]["type"])
        model.domain_, model.weights_ = domain, weights
        return model


def two_classes(labels: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Each label as 0 or 1, and the two classes in order. Any other number is a DataError."""
    codes, classes = frames.class_codes(labels)
    if len(classes) != 2:
        raise DataError(f"The target has {len(classes):,} classes, and this takes two. Merge them.")
    return codes, classes


def group_codes(frame: pd.DataFrame, name: str | None) -> tuple[np.ndarray, list[Any]]:
    """Each row's group, with -1 where it is not known, and the groups."""
    if name is None:
        return np.full(len(frame), -1), []
    codes, groups = pd.factorize(frame[name], sort=True)
    if not 2 <= len(groups) <= MAX_GROUPS:
        raise DataError(
            f"{name!r} has {len(groups):,} groups, and needs from 2 to {MAX_GROUPS}. Cut a number "
            "into ranges, and use null where the group is not known."
        )
    return codes, groups.tolist()


def encoded(features: pd.DataFrame) -> tuple[Domain, Rows]:
    """A domain found from these rows with no privacy, and the rows in its codes."""
    if not features.shape[1]:
        raise DataError("No column is left to predict from. Pass more than the protected ones.")
    rows: pa.Table = frames.to_arrow(features)
    table = LocalTable.keyed(rows, seeded_keys(0))
    domain = discover(table, NoGuarantee(), {}).binned(BINS, MAX_WIDTH)
    return domain, Rows.join(table.gather(domain.encode))


def encode_like(domain: Domain, features: Any) -> np.ndarray:
    """The codes of other rows in a domain that was found before."""
    return _codes(domain, features_like(features, domain.schema))


def _codes(domain: Domain, rows: pa.Table) -> np.ndarray:
    return Rows.join(LocalTable.keyed(rows, seeded_keys(0)).gather(domain.encode)).codes


def _score(domain: Domain, weights: Weights, rows: pa.Table) -> np.ndarray:
    features = types.conformed(rows.select(domain.schema.names), domain.schema)
    return positive_probabilities(weights, domain.layout, _codes(domain, features))


def positive_probabilities(weights: Weights, layout: Layout, codes: np.ndarray) -> np.ndarray:
    """The network's forward pass. It needs no torch, so a Spark task starts scoring at once."""
    flat = (codes + layout.starts).ravel()
    starts = np.arange(len(codes) + 1) * codes.shape[1]
    hot = sparse.csr_array(
        (np.ones(len(flat), np.float32), flat, starts), (len(codes), layout.width)
    )
    hidden = np.maximum(hot @ weights["inward"] + weights["hidden_bias"], 0)
    return special.expit((hidden @ weights["task"] + weights["bias"]).astype(float))
