"""synthlake sample: more rows from a saved model, at no privacy cost."""

import secrets

from synthlake.config import SampleSettings
from synthlake.engines.tables import seeded_keys
from synthlake.lakehouse.delta import require_writable_names
from synthlake.lakehouse.session import Session
from synthlake.lakehouse.sources import open_source
from synthlake.progress import Progress
from synthlake.tracking.models import model_place, open_model
from synthlake.tracking.runs import experiment_id, start_run
from synthlake.workflows.landing import recover
from synthlake.workflows.outputs import Summary, claim_output


def run(settings: SampleSettings, session: Session) -> Summary:
    """Write a table from a saved model, and return where it is and its guarantee."""
    progress = Progress(settings.quiet)
    recover(session, settings.experiment, progress)  # which may put the model in its place
    place = model_place(settings.model)
    model = open_model(place).with_options(**settings.options)
    require_writable_names(model.domain.schema.names)
    output = claim_output(session, settings.output, settings.overwrite, settings.source)
    rows = round(model.domain.rows) if settings.rows is None else settings.rows
    seed = secrets.randbits(32) if settings.seed is None else settings.seed
    with progress.phase("open"):
        source = None
        if settings.source:
            source = open_source(
                session, settings.source, settings.csv, seeded_keys(seed)
            ).typed_like(model.domain.schema)
        frame = model.sampler(rows, seed, settings.where, settings.shares, source).frame(
            session.spark
        )
    with start_run("sample", experiment_id(settings.experiment)) as tracked:
        params = {"method": model.method, "rows": rows, "seed": seed, "output": output}
        params |= {f"option.{name}": value for name, value in settings.options.items()}
        tracked.log(params, tags={"model_uri": place, "model_digest": model.digest})
        with progress.phase("write"):
            output.publish(frame, settings.overwrite, tracked.id)
        tracked.log(metrics={"seconds_write": progress.seconds["write"]})
        return {
            "Table": f"{output} ({rows:,} rows, seed {seed})",
            "MLflow run": tracked.location,
            "Guarantee": model.terms + " Sampling spent nothing." * bool(model.ledger),
        }
