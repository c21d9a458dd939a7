"""synthlake synthesize: source, fit, sample, score, gates, then the table and the model."""

import copy
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from synthlake.config import SynthesizeSettings
from synthlake.engines.engine import Engine, at_most
from synthlake.engines.tables import as_table, seeded_keys
from synthlake.errors import ConfigError, DataError, GateError
from synthlake.evaluation.evaluate import SAMPLE_ROWS, Evaluation, evaluate
from synthlake.evaluation.noisy import noisy_auc
from synthlake.evaluation.score import Score
from synthlake.lakehouse.budgets import StoredLedger, Total
from synthlake.lakehouse.delta import DeltaTable, require_writable_names
from synthlake.lakehouse.session import get_session
from synthlake.lakehouse.sources import open_source
from synthlake.model import storage
from synthlake.model.fit import fit
from synthlake.model.model import Model
from synthlake.model.options import dump_options
from synthlake.model.plan import Plan, require_columns
from synthlake.model.sampler import Sampler
from synthlake.privacy.ledger import Ledger, NoGuarantee
from synthlake.progress import Progress
from synthlake.report.pages import statement
from synthlake.report.run import run_report, verdict
from synthlake.tracking.models import claim_name, discard_model, log_model, register
from synthlake.tracking.runs import Run, experiment_id, start_run
from synthlake.workflows import gates
from synthlake.workflows.outputs import Summary, claim_output, overlap


@dataclass
class Evidence:
    evaluation: Evaluation | None = None
    noisy: Score | None = None
    why_not: str = "the holdout is 0"
    metrics: dict[str, float] = field(default_factory=dict)


def run(settings: SynthesizeSettings) -> Summary:
    plan, progress = Plan.of(settings), Progress(settings.quiet)
    output = claim_output(settings.output, settings.overwrite, settings.source)
    folder = _model_folder(settings, output)
    with progress.phase("open"):
        keys = plan.keys()
        source = open_source(settings.source, settings.csv, keys, settings.filter)
        table = plan.prepare(source.table, keys, source.typed)
        require_writable_names(table.schema.names)
        require_columns(table.schema.names, protected=[settings.protected])
        if isinstance(settings.distance, dict):
            require_columns(table.schema.names, distance=list(settings.distance))
        if table.is_empty():
            raise DataError(
                f"{source.name} has no rows. Check the source, and the filter if there is one."
            )
        spark = get_session()
        stored = StoredLedger(settings.budget, source.id)
        if plan.budget:
            stored.check(plan.budget[0])
    if settings.dry_run:
        return {"Dry run": "The settings fit the source. Nothing was spent or written."}

    if settings.register_as:
        claim_name(settings.register_as)

    with start_run(settings.method, experiment_id(settings.experiment)) as tracked:
        given = {"method", "target", "seed", "holdout", "rows", "unit", "max_rows_per_unit"}
        where = {"source": source.name, "source_version": source.version, "output": output}
        options = {f"option.{name}": value for name, value in dump_options(plan.options).items()}
        tracked.log(params=settings.model_dump(include=given) | where | options)
        total = None
        if plan.budget:
            with progress.phase("charge"):
                total = stored.charge(*plan.budget, settings.method, tracked.id)
            tracked.log(
                {"epsilon": plan.budget[0], "delta": plan.budget[1], "budget": total.name},
                {"epsilon_total": total.epsilon, "delta_total": total.delta},
            )
        ledger = plan.ledger()
        table = source.with_types(
            table, ledger or NoGuarantee(), {n: d.type for n, d in settings.declare.items()}
        )
        plan.check_types(table.schema)
        # From here the two parts hold different units, so each may spend all that is left.
        (train, holdout), holdout_ledger = table.split(settings.holdout), copy.deepcopy(ledger)
        model = fit(train, plan, ledger, progress)
        if model.ledger:
            tracked.log(metrics={name: model.ledger[name] for name in ("epsilon", "delta")})
            tracked.save("ledger.json", model.ledger)
        rows = settings.rows or max(round(model.domain.rows / (1 - settings.holdout)), 1)
        if not model.ledger and not settings.rows:
            rows = table.count()
        sampler = model.sampler(rows, settings.seed, source=train)

        evidence = Evidence()
        if settings.holdout:
            with progress.phase("score"):
                evidence = _score(
                    settings, holdout_ledger, model, sampler, train, holdout, progress
                )
        missed = gates.missed_gates(settings, evidence.metrics)
        try:
            if missed:
                raise GateError(
                    f"Not released: {'; '.join(missed)}. See the MLflow run {tracked.location}."
                )
            with progress.phase("write"), ExitStack() as undo:
                uri = log_model(tracked, model)
                undo.callback(discard_model, uri)
                with output.locked(), ExitStack() as draft:
                    if folder:
                        model.save(draft.enter_context(storage.whole_folder(folder)))
                    output.publish_locked(sampler.frame(spark), settings.overwrite, tracked.id)
                undo.pop_all()
            tracked.save("statement.html", statement(model, tracked.id, total, evidence.noisy))
            uri = register(uri, settings.register_as) if settings.register_as else uri
        finally:
            _log_evidence(tracked, evidence, model, missed, source.name, progress)
        return {
            "Table": f"{output} ({rows:,} rows)",
            "Model": f"{folder} and {uri}" if folder else uri,
            "MLflow run": tracked.location,
            **_findings(model, evidence, total),
        }


