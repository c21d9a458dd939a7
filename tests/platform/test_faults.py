"""Jobs in processes of their own, which die or race. Retried tasks are in on_connect.py."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import synthlake
from synthlake.config import BudgetSettings
from synthlake.engines import shards
from synthlake.errors import SetupError
from synthlake.lakehouse.budgets import StoredLedger
from synthlake.lakehouse.delta import DeltaTable
from synthlake.lakehouse.session import Session
from synthlake.model import fitting
from tests.support import command, python, quick_fit, runs

JOB = "synthesize --epsilon 4 --holdout 0 --budget bank --staging staging --source"


def charged():
    return [
        entry.epsilon
        for entry in StoredLedger(Session(), BudgetSettings(name="bank")).entries()
        if entry.kind == "fit"
    ]


def kill_when(watched):
    """Each process, with its JVM, as soon as its sign shows."""
    deadline = time.monotonic() + 300
    try:
        while watched and time.monotonic() < deadline:
            for process, sign in list(watched.items()):
                assert process.poll() is None, process.stdout.read()
                if any(Path().glob(sign)):
                    os.killpg(process.pid, signal.SIGKILL)
                    process.wait()
                    del watched[process]
            time.sleep(0.05)
        assert not watched
    finally:
        for process in watched:
            os.killpg(process.pid, signal.SIGKILL)


def test_two_jobs_killed_in_training_and_in_the_write_leave_only_their_charges(mlflow, customers):
    training = f"{JOB} {customers} --output ./trained --method dpgan --option".split()
    writing = f"{JOB} {customers} --output ./written --method privbayes --rows".split()
    kill_when(
        {
            python("-m", "synthlake", *training, "steps=1000000"): "staging/*/*",
            python("-m", "synthlake", *writing, 10**8): "written/part-*",
        }
    )
    assert not any(DeltaTable.at(name, Session()).exists() for name in ("./trained", "./written"))
    assert (list(Path().glob("*_model")), charged()) == ([], [4, 4])

    command(" ".join(writing).replace("--staging staging", ""), 500)
    assert os.listdir("staging") == []  # though that job stages nothing, and names no such folder
    command(" ".join(training), "steps=5")
    assert DeltaTable.at("./written", Session()).read().count() == 500
    assert DeltaTable.at("./trained", Session()).exists()
    assert (os.listdir("staging"), charged()) == ([], [4] * 4)
    assert not [*Path().glob("synthlake-*"), *Path().glob("spark-warehouse")]
    assert len(list(Path().glob("written/part-*"))) == len(
        DeltaTable.at("./written", Session()).read().inputFiles()
    )
    assert sorted(run.info.status for run in runs(mlflow)) == ["FINISHED"] * 2 + ["KILLED"] * 2


def test_ctrl_c_ends_a_wait_for_spark_at_once_though_polars_is_loaded():
    script = """
import os, signal, socket, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
import polars
from synthlake.engines.spark_frames import hidden_errors
ours, sparks = socket.socketpair()
with hidden_errors():
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
    ours.recv(1)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert b"KeyboardInterrupt" in done.stderr


def test_of_two_jobs_with_one_output_the_later_fails_and_spoils_nothing(
    mlflow, customers, monkeypatch
):
    line, fit = f"{JOB} {customers} --output ./made --method privbayes --rows", fitting.fit

    def overtaken(*arguments):
        monkeypatch.setattr(fitting, "fit", fit)
        command(line, 11)
        first.append(synthlake.load("made_model").digest)
        return fit(*arguments)

    first = []
    monkeypatch.setattr(fitting, "fit", overtaken)
    with pytest.raises(synthlake.SynthlakeError, match="already exists"):
        command(line, 22)
    assert DeltaTable.at("./made", Session()).read().count() == 11
    assert ([synthlake.load("made_model").digest], charged()) == (first, [4, 4])


def test_staged_rows_go_when_training_fails(spark, customers, tmp_path, monkeypatch):
    seen, write = tmp_path / "seen", shards.write

    def lost(folder, *rest):
        seen.touch()
        return [*(path.with_name("lost") for path in write(folder, *rest))]

    monkeypatch.setattr(shards, "write", lost)
    with pytest.raises(SetupError, match="FileNotFoundError"):
        quick_fit(
            DeltaTable.at(customers, Session()).read(), "dpgan", training={"staging": str(tmp_path)}
        )
    assert os.listdir(tmp_path) == ["seen"]


def test_another_jobs_staged_rows_are_left_alone_while_it_runs(tmp_path):
    with shards.staging_folder(str(tmp_path)) as running, shards.staging_folder(str(tmp_path)):
        assert running.exists()
    assert not os.listdir(tmp_path)
