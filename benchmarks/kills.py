"""SIGKILL `synthesize` at random moments, rerun it, and check what is left.

    python benchmarks/kills.py [--kills 20] [--seed 0]

Half of the moments fall anywhere in the job, and half in its write. Every third job overwrites an
earlier table and model, and every fourth trains a network on staged rows.
"""

import argparse
import contextlib
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import synthlake
from synthlake import cli, leftovers
from synthlake.config import BudgetSettings
from synthlake.lakehouse.budgets import StoredLedger
from synthlake.lakehouse.delta import DeltaTable
from synthlake.lakehouse.session import Session
from synthlake.tracking.runs import load_mlflow

EXPECTED = {"made", "made_model", "ledger", "mlflow.db", "mlruns", "staging"}
LOCKS = {".made.lock", ".ledger.lock"}


def job(source, number):
    network = "--method dpgan --option steps=50 --staging staging" if number % 4 == 3 else ""
    return (
        f"synthesize --source {source} --output ./made --ledger ./ledger --epsilon 4 --holdout 0 "
        f"--register-as bank --quiet {network} {'--overwrite' * (number % 3 == 2)}"
    ).split()


def start(arguments):
    """A job with a Spark of its own, and in a process group of its own."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYSPARK")}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    line = [sys.executable, "-m", "synthlake", *arguments]
    return subprocess.Popen(line, env=env, start_new_session=True, **quiet)


def wait_for_write(process):
    while process.poll() is None and not Path(".made.unfinished").exists():
        time.sleep(0.01)


def faults(earlier_fits):
    """What is wrong in the working folder, after a rerun."""
    mlflow, table = load_mlflow(), DeltaTable.at("./made", Session())
    runs = mlflow.search_runs(search_all_experiments=True, output_format="list")
    finished = {run.info.run_id for run in runs if run.info.status == "FINISHED"}
    own = mlflow.get_run(table.last_note())
    entries = StoredLedger(Session(), BudgetSettings(name="files", ledger="./ledger")).entries()
    charged = [entry.run_id for entry in entries if entry.kind == "fit"]
    models = mlflow.search_logged_models([own.info.experiment_id], output_format="list")
    current = mlflow.MlflowClient().get_model_version_by_alias("bank", "current")
    log = "".join(path.read_text() for path in Path("made/_delta_log").glob("*.json"))
    scratch = Path(tempfile.gettempdir()).glob("synthlake-*")
    others = set(os.listdir()) - EXPECTED - LOCKS
    checks = {
        "the model is the table's": synthlake.load("made_model").digest
        == own.data.tags["model_digest"],
        "the registry has the table's model": current.run_id == own.info.run_id,
        "every release is charged, and no run twice": finished <= set(charged)
        and len(set(charged)) == len(charged) <= earlier_fits + 2,
        "no run is open": all(run.info.status != "RUNNING" for run in runs),
        "only releases have a model": {model.source_run_id for model in models} == finished,
        f"no other file, such as {others}": not others,
        "no staged row": not any(Path().glob("staging/*")),
        "no data file outside the log": all(f.name in log for f in Path().glob("made/part-*")),
        "no scratch folder": all(leftovers.PROCESS in path.name for path in scratch),
    }
    return [name for name, holds in checks.items() if not holds]


def trial(arguments, in_write, seconds):
    """What the rerun did and the faults that it left, or None if the job ended before its kill."""
    earlier_fits = int("--overwrite" in arguments)
    load_mlflow().set_tracking_uri(f"sqlite:///{Path('mlflow.db').resolve()}")
    if earlier_fits:
        cli.run([*arguments, "--seed", "1"])
    process = start(arguments)
    if in_write:
        wait_for_write(process)
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    if process.wait() != -signal.SIGKILL:
        assert process.returncode == 0, "the job failed by itself"
        return None
    try:
        outcome = "completed" if "Recovered" in cli.run(arguments) else "made anew"
    except synthlake.SynthlakeError as error:
        outcome = f"refused ({error})"
    return outcome, faults(earlier_fits)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    # The jobs are too short to repay the JVM's optimising compiler.
    os.environ.setdefault("SPARK_SUBMIT_OPTS", "-XX:TieredStopAtLevel=1")
    rng, failed = random.Random(args.seed), 0
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["TMPDIR"] = tempfile.tempdir = tempfile.mkdtemp(dir=folder)
        source = Path("rows.parquet").resolve()
        synthlake.simulated_bank(6000)[["age", "income", "marital", "mortgage"]].to_parquet(source)
        started, process = time.perf_counter(), start(job(source, 0))
        wait_for_write(process)
        before_write = time.perf_counter() - started
        assert process.wait() == 0
        whole = time.perf_counter() - started
        for number in range(args.kills):
            in_write, result = rng.random() < 0.5, None
            seconds = whole - before_write if in_write else whole
            while not result:  # each new moment is before the one that came too late
                seconds = rng.uniform(0, seconds)
                with contextlib.chdir(tempfile.mkdtemp(dir=folder)):
                    result = trial(job(source, number), in_write, seconds)
            outcome, found = result
            moment = f"{seconds:.1f} s into the {'write' if in_write else 'job'}"
            print(f"{number + 1}. {moment}: {outcome}. Faults: {found or 'none'}", flush=True)
            failed += bool(found)
    sys.exit(f"{failed} of {args.kills} left a fault." if failed else 0)


main()
