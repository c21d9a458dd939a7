"""Every feature through each interface, on a small and a large table that nothing was tuned to.

    python benchmarks/everything.py [--tables small large] [--only WORD ...] [--steps 200]

A pandas figure stands beside fitting LightGBM on the table, a Spark or command-line one beside a
Delta copy of it, and an MLflow one beside the same call without MLflow. Commands run in this
process, so a start of Spark and Python comes on top; the last lines time that. Memory is the
peak of this Python process during the step.
"""

import argparse
import contextlib
import dataclasses
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa
from common import data_folder, show
from lightgbm import LGBMClassifier
from pyspark.sql import functions as F

import synthlake
from synthlake import cli, methods
from synthlake.fairness import FairClassifier, group_metrics
from synthlake.lakehouse.delta import DeltaTable
from synthlake.lakehouse.session import Session
from synthlake.rebalance.methods import RESAMPLERS
from synthlake.tracking.runs import load_mlflow


def load(name):
    """The target is `y`, the protected column `group`, and a number to be grown `amount`."""
    if name == "small":
        rows = pd.read_csv(data_folder() / "default-credit-card.csv.gz", index_col="ID")[:10_000]
        names = {rows.columns[-1]: "y", "SEX": "group", "LIMIT_BAL": "amount"}
        return rows.rename(columns=names).reset_index(drop=True)
    rows = pd.read_csv(data_folder() / "kddcup.data_10_percent.gz", header=None).add_prefix("c")
    rows["c41"] = ~rows["c41"].isin(["smurf.", "neptune.", "normal."])
    rows = rows.rename(columns={"c41": "y", "c1": "group", "c4": "amount"})
    return rows.sample(200_000, random_state=0, ignore_index=True)


class Clock:
    def __init__(self, table):
        self.table, self.baselines = table, {}

    def __call__(self, feature, interface, work, baseline=None):
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        started = time.perf_counter()
        try:
            result = work()
        except synthlake.SynthlakeError as error:
            print(f"{self.table} {feature} {interface}: refused. {error}", flush=True)
            return None
        self.last = time.perf_counter() - started
        peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 2**20
        baseline = baseline or self.baselines.setdefault(
            interface.replace("command", "spark"), self.last
        )
        figures = {"seconds": self.last, "x_baseline": self.last / baseline, "peak_gb": peak}
        show(f"{self.table} {feature} {interface} ", figures)
        return result


def command(line, *more):
    return cli.run([*line.split(), *more, "--quiet"])


def write(frame):
    with tempfile.TemporaryDirectory() as folder:
        frame.write.format("delta").save(folder + "/table")


def synthesizers(timed, rows, frame):
    for name in filter(wanted, methods.METHODS):
        known = {field.name for field in dataclasses.fields(methods.find(name).Options)}
        options = {"steps": args.steps} if args.steps and "steps" in known else {}
        fit = partial(synthlake.fit, method=name, target="y", options=options, quiet=True)
        model = timed(f"fit {name}", "pandas", partial(fit, rows))
        timed(f"sample {name}", "pandas", partial(model.sample, len(rows), source=rows))
        direct = timed.last
        timed(f"fit {name}", "spark", partial(fit, frame))
        sample = partial(model.sample_spark, frame.sparkSession, len(rows), source=frame)
        timed(f"sample {name}", "spark", lambda sample=sample: write(sample()))
        line = (
            f"synthesize --source ./rows --output ./{name} --target y --method {name} --holdout 0"
        )
        flags = [f"--option={key}={value}" for key, value in options.items()]
        made = timed(
            f"synthesize {name}", "command", partial(command, line, "--ledger=./ledger", *flags)
        )
        line = f"sample --model {name}_model --source ./rows --output ./more_{name}"
        timed(f"sample {name}", "command", partial(command, line))
        logged = load_mlflow().pyfunc.load_model(made["Model"].split()[-1])
        asked = rows if model.needs_source else pd.DataFrame({"rows": [len(rows)]})
        timed(f"sample {name}", "mlflow", partial(logged.predict, asked), direct)
        load_mlflow().clear_active_model()


