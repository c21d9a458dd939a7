"""Tables as users bring them. Shares and medians are judged for the two recommended methods;
everything structural is judged for every method."""

import datetime as dt
import subprocess
import sys
from decimal import Decimal
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import synthlake
from synthlake.errors import ConfigError, DataError, TooSmallError
from tests.support import ALL, PRIVATE, people, quick_fit, rows_of

N = 20_000
MARKERS = [2_932_896, -719_162]  # 9999-12-31 and 0001-01-01
OUTLIER = 9_876_543_210.0


def build():
    rng = np.random.default_rng(1)

    def some(share):
        return rng.random(N) < share

    def decimals(ticks, precision, scale):
        return pa.array(
            [Decimal(int(t)).scaleb(-scale) for t in ticks], pa.decimal128(precision, scale)
        )

    loan, fraud, kind = some(0.4), some(0.005), rng.random(N)
    days = rng.integers(16436, 20089, N)
    seconds = (19_700 + rng.integers(30, size=N)) * 86_400 + rng.integers(6 * 3600, size=N)
    return {
        "missing": people(
            income=pa.array(rng.lognormal(10, 1, N), mask=some(0.3)),
            region=rng.choice(list("abc"), N),
            has_loan=loan,
            loan_amt=pa.array(rng.lognormal(9, 1, N), mask=~loan),
            loan_rate=pa.array(rng.uniform(1, 9, N), mask=~loan),
            no_double=pa.nulls(N, pa.float64()),
            no_text=pa.nulls(N, pa.string()),
            no_date=pa.nulls(N, pa.date32()),
            currency=["JPY"] * N,
            seven=[7] * N,
            ratio=pa.array(np.where(kind < 0.1, np.nan, rng.random(N)), mask=kind > 0.9),
            word=rng.choice(np.array(["NA", "None", "nan", "", None]), N).tolist(),
        ),
        "numbers": people(
            fee=np.where(some(0.85), 0, rng.lognormal(3, 1, N)),
            balance=np.r_[rng.lognormal(10, 2, N - 1), OUTLIER],
            days=np.select([kind < 0.7, kind < 0.8], [999, -1], rng.integers(1, 31, N)),
            money=decimals(rng.lognormal(12, 2, N), 18, 2),
            rate=decimals(rng.integers(90_000, 100_000, N), 5, 4),
            fraction=decimals(rng.integers(10**18, size=N), 38, 18),
            cents=rng.lognormal(3, 1, N).round(2),
            tiny=pa.array(rng.integers(128, size=N).astype("int8"), mask=some(0.1)),
            flag=pa.array(some(0.2), mask=some(0.1)),
            key=2**62 + np.arange(N),
            big=pa.array(2**53 + some(0.5), mask=some(0.3)),
        ),
        "dates": people(
            closed_on=pa.array(
                np.select([kind < 0.6, kind < 0.65], MARKERS, days).astype("int32"), pa.date32()
            ),
            at=pa.array(seconds * 10**6, pa.timestamp("us", "Asia/Tokyo"), mask=some(0.2)),
            clock=pa.array((seconds + 9 * 3600) * 10**6, pa.timestamp("us")),
            branch=rng.choice(["001", "010", "0010", "10"], N),
            job=[*rng.choice(list("vwxyz"), N - 1), "ONLY_ONE"],
        ),
        "rare": people(fraud=fraud, amount=rng.lognormal(4, 0.5, N) * np.where(fraud, 5, 1)),
    }


TABLES = build()
JUDGED = ["autoregressive", "marginals"]


@cache
def fitted(name, method):
    fit = synthlake.fit if method in JUDGED else quick_fit
    quiet = {"quiet": True} if method in JUDGED else {}
    return fit(TABLES[name], method, target="fraud" if name == "rare" else None, **quiet)


@cache
def made(name, method):
    return rows_of(fitted(name, method), N, TABLES[name])


def share(mask):
    return pc.sum(mask.cast("int8")).as_py() / N


def numbers(column):
    return column.drop_null().cast(pa.float64()).to_numpy()


