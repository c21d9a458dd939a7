"""What a DataFrame's values and metadata may decide: nothing about any other row."""

import datetime as dt
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pytest

import synthlake
from synthlake.engines.tables import as_table, seeded_keys
from synthlake.errors import DataError
from tests.support import quick_fit

SIZE = 3000
AGES = np.random.default_rng(0).integers(18, 60, SIZE)
TOKYO = dt.datetime(2024, 1, 1, 9, tzinfo=ZoneInfo("Asia/Tokyo"))


def arrow(*values):
    return as_table(pd.DataFrame({"v": pd.Series(values, dtype=object)}), seeded_keys(0)).rows["v"]


@pytest.mark.parametrize(
    ("usual", "odd", "read_as"),
    [
        (Decimal("6.25"), Decimal("0.12345"), Decimal("0.12345")),
        (Decimal("6.25"), Decimal("1e-40"), 0),
        (Decimal("6.25"), Decimal("1e40"), None),
        (Decimal("6.25"), Decimal("Infinity"), None),
        (Decimal("6.25"), Decimal("sNaN"), None),
        (np.int8(1), 2**40, 2**40),
        (1, 2**70, None),
        ("a", "\ud800", "?"),
        (TOKYO, TOKYO.astimezone(ZoneInfo("Europe/London")), TOKYO),
    ],
)
def test_an_odd_object_changes_neither_the_type_nor_the_other_rows(usual, odd, read_as):
    found = arrow(odd, usual)
    assert found.type == arrow(usual).type
    assert found.to_pylist() == [read_as, usual]


def test_decimals_come_out_with_the_places_that_most_have():
    fees = [Decimal("6.25"), Decimal("7.50")] * SIZE + [Decimal("0.12345")]
    made = quick_fit(pd.DataFrame({"fee": fees})).sample(200)["fee"]
    assert set(map(str, made)) == {"6.25", "7.50"}


@pytest.mark.parametrize(
    ("usual", "odd", "cause"),
    [
        (1, 2.5, "mix kinds of number"),
        (1, Decimal(1), "mix kinds of number"),
        (None, dt.date(2024, 1, 1), "nearly all null"),
        (dt.date(2024, 1, 1), dt.datetime(2024, 1, 1, 9), "mixes types"),
        ("a", b"a", "mixes types"),
    ],
)
def test_a_private_fit_refuses_objects_that_one_row_would_retype(usual, odd, cause):
    frame = pd.DataFrame({"v": pd.Series([usual] * SIZE + [odd], dtype=object)})
    for columns in (["v"], ["n"]):  # a column that is left out is still searched for customers
        with pytest.raises(DataError, match=f"'v'.*{cause}"):
            quick_fit(frame.assign(n=1), columns=columns)


def test_no_metadata_of_an_arrow_table_reaches_the_model():
    frame = pd.DataFrame({"age": AGES})
    frame.attrs["owner"] = "SECRET"
    table = pa.Table.from_pandas(frame)
    noted = table.schema.set(0, table.field(0).with_metadata({"largest": "SECRET"}))
    schema = quick_fit(table.cast(noted)).domain.schema
    assert schema.equals(pa.schema({"age": pa.int64()}), check_metadata=True)


def test_a_polars_frame_is_fitted():
    frame = polars.DataFrame({"age": AGES, "job": np.where(AGES < 40, "clerk", "nurse")})
    frame = frame.with_columns(kind=frame["job"].cast(polars.Categorical))
    made = quick_fit(frame, epsilon=10).sample(200)
    assert set(made["job"]) == set(made["kind"]) == {"clerk", "nurse"}
    with pytest.raises(DataError, match=r"not a polars\.LazyFrame"):
        quick_fit(frame.lazy())


def test_boolean_column_names_come_back():
    made = quick_fit(pd.DataFrame({True: AGES, False: AGES})).sample(5)
    assert list(map(repr, made.columns.tolist())) == ["True", "False"]


def test_bands_are_labels_and_other_intervals_are_refused_by_name():
    frame = pd.DataFrame({"age": AGES, "band": pd.cut(AGES, [0, 39, 99]), "y": AGES % 9 == 0})
    assert set(quick_fit(frame, epsilon=10).sample(200)["band"]) == {"(0, 39]", "(39, 99]"}
    more = synthlake.resample(frame, "y")["band"]
    assert len(more) > SIZE and more.dtype == frame["band"].dtype and more.notna().all()
    frame["band"] = pd.arrays.IntervalArray(frame["band"])
    with pytest.raises(DataError, match="'band'"):
        quick_fit(frame)


@pytest.mark.filterwarnings("error::RuntimeWarning")  # which would tell the log of one row
@pytest.mark.parametrize("place", [0, 1, 2], ids=["training", "holdout", "synthetic"])
def test_the_largest_float_is_scored_like_any_outlier(place):
    rng = np.random.default_rng(0)
    tables = [pd.DataFrame(rng.normal(size=(400, 10))).rename(columns=str) for _ in range(3)]
    tables[place].iloc[0, :2] = 1.797e308, -1.797e308
    evaluation = synthlake.evaluate(*tables, target="0")
    assert evaluation.scores["detection"].value == pytest.approx(0.5, abs=0.15)
    assert evaluation.passes_risk_check
    assert "<html" in synthlake.html_report(evaluation)
