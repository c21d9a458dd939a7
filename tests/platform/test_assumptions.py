"""Where Databricks or a real cluster differs from local Spark, by their docs and source."""

import errno
import os
import pickle
import shutil
from datetime import timedelta
from unittest import mock

import numpy as np
import pytest
from pyspark.errors import AnalysisException

import synthlake
from synthlake.config import BudgetSettings, CsvSettings, TrainingSettings
from synthlake.engines import distributor, shards
from synthlake.engines import spark as spark_engine
from synthlake.engines.engine import Launch
from synthlake.engines.tables import as_table, seeded_keys
from synthlake.errors import ConfigError, SetupError
from synthlake.lakehouse.budgets import StoredLedger
from synthlake.lakehouse.delta import DeltaTable
from synthlake.lakehouse.session import Session
from synthlake.lakehouse.sources import open_source
from synthlake.tracking import runs as tracking_runs
from synthlake.tracking.runs import experiment_id
from tests.support import command, people, quick_fit, runs


@pytest.mark.parametrize(
    "flags",
    [
        "--source /mnt/lake/customers --output a.b",
        "--source {customers} --output a.b",
        "--source rows.parquet --output a.b",
        "--source rows.csv --output ./made",
        "--source rows.csv --output a.b --ledger ./ledger",
    ],
)
def test_on_databricks_a_path_that_spark_would_seek_on_dbfs_is_refused(
    mlflow, customers, monkeypatch, flags
):
    rows = people(50).to_pandas()
    rows.to_csv("rows.csv", index=False), rows.to_parquet("rows.parquet")
    monkeypatch.setenv("DATABRICKS_RUNTIME_VERSION", "17.3")
    with pytest.raises(ConfigError, match="under /Volumes"):
        command(f"synthesize --cap 4 {flags.format(customers=customers)}")
    assert (sorted(os.listdir()), runs(mlflow)) == (["rows.csv", "rows.parquet"], [])


def test_a_table_that_refuses_time_travel_is_read_once_under_its_own_id(
    spark, tmp_path, monkeypatch
):
    table, read = DeltaTable.at(str(tmp_path / "masked"), Session()), DeltaTable.read
    table.write(spark.range(10), "append", "test")

    def masked(self, version=None):
        if version is not None:
            raise AnalysisException("[COLUMN_MASKS_FEATURE_NOT_SUPPORTED.TIME_TRAVEL]")
        return read(self)

    monkeypatch.setattr(DeltaTable, "read", masked)
    source = open_source(Session(), str(table), CsvSettings(), seeded_keys(0))
    table.write(spark.range(5), "append", "test")
    assert (source.table.count(), source.id) == (10, table.describe("DETAIL")["id"])


@pytest.mark.parametrize(
    ("conf", "training", "cause"),
    [
        ({"spark.master": "spark://cluster"}, {}, "name a `staging` folder"),
        ({"spark.task.resource.gpu.amount": "0.25"}, {}, "amount to 1"),
        ({"spark.task.resource.gpu.amount": "2"}, {}, "amount to 1"),
        ({"spark.task.resource.gpu.amount": "1"}, {}, "have 0 GPUs"),
        ({"spark.ssl.enabled": "true"}, {}, "ignoreSsl"),
        ({}, {"processes": 1000}, "start at once"),
        ({}, {"staging": os.path.join(os.devnull, "staging")}, "Cannot stage"),
    ],
)
def test_a_launch_that_would_fail_is_refused_before_the_charge(
    spark, tmp_path, monkeypatch, conf, training, cause
):
    kind, get = type(spark.conf), type(spark.conf).get
    monkeypatch.setattr(kind, "get", lambda own, key, *rest: conf.get(key) or get(own, key, *rest))
    budget = {"name": "bank", "ledger": str(tmp_path / "ledger")}
    with pytest.raises(synthlake.SynthlakeError, match=cause):
        quick_fit(
            spark.range(9000), "dpgan", training=training | {"on_workers": True}, budget=budget
        )
    assert StoredLedger(Session(), BudgetSettings(**budget)).entries() == []


def test_a_workers_reports_reach_the_driver_and_its_errors_reach_no_log(spark, capfd):
    def loop(run):
        run.reporter.say("halfway")
        raise ValueError("".join(reversed("TERCES")))

    class Heard(list):
        say = list.append

    domain, heard = quick_fit(people(), "privbayes").domain, Heard()
    launch = Launch(loop, domain.layout, 0, TrainingSettings(on_workers=True))
    with pytest.raises(SetupError, match="ValueError") as raised:
        as_table(spark.createDataFrame(people(50)), seeded_keys(0)).launch(
            launch, domain.encode, heard
        )
    assert heard == ["halfway"]
    assert capfd.readouterr() == ("", "")
    assert "SECRET" not in str(raised.value.__context__)


def test_large_counts_reach_the_driver_in_parts_and_still_add_up(spark, monkeypatch):
    def count(batch):
        return np.bincount(batch.column(0).to_numpy() % 7, minlength=7)

    size = len(pickle.dumps(np.zeros(7, int)))
    monkeypatch.setattr(spark_engine, "RESULT_BYTES", size * spark_engine.MAX_TASKS // 3)
    monkeypatch.setattr(spark_engine.SparkTable, "_run", None)  # which would collect all at once
    table = as_table(spark.range(0, 700, 1, 5), seeded_keys(0))
    assert table.total(count).tolist() == [100] * 7


def test_a_model_is_saved_where_folders_cannot_be_renamed(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    model = quick_fit(people(), "privbayes")
    monkeypatch.setattr(os, "rename", refuse)
    model.save(tmp_path / "model")
    assert os.listdir(tmp_path) == ["model"]
    assert synthlake.load(tmp_path / "model").digest == model.digest
    monkeypatch.setattr(shutil, "copyfile", refuse)
    with pytest.raises(synthlake.SynthlakeError, match="Cannot write"):
        model.save(tmp_path / "other")
    assert os.listdir(tmp_path) == ["model"]


def test_runs_go_to_the_experiment_that_a_notebook_has_set(mlflow, monkeypatch):
    monkeypatch.setattr(mlflow.tracking.fluent, "_active_experiment_id", None)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", "")  # so that both are put back
    chosen = mlflow.set_experiment("chosen in a notebook").experiment_id
    assert experiment_id(None) == chosen != experiment_id("named in the settings")


def test_the_default_experiment_is_not_where_a_git_folder_of_this_project_goes(spark, monkeypatch):
    monkeypatch.setenv("DATABRICKS_RUNTIME_VERSION", "18.1")
    user = spark.sql("SELECT current_user()").first()[0]
    monkeypatch.delenv("MLFLOW_EXPERIMENT_ID", raising=False)
    assert tracking_runs.chosen_experiment(None, Session(spark)) == f"/Users/{user}/synthlake-runs"


def test_idle_processes_wait_for_the_first_far_longer_than_nccl_would(monkeypatch):
    from torch import distributed

    monkeypatch.setenv("RANK", "1"), monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("LOCAL_RANK", "0")
    monkeypatch.setattr(shards, "take", list)
    monkeypatch.setattr(distributed, "init_process_group", start := mock.Mock())
    monkeypatch.setattr(distributed, "broadcast_object_list", mock.Mock())
    distributor._train(mock.Mock(), [])
    assert start.call_args.kwargs["timeout"] >= timedelta(days=1)
