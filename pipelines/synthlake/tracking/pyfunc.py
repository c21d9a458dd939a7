"""The MLflow model's code. MLflow stores this file as it is, so nothing is pickled."""

import json
from typing import Any

import mlflow
import pandas as pd

import synthlake


class Synthesizer(mlflow.pyfunc.PythonModel):
    """A saved Synthlake model, as MLflow calls it."""

    def load_context(self, context: Any) -> None:
        """Open the model among MLflow's artifacts."""
        self.model = synthlake.load(context.artifacts["model"])

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        """As many rows as the column `rows` totals or, for `adsgan`, one for each real row."""
        seed, where = params["seed"], json.loads(params["where"])
        if self.model.needs_source:
            return self.model.sample(len(model_input), seed, where, source=model_input)
        return self.model.sample(int(model_input["rows"].sum()), seed, where)


mlflow.models.set_model(Synthesizer())
