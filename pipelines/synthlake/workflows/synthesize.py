"""synthlake synthesize: open, check, charge, fit, score, gate, then land the table and model."""

from synthlake.config import SynthesizeSettings
from synthlake.lakehouse.accounts import Account
from synthlake.lakehouse.budgets import FILES, StoredLedger
from synthlake.lakehouse.session import Session
from synthlake.lakehouse.sources import Source, open_source
from synthlake.model.fitting import Fitting
from synthlake.model.model import Model
from synthlake.model.plan import Plan
from synthlake.progress import Progress
from synthlake.report.totals import describe_total
from synthlake.sampling.sampler import Sampler
from synthlake.tracking.models import open_model
from synthlake.tracking.runs import Run, experiment_id, start_run, trial_tracking
from synthlake.workflows import preflight
from synthlake.workflows.evidence import Evidence, score
from synthlake.workflows.landing import Landing, recover
from synthlake.workflows.outputs import Summary
from synthlake.workflows.release import Release
from synthlake.workflows.units import with_types

SHARED_BUDGET = (
    f"All files count under the budget {FILES!r}, since they may hold the same customers. "
    "Name another with --budget if this one's are different people."
)


def run(settings: SynthesizeSettings, session: Session) -> Summary:
    """Make a synthetic table of a source, and return the lines that say what was done."""
    plan, progress = Plan.of(settings), Progress(settings.quiet)
    with progress.phase("open"):
        source, fitting = _open(settings, plan, session)
        landing = Landing.planned(settings, source)
        stored = StoredLedger(session, settings.budget, source.id)
        if settings.dry_run:
            return _dry_run(settings, fitting, landing, stored)
        if earlier := recover(session, settings.experiment, progress).get(landing.job):
            return _completed(earlier, landing)
        preflight.check_destinations(settings, fitting, landing, stored)

    with start_run(settings.method, experiment_id(settings.experiment), landing.tags) as tracked:
        release = Release(settings, source, landing, tracked, progress)
        release.log_settings(plan)
        with release.charged(fitting, stored):
            sampler, evidence = _fit_and_score(settings, source, fitting, progress)
        release.require_gates(evidence)
        uri = release.land(sampler, evidence)
    landing.close()
    return {
        "Table": f"{landing.output} ({sampler.rows:,} rows)",
        **_about_model(tracked, evidence.model, landing, uri),
        **_lines("Budget", _spent(release.account) + _shared(plan, stored)),
        **evidence.summary(),
        **_lines("Laws", list(evidence.model.laws)),
        **_lines("Notes", list(evidence.model.notes)),
    }


def _open(settings: SynthesizeSettings, plan: Plan, session: Session) -> tuple[Source, Fitting]:
    keys = plan.keys()
    source = open_source(session, settings.source, settings.csv, keys, settings.filter)
    fitting = Fitting.of(plan, source.table, keys, source.typed)
    preflight.check_source(settings, source, fitting)
    return source, fitting


def _fit_and_score(
    settings: SynthesizeSettings, source: Source, fitting: Fitting, progress: Progress
) -> tuple[Sampler, Evidence]:
    whole = with_types(source, fitting)
    fitting, holdout = whole.holding_out(settings.holdout)
    model = fitting.run(progress)
    rows = settings.rows or max(round(model.domain.rows / (1 - holdout.share)), 1)
    if not model.ledger and not settings.rows:
        rows = whole.table.count()
    sampler = model.sampler(rows, settings.seed, source=fitting.table)
    if not holdout.share:
        return sampler, Evidence(model)
    with progress.phase("score"):
        train, session = fitting.table, source.session
        return sampler, score(settings, model, sampler, train, holdout, session, progress)


def _dry_run(
    settings: SynthesizeSettings, fitting: Fitting, landing: Landing, stored: StoredLedger
) -> Summary:
    with trial_tracking():
        preflight.check_destinations(settings, fitting, landing, stored)
    done = {"Dry run": "The settings fit the source. Nothing was spent or written."}
    return done | _lines("Budget", _shared(fitting.plan, stored))


def _shared(plan: Plan, stored: StoredLedger) -> list[str]:
    by_default = not plan.settings.budget.name and stored.name == FILES
    return [SHARED_BUDGET] if plan.budget and by_default else []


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
