"""synthlake sweep: methods × settings × repeats, one fit per Spark task, resumed from MLflow."""

import math
import time
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from synthlake import methods
from synthlake.config import SweepSettings, TableSettings
from synthlake.engines.engine import Engine, at_most
from synthlake.engines.spark_tasks import TASK_CELLS, tasks_as_done
from synthlake.engines.tables import as_table, seeded_keys
from synthlake.errors import ConfigError, DataError, SynthlakeError
from synthlake.evaluation.evaluate import evaluate
from synthlake.lakehouse.budgets import StoredLedger
from synthlake.lakehouse.delta import DeltaTable
from synthlake.lakehouse.session import Session
from synthlake.lakehouse.sources import Source, open_source
from synthlake.model.fitting import Fitting
from synthlake.model.plan import Plan
from synthlake.privacy.mechanisms import NoGuarantee
from synthlake.progress import Progress
from synthlake.report.sweep import WARNING, SweepReport
from synthlake.report.titles import TITLES
from synthlake.tracking.batches import Batch, key_of
from synthlake.workflows.outputs import (
    Summary,
    claim_output,
    claim_report,
    write_report,
)

METRICS = ("epsilon", *TITLES, "auc_real", "r2_real", "identifiability_real", "seconds_fit")
PLOT_DPI = 120  # legible in MLflow's pane of artifacts


@dataclass(frozen=True)
class Trial:
    """One fit of a sweep, with the params that name it in MLflow and in the results."""

    params: dict[str, Any]
    plan: Plan


def run(settings: SweepSettings, session: Session) -> Summary:
    """Make the fits that no earlier run made, then write the results and the report of all."""
    trials, progress = _trials(settings), Progress(settings.quiet)
    report = claim_report(settings.report)
    output = claim_output(session, settings.output, True, settings.source)
    with progress.phase("open"):
        source, fitting, count = _open(settings, [trial.plan for trial in trials.values()], session)
    same = settings.model_dump(
        include={*TableSettings.model_fields, "holdout", "seed", "distance", "protected", "filter"}
    )
    batch = Batch("sweep", key_of([source.id, _stamp(settings, source), same]), settings.experiment)
    if not batch.wrote(output.last_note()):
        output.check_free(settings.overwrite)

    about = {"source": source.name, "source_version": source.version, "target": settings.target}
    with batch.start(about) as parent:
        done = batch.finished(parent)
        missing = {key: trial for key, trial in trials.items() if key not in done}
        if budgets := [trial.plan.budget for trial in missing.values() if trial.plan.budget]:
            epsilon = math.fsum(budget.epsilon for budget in budgets)
            delta = math.fsum(budget.delta for budget in budgets)
            StoredLedger(session, settings.budget, source.id).record_sweep(
                epsilon, delta, parent.id
            )
        with progress.phase("fits"):
            train, holdout = fitting.holding_out(settings.holdout)
            task = partial(_fit_and_score, train, holdout.table, settings)
            outcomes = tasks_as_done(session.spark, task, missing)
            params = {key: trial.params for key, trial in missing.items()}
            made, errors = batch.record(parent, outcomes, params, progress)
        rows = [
            trial.params | {"metrics": (done | made).get(key, {}), "error": errors.get(key)}
            for key, trial in trials.items()
        ]
        _publish(rows, output, parent.id)
        found = SweepReport(rows)
        html = found.html(
            f"{source.name}, {fitting.table.count():,} of {count:,} rows. Run {parent.id}."
        )
        parent.save("inside/report.html", html)
        if figure := found.figure():
            parent.client.log_figure(
                parent.id, figure, "inside/trade-off.png", save_kwargs={"dpi": PLOT_DPI}
            )
        if report:
            write_report(report, html)
        if errors:
            raise SynthlakeError(
                f"{len(errors)} of {len(trials)} fits failed. The others are in {output}; "
                f"run again to retry these. The first: {found.failures[0]}"
            )
        return {
            "Fits": f"{len(missing)} made, {len(trials) - len(missing)} already done",
            "Results": str(output),
            "Report": f"{report or 'inside/report.html in the run'} (stays inside)",
            "MLflow run": parent.location,
            "Privacy": WARNING,
        }


def _stamp(settings: SweepSettings, source: Source) -> Any:
    """What tells a rerun that the rows have changed. An automatic OPTIMIZE must not."""
    if source.version is None:
        return source.stamp
    versions = (write.version for write in DeltaTable.at(settings.source, source.session).writes())
    return next((version for version in versions if version <= source.version), source.version)


def _open(
    settings: SweepSettings, plans: list[Plan], session: Session
) -> tuple[Source, Fitting, int]:
    # A sweep releases nothing, so its holdout may repeat, which keeps reruns comparable.
    keys = seeded_keys(settings.seed)
    source = open_source(session, settings.source, settings.csv, keys, settings.filter)
    given = {name: declared.type for name, declared in settings.declare.items()}
    whole = source.with_types(source.table, NoGuarantee(), given)
    # The largest ε sees repeats best. A plot of ε per row must not pass for one per customer.
    clearest = max(plans, key=lambda plan: plan.budget.epsilon if plan.budget else 0)
    fitting = Fitting.of(clearest, whole, keys)
    if not (count := fitting.table.count()):
        raise DataError(f"{source.name} has no rows. Check the source and the filter.")
    rows = at_most(fitting.table, count, TASK_CELLS / len(fitting.table.schema))
    return source, replace(fitting.with_unit_checked(), table=rows.local()), count


def _publish(rows: list[dict[str, Any]], output: DeltaTable, run_id: str) -> None:
    names = {
        "method": "string",
        "vary": "string",
        "value": "string",
        "repeat": "int",
        "error": "string",
    }
    names |= dict.fromkeys(METRICS, "double")
    values = [
        [(row["metrics"] if name in METRICS else row).get(name) for name in names] for row in rows
    ]
    schema = ", ".join(f"{name} {kind}" for name, kind in names.items())
    output.publish(output.session.spark.createDataFrame(values, schema), True, run_id)


def _trials(settings: SweepSettings) -> dict[str, Trial]:
    trials = []
    for grid in settings.grids:
        for value in grid.values:
            point = settings.fit(grid, value)
            delta = settings.delta if methods.find(grid.method).TRAITS.private else None
            for repeat in range(settings.repeats):
                seed = (settings.seed + repeat) % 2**32
                plan = Plan.of(point.model_copy(update={"delta": delta, "seed": seed}))
                params = {
                    "method": grid.method,
                    "vary": grid.vary,
                    "value": str(value),
                    "repeat": repeat,
                }
                trials.append(Trial(params | {grid.vary: value}, plan))
    keyed = {key_of(trial.plan.settings.model_dump()): trial for trial in trials}
    if len(keyed) < len(trials):
        raise ConfigError("The grids name the same fit twice. Remove the repeated value.")
    return keyed


def _fit_and_score(
    fitting: Fitting, holdout: Engine, settings: SweepSettings, trial: Trial
) -> dict[str, float]:
    started, quiet = time.perf_counter(), Progress(quiet=True)
    model, train = fitting.under(trial.plan).run(), fitting.table
    spent = {"seconds_fit": time.perf_counter() - started}
    if model.ledger:
        spent |= {name: model.ledger[name] for name in ("epsilon", "delta")}
    made = model.sampler(train.count(), trial.plan.settings.seed, source=train).table()
    synthetic = as_table(made, seeded_keys(0))
    scored = evaluate(train, holdout, synthetic, settings, quiet, model.domain.replaced)
    return spent | scored.metrics
