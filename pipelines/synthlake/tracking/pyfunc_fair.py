"""The code of a fair classifier in MLflow, which stores this file as it is."""

from typing import Any

import mlflow
import pandas as pd

from synthlake.fairness import FairClassifier


class Scorer(mlflow.pyfunc.PythonModel):
    def load_context(self, context: Any) -> None:
        self.model = FairClassifier.load(context.artifacts["model"])

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        return pd.DataFrame({"probability": self.model.predict_proba(model_input)[:, 1]})


mlflow.models.set_model(Scorer())