@pytest.mark.parametrize("method", ALL)
class TestStructure:
    @pytest.mark.parametrize("name", TABLES)
    def test_the_schema_comes_back(self, method, name):
        assert made(name, method).schema == TABLES[name].schema
        made(name, method).validate(full=True)

    def test_t1_t3_nulls_and_constants(self, method):
        rows = made("missing", method)
        assert rows["region"].null_count == 0
        assert [rows[name].null_count for name in ("no_double", "no_text", "no_date")] == [N] * 3
        assert (rows["currency"].unique().to_pylist(), rows["seven"].unique().to_pylist()) == (
            ["JPY"],
            [7],
        )

    def test_t4_t5_kinds_of_missing_stay_apart(self, method):
        rows = made("missing", method)
        assert share(pc.is_nan(rows["ratio"])) > 0
        assert rows["ratio"].null_count > 0
        assert set(rows["word"].to_pylist()) == {"NA", "None", "nan", "", None}

    def test_t6_t8_codes_and_gaps(self, method):
        rows = made("numbers", method)
        days = numbers(rows["days"])
        assert numbers(rows["fee"]).min() == 0
        assert {999, -1} <= set(days)
        # Under noise, a range may end a little past its last value.
        assert not (((days > 31 if method in PRIVATE else days > 30) & (days < 999)).any())

    def test_t9_t10_precision(self, method):
        rows = made("numbers", method)
        assert [rows[name].null_count for name in ("money", "rate", "fraction")] == [0] * 3
        assert (numbers(rows["cents"]) == numbers(rows["cents"]).round(2)).all()
        assert len(rows["fraction"].unique()) > N / 2
        assert numbers(rows["rate"]).min() > 8.5
        assert numbers(rows["tiny"]).min() >= 0

    def test_t11_large_integers(self, method):
        rows = made("numbers", method)
        assert len(set(rows["key"].to_pylist()) - set(TABLES["numbers"]["key"].to_pylist())) == N
        assert set(rows["big"].to_pylist()) == {2**53, 2**53 + 1, None}

    def test_t12_date_markers(self, method):
        days = made("dates", method)["closed_on"].cast("int32").to_numpy()
        ordinary = days[~np.isin(days, MARKERS)]
        assert set(MARKERS) <= set(days)
        outside = np.maximum(16_436 - ordinary, ordinary - 20_088)  # days beyond 2015 to 2024
        assert outside.max() <= 0

    def test_t13_hours(self, method):
        for name in ("at", "clock"):
            hours = numbers(pc.hour(made("dates", method)[name]))
            assert ((hours >= 9) & (hours < 15)).mean() > 0.95

    def test_t16_t20_labels(self, method):
        rows = made("dates", method)
        assert set(rows["branch"].to_pylist()) == {"001", "010", "0010", "10"}
        assert "ONLY_ONE" not in rows["job"].to_pylist()

    def test_t7_t20_t28_the_saved_model_holds_no_one(self, method, tmp_path):
        for name in ("numbers", "dates"):
            fitted(name, method).save(tmp_path / name)
        saved = b"".join(path.read_bytes() for path in tmp_path.glob("*/*"))
        assert b"ONLY_ONE" not in saved
        assert fitted("numbers", method).domain.replaced == {"key": "id"}
        if method in PRIVATE:
            assert fitted("numbers", method).domain.features[2].middles.max() < OUTLIER / 100

    @pytest.mark.parametrize("rows", [0, 1, 9])
    def test_t21_too_few_rows(self, method, rows):
        with pytest.raises(DataError, match=r"no rows|too small|at least"):
            quick_fit(people(rows), method)

    def test_t26_impossible_conditions(self, method):
        for where, cause in (
            ({"age": 500}, "no row"),
            ({"job": "zz"}, "no row"),
            ({"agee": 3}, "Did you mean 'age'"),
        ):
            with pytest.raises(ConfigError, match=cause):
                rows_of(fitted("dates", method), 10, TABLES["dates"], where=where)


