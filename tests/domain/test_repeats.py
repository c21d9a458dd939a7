"""A table with several rows to a customer must not pass for protecting customers."""

import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import synthlake
from synthlake.config import CsvSettings, FitSettings
from synthlake.discovery import repeats
from synthlake.discovery.keys import Hint
from synthlake.engines import local
from synthlake.engines.tables import as_table, seeded_keys
from synthlake.errors import ConfigError
from synthlake.lakehouse.session import Session
from synthlake.lakehouse.sources import open_source
from synthlake.model.fitting import Fitting
from synthlake.model.plan import Plan
from synthlake.report.pages import statement
from synthlake.workflows.units import with_types
from tests.support import quick_fit

ROWS = 20_000
OWNERS = np.random.default_rng(0).permutation(np.arange(1, 1001).repeat(20))


def check(table, **settings):
    """The check alone, at the default ε. Returns the ledger."""
    plan = Plan.of(FitSettings(**settings))
    ledger = plan.ledger()
    source = as_table(table, seeded_keys(0))
    Fitting(plan, source, ledger, source).with_unit_checked()
    return ledger


def payments(name, ids):
    rng = np.random.default_rng(1)
    amounts = rng.lognormal(6, 1, len(ids)).round()
    return pa.table({"kind": rng.choice(["in", "out"], len(ids)), "paid": amounts, name: ids})


SPELLINGS = {
    "integer": lambda n: int(n),
    "float": lambda n: None if n % 50 == 0 else float(900_000 + n),
    "decimal": lambda n: Decimal(int(n)).quantize(Decimal("0.01")),
    "sparse": lambda n: int(n) * 7,
    "hashed": lambda n: int(n) * 0x9E3779B97F4A7C15 % 2**64 - 2**63,
    "digits": "{:07}".format,
    "code": "C{:05}".format,
    "uuid": lambda n: str(uuid.uuid5(uuid.NAMESPACE_OID, str(n))),
    "bytes": lambda n: uuid.uuid5(uuid.NAMESPACE_OID, str(n)).bytes,
    "email": "a{}@bank.example".format,
    "phone": "090-{:04}-1234".format,
}


@pytest.mark.parametrize("name", ["cif", "party_ref", "holder", "x"])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_twenty_rows_a_customer_stop_the_fit_under_any_name_and_type(name, spelling):
    with pytest.raises(ConfigError, match=rf"'{name}' repeat.*`unit`"):
        check(payments(name, list(map(SPELLINGS[spelling], OWNERS))))


@pytest.mark.parametrize("name", ["cif", "x"])
@pytest.mark.parametrize("spelling", ["integer", "float", "code"])
def test_an_id_that_does_not_repeat_passes(name, spelling):
    assert check(payments(name, list(map(SPELLINGS[spelling], range(ROWS))))).accountant.spent > 0


def test_customers_of_uneven_activity_are_found_among_many_columns():
    rng = np.random.default_rng(2)
    others = {f"v{n}": rng.gamma(2, 10 * n + 1, ROWS).astype(int) for n in range(150)}
    ids = np.arange(1, ROWS).repeat(rng.geometric(0.15, ROWS - 1))[:ROWS]
    wide = check(pa.table(others))
    assert wide.accountant.spent < 0.01 * wide.total  # no more than for a narrow table
    with pytest.raises(ConfigError, match="'x' repeat"):
        check(pa.table(others | {"x": ids}))


@pytest.mark.parametrize(
    "hidden",
    [{"columns": ["kind", "paid"]}]
    + [{"declare": {"customer_id": {"role": role}}} for role in ("drop", "learn")],
)
def test_hiding_the_id_does_not_hide_the_customers(hidden):
    with pytest.raises(ConfigError, match="'customer_id' repeat"):
        synthlake.fit(payments("customer_id", OWNERS).to_pandas(), quiet=True, **hidden)


