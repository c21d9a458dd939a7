"""synthlake rebalance: resample a table to Delta, or compare the ways to handle its rare class."""

import warnings
from typing import Any

import pandas as pd

from synthlake.columns.names import require_columns
from synthlake.config import RebalanceSettings
from synthlake.engines.engine import Engine, at_most
from synthlake.engines.spark import SparkTable
from synthlake.engines.spark_frames import from_arrow
from synthlake.engines.spark_tasks import TASK_CELLS, tasks_as_done
from synthlake.engines.tables import seeded_keys
from synthlake.errors import ConfigError, SynthlakeError, SynthlakeWarning
from synthlake.lakehouse.delta import DeltaTable, require_writable_names
from synthlake.lakehouse.session import Session
from synthlake.lakehouse.sources import open_source
from synthlake.progress import Progress
from synthlake.rebalance import methods
from synthlake.rebalance.resample import resample
from synthlake.tracking.runs import Run, experiment_id, start_run
from synthlake.workflows.outputs import Summary, claim_optional_output

REAL = "The output holds real rows, and rows made from them. Protect it like the source."


def run(settings: RebalanceSettings, session: Session) -> Summary:
    """Write the resampled table or compare the approaches, and return what was found."""
    approaches = _approaches(settings) if settings.compare else []
    output, progress = claim_optional_output(session, settings), Progress(settings.quiet)
    with progress.phase("open"):
        source = open_source(
            session, settings.source, settings.csv, seeded_keys(settings.seed), settings.filter
        )
        table = source.typed_like(None)
        require_columns(table.schema.names, columns=settings.columns or [])
        table = table.select(settings.columns or table.schema.names)
        require_columns(table.schema.names, target=[settings.target])
    name = "compare" if settings.compare else settings.method
    with start_run(f"rebalance {name}", experiment_id(settings.experiment)) as tracked:
        given = settings.model_dump(include={"target", "k", "ratio", "scale", "seed"})
        tracked.log(
            given | {"method": name, "source": source.name, "source_version": source.version}
        )
        if settings.compare:
            found = _compare(table, approaches, settings, output, tracked, session, progress)
        else:
            assert output
            with progress.phase("resample"):
                found = _write(table, settings, output, tracked)
        return found | {"MLflow run": tracked.location}


def _write(table: Engine, settings: RebalanceSettings, output: DeltaTable, tracked: Run) -> Summary:
    require_writable_names(table.schema.names)
    on_spark = isinstance(table, SparkTable)
    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always", SynthlakeWarning)
        made, outcome = resample(
            table.named() if isinstance(table, SparkTable) else table.local().rows, settings
        )
    output.publish(
        made if on_spark else from_arrow(output.session.spark, made), settings.overwrite, tracked.id
    )
    tracked.log({"output": output}, {"rows_made": outcome.made, "copies": outcome.copies})
    said = [str(note.message) for note in notes if note.category is SynthlakeWarning]
    return {
        "Table": str(output),
        "Classes": "\n".join(
            f"{label}: {count:,} to {outcome.after[label]:,}"
            for label, count in outcome.before.items()
        ),
        "Notes": "\n".join([*[outcome.about_copies] * bool(outcome.made), *said, REAL]),
    }


def _approaches(settings: RebalanceSettings) -> list[str]:
    from synthlake.rebalance.compare import BASELINES, DEFAULTS, ENSEMBLES

    if "smoter" in (settings.method, *(settings.methods or ())):
        raise ConfigError("The comparison is of classifiers, so it cannot take 'smoter'.")
    for name in set(settings.methods or ()) - {*BASELINES, *ENSEMBLES}:
        methods.find(name)
    named = [settings.method] * ("method" in settings.model_fields_set)
    return list(dict.fromkeys([*BASELINES, *named, *(settings.methods or DEFAULTS)]))


def _compare(
    table: Engine,
    approaches: list[str],
    settings: RebalanceSettings,
    output: DeltaTable | None,
    tracked: Run,
    session: Session,
    progress: Progress,
) -> Summary:
    from synthlake.rebalance import compare
    from synthlake.report import rebalance as plots

    count = table.count()
    rows = at_most(table, count, TASK_CELLS / len(table.schema)).local().rows
    comparison, outcomes = compare.Comparison(rows, settings), {}
    if len(comparison.labels) > 2 and not settings.methods:
        approaches.remove("anomaly")
    with progress.phase("compare"):
        for name, outcome in tasks_as_done(
            session.spark, comparison.run, {n: n for n in approaches}
        ):
            outcomes[name] = outcome
            progress.step(len(outcomes), len(approaches))
    results: dict[str, Any] = {
        n: outcomes[n] for n in approaches if not isinstance(outcomes[n], str)
    }
    failed = [f"{name}: {outcomes[name]}" for name in approaches if name not in results]
    if not set(compare.BASELINES) <= set(results):
        raise SynthlakeError(f"The comparison failed. {failed[0]}")
    scores, verdict = compare.summarise(results), compare.verdict(results)
    tracked.log(
        tags={"verdict": verdict},
        metrics={f"{name}.{m}": scores.at[name, m] for name in results for m in compare.METRICS},
    )
    tracked.client.log_table(tracked.id, scores.reset_index(), "comparison.json")
    for file, figure in (("scores", plots.scores(scores)), ("curves", plots.curves(results))):
        tracked.client.log_figure(tracked.id, figure, f"{file}.png")
    if output:
        output.publish(
            session.spark.createDataFrame(scores.reset_index()), settings.overwrite, tracked.id
        )
    shown = {
        m: [_shown(*pair) for pair in scores[[m, f"{m}_ci"]].to_numpy()] for m in compare.METRICS
    }
    return {
        "Verdict": verdict,
        "Scores": pd.DataFrame(shown, list(scores.index)).to_string(),
        "Method": (
            f"{settings.folds} folds of {len(rows):,} of {count:,} rows. A miss costs "
            f"{comparison.miss:.3g} and a false alarm {settings.alarm_cost:.3g}."
        ),
    } | ({"Failed": "\n".join(failed)} if failed else {})


def _shown(value: float, interval: float) -> str:
    return (
        "undefined" if pd.isna(value) else f"{value:.3f}" + f" ±{interval:.3f}" * pd.notna(interval)
    )