@pytest.mark.parametrize("method", JUDGED)
class TestStatistics:
    def test_t1_t2_t4_t5_missing(self, method):
        rows = made("missing", method)
        assert rows["income"].null_count / N == pytest.approx(0.3, abs=0.03)
        frame = rows.to_pandas()
        kept = (frame["has_loan"] == frame["loan_amt"].notna()) & (
            frame["has_loan"] == frame["loan_rate"].notna()
        )
        assert kept.mean() > 0.98
        assert [share(pc.is_nan(rows["ratio"])), rows["ratio"].null_count / N] == pytest.approx(
            [0.1, 0.1], abs=0.02
        )
        assert rows["word"].value_counts().field("counts").to_numpy() / N == pytest.approx(
            0.2, abs=0.03
        )

    def test_t6_t7_t8_t10_numbers(self, method):
        rows, real = made("numbers", method), TABLES["numbers"]
        fee, balance = numbers(rows["fee"]), numbers(rows["balance"])
        assert (fee == 0).mean() == pytest.approx(0.85, abs=0.03)
        assert np.median(fee[fee > 0]) == pytest.approx(np.exp(3), rel=0.15)
        assert np.median(balance) == pytest.approx(np.median(real["balance"]), rel=0.15)
        assert np.quantile(balance, 0.99) == pytest.approx(
            np.quantile(real["balance"], 0.99), rel=0.3
        )
        assert [share(pc.equal(rows["days"], code)) for code in (999, -1)] == pytest.approx(
            [0.7, 0.1], abs=0.03
        )
        assert [share(rows["flag"]), rows["flag"].null_count / N] == pytest.approx(
            [0.18, 0.1], abs=0.03
        )

    def test_t19_t25_a_rare_class(self, method):
        frame = made("rare", method).to_pandas()
        means = frame.groupby("fraud")["amount"].mean()
        assert 0.0025 < frame["fraud"].mean() < 0.01
        assert means[True] > 2 * means[False]
        assert fitted("rare", method).sample(1000, where={"fraud": True})["fraud"].sum() == 1000

    def test_t15_many_labels(self, method):
        odds = 1 / np.arange(1, 50_001)
        codes = np.random.default_rng(0).choice(50_000, 100_000, p=odds / odds.sum())
        table = people(100_000, merchant=[f"shop {code}" for code in codes]).to_pandas()
        with pytest.warns(synthlake.SynthlakeWarning, match=r"'\(other\)' in 'merchant'"):
            model = synthlake.fit(
                table,
                method,
                quiet=True,
                options={"steps": 200} if method == "autoregressive" else {},
            )
        real, seen = (
            t["merchant"].value_counts(normalize=True) for t in (table, model.sample(100_000))
        )
        assert (real[:10] - seen[real.index[:10]]).abs().max() < 0.02


def test_t18_nested_types_are_refused_together():
    table = people(2, s=[{"a": 1}] * 2, l=[[1]] * 2, b=[b"x"] * 2)
    with pytest.raises(DataError, match=r"'s'.*'l'.*'b'"):
        synthlake.fit(table)


def test_t21_a_small_table_is_trained_or_told_what_helps():
    assert len(quick_fit(people(101), "ctgan", options={"batch": 500}).sample(5)) == 5
    with pytest.raises(
        TooSmallError, match=r"Declare categories and bounds, use fewer columns, or raise ε"
    ):
        quick_fit(people(101))
    model = quick_fit(people(101), declare={"age": {"bounds": [18, 90]}})
    assert model.sample(200)["age"].between(18, 90).all()
    assert "small for its ε" in model.notes[0]


def test_t22_the_default_size_is_noisy_and_a_negative_one_is_refused():
    assert fitted("rare", "marginals").domain.rows != N
    with pytest.raises(ConfigError, match="0 or more"):
        fitted("rare", "marginals").sample(-1)


def test_t28_model_size_does_not_follow_the_rows(tmp_path):
    for rows in (10_000, 100_000):
        synthlake.fit(
            synthlake.simulated_bank(rows), "autoregressive", options={"steps": 2}, quiet=True
        ).save(tmp_path / str(rows))
    small, large = (
        sum(f.stat().st_size for f in (tmp_path / n).iterdir()) for n in ("10000", "100000")
    )
    assert large < 2 * small