def evidence(timed, rows, frame):
    if wanted("evaluate"):
        half = len(rows) // 2
        made = synthlake.fit(rows[:half], "privbayes", target="y", quiet=True).sample(half)
        parts = {"train": rows[:half], "test": rows[half:], "synthetic": made}
        scored = timed("evaluate", "pandas", partial(synthlake.evaluate, *parts.values(), "y"))
        timed("report", "pandas", partial(synthlake.html_report, scored))
        stored = [store(part, f"./{name}") for name, part in parts.items()]
        timed("evaluate", "spark", partial(synthlake.evaluate, *stored, "y"))
        line = "evaluate --train ./train --test ./test --synthetic ./synthetic --target y"
        timed("evaluate and report", "command", partial(command, line))
    if wanted("sweep"):
        Path("sweep.yml").write_text("repeats: 1\ngrids: [{method: marginals, values: [1, 3]}]")
        line = (
            "sweep --config sweep.yml --source ./rows --output ./swept --target y --ledger ./ledger"
        )
        timed("sweep of 2 fits", "command", partial(command, line))
    if wanted("audit") and timed.table == "small":  # it reads no table
        timed("audit of 80 fits", "command", partial(command, "audit --runs 20"))


def resamplers(timed, rows, frame):
    for name in filter(wanted, RESAMPLERS):
        rare = {"rare_above": float(rows["amount"].quantile(0.98))} if name == "smoter" else {}
        given = {"target": "amount" if rare else "y", "method": name} | rare
        timed(name, "pandas", partial(synthlake.resample, rows, **given))
        timed(name, "spark", lambda given=given: write(synthlake.resample(frame, **given)))
        flags = [f"--{key.replace('_', '-')}={value}" for key, value in given.items()]
        timed(
            name,
            "command",
            partial(command, f"rebalance --source ./rows --output ./{name}", *flags),
        )


def fairness(timed, rows, frame):
    if not wanted("fairness"):
        return
    fit = partial(FairClassifier("group").fit, rows.drop(columns="y"), rows["y"])
    fair = timed("fair fit", "pandas", fit)
    said = timed("fair predict", "pandas", partial(fair.predict, rows))
    direct, asked = timed.last, ("y", "said", "group")
    timed("group metrics", "pandas", partial(group_metrics, rows.assign(said=said), *asked))
    timed(
        "group metrics",
        "spark",
        partial(group_metrics, frame.withColumn("said", F.col("y")), *asked),
    )
    line = "fairness --source ./rows --target y --protected group"
    uri = timed("fair fit", "command", partial(command, line))["Model"]
    timed(
        "fair predict",
        "mlflow",
        partial(load_mlflow().pyfunc.load_model(uri).predict, rows),
        direct,
    )
    timed("fair predict", "spark", lambda: write(fair.predict_spark(frame)))
    load_mlflow().clear_active_model()


def wanted(name):
    return not args.only or name in args.only


def store(rows, path):
    table = DeltaTable.at(path, Session())
    table.write(
        Session().spark.createDataFrame(pa.Table.from_pandas(rows, preserve_index=False)),
        "append",
        "",
    )
    return table.read()


def start(arguments):
    subprocess.run([sys.executable, "-m", "synthlake", *arguments.split()], capture_output=True)


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("--tables", nargs="+", default=["small", "large"])
parser.add_argument(
    "--only", nargs="+", help="methods, resamplers, evaluate, sweep, audit, fairness, start"
)
parser.add_argument(
    "--steps", type=int, help="cuts the training of networks, which no interface changes"
)
args = parser.parse_args()
warnings.simplefilter("ignore")
with tempfile.TemporaryDirectory() as scratch:
    for table in args.tables:
        rows, timed = load(table), Clock(table)
        Path(scratch, table).mkdir()
        with contextlib.chdir(Path(scratch, table)):
            frame = store(rows, "./rows")
            write(frame)  # so that the copy is not the JVM's first
            coded = rows.astype(
                dict.fromkeys(rows.select_dtypes(exclude=["number", "bool"]), "category")
            )
            timed(
                "LightGBM fit",
                "pandas",
                partial(
                    LGBMClassifier(verbose=-1, n_jobs=1).fit, coded.drop(columns="y"), rows["y"]
                ),
            )
            timed("Delta copy", "spark", partial(write, frame))
            for features in (synthesizers, evidence, resamplers, fairness):
                features(timed, rows, frame)
    for name, line in (
        {
            "--help": "--help",
            "config error": "synthesize --source a --output b --method dpgann",
            "option error": "synthesize --source a --output b --method dpgan --option stepz=1",
            "dry run": (
                f"synthesize --source {scratch}/{table}/rows --output {scratch}/none --dry-run"
            ),
        }.items()
        if wanted("start")
        else ()
    ):
        timed(name, "process", partial(start, line), 1)
