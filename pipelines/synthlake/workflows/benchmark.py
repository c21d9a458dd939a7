"""synthlake benchmark: each table and method is a Spark task, logged to MLflow and resumed."""

import os
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from synthlake.columns.names import require_columns
from synthlake.config import BenchmarkSettings
from synthlake.engines import frames
from synthlake.engines.engine import at_most
from synthlake.engines.spark_tasks import tasks_as_done
from synthlake.engines.tables import seeded_keys
from synthlake.errors import ConfigError, suggest
from synthlake.lakehouse.session import Session
from synthlake.lakehouse.sources import open_source
from synthlake.progress import Progress
from synthlake.studies.ctgan_paper import datasets, entries
from synthlake.studies.ctgan_paper.datasets import Dataset
from synthlake.studies.ctgan_paper.entries import Entry
from synthlake.studies.ctgan_paper.predictors import Efficacy
from synthlake.studies.ctgan_paper.tables import Results, tables
from synthlake.tracking.batches import Batch, key_of
from synthlake.workflows.outputs import Summary

Trial = tuple[Dataset, Entry, int]


def run(settings: BenchmarkSettings, session: Session) -> Summary:
    """Make the fits that no earlier run made, and return the paper's tables as text."""
    progress = Progress(settings.quiet)
    names = settings.methods or [*entries.COMPARED, *entries.ABLATIONS]
    chosen = [Entry.named(name, settings.options) for name in names]
    with progress.phase("open"):
        loaded, stamp = (
            _own_table(settings, session) if settings.source else (_paper_tables(settings), None)
        )
    trials: dict[str, Trial] = {}
    params: dict[str, dict[str, Any]] = {}
    for name, dataset in loaded.items():
        for entry in chosen:
            if entry.name in entries.ABLATIONS and not (
                settings.source or name in entries.ABLATED_ON
            ):
                continue
            for repeat in range(settings.repeats):
                about = {
                    "dataset": name,
                    "method": entry.name,
                    "repeat": repeat,
                    "rows": len(dataset.train),
                }
                key = key_of([about, entry.options, stamp])
                trials[key], params[key] = (
                    (dataset, entry, repeat),
                    about | {"options": entry.options},
                )

    batch = Batch("benchmark", key_of("benchmark"), settings.experiment)
    with batch.start({}) as parent, progress.phase("fits"):
        results = batch.finished(parent)
        missing = {key: trial for key, trial in trials.items() if key not in results}
        outcomes = tasks_as_done(session.spark, _score, missing)
        made, failures = batch.record(
            parent, outcomes, {key: params[key] for key in missing}, progress
        )
        results |= made
        errors = [
            f"{params[k]['method']} on {params[k]['dataset']}: {why}" for k, why in failures.items()
        ]
        repeats: dict[tuple[str, str], list[dict[str, float]]] = defaultdict(list)
        for key, trial in params.items():
            repeats[trial["dataset"], trial["method"]].append(results.get(key, {}))
        means: Results = {
            pair: pd.DataFrame(found).mean().sort_index().to_dict()
            for pair, found in repeats.items()
        }
        printed = tables(means, {name: dataset.caveat for name, dataset in loaded.items()})
        parent.save("tables.md", "\n\n".join(printed.values()))
    failed = {"Failed": "\n".join(errors)} if errors else {}
    fits = (
        f"{len(missing)} made, {len(trials) - len(missing)} already "
        "done. The paper's figures are in brackets."
    )
    return printed | failed | {"Fits": fits, "MLflow run": parent.location}


def _score(trial: Trial) -> dict[str, float]:
    dataset, entry, seed = trial
    return entry.score(dataset, seed)


def _paper_tables(settings: BenchmarkSettings) -> dict[str, Dataset]:
    for name in settings.datasets or ():
        if name not in datasets.NAMES:
            raise ConfigError(f"Unknown dataset {name!r}. {suggest(name, datasets.NAMES)}")
    folder = settings.data or os.environ.get("SYNTHLAKE_DATA")
    load = partial(
        datasets.load, folder=Path(folder) if folder else None, max_rows=settings.max_rows
    )
    return {name: load(name) for name in settings.datasets or datasets.NAMES}


def _own_table(settings: BenchmarkSettings, session: Session) -> tuple[dict[str, Dataset], object]:
    if not settings.target:
        raise ConfigError(
            "A table of your own is scored by predicting a column. Name it with --target."
        )
    source = open_source(session, str(settings.source), settings.csv, seeded_keys(0))
    table = source.typed_like(None)
    require_columns(table.schema.names, target=[settings.target])
    rows = frames.to_pandas(at_most(table, table.count(), 2 * settings.max_rows).local().rows)
    dataset = datasets.split(rows, Efficacy.suited_to(rows, settings.target), settings.max_rows)
    return {source.name: dataset}, [source.stamp, settings.target]
