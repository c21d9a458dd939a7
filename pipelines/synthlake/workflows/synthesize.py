"""synthlake synthesize: open, check, charge, fit, score, gate, then land the table and model."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from synthlake.config import SynthesizeSettings
from synthlake.engines.engine import Engine
from synthlake.errors import GateError
from synthlake.lakehouse.accounts import Account
from synthlake.lakehouse.budgets import FILES, Spending, StoredLedger
from synthlake.lakehouse.delta import DeltaTable
from synthlake.lakehouse.session import get_session
from synthlake.lakehouse.sources import Source, open_source
from synthlake.model.fit import fit
from synthlake.model.model import Model
from synthlake.model.options import dump_options
from synthlake.model.plan import Plan
from synthlake.progress import Progress
from synthlake.report.pages import statement
from synthlake.report.totals import describe_total
from synthlake.sampling.sampler import Sampler
from synthlake.tracking.batches import key_of
from synthlake.tracking.models import log_model, open_model
from synthlake.tracking.runs import Run, experiment_id, start_run, trial_tracking
from synthlake.workflows import gates, preflight
from synthlake.workflows.evidence import Evidence, score
from synthlake.workflows.landing import Landing, recover
from synthlake.workflows.outputs import Summary
from synthlake.workflows.units import typed_rows

SHARED_BUDGET = (
    f"All files count under the budget {FILES!r}, since they may hold the same customers. "
    "Name another with --budget if this one's are different people."
)


def run(settings: SynthesizeSettings) -> Summary:
    plan, progress = Plan.of(settings), Progress(settings.quiet)
    with progress.phase("open"):
        source, table = _open(settings, plan)
        landing, stored = _landing(settings, source), StoredLedger(settings.budget, source.id)
        shared = (
            [SHARED_BUDGET]
            if plan.budget and not settings.budget.name and stored.name == FILES
            else []
        )
        if settings.dry_run:
            with trial_tracking():
                preflight.check_destinations(settings, plan, table.schema, stored)
            done = {"Dry run": "The settings fit the source. Nothing was spent or written."}
            return done | _lines("Budget", shared)
        if earlier := recover(settings.experiment, progress).get(landing.job):
            return _completed(earlier, landing)
        preflight.check_destinations(settings, plan, table.schema, stored)

    with start_run(settings.method, experiment_id(settings.experiment), landing.tags) as tracked:
        _log_settings(tracked, settings, plan, source, landing)
        with _charged(tracked, plan, stored, progress) as spending:
            sampler, evidence = _fit_and_score(settings, plan, source, table, spending, progress)
        model, account = evidence.model, spending.account if spending else None
        if model.ledger:
            tracked.log(metrics={name: model.ledger[name] for name in ("epsilon", "delta")})
            tracked.save("ledger.json", model.ledger)
        if missed := gates.missed_gates(settings, evidence.metrics):
            evidence.log(tracked, source.name, missed)
            raise GateError(
                f"Not released: {'; '.join(missed)}. See the MLflow run {tracked.location}."
            )
        total = describe_total(account) if account else None
        with progress.phase("write"), landing.attempt(tracked):
            log_model(tracked, model)
            tracked.save("statement.html", statement(model, tracked.id, total, evidence.noisy))
            evidence.log(tracked, source.name, [])
            uri = landing.commit(tracked, model, sampler.frame(get_session()), settings.overwrite)
        tracked.log(metrics={f"seconds_{name}": spent for name, spent in progress.seconds.items()})
    landing.close()
    return {
        "Table": f"{landing.output} ({sampler.rows:,} rows)",
        **_about_model(tracked, model, landing, uri),
        **_lines("Budget", _spent(account) + shared),
        **evidence.summary(),
        **_lines("Notes", list(model.notes)),
    }


def _open(settings: SynthesizeSettings, plan: Plan) -> tuple[Source, Engine]:
    keys = plan.keys()
    source = open_source(settings.source, settings.csv, keys, settings.filter)
    table = plan.prepare(source.table, keys, source.typed)
    preflight.check_source(settings, plan, source, table)
    return source, table


def _landing(settings: SynthesizeSettings, source: Source) -> Landing:
    output = DeltaTable.at(settings.output)
    folder = preflight.model_folder(settings, output)
    asked = settings.model_dump(exclude={"quiet", "overwrite"})
    job = key_of([asked, str(output), source.id, source.stamp])
    staging = settings.training.staging
    return Landing(
        table=output.address,
        folder=str(folder) if folder else None,
        register_as=settings.register_as,
        staging=staging and os.path.abspath(staging),
        job=job,
    )


def _log_settings(
    tracked: Run, settings: SynthesizeSettings, plan: Plan, source: Source, landing: Landing
) -> None:
    given = {"method", "target", "seed", "holdout", "rows", "unit", "max_rows_per_unit"}
    where = {"source": source.name, "source_version": source.version, "output": landing.output}
    options = {f"option.{name}": value for name, value in dump_options(plan.options).items()}
    tracked.log(params=settings.model_dump(include=given) | where | options)
    # This also shows, before the charge, that the run can store files.
    tracked.save("inside/settings.json", settings.model_dump_json(indent=2))


@contextmanager
def _charged(
    tracked: Run, plan: Plan, stored: StoredLedger, progress: Progress
) -> Iterator[Spending | None]:
    """Charge a private fit to the stored budget, and log the total that it leaves."""
    if not (ledger := plan.ledger()):
        yield None
        return
    method, unit, spending = plan.settings.method, plan.settings.unit_column, None
    tracked.log({"epsilon": ledger.limit, "delta": ledger.delta, "budget": stored.name})
    try:
        with ExitStack() as stack:
            with progress.phase("charge"):
                spending = stack.enter_context(stored.spending(ledger, method, tracked.id, unit))
            yield spending
    finally:
        if spending:
            total = spending.account.total
            tracked.log(metrics={"epsilon_total": total.epsilon, "delta_total": total.delta})


def _fit_and_score(
    settings: SynthesizeSettings,
    plan: Plan,
    source: Source,
    table: Engine,
    spending: Spending | None,
    progress: Progress,
) -> tuple[Sampler, Evidence]:
    ledger = spending.ledgers[0] if spending else None
    table = typed_rows(source, table, plan, ledger)
    plan.check_types(table.schema)
    train, holdout = table.split(settings.holdout)
    holdout_ledger = spending.branch() if spending else None
    model = fit(train, plan, ledger, progress)
    rows = settings.rows or max(round(model.domain.rows / (1 - settings.holdout)), 1)
    if not model.ledger and not settings.rows:
        rows = table.count()
    sampler = model.sampler(rows, settings.seed, source=train)
    if not settings.holdout:
        return sampler, Evidence(model)
    with progress.phase("score"):
        return sampler, score(settings, holdout_ledger, model, sampler, train, holdout, progress)


def _completed(earlier: Run, landing: Landing) -> Summary:
    uri = earlier.tags["model_uri"]
    return {
        "Table": str(landing.output),
        **_about_model(earlier, open_model(uri), landing, uri),
        "Recovered": "The same job was interrupted after its write. Nothing more was spent.",
    }


def _about_model(tracked: Run, model: Model, landing: Landing, uri: str) -> Summary:
    return {
        "Model": f"{landing.folder} and {uri}" if landing.folder else uri,
        "MLflow run": tracked.location,
        "Guarantee": model.terms,
    }


def _spent(account: Account | None) -> list[str]:
    if not account or (account.fits == 1 and not account.cap):
        return []
    cap = f" The cap is {account.cap:g}." if account.cap else ""
    return [f"{account.name} has spent {describe_total(account)}.{cap}"]


def _lines(title: str, lines: list[str]) -> Summary:
    return {title: "\n".join(lines)} if lines else {}
