"""Many fits under one parent run, which a rerun finds so that it does only what is missing."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from synthlake.progress import Progress
from synthlake.tracking.runs import Run, experiment_id, load_mlflow, start_run

Metrics = dict[str, float]
KEY = "synthlake.key"
KEY_DIGITS = 24  # 96 bits, so that two fits never share a key
NAMING_PARAMS = 4  # the first ones tell a sweep's or a benchmark's fits apart, and name their runs


def key_of(described: Any) -> str:
    """A short hash that is the same for any two values with the same JSON."""
    text = json.dumps(described, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:KEY_DIGITS]


class Batch:
    """The fits that share a key. `earlier` is the id of their parent run, if there is one yet."""

    def __init__(self, name: str, key: str, experiment: str | None) -> None:
        self.name, self.key, self.experiment = name, key, experiment_id(experiment)
        found = self._search(f"tags.`{KEY}` = '{key}'")
        self.earlier: str | None = found[0].info.run_id if found else None

    def wrote(self, run_id: str | None) -> bool:
        """Whether a table's note names this batch's parent run."""
        return run_id is not None and run_id == self.earlier

    @contextmanager
    def start(self, params: Mapping[str, Any]) -> Iterator[Run]:
        """Resume the parent run, or start one with these params."""
        with start_run(self.name, self.experiment, {KEY: self.key}, self.earlier) as parent:
            if not self.earlier:
                parent.log(params)
            yield parent

    def finished(self, parent: Run) -> dict[str, dict[str, float]]:
        """The metrics of each fit that has succeeded, by its key."""
        children = self._search(f"tags.mlflow.parentRunId = '{parent.id}' AND status = 'FINISHED'")
        return {child.data.tags[KEY]: child.data.metrics for child in children}

    def record(
        self,
        parent: Run,
        outcomes: Iterable[tuple[str, Metrics | str]],
        params: Mapping[str, Mapping[str, Any]],
        progress: Progress,
    ) -> tuple[dict[str, Metrics], dict[str, str]]:
        """A child run for each fit as it ends. Returns the metrics, and why the others failed."""
        results, errors = {}, {}
        for number, (key, outcome) in enumerate(outcomes, 1):
            name = " ".join(str(value) for value in list(params[key].values())[:NAMING_PARAMS])
            tags = {"mlflow.parentRunId": parent.id, KEY: key}
            created = parent.client.create_run(self.experiment, tags=tags, run_name=name)
            child = Run(created.info.run_id, self.experiment)
            if isinstance(outcome, str):
                errors[key] = outcome
                child.log(params[key], tags={"error": outcome})
            else:
                results[key] = outcome
                child.log(params[key], outcome)
            parent.client.set_terminated(child.id, "FAILED" if key in errors else "FINISHED")
            progress.step(number, len(params))
        return results, errors

    def _search(self, condition: str) -> list[Any]:
        found = load_mlflow().search_runs([self.experiment], condition, output_format="list")
        return list(found)
