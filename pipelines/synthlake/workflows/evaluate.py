"""synthlake evaluate: score any synthetic table against real ones."""

from synthlake.config import EvaluateSettings
from synthlake.engines.tables import seeded_keys
from synthlake.evaluation.evaluate import evaluate
from synthlake.lakehouse.session import Session
from synthlake.lakehouse.sources import open_source
from synthlake.progress import Progress
from synthlake.report.run import run_report
from synthlake.tracking.runs import experiment_id, start_run
from synthlake.workflows.outputs import Summary, claim_report, write_report


def run(settings: EvaluateSettings, session: Session) -> Summary:
    """Score a synthetic table, log the report, and return the main scores."""
    progress, report = Progress(settings.quiet), claim_report(settings.report)
    names = {"train": settings.train, "test": settings.test, "synthetic": settings.synthetic}
    with progress.phase("open"):
        keys = seeded_keys(0)
        sources = [open_source(session, name, settings.csv, keys) for name in names.values()]
        train = sources[0].typed_like(None)
        test, synthetic = (source.typed_like(train.schema) for source in sources[1:])
    with progress.phase("score"):
        evaluation = evaluate(train, test, synthetic, settings, progress)
    with start_run("evaluate", experiment_id(settings.experiment)) as tracked:
        html = run_report(evaluation, f"{sources[2].name} against {sources[0].name}")
        tracked.log(names | {"target": settings.target}, evaluation.metrics)
        tracked.save("inside/report.html", html)
        if report:
            write_report(report, html)
        return {
            "Scores": repr(evaluation),
            "Report": f"{report or 'inside/report.html in the run'} (stays inside)",
            "MLflow run": tracked.location,
        }
