"""Jobs that are cut short around the commit. Real kills are in platform/test_faults.py."""

import errno
import os
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

import synthlake
from synthlake import folders, leftovers
from synthlake.config import BudgetSettings
from synthlake.errors import SynthlakeError
from synthlake.lakehouse.budgets import StoredLedger
from synthlake.lakehouse.delta import DeltaTable
from synthlake.lakehouse.session import Session
from synthlake.progress import Progress
from synthlake.tracking import liveness
from synthlake.tracking.runs import experiment_id, start_run
from synthlake.workflows import evidence, landing
from tests.support import command, people, runs

JOB = "synthesize --source rows.csv --output ./made --method privbayes --holdout 0 --rows 20"


@pytest.fixture(autouse=True)
def rows(mlflow):
    people().to_pandas().to_csv("rows.csv", index=False)


@contextmanager
def interrupted(owner, name, after=False):
    """Ctrl-C before or after a step, which like a kill leaves the write for the next job."""
    step = getattr(owner, name)

    def stop(*arguments):
        if after:
            step(*arguments)
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(owner, name, stop)
        yield


def fits():
    return len(StoredLedger(Session(), BudgetSettings(name="files")).entries())


def assert_table_and_model_match(mlflow):
    run = mlflow.get_run(DeltaTable.at("./made", Session()).last_note())
    assert run.info.status == "FINISHED"
    assert run.data.tags["model_digest"] == synthlake.load("made_model").digest
    assert set(os.listdir()) - {".made.lock"} == {"home", "made", "made_model", "rows.csv"}


@pytest.mark.floor
def test_a_rerun_completes_a_write_that_was_committed_and_spends_nothing(mlflow):
    job = f"{JOB} --register-as completed"
    with interrupted(DeltaTable, "publish_locked", after=True):
        command(job)
    assert not Path("made_model").exists()
    assert "Nothing more was spent" in command(job)["Recovered"]
    assert_table_and_model_match(mlflow)
    assert (fits(), len(mlflow.search_model_versions(filter_string="name = 'completed'"))) == (1, 1)
    with pytest.raises(SynthlakeError, match="already exists"):
        command(job)


def test_a_new_table_is_never_used_with_the_old_model(mlflow):
    command(JOB)
    old = synthlake.load("made_model").digest
    with interrupted(DeltaTable, "publish_locked", after=True):
        command(JOB, "--overwrite")
    command("export --table ./made --folder home/leaving")
    assert old != synthlake.load("made_model").digest == synthlake.load("home/leaving/model").digest
    assert_table_and_model_match(mlflow)


def test_a_rerun_undoes_a_write_that_was_not_committed(mlflow):
    with interrupted(DeltaTable, "publish_locked"):
        command(JOB)
    command(JOB)
    second, first = runs(mlflow)
    models = mlflow.search_logged_models([first.info.experiment_id], output_format="list")
    assert [model.source_run_id for model in models] == [second.info.run_id]
    assert (first.info.status, fits()) == ("KILLED", 2)
    assert_table_and_model_match(mlflow)


def test_a_full_disk_is_named_and_leaves_neither_table_nor_model(mlflow, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(evidence.Evidence, "log", full)
    with pytest.raises(SynthlakeError, match="The disk is full"):
        command(JOB)
    assert set(os.listdir()) - {".made.lock"} == {"home", "rows.csv"}
    assert not mlflow.search_logged_models([experiment_id(None)], output_format="list")


def test_a_failure_of_exact_scoring_neither_stops_a_release_nor_shows(mlflow, monkeypatch):
    monkeypatch.setattr(evidence, "evaluate", lambda *_: int("SECRET"))
    summary = command(JOB, "--holdout", 0.3)
    assert summary["Scores"].startswith("The exact ones stay inside")
    why = f"{runs(mlflow)[0].info.artifact_uri}/inside/why-no-report.txt"
    assert mlflow.artifacts.load_text(why) == "ValueError"


def test_only_a_dead_jobs_run_is_closed_and_its_staged_rows_go(mlflow, tmp_path):
    def elsewhere(process, silent_for):
        (tmp_path / f"synthlake-rows-{process * 32}").mkdir()
        output = DeltaTable.at(str(tmp_path / "made"), Session())
        tags = landing.Landing(output, None, None, str(tmp_path), "job").tags | {
            liveness.HOST: "another",
            liveness.LOCK: "its own",
            liveness.PROCESS: process * 16,
            liveness.HEARTBEAT: time.time() - silent_for,
        }
        return mlflow.MlflowClient().create_run(experiment_id(None), tags=tags).info.run_id

    dead, busy = elsewhere("a", 3600), elsewhere("b", 30)
    foreign = mlflow.MlflowClient().create_run(experiment_id(None)).info.run_id
    with start_run("here", experiment_id(None)) as own:
        landing.recover(Session(), None, Progress(quiet=True))
        found = [mlflow.get_run(each).info.status for each in (dead, busy, foreign, own.id)]
    assert found == ["KILLED", "RUNNING", "RUNNING", "RUNNING"]
    assert [path.name for path in tmp_path.glob("synthlake-*")] == [f"synthlake-rows-{'b' * 32}"]


def test_a_folder_that_cannot_be_replaced_keeps_what_it_had(tmp_path, monkeypatch):
    def rename(source, target, rename=os.rename):
        if Path(source).name == "new":
            raise KeyboardInterrupt
        rename(source, target)

    Path("kept").mkdir(), Path("kept/old").touch()
    monkeypatch.setattr(os, "rename", rename)
    with pytest.raises(KeyboardInterrupt), folders.whole_folder(Path("kept")):
        leftovers.remove_abandoned(tmp_path)
    assert (os.listdir("kept"), list(tmp_path.glob("synthlake-*"))) == (["old"], [])


@pytest.mark.parametrize("dry_run", [[], ["--dry-run"]], ids=["run", "dry run"])
@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--model /proc/model", "Cannot write /proc/model"),
        ("--model rows.csv/model", "Cannot write"),
        ("--output /proc/made", "Cannot write /proc/made"),
        ("--ledger /proc/ledger", "Cannot write /proc/ledger"),
        ("--ledger ./made", "replace the ledger"),
        (f"--rows {10**30}", "less than or equal to 10000000000"),
        ("--register-as a/b", "Cannot register a model as 'a/b'"),
        ("--config declared.yml", "does not fit 'age'"),
    ],
)
def test_what_would_fail_later_is_refused_before_the_charge(mlflow, flags, cause, dry_run):
    Path("declared.yml").write_text("declare: {age: {type: integer, bounds: [young, old]}}")
    with pytest.raises(SynthlakeError, match=cause):
        command(f"{JOB} {flags}", *dry_run)
    assert (sorted(os.listdir()), runs(mlflow)) == (["declared.yml", "rows.csv"], [])
