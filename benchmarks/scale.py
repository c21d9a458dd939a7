"""Spark at bank scale: each step as a ratio to copying the same table, in the same run.

python benchmarks/scale.py [--rows 2000000 20000000] [--parquet] [--steps fit sample ...]
"""

import argparse
import resource
import tempfile
import time
import warnings
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from common import show
from pyspark.sql import functions as F

import synthlake
from synthlake.engines import distributor
from synthlake.lakehouse.delta import DeltaTable
from synthlake.lakehouse.session import Session
from synthlake.workflows.demo import write_simulated

STEPS = ("fit", "ids", "encode", "sample", "gans", "smote")
GANS = ("dpgan", "pategan", "adsgan", "ctgan")
QUIET = {"target": "defaulted", "quiet": True}


class Run:
    def __init__(self, folder, rows, form):
        self.folder, self.rows, self.form, self.copy = Path(folder), rows, form, None
        self.table = self.stored("bank", None)

    def stored(self, name, frame):
        path = str(self.folder / f"{name}-{self.rows}")
        if not (delta := DeltaTable.at(path, Session())).exists():
            write_simulated(delta, self.rows) if frame is None else delta.write(frame, "append", "")
        if self.form == "delta":
            return delta.read()
        delta.read().write.mode("ignore").parquet(f"{path}.parquet")
        return Session().spark.read.parquet(f"{path}.parquet")

    def write(self, frame, form="delta"):
        with tempfile.TemporaryDirectory(dir=self.folder) as path:
            frame.write.format(form).save(f"{path}/table")

    @contextmanager
    def timed(self, name):
        started = time.perf_counter()
        yield
        seconds = time.perf_counter() - started
        self.copy = self.copy or seconds
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        figures = {"seconds": seconds, "x_copy": seconds / self.copy, "driver_gb": peak}
        show(f"{self.rows:,} {name}", figures)


def measure(run, steps):
    spark, table = Session().spark, run.table
    run.write(table.sample(0.02))  # so that the copy is not the JVM's first
    with run.timed("copy"):
        run.write(table, run.form)
    if "fit" in steps:
        with run.timed("fit marginals"):
            model = synthlake.fit(table, **QUIET)
    if "ids" in steps:
        merchant = F.concat(F.lit("shop "), (F.rand(0) * 10**6).cast("int"))
        wider = run.stored("ids", table.withColumns({"ref": F.expr("uuid()"), "shop": merchant}))
        with run.timed("fit with id and category"):
            synthlake.fit(wider, unit="row", **QUIET)
    if "encode" in steps:
        # So many steps that every row is staged; the training itself is left out.
        with run.timed("GAN domain, encoding"), mock.patch.object(distributor, "launch"):
            synthlake.fit(table, "dpgan", options={"steps": run.rows // 1000}, **QUIET)
    if {"fit", "sample"} <= set(steps):
        with run.timed("sample marginals"):
            run.write(model.sample_spark(spark, run.rows))
    if "smote" in steps:
        flipped = F.rand(0) < 0.01 / table.agg(F.avg(F.col("defaulted").cast("int"))).first()[0]
        rare = run.stored("rare", table.withColumn("defaulted", F.col("defaulted") & flipped))  # 1%
        with run.timed("smote"):
            run.write(synthlake.resample(rare, "defaulted", "smote"))
    for method in GANS if "gans" in steps else ():
        rows = synthlake.simulated_bank(200_000)
        short = {"rounds": 5} if method == "pategan" else {"steps": 50}
        model = synthlake.fit(rows, method, options=short, **QUIET)
        with run.timed(f"sample {method}"):
            run.write(model.sample_spark(spark, run.rows, source=table))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[2_000_000, 20_000_000])
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=STEPS[:4])
    parser.add_argument("--parquet", action="store_true")
    parser.add_argument("--folder", help="keeps the tables for the next run")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        for rows in args.rows:
            measure(
                Run(args.folder or scratch, rows, "parquet" if args.parquet else "delta"),
                args.steps,
            )
