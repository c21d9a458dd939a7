"""synthlake demo: the main job on a simulated bank table."""

import importlib
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pyarrow as pa

from synthlake.config import DemoSettings, SynthesizeSettings, checked
from synthlake.engines.spark_frames import generate
from synthlake.errors import ConfigError
from synthlake.lakehouse.delta import DeltaTable
from synthlake.lakehouse.session import Session
from synthlake.progress import Progress
from synthlake.simulated import bank_rows
from synthlake.tracking.runs import experiment_id
from synthlake.workflows import synthesize
from synthlake.workflows.outputs import Summary

CHUNK_ROWS = 2**16  # made at a time, which bounds an executor's memory
MARK = "synthlake demo"  # the note by which a later demo knows that it may replace the table


def run(settings: DemoSettings, session: Session) -> Summary:
    """Write a simulated table, synthesize it, and return the summary of that job."""
    folder = Path(settings.folder).resolve()
    source = DeltaTable.at(str(folder / "bank"), session)
    job = {
        "source": str(source),
        "output": str(folder / "synthetic"),
        "target": "defaulted",
        "overwrite": source.exists(),
        "budget": {"ledger": str(folder / "ledger")},
    }
    job |= settings.model_dump(include={"method", "experiment", "quiet"})
    with Progress(settings.quiet).phase("simulate"), ThreadPoolExecutor(1) as pool:
        # Python would only wait for Spark here, and a first run has MLflow's database to make.
        pool.submit(experiment_id, settings.experiment)
        pool.submit(importlib.import_module, "matplotlib.figure")
        if source.exists() and source.last_note() != MARK:
            raise ConfigError(f"{source} is not an earlier demo's table. Choose another --folder.")
        write_simulated(source, settings.rows)
    return synthesize.run(checked(SynthesizeSettings, job), session)


def write_simulated(table: DeltaTable, rows: int) -> None:
    """Replace a table with simulated bank rows, which the executors make."""
    table.check_free(overwrite=True)
    frame = generate(
        table.session.spark, bank_rows(1).schema, -(-rows // CHUNK_ROWS), partial(_chunk, rows)
    )
    table.publish(frame, True, MARK)


def _chunk(rows: int, number: int) -> pa.RecordBatch:
    return bank_rows(min(CHUNK_ROWS, rows - number * CHUNK_ROWS), [0, number])