def shared_values():
    rng = np.random.default_rng(3)
    days = pd.Timestamp("2015-01-01") + pd.to_timedelta(rng.integers(0, 2000, ROWS), "D")
    words = ["".join(rng.choice(list("abcdefgh"), 7)) for _ in range(3000)]
    return {
        "branch_code": [f"B{n:04}" for n in OWNERS],
        "BranchID": OWNERS,
        "支店コード": OWNERS,
        "zip": 90_000 + 7 * OWNERS,
        "few codes": [f"B{n % 150:03}" for n in OWNERS],
        "few numbers": 101 + 3 * (OWNERS % 150),
        "work": [f"senior {words[n % 3000]}" for n in rng.zipf(1.2, ROWS)],
        "skewed": rng.lognormal(6, 1, ROWS).astype(int),
        "bell": rng.normal(3000, 300, ROWS).astype(int),
        "flat": rng.integers(0, 1000, ROWS),
        "round": 1000 * rng.integers(20, 900, ROWS),
        "cents": rng.integers(0, 1000, ROWS) + 0.25,
        "mostly zero": np.where(rng.random(ROWS) < 0.9, 0, 7 * OWNERS),
        "packed": days.strftime("%Y%m%d").astype(int),
        "written": days.strftime("%d-%b-%Y"),
        "iso": days.strftime("%Y-%m-%d"),
        "phone_number": [f"090{n:08}" if n % 2 else "unknown" for n in range(ROWS)],
        "account_no": np.where(OWNERS < 500, 0, np.arange(ROWS)),
        "phone": rng.choice(["yes", "no"], ROWS),
    }


@pytest.mark.parametrize(("name", "values"), shared_values().items(), ids=shared_values())
def test_what_many_people_share_is_not_taken_for_a_customer(name, values):
    ledger = check(payments(name, np.asarray(values).tolist()))
    assert 0 < ledger.accountant.spent < 0.01 * ledger.total


def test_a_named_unit_or_a_method_without_epsilon_skips_the_check():
    table = payments("cif", OWNERS)
    assert check(table, unit="row").accountant.spent == 0
    assert check(table, unit="cif", max_rows_per_unit=3).accountant.spent == 0
    assert check(table, method="tvae") is None


@pytest.mark.parametrize("stride", [1, 3])
@pytest.mark.parametrize("hint", Hint)
def test_one_row_moves_a_margin_by_one_at_most(hint, stride, monkeypatch):
    """With the least sizes lowered, so that each test is in turn the one that decides."""
    monkeypatch.setattr(repeats, "FEWEST_VALUES", 2)
    monkeypatch.setattr(repeats, "EARLY_ROWS", 6)
    rng, moves = np.random.default_rng(4), set()

    def margin(values):
        table = as_table(pa.table({"x": pa.array(values, pa.string())}), seeded_keys(0))
        return repeats.margins(table, {"x": hint}, stride)[0]

    for spell in ["{}", "C{}", "7770{:02}"] * 6:
        pool = [spell.format(n) for n in range(1, 30)]
        counts = [rng.geometric(0.2, 29) - 1, rng.integers(4, 6, 29)][rng.integers(2)]
        values = np.repeat(pool, counts).tolist()
        before = margin(values)
        moves |= {margin([*values, row]) - before for row in [*rng.choice(pool, 8), None, "?"]}
    assert moves == {-1, 0, 1} or moves == {0, 1}


