from pathlib import Path

import pyarrow as pa
import pytest

import synthlake
from synthlake.config import BudgetSettings
from synthlake.errors import SynthlakeError
from synthlake.lakehouse.budgets import StoredLedger
from synthlake.lakehouse.delta import DeltaTable
from synthlake.lakehouse.session import Session
from synthlake.privacy.budget import Budget
from tests.support import command, optimize, runs

COLUMNS = ["age", "job", "credit_score", "mortgage"]
SWEEP = """
source: bank.csv
output: ./results
report: sweep.html
target: mortgage
repeats: 2
budget: {name: bank, cap: 1}
grids:
  - {method: privbayes, values: [%s]}
"""


def test_a_sweep_keeps_what_worked_and_redoes_only_the_rest(mlflow):
    synthlake.simulated_bank(2500)[COLUMNS].to_csv("bank.csv", index=False)
    Path("sweep.yml").write_text(SWEEP % "0.05, 8")
    with pytest.raises(SynthlakeError, match=r"2 of 4 fits failed.*too small"):
        command("sweep --config sweep.yml")
    assert (
        DeltaTable.at("./results", Session()).read().where("auc > 0.6 and error is null").count()
        == 2
    )

    Path("sweep.yml").write_text(SWEEP % "2, 8")
    summary = command("sweep --config sweep.yml")
    assert summary["Fits"] == "2 made, 2 already done"
    assert "spends privacy" in summary["Privacy"]
    assert "spends privacy" in Path("sweep.html").read_text()
    (parent,) = [run for run in runs(mlflow) if "mlflow.parentRunId" not in run.data.tags]
    children = [
        run for run in runs(mlflow) if run.data.tags.get("mlflow.parentRunId") == parent.info.run_id
    ]
    assert sorted(run.info.status for run in children) == ["FAILED"] * 2 + ["FINISHED"] * 4
    assert all(
        {"epsilon", "auc", "auc_real", "identifiability"} <= set(run.data.metrics)
        for run in children
        if run.info.status == "FINISHED"
    )
    ledger = StoredLedger(Session(), BudgetSettings(name="bank", cap=1))
    assert {entry.kind for entry in ledger.entries()} == {"sweep"}
    assert ledger.charge(Budget(1, 1e-9), "marginals", "run").total.epsilon == 1


def test_a_sweep_resumes_after_an_optimize_but_not_after_new_rows(mlflow, catalog):
    rows = catalog.createDataFrame(pa.Table.from_pandas(synthlake.simulated_bank(2500)[COLUMNS]))
    rows.write.format("delta").saveAsTable("lake.bank")
    Path("sweep.yml").write_text(SWEEP % "8")
    line = "sweep --config sweep.yml --source lake.bank --output lake.results --repeats 1"
    assert command(line)["Fits"] == "1 made, 0 already done"
    optimize(catalog, "lake.bank"), optimize(catalog, "lake.results")
    assert command(line)["Fits"] == "0 made, 1 already done"
    rows.limit(1).write.format("delta").mode("append").saveAsTable("lake.bank")
    with pytest.raises(SynthlakeError, match="--overwrite"):  # the results are of other rows
        command(line)


def test_evaluate_takes_any_mix_of_files(mlflow):
    train, test = (synthlake.simulated_bank(800, seed)[COLUMNS] for seed in range(2))
    train.to_csv("train.csv", index=False)
    test.to_csv("test.csv", sep="\t", index=False)
    train[COLUMNS[::-1]].to_parquet("copy.parquet")
    summary = command(
        "evaluate --train train.csv --test test.csv --synthetic "
        "copy.parquet --target mortgage --report r.html"
    )
    assert "FAILS on exact_copies" in summary["Scores"]
    assert runs(mlflow)[0].data.metrics["exact_copies"] == 1
    assert "The risk check fails" in Path("r.html").read_text()


def test_the_benchmark_prints_the_papers_table_and_resumes(mlflow):
    line = "benchmark --datasets ring --max-rows 2000 --methods identity clbn"
    assert "(-1.7)" in command(line)["L_test"]
    assert command(line, "privbn")["Fits"].startswith("1 made, 2 already done")


def test_the_benchmark_takes_any_table_and_ablates_on_it(mlflow):
    synthlake.simulated_bank(600)[COLUMNS].to_csv("bank.csv", index=False)
    Path("short.yml").write_text('options: {"ctgan:paper": {steps: 5}}')
    summary = command(
        "benchmark --config short.yml --source bank.csv --target mortgage "
        "--methods identity ctgan:paper ctgan:minmax"
    )
    assert "(f1)" in summary["Real"]
    assert "(-25.7)" in summary["Ablations"]
