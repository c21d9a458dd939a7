"""Run by test_connect.py, in a process with no classic session. Tasks get three attempts."""

import sys
from unittest import mock

import pandas as pd
import pyarrow as pa
import pytest
from pyspark import TaskContext
from pyspark.sql import SparkSession
from pyspark.sql.connect.client import DefaultChannelBuilder
from pyspark.sql.connect.conf import RuntimeConf
from pyspark.sql.connect.dataframe import DataFrame

import synthlake
from synthlake.config import CsvSettings
from synthlake.engines import distributor, shards
from synthlake.engines.tables import seeded_keys
from synthlake.lakehouse import local_spark, session
from synthlake.lakehouse.sources import open_source
from synthlake.privacy import randomness
from tests.support import SeededSource, command, quick_fit

SOURCE = sys.argv[1]
settings = local_spark.local_settings(session.home()) | {
    "spark.connect.grpc.binding.address": "127.0.0.1"
}
del settings[local_spark.OURS], settings["spark.master"]
settings["spark.connect.grpc.binding.port"] = sys.argv[2]
DefaultChannelBuilder.default_port = staticmethod(lambda: int(sys.argv[2]))
spark = SparkSession.builder.remote("local[2,3]").config(map=settings).getOrCreate()
for forbidden in ("cache", "persist", "checkpoint", "localCheckpoint"):
    setattr(DataFrame, forbidden, None)
RuntimeConf.set = None


def delta_in_and_delta_out():
    line = f"synthesize --source {SOURCE} --output ./made --target mortgage --epsilon 4"
    summary = command(line, "--option", "rounds=2")
    made, real = (spark.read.format("delta").load(p) for p in (summary["Table"].split()[0], SOURCE))
    assert (made.schema, made.count()) == (real.schema, pytest.approx(6000, rel=0.1))
    assert "Noisy AUC" in summary
    assert summary["Scores"].startswith("The exact ones")
    with pytest.raises(synthlake.SynthlakeError, match="--overwrite"):
        command(line)


def the_holdout_is_the_same_however_the_files_are_read():
    table = open_source(SOURCE, CsvSettings(), seeded_keys(0)).table.select(["mortgage"])
    held = table.split(0.3)[1].local()
    assert held.count() == pytest.approx(1800, abs=150)
    assert len(set(held.keys)) == held.count()
    assert set(table.split(0.3)[1].local().keys) == set(held.keys)


def fail_late_in_the_first_attempt(batches):
    for batch in batches:
        yield from [batch] * 30
    if not TaskContext.get().attemptNumber():
        raise OSError("a lost executor")


def a_retried_task_changes_neither_counts_nor_noise_nor_shards():
    rows = spark.read.format("delta").load(SOURCE).select("age", "mortgage").coalesce(1)
    flaky = rows.mapInArrow(fail_late_in_the_first_attempt, rows.schema)
    models, draws = [], []
    for table in (flaky, pa.concat_tables([rows.toArrow()] * 30)):
        randomness.SOURCE = SeededSource()
        models.append(quick_fit(table, "privbayes"))
        draws.append(randomness.SOURCE.calls)
    pd.testing.assert_frame_equal(*(model.sample(500) for model in models))
    assert (draws[0], models[0].ledger) == (draws[1], models[1].ledger)

    def staged(spark, job, files, reporter):
        return {"rows": len(shards.take([path for (path,) in files]))}

    with mock.patch.object(distributor, "launch", staged):
        assert quick_fit(flaky, "dpgan").weights == {"rows": 180_000}


delta_in_and_delta_out()
the_holdout_is_the_same_however_the_files_are_read()
a_retried_task_changes_neither_counts_nor_noise_nor_shards()
print("all held")