def test_a_large_table_is_judged_from_a_bounded_part_of_its_values(monkeypatch):
    monkeypatch.setattr(repeats, "FOLLOWED_ROWS", 20_000)
    monkeypatch.setattr(local, "BATCH_ROWS", 50_000)
    sizes, add = [], repeats.Tally.__add__
    monkeypatch.setattr(
        repeats.Tally, "__add__", lambda a, b: sizes.append(len(a.keys) + len(b.keys)) or add(a, b)
    )
    order = np.random.default_rng(5).permutation(200_000)
    with pytest.raises(ConfigError, match="'x' repeat"):
        check(pa.table({"id": order, "x": order // 20}))
    assert 15_000 < max(sizes) < 25_000


def test_spark_finds_the_same_margins(spark):
    frame = pd.DataFrame({kind: list(map(SPELLINGS[kind], OWNERS)) for kind in ("float", "code")})
    frame["x"] = OWNERS
    on_spark = spark.createDataFrame(frame).repartition(3)
    hints = dict.fromkeys(frame, Hint.NONE)
    here, there = (
        repeats.margins(as_table(table, seeded_keys(0)), hints, 2) for table in (frame, on_spark)
    )
    assert here.tolist() == there.tolist()
    with pytest.raises(ConfigError, match="'code' repeat"):
        synthlake.fit(on_spark.drop("float", "x").selectExpr("code", "1 as v"), columns=["v"])


def typed(path, condition=None, **settings):
    plan = Plan.of(FitSettings(**settings))
    source = open_source(Session(), str(path), CsvSettings(), plan.keys(), condition)
    return with_types(source, Fitting.of(plan, source.table, typed=source.typed)).table


@pytest.fixture
def monthly(tmp_path):
    ids = np.arange(900_001, 904_001).repeat(5)
    spelt = [["{}", " {}", "{}.0", "+{}", "0{}"][n % 5].format(id) for n, id in enumerate(ids)]
    table = pd.DataFrame({"x": spelt, "month": np.arange(ROWS) % 5, "paid": np.arange(ROWS) / 8})
    table.to_csv(tmp_path / "monthly.csv", index=False)
    return tmp_path / "monthly.csv"


def test_an_id_in_a_text_file_is_one_id_however_it_is_spelt(monthly):
    with pytest.raises(ConfigError, match="'x' repeat"):
        typed(monthly, columns=["month", "paid"])


def test_only_the_rows_that_pass_a_text_files_filter_count(monthly, spark):
    table = typed(monthly, "month = 2", columns=["month", "paid"])
    assert (table.count(), table.schema.names) == (4000, ["month", "paid"])
    with pytest.raises(ConfigError, match="'x' repeat"):
        typed(monthly, "month > 0", columns=["month", "paid"])


@pytest.mark.parametrize("unit", [None, "row"])
def test_with_no_customer_column_the_statement_says_that_rows_are_protected(unit):
    table = payments("cif", np.arange(ROWS))
    model = quick_fit(table, "privbayes", unit=unit)
    assert "Rows are protected, not customers" in model.guarantee
    assert "Rows are protected, not customers" in statement(model)
    named = quick_fit(table, "privbayes", unit="cif", max_rows_per_unit=1)
    assert "not customers" not in statement(named)


def test_the_loan_book_fits_with_no_flag(data):
    model = quick_fit(pd.read_csv(data / "loan-book.csv.gz"), target="loan_status")
    assert model.epsilon <= 1
    assert model.domain.replaced == {}


HEADLESS = {"header": None, "skipinitialspace": True}


@pytest.mark.parametrize(
    ("file", "how"),
    [
        ("bank-full.csv.gz", {"sep": ";"}),
        ("bank-full.csv.gz", {"sep": ";", "header": None, "skiprows": 1}),
        ("adult.data.gz", HEADLESS),
        ("census-income.test.gz", HEADLESS),
        ("default-credit-card.csv.gz", {}),
        ("covtype-sample.csv.gz", {}),
        ("compas-two-years.csv.gz", {}),
        ("berka-client.csv.gz", {"sep": ";"}),
        ("baseball-players.csv.gz", {}),
    ],
)
def test_public_tables_of_one_row_a_person_pass(data, file, how):
    ledger = check(pd.read_csv(data / file, **how))
    assert 0 < ledger.accountant.spent < 0.022 * ledger.total


@pytest.mark.parametrize(
    ("file", "separator", "key"),
    [
        ("berka-trans-first-14-months.csv.gz", ";", "account_id"),
        ("berka-trans-first-11-per-account.csv.gz", ",", "account_id"),
        ("berka-trans-before-loan.csv.gz", ";", "account_id"),
        ("cdnow-purchases.csv.gz", ",", "users_id"),
        ("baseball-batting.csv.gz", ",", "players_id"),
    ],
)
def test_public_histories_stop_even_with_their_key_renamed(data, file, separator, key):
    table = pd.read_csv(data / file, sep=separator)
    with pytest.raises(ConfigError, match=f"'{key}' repeat"):
        check(table)
    with pytest.raises(ConfigError, match="'x' repeat"):
        check(table.drop(columns="account", errors="ignore").rename(columns={key: "x"}))