def test_t30_progress_shows_and_can_be_silenced(capsys):
    synthlake.fit(people(), "privbayes")
    assert {"domain", "train"} <= set(capsys.readouterr().err.split())
    synthlake.fit(people(), "privbayes", quiet=True)
    assert capsys.readouterr() == ("", "")


def test_t33_missing_values_can_be_scored_and_reported():
    real = TABLES["missing"]
    scored = synthlake.evaluate(
        real[:3000], real[3000:4000], made("missing", "autoregressive")[:3000], "currency"
    )
    assert np.isnan(scored.auc)
    assert "auc" not in scored.metrics
    assert "Undefined: fewer than two classes" in synthlake.html_report(scored)


def test_declared_facts_are_kept_exactly():
    declare = {
        "job": {"categories": [*"vwxyz", "unseen"], "nullable": False},
        "closed_on": {"bounds": ["2015-01-01", "2024-12-31"]},
    }
    model = quick_fit(TABLES["dates"], columns=["job", "closed_on"], declare=declare)
    assert model.sample(5, where={"job": "unseen"})["job"].tolist() == ["unseen"] * 5
    assert model.sample(2000)["closed_on"].max() == dt.date(2024, 12, 31)


def test_pandas_dtypes_come_back():
    base = pd.Series(np.random.default_rng(0).integers(3, size=300))
    moments = pd.to_datetime(base, unit="D")
    frame = pd.DataFrame(
        {
            kind: base.astype(kind)
            for kind in (
                "int8",
                "uint64",
                "Int32",
                "float32",
                "Float64",
                "category",
                "bool",
                "int64[pyarrow]",
            )
        }
        | {kind: base.map("v{}".format).astype(kind) for kind in ("object", "string", "str")}
        | {
            "boolean": (base > 0).astype("boolean").where(base < 2),
            "ns": moments.astype("datetime64[ns]"),
            "zoned": moments.dt.tz_localize("Asia/Tokyo"),
            "day": moments.dt.date,
        }
    )
    assert (
        quick_fit(frame, "autoregressive").sample(200).dtypes.map(str).tolist()
        == frame.dtypes.map(str).tolist()
    )


def test_too_many_columns_are_refused_at_once():
    with pytest.raises(DataError, match="limit is 1000"):
        synthlake.fit(pd.DataFrame(np.zeros((2, 1001))))


def test_integer_column_names_come_back():
    frame = pd.DataFrame(np.arange(600).reshape(-1, 2) % 3)
    made = quick_fit(frame, "tvae", target=1).sample(5, where={0: 2})
    assert (list(made), set(made[0])) == ([0, 1], {2})


def test_t19_a_lost_class_is_said():
    model = quick_fit(people(status=["rare"] * 2 + ["usual"] * (N - 2)), target="status")
    assert "any rarer class is lost" in model.notes[-1]


def test_t31_memory_does_not_grow_with_the_epochs():
    script = (
        "import synthlake; table = synthlake.simulated_bank(2000)\n"
        "for epochs in (5, 50):\n"
        "    synthlake.fit(table, 'ctgan', options={'epochs': epochs}, quiet=True)\n"
        "    print(open('/proc/self/statm').read().split()[1])"
    )
    short, long = map(int, subprocess.check_output([sys.executable, "-c", script]).split())
    assert long < 1.2 * short


@pytest.mark.parametrize(("method", "rare"), [("autoregressive", 12), ("privbayes", 55)])
def test_a_class_rarer_than_other_labels_may_be_keeps_its_name(method, rare):
    rows = people(300_000, y=np.where(np.arange(300_000) < rare, "fraud", "fine"))
    budget = {"epsilon": 20} if method == "privbayes" else {}
    made = quick_fit(rows, method, target="y", **budget).sample(300_000)
    assert set(made["y"]) == {"fine", "fraud"}
