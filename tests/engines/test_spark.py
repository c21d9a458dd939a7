import logging
import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyspark.logger import PySparkLogger
from pyspark.sql import functions as F

import synthlake
from synthlake.domain import domain
from synthlake.engines.spark import SparkTable
from synthlake.engines.spark_tasks import tasks_as_done
from synthlake.engines.tables import as_table, seeded_keys
from synthlake.errors import DataError
from synthlake.privacy import randomness
from tests.domain.test_real_tables import TABLES
from tests.support import SeededSource, quick_fit

BANK = synthlake.simulated_bank(6000)


def test_both_engines_fit_the_same_model(spark, monkeypatch):
    models = []
    for table in (BANK, spark.createDataFrame(pa.Table.from_pandas(BANK)).repartition(3)):
        monkeypatch.setattr(randomness, "SOURCE", SeededSource())
        models.append(quick_fit(table, "privbayes", epsilon=5, target="defaulted"))
    pd.testing.assert_frame_equal(*(model.sample(200) for model in models), check_dtype=False)


def test_t4_t13_t24_every_type_survives_delta_and_either_engine(spark, tmp_path):
    columns = {n: t[n][:3000] for t in TABLES.values() for n in t.schema.names}
    spark.createDataFrame(pa.table(columns)).write.format("delta").save(str(tmp_path / "in"))
    source = spark.read.format("delta").load(str(tmp_path / "in"))
    spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    try:
        model = quick_fit(source, "privbayes", epsilon=50)
    finally:
        spark.conf.set("spark.sql.session.timeZone", "UTC")
    model.sample_spark(spark, 501, seed=2).write.format("delta").save(str(tmp_path / "out"))
    made = spark.read.format("delta").load(str(tmp_path / "out"))
    assert made.schema == source.schema
    assert str(made.toArrow().to_pylist()) == str(model.sampler(501, 2).table().to_pylist())
    assert (
        made.where(F.hour(F.from_utc_timestamp("at", "Asia/Tokyo")).between(9, 14)).count()
        > 0.9 * made.where("at is not null").count()
    )


def test_t22_t23_chunks_are_exact_distinct_and_repeatable(spark):
    model = quick_fit(TABLES["numbers"].select(["balance", "key"]))
    frame = model.sample_spark(spark, 200_003)
    first, second = frame.toArrow(), frame.toArrow()
    assert first == second
    assert len(first) == len(first["key"].unique()) == len(first["balance"].unique()) == 200_003
    assert [model.sample_spark(spark, n).count() for n in (0, 1)] == [0, 1]


def test_a_gan_trains_through_torch_distributor(spark, monkeypatch, capsys):
    from pyspark.ml.torch.distributor import TorchDistributor

    launched, run = [], TorchDistributor.run
    monkeypatch.setattr(TorchDistributor, "run", lambda *args: launched.append(1) or run(*args))
    monkeypatch.setattr(domain, "WIDE", 2)  # and its mixtures are fitted as Spark tasks
    frame = spark.createDataFrame(pa.Table.from_pandas(BANK[["age", "balance", "defaulted"]]))
    model = quick_fit(frame, "dpgan", target="defaulted", options={"encoding": "modes"})
    assert (launched, len(model.domain.layout.with_offset)) == ([1], 2)
    assert model.sample_spark(spark, 10).count() == 10
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("on_spark", [False, True])
def test_the_holdout_takes_whole_units_and_the_same_ones_each_time(spark, on_spark):
    rows = pa.table({"who": np.arange(6000) // 6, "n": np.arange(6000)})
    keys = seeded_keys(0)
    table = as_table(spark.createDataFrame(rows) if on_spark else rows, keys).in_units(
        "who", 4, keys
    )
    train, holdout = table.split(0.3)
    seen, held = (part.local().rows.to_pandas() for part in (train, holdout))
    assert not set(seen["who"]) & set(held["who"])
    assert set(pd.concat([seen, held])["who"].value_counts()) == {4}
    assert len(held) / 4000 == pytest.approx(0.3, abs=0.05)
    assert set(holdout.local().rows["n"].to_pylist()) == set(held["n"])
    assert train.split(0.5)[1].count() / len(seen) == pytest.approx(0.5, abs=0.06)


def test_equal_rows_are_held_out_independently(spark):
    table = SparkTable.keyed(spark.range(4000).select(F.lit(1)), seeded_keys(0))
    assert table.split(0.3)[1].count() == pytest.approx(1200, abs=120)


def test_a_spark_error_does_not_quote_the_value(spark, capfd, monkeypatch):
    logged, logger = [], PySparkLogger.getLogger("DataFrameQueryContextLogger")
    logger.setLevel(logging.WARNING)  # as in a session that the user started
    monkeypatch.setattr(logger, "handle", logged.append)
    frame = (
        spark.createDataFrame([("SECRET",)], "text string")
        .repartition(2)
        .select(F.col("text").cast("int"))
    )
    frame = frame.withColumn("text", F.col("text") + F.spark_partition_id())
    with pytest.raises(DataError, match="CAST_INVALID_INPUT") as raised:
        quick_fit(frame)
    assert "SECRET" not in str(raised.value) + "".join(capfd.readouterr())
    assert logged == []


def test_a_task_that_fails_or_dies_loses_no_other(spark):
    def task(item):
        return {"die": lambda: os._exit(1), "fail": lambda: int("SECRET"), "work": lambda: 42}[
            item
        ]()

    done = dict(tasks_as_done(spark, task, {name: name for name in ("die", "fail", "work")}))
    assert (done["work"], done["fail"], "died" in done["die"]) == (42, "ValueError", True)


def test_t31_sampling_to_delta_keeps_the_rows_off_the_driver(spark, tmp_path):
    model, peaks = quick_fit(BANK[["age", "mortgage"]]), []
    for rows in (500_000, 5_000_000):
        tracemalloc.start()
        model.sample_spark(spark, rows).write.format("delta").save(str(tmp_path / str(rows)))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]
    assert spark.read.format("delta").load(str(tmp_path / "5000000")).count() == 5_000_000


def test_a_folder_without_the_jars_is_named(tmp_path):
    script = "from synthlake.lakehouse.session import Session; Session().spark"
    plain = {name: value for name, value in os.environ.items() if not name.startswith("PYSPARK")}
    done = subprocess.run(
        [sys.executable, "-c", script],
        env=plain | {"SYNTHLAKE_JARS": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert f"SetupError: {tmp_path} lacks delta-spark" in done.stderr
