"""The code of a fair classifier in MLflow, which stores this file as it is."""

from typing import Any

import mlflow
import pandas as pd

from synthlake.fairness import FairClassifier


class Scorer(mlflow.pyfunc.PythonModel):
    """A saved fair classifier, as MLflow calls it."""

    def load_context(self, context: Any) -> None:
        """Open the classifier among MLflow's artifacts."""
        self.model = FairClassifier.load(context.artifacts["model"])

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        """Each row's probability of the positive class."""
        return pd.DataFrame({"probability": self.model.predict_proba(model_input)[:, 1]})


mlflow.models.set_model(Scorer())
