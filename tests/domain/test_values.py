"""Values that look real: calendars, spellings, codes, orders and made-up ids."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import synthlake
from synthlake.columns import spellings
from synthlake.errors import ConfigError
from tests.support import quick_fit

N = 8000
RNG = np.random.default_rng(1)
DAYS = pd.Series(pd.Timestamp("2021-01-01") + pd.to_timedelta(RNG.integers(1095, size=N), "D"))
TENURE = RNG.integers(40, size=N)


@pytest.mark.parametrize(
    ("method", "options"), [("marginals", {}), ("tvae", {"encoding": "modes"})]
)
def test_dates_keep_their_weekdays_month_ends_and_resolution(method, options):
    rng = np.random.default_rng(1)
    table = pd.DataFrame(
        {
            "valued": rng.choice(pd.bdate_range("2022-01-03", "2024-12-31"), N),
            "month": rng.choice(pd.date_range("2015-01-01", periods=120, freq="ME"), N),
            "at": DAYS + pd.to_timedelta(rng.integers(1440, size=N), "min"),
            "limit": 500 * rng.integers(1, 900, N),
        }
    )
    made = quick_fit(table, method, options=options).sample(N).dropna()
    assert made["valued"].dt.day_of_week.max() == 4
    assert made["month"].dt.is_month_end.all()
    assert (made["at"].dt.second.max(), (made["limit"] % 500).max()) == (0, 0)


def test_opening_hours_stay_local_through_summer_time():
    minutes = pd.to_timedelta(np.random.default_rng(1).integers(9 * 60, 12 * 60, N), "min")
    table = pd.DataFrame({"at": (DAYS + minutes).dt.tz_localize("Europe/London")})
    made = quick_fit(table).sample(N, where={"at": {"min": "2021-06-01"}})["at"]
    assert made.dtype == table["at"].dtype
    assert set(made.dt.hour) == {9, 10, 11}


@pytest.mark.parametrize(
    ("spelling", "kind"),
    [
        ("%Y-%m-%d", str),
        ("%d/%m/%Y", str),
        ("%m/%d/%Y %H:%M", str),
        ("%Y%m%d", str),
        ("%Y%m%d", "int64"),
    ],
)
def test_dates_in_text_and_packed_numbers_are_dates(spelling, kind, tmp_path):
    table = pd.DataFrame({"signed": DAYS.dt.strftime(spelling).astype(kind), "tenure": TENURE})
    quick_fit(table).save(tmp_path / "model")
    model = synthlake.load(tmp_path / "model")
    made = model.sample(2000, where={"signed": {"min": "2022-01-01"}})["signed"]
    days = pd.to_datetime(made.astype(str), format=spelling)
    assert made.dtype == table["signed"].dtype
    assert (set(days.dt.year), days.nunique() > 500) == ({2022, 2023}, True)


def test_a_column_that_is_declared_a_date_and_holds_none_is_refused():
    with pytest.raises(ConfigError, match=r"'tenure' is declared as 'date'"):
        quick_fit(pd.DataFrame({"tenure": TENURE}), declare={"tenure": {"type": "date"}})


@given(
    st.lists(
        st.from_regex(r"\A[0-9]{1,4}[-/.]?[0-9]{1,2}[-/.]?[0-9]{1,4}( 1:02)?\Z")
        | st.text(max_size=4),
        min_size=1,
        max_size=4,
    )
)
def test_a_value_fits_two_spellings_at_most_and_is_read_by_itself(values):
    each = [spellings.count_fits(pa.array([value])) for value in values]
    assert max(counts[:-1].sum() for counts in each) <= 2
    assert spellings.count_fits(pa.array(values)).tolist() == sum(each).tolist()


def test_a_timestamp_can_be_at_most_a_date():
    table = pd.DataFrame(
        {"sent": DAYS + pd.Timedelta(hours=10), "due": (DAYS + pd.Timedelta(days=30)).dt.date}
    )
    made = quick_fit(table, rules=[{"at_most": ["sent", "due"]}]).sample(2000)
    assert set((pd.to_datetime(made["due"]) - made["sent"].dt.normalize()).dt.days) == {30}


@pytest.mark.parametrize(("name", "kind"), [("x", "category"), ("sector_code", "int64")])
def test_a_code_column_yields_only_codes(name, kind):
    rng = np.random.default_rng(1)
    codes = rng.choice(np.arange(1000, 9999), 50, replace=False)
    table = pd.DataFrame({name: pd.Series(rng.choice(codes, N)).astype(kind), "tenure": TENURE})
    made = set(quick_fit(table).sample(N)[name])
    assert made <= set(codes)
    assert len(made) > 40


def test_an_ordered_category_keeps_its_order_and_not_a_label_that_one_row_has(tmp_path):
    grades = ["low", "SECRET", "fair", "high"]
    labels = ["SECRET", *np.random.default_rng(1).choice(["low", "fair", "high"], N - 1)]
    table = pd.DataFrame(
        {
            "grade": pd.Categorical(labels, grades, ordered=True),
            "band": pd.cut(TENURE, [-1, 4, 9, 99]),
        }
    )
    quick_fit(table).save(tmp_path / "model")
    model = synthlake.load(tmp_path / "model")
    made = model.sample(50)
    assert (made["grade"].cat.ordered, list(made["grade"].cat.categories)) == (
        True,
        ["low", "fair", "high"],
    )
    assert list(made["band"].cat.categories) == ["(-1, 4]", "(4, 9]", "(9, 99]"]
    assert b"SECRET" not in model.domain.schema.serialize().to_pybytes()


@pytest.mark.parametrize("kind", [str, "int64", "int32"])
def test_made_up_ids_join_neither_each_other_nor_another_tables(kind):
    ids = pd.Series(np.arange(N)).astype(kind)
    tables = (pd.DataFrame({"payer_id": ids, "payee_id": ids, name: TENURE}) for name in "ab")
    made = pd.concat(quick_fit(table).sample(2000)[["payer_id", "payee_id"]] for table in tables)
    assert made.stack().is_unique


def test_a_flag_or_an_amount_is_not_replaced_for_its_name():
    rng = np.random.default_rng(1)
    table = pd.DataFrame(
        {
            "has_phone_number": rng.integers(2, size=N),
            "ssn": rng.choice(["Y", "N"], N),
            "balance_on_card": rng.lognormal(11, 1, N).astype(int),
        }
    )
    model = quick_fit(table, unit="row")
    assert (model.domain.replaced, set(model.sample(500)["ssn"])) == ({}, {"Y", "N"})


def test_declared_categories_match_in_any_case_and_rows_outside_them_are_said():
    region = np.random.default_rng(1).choice(["East", "north", "west"], N, p=[0.3, 0.5, 0.2])
    model = quick_fit(
        pd.DataFrame({"region": region}), declare={"region": {"categories": ["north", "east"]}}
    )
    assert (model.sample(N)["region"] == "east").mean() == pytest.approx(0.3, abs=0.02)
    assert "none of the declared categories in 'region' (" in model.notes[0]
