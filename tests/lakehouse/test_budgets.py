import getpass
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import synthlake
from synthlake.config import BudgetSettings
from synthlake.errors import BudgetError, SynthlakeError, TooSmallError
from synthlake.lakehouse.budgets import StoredLedger
from synthlake.lakehouse.session import Session
from synthlake.privacy.budget import Budget
from synthlake.privacy.ledger import Ledger
from tests.support import command, people, quick_fit


def test_fits_add_up_under_a_name_until_the_cap(spark, tmp_path):
    budget = {"name": "x' OR '1'='1", "cap": 2, "ledger": str(tmp_path / "ledger")}
    StoredLedger(Session(), BudgetSettings(**budget)).record_sweep(50, 1e-9, "run")
    quick_fit(people(), epsilon=1.5, budget=budget)
    with pytest.raises(BudgetError, match=r"spent ε = 1.5 of its cap of 2"):
        quick_fit(people(), epsilon=1.5, budget=budget)
    other = StoredLedger(Session(), BudgetSettings(**budget | {"name": "other"}))
    assert other.charge(Budget(1, 1e-9), "marginals", "run").total.epsilon == 1


def test_a_fit_without_a_budget_name_stores_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("SYNTHLAKE_HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    synthlake.fit(people(), "privbayes", quiet=True)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "place", ["{}", "file://{}", "raced"], ids=["with a lock", "by Delta alone", "by name"]
)
def test_of_racing_jobs_only_those_within_the_cap_are_charged(spark, tmp_path, place):
    settings = BudgetSettings(name="race", cap=1.5, ledger=place.format(tmp_path / "ledger"))
    if place == "raced":  # in the catalog, as on Databricks
        other = BudgetSettings(name="other", ledger=str(tmp_path / "ledger"))
        StoredLedger(Session(), other).charge(Budget(1, 1e-9), "marginals", "run")
        spark.sql(f"CREATE TABLE raced USING delta LOCATION '{other.ledger}'")
        assert StoredLedger(Session(), settings).table.name

    def race(number):
        try:
            return (
                StoredLedger(Session(), settings)
                .charge(Budget(1, 1e-9), "marginals", str(number))
                .total.epsilon
            )
        except BudgetError:
            return 0

    with ThreadPoolExecutor(3) as pool:
        totals = list(pool.map(race, range(3)))
    assert (
        sum(total > 0 for total in totals) == len(StoredLedger(Session(), settings).entries()) == 2
    )


def test_a_cap_is_stored_and_only_the_budget_command_raises_it(mlflow):
    def fit(**budget):
        return quick_fit(people(), "privbayes", budget={"name": "bank"} | budget)

    fit(cap=1)
    with pytest.raises(BudgetError, match="spent ε = 1 of its cap of 1"):
        fit()
    with pytest.raises(BudgetError, match="cannot raise it to 5"):
        fit(cap=5)
    assert "allows no more fits at ε = 1" in command("budget")["Budget bank"]
    # The cap of 1 fixed the order at 35, where n fits total 0.476 + 0.524 n, and three 2.048.
    shown = command("budget --budget bank --cap 2.1")["Budget bank"].splitlines()
    assert shown[1] == "The cap of 2.1 allows 2 more fits at ε = 1."
    assert f"UTC  {getpass.getuser()}  privbayes at ε = 1 for each row, run fit-" in shown[2]
    assert shown[3].endswith("cap set to 2.1 from 1")
    fit(), fit()
    with pytest.raises(BudgetError, match=r"spent ε = 2\.05 of its cap of 2\.1"):
        fit()
    assert (
        len(
            {
                entry.filter_order
                for entry in StoredLedger(Session(), BudgetSettings(name="bank")).entries()
            }
        )
        == 1
    )
    with pytest.raises(SynthlakeError, match="Did you mean 'bank'"):
        command("budget --budget bnak")


def test_files_share_one_budget_unless_they_are_named_apart(mlflow):
    job = "synthesize --method privbayes --holdout 0 --overwrite --output ./made --source"
    people().to_pandas().to_csv("january.csv", index=False)
    people().to_pandas().to_parquet("february.parquet")
    assert (
        "All files count under the budget 'files'"
        in command(job, "january.csv", "--cap", 1)["Budget"]
    )
    with pytest.raises(BudgetError, match="'files' has spent ε = 1"):
        command(job, "february.parquet")
    assert "Budget" not in command(job, "february.parquet", "--budget", "others", "--dry-run")
    assert "Budget files" in command("budget --source february.parquet")


def test_fits_of_format_1_on_files_count_for_all_files(spark, tmp_path):
    frozen = shutil.copytree(Path(__file__).parents[1] / "formats/ledger-1", tmp_path / "frozen")
    rows = spark.read.format("delta").load(str(frozen)).replace("bank", "/data/january.csv")
    rows.write.format("delta").save(str(tmp_path / "ledger"))
    stored = StoredLedger(
        Session(), BudgetSettings(cap=2, ledger=str(tmp_path / "ledger")), "/data/may.csv"
    )
    with pytest.raises(BudgetError, match=r"'files' has spent ε = 1\.5"):
        stored.check(Budget(1, 1e-9))


def test_a_stop_on_a_noisy_count_costs_only_what_was_spent(spark, tmp_path):
    budget = {"name": "bank", "cap": 1, "ledger": str(tmp_path / "ledger")}
    with pytest.raises(TooSmallError):
        quick_fit(people(20), budget=budget)
    charged, corrected = StoredLedger(Session(), BudgetSettings(**budget)).entries()
    assert (corrected.kind, corrected.run_id) == ("correction", charged.run_id)
    assert 0 < corrected.divergence < 0.05 * charged.divergence
    assert quick_fit(people(), epsilon=0.97, budget=budget).epsilon == pytest.approx(0.97)


@pytest.mark.parametrize("cap", [None, 5.9])
def test_dp_sgd_is_charged_at_the_budgets_order_and_stays_within_a_cap(spark, tmp_path, cap):
    """At ε = 4 the fit's own order is about 10, and its little noise costs far more at 18."""
    budget = {"name": "bank", "ledger": str(tmp_path / "ledger")}
    stored = StoredLedger(Session(), BudgetSettings(**budget))
    stored.charge(Budget(2, 1e-9), "marginals", "first")
    stored.cap, ledger = cap, Ledger(Budget(4, 1e-9))
    with stored.spending(ledger, "dpgan", "second", None) as spending:
        ledger.gradient_noise("critic", 0.001, 1000)
    charged, corrected = stored.entries()[1], stored.entries()[-1]
    assert spending.account.costs[-1].divergence == corrected.divergence
    if cap:
        assert corrected.divergence <= charged.divergence
    else:
        assert corrected.divergence > 2 * charged.divergence
