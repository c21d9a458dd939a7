"""Every resampler on real column types, through pandas and Spark."""

from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyspark.sql import functions as F

import synthlake
from synthlake import SynthlakeError, SynthlakeWarning
from synthlake.rebalance import minority
from synthlake.rebalance import spark as on_spark
from synthlake.rebalance.methods import RESAMPLERS
from tests.support import command

EVERY = [name for name in RESAMPLERS if name != "smoter"]
GROWING = [name for name in EVERY if not RESAMPLERS[name].undersampler]


def customers(size=900):
    rng = np.random.default_rng(0)
    y = np.repeat(["good", "late", "fraud"], [size - 110, 70, 40])
    shift = (y != "good") * 1.0
    columns = {
        "a.b": np.where(
            y == "good", rng.choice(["x", "common"], size), rng.choice(["x", "z"], size)
        ),
        "count": rng.poisson(3 + 3 * shift).astype("int16"),
        "big": 2**60 + rng.integers(0, 1000, size),
        "amount": [Decimal(int(cents)) / 100 for cents in rng.lognormal(8 + shift, 1)],
        "day": [date(2020, 1, 1) + timedelta(int(n)) for n in rng.integers(0, 900, size)],
        "at": np.datetime64("2021-01-01", "us") + rng.integers(0, 10**13, size).astype("m8[us]"),
        "rate": rng.random(size).astype("float32"),
        "flag": rng.random(size) < 0.5,
    }
    arrays = {
        name: pa.array(values, mask=rng.random(size) < 0.1) for name, values in columns.items()
    }
    arrays["amount"] = arrays["amount"].cast(pa.decimal128(12, 2))
    return pa.table(arrays | {"customer_id": np.arange(size), "y": y})


ROWS = customers()
FRAME = ROWS.to_pandas(types_mapper=pd.ArrowDtype)
PLAIN = ROWS.to_pandas().astype({"a.b": "category", "count": "Int16", "y": "category"})


@pytest.mark.parametrize(
    "frame", [FRAME, PLAIN, FRAME[["a.b", "flag", "y"]]], ids=["arrow", "plain", "labels"]
)
@pytest.mark.parametrize("method", GROWING)
def test_t34_counts_types_and_real_rows(method, frame):
    made = synthlake.resample(frame, "y", method, mark=True)
    assert set(made["y"].value_counts()) == {790}
    pd.testing.assert_frame_equal(made.loc[~made["is_synthetic"], frame.columns], frame)
    new = made[made["is_synthetic"]]
    assert set(new["a.b"].dropna()) <= {"x", "z"}
    assert frame["y"].iloc[new["seed_id"]].tolist() == new["y"].tolist()
    for name in {"amount", "big", "day"} & set(frame):
        known = new[name].dropna()
        assert (
            frame[name].dropna().min() <= known.min() <= known.max() <= frame[name].dropna().max()
        )
        assert 0.5 < len(known) / len(new) < 1
        assert name != "amount" or all(value == round(value, 2) for value in known)


@pytest.mark.parametrize("method", sorted(set(EVERY) - set(GROWING)))
def test_removing_leaves_real_rows_as_they_were(method):
    made = synthlake.resample(FRAME, "y", method, mark=True).query("not is_synthetic")
    assert len(made) < len(FRAME)
    pd.testing.assert_frame_equal(
        made[FRAME.columns], FRAME.iloc[made["row_id"]].reset_index(drop=True)
    )


def small(rare):
    x = np.random.default_rng(0).normal(0, 1, 200)
    return pd.DataFrame(
        {
            "x": [*x, *rare],
            "kind": ["a"] * 200 + ["b"] * len(rare),
            "y": [0] * 200 + [1] * len(rare),
        }
    )


@pytest.mark.parametrize("method", GROWING)
def test_t35_too_few_rows(method):
    assert synthlake.resample(small([5, 6, 8]), "y", method)["y"].sum() == 200
    with pytest.raises(SynthlakeError, match="class 1 has 1 row"):
        synthlake.resample(small([5]), "y", method)
    with pytest.raises(SynthlakeError, match="0 alone"):
        synthlake.resample(small([]), "y", method)


def test_t35_a_lowered_k_is_said():
    with pytest.warns(SynthlakeWarning, match="class 1 has only 3 rows, so k is lowered to 2"):
        synthlake.resample(small([5, 6, 8]), "y")


@pytest.mark.parametrize("rare", [[3.0] * 50, [*range(25)] * 2], ids=["identical", "pairs"])
@pytest.mark.parametrize("method", sorted(set(GROWING) - {"random"}))
def test_t36_copies_are_counted(method, rare, recwarn):
    new = synthlake.resample(small(rare), "y", method)[250:]
    assert (new["x"].notna().all(), set(new["kind"])) == (True, {"b"})
    copies = new["x"].isin(rare).sum()
    said = [str(note.message) for note in recwarn if "copies" in str(note.message)]
    assert said == [f"{copies} of the 150 new rows are copies of real ones."] * bool(copies)


