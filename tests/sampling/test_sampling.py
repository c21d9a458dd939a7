"""What conditions, shares, rules and made-up values do to a sample, beyond holding in each row."""

import numpy as np
import pandas as pd
import pytest

from synthlake.errors import ConfigError
from tests.support import quick_fit

ROWS = 4000
MANY = 140_000  # more than two of the chunks in which rows are made
UNIFORM = pd.DataFrame({"x": np.arange(ROWS) % 1000, "age": 20 + np.arange(ROWS) // 200})


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def fitted(table, **settings):
    """A model that is close to the table, and takes a moment to fit."""
    return quick_fit(table, "privbayes", epsilon=1000, unit="row", **settings)


def test_a_large_sample_does_not_repeat_itself(rng):
    made = fitted(pd.DataFrame(rng.normal(size=(ROWS, 3)))).sample(MANY)
    assert not made.duplicated().any()


def test_rows_with_set_shares_come_mixed(rng):
    flags = fitted(pd.DataFrame({"flag": rng.random(ROWS) < 0.1}))
    made = flags.sample(2000, shares={"flag": {True: 0.5}})
    assert made["flag"][:500].mean() == pytest.approx(0.5, abs=0.08)


def test_each_source_row_is_used_once_before_any_is_used_again(rng):
    source = pd.DataFrame({"age": rng.integers(20, 40, MANY), "flag": rng.random(MANY) < 0.5})
    model = quick_fit(source[:ROWS], "adsgan", target="flag")  # which keeps each row's class
    assert model.sample(MANY, source=source)["flag"].sum() == source["flag"].sum()


def test_a_condition_includes_both_its_ends():
    made = fitted(UNIFORM).sample(500, where={"age": {"min": 25, "max": 27}})
    assert set(made["age"]) == {25, 26, 27}


@pytest.mark.parametrize("method", ["marginals", "privbayes"])
def test_a_condition_that_cuts_a_bin_takes_only_that_part_of_its_rows(method):
    model = quick_fit(UNIFORM[["x"]], method, epsilon=1000, unit="row", options={"bins": 4})
    made = model.sample(4000, where={"x": {"max": 299}})
    assert (made["x"] >= 250).mean() == pytest.approx(1 / 6, abs=0.04)


def test_nulls_are_among_the_rows_that_set_shares_leave_over():
    table = pd.DataFrame({"job": ["clerk", "clerk", "nurse", None] * (ROWS // 4)})
    made = fitted(table).sample(2000, shares={"job": {"clerk": 0.2}})
    assert made["job"].isna().mean() == pytest.approx(0.4, abs=0.04)


def test_the_rows_that_a_share_leaves_over_lack_its_value_even_in_a_wide_bin():
    made = fitted(UNIFORM[["x"]]).sample(20_000, shares={"x": {501: 0.1}})
    assert (made["x"] == 501).sum() == 2000


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"where": {"age": 40}}, "makes no row where 'age' is 40"),
        ({"where": {"customer_id": 7}}, "made-up values, so it takes no condition"),
        ({"where": {"age": 25}, "shares": {"age": {30: 0.5}}}, "both a condition and shares"),
    ],
)
def test_a_condition_that_cannot_be_met_is_refused_with_its_cause(asked, cause):
    table = UNIFORM[["age"]].assign(customer_id=range(ROWS))
    model = fitted(table, declare={"age": {"bounds": [20, 39]}})
    with pytest.raises(ConfigError, match=cause):
        model.sample(10, **asked)


def test_made_up_numbers_have_a_form_that_real_ones_do_not():
    table = UNIFORM.assign(customer_id=range(ROWS), phone=[f"090-{n:08}" for n in range(ROWS)])
    model = fitted(table)
    # Seeds that lie far apart get ranges of numbers that do.
    made = pd.concat(model.sample(5, seed) for seed in range(0, 100_000, 25_000))
    assert made["phone"].str.fullmatch(r"000-\d{15}").all()
    assert made["customer_id"].min() > 9 * 10**14


@pytest.mark.parametrize("spell", [int, "C{}".format])
def test_samples_with_different_seeds_share_no_made_up_id(spell):
    model = fitted(UNIFORM.assign(customer_id=list(map(spell, range(ROWS)))))
    first, second = (set(model.sample(500, seed)["customer_id"]) for seed in (1, 2))
    assert len(first | second) == 1000


def test_a_range_rule_includes_its_ends_and_piles_nothing_on_them():
    model = fitted(UNIFORM, rules=[{"range": {"column": "age", "min": 25, "max": 34}}])
    shares = model.sample(5000)["age"].value_counts(normalize=True)
    assert shares.to_dict() == pytest.approx(dict.fromkeys(range(25, 35), 0.1), abs=0.03)


def test_a_sum_is_mended_in_a_column_that_has_no_condition(rng):
    table = pd.DataFrame(rng.integers(10**7, size=(ROWS, 2)), columns=["paid", "owed"])
    rules = [{"sum": {"total": "total", "parts": ["paid", "owed"]}}]
    model = fitted(table.assign(total=table.sum(axis=1)), rules=rules)
    made = model.sample(200, where={"total": 10_000_001})
    assert (made["total"] == 10_000_001).all()
    assert (made["paid"] + made["owed"] == 10_000_001).all()


def test_a_forbidden_combination_becomes_the_allowed_one_that_is_most_like_it():
    table = pd.DataFrame({"town": ["a", "b"], "county": ["x", "y"], "region": ["s", "n"]})
    allowed = [["a", "x", "n"], ["b", "y", "s"]]
    rules = [{"combinations": {"columns": list(table), "allowed": allowed}}]
    made = fitted(table.loc[(np.arange(ROWS) % 10 == 0) * 1], rules=rules).sample(2000)
    assert made.drop_duplicates().sort_values("town").to_numpy().tolist() == allowed
    assert (made["town"] == "a").mean() == pytest.approx(0.9, abs=0.03)


def test_of_columns_that_are_null_together_the_first_decides(rng):
    table = pd.DataFrame(
        {
            "closed": np.where(rng.random(ROWS) < 0.2, None, "yes"),
            "reason": np.where(rng.random(ROWS) < 0.5, None, "paid"),
        }
    )
    made = fitted(table, rules=[{"null_together": ["closed", "reason"]}]).sample(4000)
    # A row that is closed for no reason is drawn again, so 0.2 of 0.2 + 0.8 × 0.5 are null.
    assert made["closed"].isna().mean() == pytest.approx(1 / 3, abs=0.04)
