"""MLflow runs. They hold exact scores, so they stay inside."""

import logging
import math
import os
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any
from urllib.parse import urlparse
from urllib.request import url2pathname

from synthlake.errors import SetupError, describe_safely
from synthlake.folders import require_writable
from synthlake.lakehouse.session import Session, on_databricks, require
from synthlake.leftovers import scratch_folder
from synthlake.tracking import liveness

DEFAULT_EXPERIMENT = "synthlake"
CAUSE_CHARACTERS = 200  # of MLflow's message in ours, since it can hold a server's whole page


def load_mlflow() -> ModuleType:
    """The `mlflow` module, made quiet. With no server set, it uses mlflow.db in this folder."""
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


def local_database() -> Path | None:
    """The SQLite file that MLflow is set to use, if it is set to one."""
    uri = load_mlflow().get_tracking_uri()
    return Path(uri.removeprefix("sqlite:///")).resolve() if uri.startswith("sqlite:///") else None


def _create_database(database: Path) -> None:
    """MLflow takes seconds over its tables, and cannot open a database that a kill cut short."""
    require_writable(database.parent)
    with scratch_folder("mlflow", database.parent) as folder:
        draft = folder / database.name
        load_mlflow().MlflowClient(f"sqlite:///{draft}").search_experiments()
        if not database.exists():
            draft.rename(database)


@contextmanager
def trial_tracking() -> Iterator[None]:
    """For a dry run: where there is no local database yet, MLflow uses one that is thrown away."""
    mlflow, database = load_mlflow(), local_database()
    if not database or database.exists():
        yield
        return
    require_writable(database.parent)
    uri = mlflow.get_tracking_uri()
    with scratch_folder("mlflow") as folder:
        mlflow.set_tracking_uri(f"sqlite:///{folder / database.name}")
        try:
            yield
        finally:
            mlflow.set_tracking_uri(uri)


def check_experiment(name: str | None) -> None:
    """Refuse an experiment that runs could not be recorded in."""
    experiment = load_mlflow().get_experiment(experiment_id(name))
    if experiment.lifecycle_stage != "active":
        raise SetupError(
            f"The MLflow experiment {experiment.name!r} is deleted. Restore it, or name another."
        )
    if files := local_folder(experiment.artifact_location):
        require_writable(files)


def local_folder(location: str) -> Path | None:
    """The folder that an artifact location stands for, if it is on this machine."""
    parts = urlparse(location)
    return Path(url2pathname(parts.path)) if parts.scheme in ("", "file") else None


def search_runs(experiment: str | None, *conditions: str) -> list[Any]:
    """The runs that meet any condition: all in a local database, else those of the experiment."""
    database = local_database()
    if database and not database.exists():
        return []
    search = partial(load_mlflow().search_runs, output_format="list")
    within = (
        {"search_all_experiments": True}
        if database
        else {"experiment_ids": [experiment_id(experiment)]}
    )
    found = (run for each in conditions for run in search(filter_string=each, **within))
    return list({run.info.run_id: run for run in found}.values())


def experiment_id(name: str | None) -> str:
    """The id of the named experiment, or else the active or default one. It is made if need be."""
    mlflow = load_mlflow()
    database = local_database()
    try:
        if database and not database.exists():
            _create_database(database)
        client = mlflow.MlflowClient()
        if not name and (chosen := os.environ.get("MLFLOW_EXPERIMENT_ID")):  # by set_experiment
            return str(client.get_experiment(chosen).experiment_id)
        name = name or os.environ.get("MLFLOW_EXPERIMENT_NAME") or DEFAULT_EXPERIMENT
        if found := client.get_experiment_by_name(name):
            return str(found.experiment_id)
        # Beside the database, or the files would be strewn over each working folder.
        files = database and database.with_name("mlruns")
        # Without this tag, MLflow's pages open on traces and prompts instead of runs.
        tags = {"mlflow.experimentKind": "custom_model_development"}
        return str(client.create_experiment(name, files and files.as_uri(), tags))
    except mlflow.MlflowException as error:
        cause = error.message.splitlines()[0][:CAUSE_CHARACTERS]
        raise SetupError(f"MLflow is not usable: {cause} Check MLFLOW_TRACKING_URI.") from None


def chosen_experiment(name: str | None, session: Session) -> str | None:
    """The name as it is, or on Databricks, where a name is a path, the user's own default."""
    in_environment = {"MLFLOW_EXPERIMENT_ID", "MLFLOW_EXPERIMENT_NAME"} & set(os.environ)
    if name or in_environment or not on_databricks():
        return name
    (user,) = session.spark.sql("SELECT current_user()").collect()[0]
    # Not under /Shared: everyone in the workspace could read the scores. Nor plain `synthlake`,
    # which is where a Git folder of this project goes.
    return f"/Users/{user}/synthlake-runs"


@dataclass(frozen=True)
class Run:
    """An MLflow run, by its id and its experiment's id. It need not be the active one."""

    id: str
    experiment: str

    @property
    def client(self) -> Any:
        """A client for the tracking store that is now set."""
        return load_mlflow().MlflowClient()

    @property
    def tags(self) -> dict[str, str]:
        """The run's tags, read afresh."""
        return dict(self.client.get_run(self.id).data.tags)

    @property
    def location(self) -> str:
        """A phrase that tells a user where to find the run."""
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
        """Record all in one request, less params that are None and metrics that are not finite."""
        entities, now = load_mlflow().entities, int(time.time() * 1000)
        self.client.log_batch(
            self.id,
            [entities.Metric(k, v, now, 0) for k, v in (metrics or {}).items() if math.isfinite(v)],
            [entities.Param(k, str(v)) for k, v in (params or {}).items() if v is not None],
            [entities.RunTag(k, str(v)) for k, v in (tags or {}).items()],
        )

    def save(self, name: str, content: str | dict[str, Any]) -> None:
        """Store text as it is, or a mapping as JSON, as the artifact `name`."""
        log = self.client.log_text if isinstance(content, str) else self.client.log_dict
        log(self.id, content, name)


@contextmanager
def start_run(
    name: str, experiment: str, tags: Mapping[str, str] | None = None, resume: str | None = None
) -> Iterator[Run]:
    """A run that ends as failed if its block raises."""
    mlflow = load_mlflow()
    nested = mlflow.active_run() is not None
    with (
        liveness.alive() as signs,
        mlflow.start_run(
            resume, experiment, name, nested, tags={**(tags or {}), **signs}
        ) as active,
    ):
        run = Run(active.info.run_id, experiment)
        try:
            with no_autologging(), liveness.beating(partial(run.client.set_tag, run.id)):
                yield run
        except BaseException as error:
            run.log(tags={"error": describe_safely(error)})
            raise