def _model_folder(settings: SynthesizeSettings, output: DeltaTable) -> Path | None:
    beside = output.folder and output.folder.with_name(f"{output.folder.name}_model")
    folder = Path(settings.model).resolve() if settings.model else beside
    if overlap(folder, output.folder):
        raise ConfigError("The model and the output table need folders of their own. Move one.")
    if folder:
        storage.check_free(folder, settings.overwrite)
    return folder


def _score(
    settings: SynthesizeSettings,
    ledger: Ledger | None,
    model: Model,
    sampler: Sampler,
    train: Engine,
    holdout: Engine,
    progress: Progress,
) -> Evidence:
    """Scores the rows that will be written, up to as many as were trained on."""
    small = sampler.rows <= 4 * SAMPLE_ROWS
    made = as_table(sampler.table() if small else sampler.frame(get_session()), seeded_keys(0))
    evidence = Evidence()
    if settings.target and ledger:
        sample = at_most(made, sampler.rows, SAMPLE_ROWS).local().rows
        evidence.noisy = noisy_auc(sample, holdout, settings.target, ledger)
        if evidence.noisy.defined:
            evidence.metrics[gates.NOISY] = evidence.noisy.value
    made = at_most(made, sampler.rows, model.domain.rows)
    try:
        evidence.evaluation = evaluate(
            train,
            holdout,
            made,
            settings,
            progress,
            model.domain.replaced,
        )
        evidence.metrics |= evidence.evaluation.metrics
    except DataError as error:  # whether exact scoring works must not decide a private release
        evidence.why_not = str(error)
    return evidence


def _log_evidence(
    tracked: Run,
    evidence: Evidence,
    model: Model,
    missed: list[str],
    source: str,
    progress: Progress,
) -> None:
    if evidence.evaluation:
        with progress.phase("report"):
            subject = f"{model.method} on {source}, run {tracked.id}"
            tracked.save(
                "inside/report.html", run_report(evidence.evaluation, subject, model, missed)
            )
    seconds = {f"seconds_{phase}": spent for phase, spent in progress.seconds.items()}
    tracked.log(metrics=evidence.metrics | seconds)


def _findings(model: Model, evidence: Evidence, total: Total | None) -> Summary:
    found = {"Guarantee": model.terms}
    if total and total.fits > 1:
        found["Budget"] = f"ε = {total.epsilon:.3g} over all {total.fits} fits under {total.name}"
    if evidence.noisy and evidence.noisy.defined:
        found["Noisy AUC"] = f"{evidence.noisy.value:.3f} on the holdout"
    if not evidence.evaluation:
        found["Scores"] = f"None: {evidence.why_not}"
    elif model.ledger:  # the console ends up in job logs, which more people read than the run
        found["Scores"] = "The exact ones stay inside, in the run's metrics and inside/report.html."
    else:
        lines = verdict(evidence.evaluation, model)
        found["Scores"] = " ".join(
            line for line in lines if line not in (model.guarantee, *model.notes)
        )
    return found | ({"Notes": "\n".join(model.notes)} if model.notes else {})
