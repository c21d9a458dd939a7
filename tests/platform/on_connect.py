"""Run by test_connect.py, in a process with no classic session.

The session raises wherever serverless compute does, and its tasks get three attempts.
"""

import sys
from unittest import mock

import pandas as pd
import pyarrow as pa
import pytest
from pyspark import TaskContext
from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession
from pyspark.sql.connect.client import DefaultChannelBuilder
from pyspark.sql.connect.conf import RuntimeConf
from pyspark.sql.connect.dataframe import DataFrame

import synthlake
from synthlake.config import CsvSettings
from synthlake.discovery import discover
from synthlake.discovery.laws import deriving
from synthlake.engines import distributor, shards
from synthlake.engines.tables import seeded_keys
from synthlake.lakehouse import local_spark, session
from synthlake.lakehouse.session import Session
from synthlake.lakehouse.sources import open_source
from synthlake.privacy import randomness
from tests.support import SeededSource, command, quick_fit

SOURCE = sys.argv[1]
# PySpark itself reads these, to make any column and to collect any row.
PYSPARKS_OWN = (
    "spark.python.sql.dataFrameDebugging.enabled",
    "spark.sql.execution.pyspark.binaryAsBytes",
)
settings = local_spark.local_settings(session.home()) | {
    "spark.connect.grpc.binding.address": "127.0.0.1"
}
del settings[local_spark.OURS], settings["spark.master"]
settings["spark.connect.grpc.binding.port"] = sys.argv[2]
DefaultChannelBuilder.default_port = staticmethod(lambda: int(sys.argv[2]))
spark = SparkSession.builder.remote("local[2,3]").config(map=settings).getOrCreate()


def not_supported(*_, **__):
    raise AnalysisException("[NOT_SUPPORTED_WITH_SERVERLESS]")


def serverless_get(conf, key, *default, get=RuntimeConf.get):
    """Serverless shows a handful of settings, and raises for the rest even with a default."""
    if key not in ("spark.sql.session.timeZone", "spark.sql.ansi.enabled", *PYSPARKS_OWN):
        raise AnalysisException(f"[CONFIG_NOT_AVAILABLE] Configuration {key} is not available.")
    return get(conf, key, *default)


for forbidden in ("cache", "persist", "checkpoint", "localCheckpoint"):
    setattr(DataFrame, forbidden, not_supported)
RuntimeConf.set, RuntimeConf.get = not_supported, serverless_get


def named_tables_are_fitted_sampled_scored_and_exported():
    assert not hasattr(spark, "sparkContext")
    real = spark.read.format("delta").load(SOURCE)
    real = real.selectExpr("*", "timestamp_seconds(1.6e9 + age * 86400) AS opened")
    real.write.format("delta").saveAsTable("real")
    line = "synthesize --source real --output made --ledger spent --target mortgage --epsilon 4"
    summary = command(line, "--option", "rounds=2")
    made = spark.table("made")
    assert (made.dtypes, made.count()) == (real.dtypes, pytest.approx(6000, rel=0.1))
    assert "Noisy AUC" in summary
    with pytest.raises(synthlake.SynthlakeError, match="--overwrite"):
        command(line)
    command("sample --output more --rows 300 --model", summary["Model"])
    scores = command("evaluate --train real --test real --synthetic more --target mortgage")
    assert "identifiability" in scores["Scores"]
    assert "(300 rows" in command("export --table more --folder leaving")["Folder"]


def what_cannot_work_is_refused_before_the_charge():
    spark.table("real").createOrReplaceTempView("recent")
    for flags, cause in [
        ("--source recent", "save it as a table"),
        ("--source real --method dpgan --processes 2", "dedicated cluster"),
        ("--source real --method dpgan --on-workers", "dedicated cluster"),
    ]:
        with pytest.raises(synthlake.SynthlakeError, match=cause):
            command(f"synthesize --output other --ledger spent {flags}")
    assert spark.table("spent").count() == 1


def a_network_trains_on_the_driver():
    model = quick_fit(spark.table("real").select("age", "mortgage"), "dpgan")
    assert model.sample_spark(spark, 50).count() == 50


def the_holdout_is_the_same_however_the_files_are_read():
    table = open_source(Session(), SOURCE, CsvSettings(), seeded_keys(0)).table.select(["mortgage"])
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
    # The two engines would draw different samples, so none is taken.
    discover.SPELLING_ROWS = deriving.SAMPLE_ROWS = 10**6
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


named_tables_are_fitted_sampled_scored_and_exported()
what_cannot_work_is_refused_before_the_charge()
a_network_trains_on_the_driver()
the_holdout_is_the_same_however_the_files_are_read()
a_retried_task_changes_neither_counts_nor_noise_nor_shards()
print("all held")
