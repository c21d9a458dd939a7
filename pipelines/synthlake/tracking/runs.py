"""MLflow runs. They hold exact scores, so they stay inside."""

import logging
import math
import os
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from synthlake.errors import SetupError, SynthlakeError
from synthlake.lakehouse.session import on_databricks, require


def load_mlflow() -> ModuleType:
    require("mlflow")
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    import mlflow

    for name in ("mlflow", "alembic"):
        logging.getLogger(name).setLevel(logging.ERROR)
    if not (on_databricks() or mlflow.is_tracking_uri_set()):
        mlflow.set_tracking_uri(f"sqlite:///{Path('mlflow.db').resolve()}")
    return mlflow


def no_autologging() -> AbstractContextManager[Any]:
    """Databricks notebooks log every scikit-learn fit by themselves, ours among them."""
    if "mlflow" not in sys.modules:
        return nullcontext()
    from mlflow.utils.autologging_utils import disable_autologging

    return disable_autologging()


def experiment_id(name: str | None) -> str:
    mlflow = load_mlflow()
    uri = mlflow.get_tracking_uri()
    try:
        client = mlflow.MlflowClient()
        if not name and (chosen := os.environ.get("MLFLOW_EXPERIMENT_ID")):  # by set_experiment
            return str(client.get_experiment(chosen).experiment_id)
        name = name or os.environ.get("MLFLOW_EXPERIMENT_NAME") or _default_experiment()
        if found := client.get_experiment_by_name(name):
            return str(found.experiment_id)
        # Beside the database, or the files would be strewn over each working folder.
        local = uri.startswith("sqlite:///")
        files = (
            Path(uri.removeprefix("sqlite:///")).resolve().with_name("mlruns") if local else None
        )
        # Without this tag, MLflow's pages open on traces and prompts instead of runs.
        tags = {"mlflow.experimentKind": "custom_model_development"}
        return str(client.create_experiment(name, files and files.as_uri(), tags))
    except mlflow.MlflowException as error:
        cause = error.message.splitlines()[0][:200]
        raise SetupError(f"MLflow is not usable: {cause} Check MLFLOW_TRACKING_URI.") from None


def _default_experiment() -> str:
    if not on_databricks():
        return "synthlake"
    from synthlake.lakehouse.session import get_session

    # Not under /Shared: everyone in the workspace could read the scores. Nor plain `synthlake`,
    # which is where a Git folder of this project goes.
    return f"/Users/{get_session().sql('SELECT current_user()').collect()[0][0]}/synthlake-runs"


@dataclass(frozen=True)
class Run:
    id: str
    experiment: str

    @property
    def client(self) -> Any:
        return load_mlflow().MlflowClient()

    @property
    def location(self) -> str:
        uri = load_mlflow().get_tracking_uri()
        return (
            f"{self.id} in {uri if uri.startswith('sqlite') else 'experiment ' + self.experiment}"
        )

    def log(
        self,
        params: Mapping[str, Any] | None = None,
        metrics: Mapping[str, float] | None = None,
        tags: Mapping[str, Any] | None = None,
    ) -> None:
        entities, now = load_mlflow().entities, int(time.time() * 1000)
        self.client.log_batch(
            self.id,
            [entities.Metric(k, v, now, 0) for k, v in (metrics or {}).items() if math.isfinite(v)],
            [entities.Param(k, str(v)) for k, v in (params or {}).items() if v is not None],
            [entities.RunTag(k, str(v)) for k, v in (tags or {}).items()],
        )

    def save(self, name: str, content: str | dict[str, Any]) -> None:
        log = self.client.log_text if isinstance(content, str) else self.client.log_dict
        log(self.id, content, name)


@contextmanager
def start_run(
    name: str, experiment: str, tags: Mapping[str, str] | None = None, resume: str | None = None
) -> Iterator[Run]:
    """A run that ends as failed if its block raises."""
    mlflow = load_mlflow()
    nested = mlflow.active_run() is not None
    with mlflow.start_run(resume, experiment, name, nested, tags=dict(tags or {})) as active:
        run = Run(active.info.run_id, experiment)
        try:
            with no_autologging():
                yield run
        except BaseException as error:
            # Only our own messages are known to hold no private value.
            safe = isinstance(error, SynthlakeError)
            run.log(tags={"error": error if safe else type(error).__name__})
            raise