@given(
    st.lists(st.one_of(st.none(), st.integers(-128, 127)), min_size=2, max_size=12),
    st.sampled_from([pa.int8(), pa.int64(), pa.float32(), pa.decimal128(25, 3)]),
    st.sampled_from(GROWING),
)
def test_any_small_class_is_grown_within_its_own_range(rare, kind, method):
    values = pa.array([*range(30), *rare], pa.int64()).cast(kind)
    rows = pa.table({"x": values, "y": np.arange(len(values)) >= 30})
    made = synthlake.resample(rows, "y", method)
    assert (made.schema, len(made), made.slice(0, len(rows))) == (rows.schema, 60, rows)
    known = [value for value in rare if value is not None]
    for value in made["x"][len(rows) :].to_pylist():
        assert None in rare if value is None else min(known) <= value <= max(known)


@pytest.mark.parametrize("method", ["autoregressive", "adsgan", "privbayes"])
def test_a_synthesizer_is_asked_for_the_rare_rows(method):
    frame = synthlake.simulated_bank(4000)[["age", "job", "defaulted"]].astype({"job": "category"})
    made = synthlake.resample(
        frame, "defaulted", method, options={} if method == "privbayes" else {"steps": 8}
    )
    assert (made["defaulted"].mean(), made["age"].dtype) == (0.5, frame["age"].dtype)
    assert made["job"].notna().all()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"method": "smot"}, "Did you mean 'smote'"),
        ({"target": "Y"}, "Did you mean 'y'"),
        ({"target": "rate"}, "use 'smoter'"),
        ({"method": "smoter"}, "needs rare_below"),
        ({"method": "smoter", "rare_above": 1}, "must hold numbers"),
        ({"ratio": 2}, "less than or equal to 1"),
        ({"epsilon": 1}, "takes no options or epsilon"),
        ({"ignore": ROWS.schema.names[:-2]}, "No column is left"),
    ],
)
def test_bad_settings_name_the_cause(settings, cause):
    with pytest.raises(SynthlakeError, match=cause):
        synthlake.resample(FRAME, **{"target": "y"} | settings)


def test_a_ratio_and_rows_without_a_class():
    frame = small(range(20)).astype({"y": float})
    frame.loc[:9, "y"] = np.nan
    for method, counts in (("smote", [190, 95, 10]), ("random_under", [40, 20, 10])):
        made = synthlake.resample(frame, "y", method, ratio=0.5)
        assert made["y"].value_counts(dropna=False).tolist() == counts


@pytest.mark.parametrize("method", ["smote", "adasyn", "smote_tomek"])
def test_spark_makes_the_rows_that_pandas_does(spark, method):
    frame = spark.createDataFrame(ROWS).coalesce(1)
    made = synthlake.resample(frame, "y", method)
    assert made.dtypes == frame.dtypes
    expected = synthlake.resample(frame.toArrow(), "y", method)
    assert made.toArrow().to_pylist() == expected.to_pylist()


def test_on_spark_the_majority_stays_in_the_cluster_and_marks_join(spark, monkeypatch):
    monkeypatch.setattr(on_spark, "MAX_DRIVER_CELLS", 70 * 10)
    frame = spark.createDataFrame(ROWS)
    made = synthlake.resample(frame, "y", mark=True)
    seeds = made.where(~F.col("is_synthetic")).select(F.col("row_id").alias("seed_id"), "y")
    assert made.join(seeds, ["seed_id", "y"]).count() == 3 * 790 - 900
    thinned = synthlake.resample(frame, "y", "random_under").groupBy("y").count()
    assert {count for _, count in thinned.collect()} == {40}
    with pytest.raises(SynthlakeError, match="past the limit of 700 cells"):
        synthlake.resample(frame, "y", "mwmote")


def test_a_search_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(minority, "MAX_PAIRS", 1000)
    with pytest.raises(SynthlakeError, match="past its limit"):
        synthlake.resample(FRAME, "y", "enn")


def test_the_command_on_a_csv_with_a_numeric_target(mlflow, spark):
    synthlake.simulated_bank(500)[["age", "job", "income"]].to_csv("bank.csv", index=False)
    summary = command(
        "rebalance --source bank.csv --output ./made --target "
        "income --method smoter --rare-above 80000"
    )
    sides = spark.read.format("delta").load(summary["Table"]).where("income is not null")
    assert sides.where("income > 80000").count() * 2 == sides.count()
    assert "holds real rows" in summary["Notes"]
    assert "private" not in str(summary).lower()
