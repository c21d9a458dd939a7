from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import synthlake
from synthlake.errors import ConfigError
from tests.support import ALL, people, quick_fit, rows_of

N = 6000
PAIRS = [["b1", "north"], ["b2", "north"], ["b3", "south"]]
RULES = [
    {"at_most": ["opened", "closed"]},
    {"at_most": ["balance", "limit"]},
    {"sum": {"total": "total", "parts": ["principal", "interest"]}},
    {"combinations": {"columns": ["branch", "region"], "allowed": PAIRS}},
    {"multiple": {"column": "limit", "of": 500}},
    {"multiple": {"column": "total", "of": "0.05"}},
    {"range": {"column": "age", "min": 21, "max": 70}},
    {"null_together": ["closed", "reason"]},
]


def loans():
    """Every rule is broken by some of these rows."""
    rng = np.random.default_rng(0)
    opened, still_open = rng.integers(17_000, 19_000, N), rng.random(N) < 0.4
    limit, cents = (
        500 * rng.integers(1, 20, N) + (rng.random(N) < 0.02),
        rng.integers(100, 10**6, (2, N)),
    )
    money = [
        pa.array([Decimal(int(c)).scaleb(-2) for c in row], pa.decimal128(12, 2))
        for row in (*cents, cents.sum(0) + 1)
    ]
    branch = rng.integers(3, size=N)
    return people(
        N,
        opened=pa.array(opened.astype("int32"), pa.date32()),
        closed=pa.array(
            (opened + rng.integers(-5, 400, N)).astype("int32"), pa.date32(), mask=still_open
        ),
        reason=pa.array(["paid"] * N, mask=still_open | (rng.random(N) < 0.02)),
        limit=limit,
        balance=(limit * rng.uniform(0, 1.02, N)).round(2),
        principal=money[0],
        interest=money[1],
        total=money[2],
        branch=[PAIRS[b][0] for b in branch],
        region=np.where((branch == 2) ^ (rng.random(N) < 0.03), "south", "north"),
    )


LOANS = loans()


def assert_kept(rows):
    for row in rows.to_pylist():
        assert row["closed"] is None or row["opened"] <= row["closed"]
        assert row["balance"] <= row["limit"]
        assert row["total"] == row["principal"] + row["interest"]
        assert [row["branch"], row["region"]] in PAIRS
        assert row["limit"] % 500 == row["total"] % Decimal("0.05") == 0
        assert 21 <= row["age"] <= 70
        assert (row["closed"] is None) == (row["reason"] is None)


@pytest.mark.parametrize("method", ALL)
def test_t27_rules_hold_in_a_saved_model(method, tmp_path):
    quick_fit(LOANS, method, rules=RULES).save(tmp_path / "model")
    rows = rows_of(synthlake.load(tmp_path / "model"), 1500, LOANS)
    assert len(rows) == 1500
    assert 0 < rows["closed"].null_count < 1500
    assert_kept(rows)


@settings(max_examples=5)
@given(st.permutations(RULES))
def test_rules_combine_in_any_order_and_with_conditions(rules):
    rows = rows_of(
        quick_fit(LOANS, "privbayes", epsilon=5, rules=rules), 300, where={"region": "south"}
    )
    assert set(rows["branch"].to_pylist()) == {"b3"}
    assert_kept(rows)


def test_a_rule_that_the_source_always_breaks_still_holds():
    made = quick_fit(people(), rules=[{"range": {"column": "age", "min": 200}}]).sample(500)
    assert (made["age"] == 200).all()


def test_sums_nest_and_do_not_overflow():
    rng = np.random.default_rng(0)
    table = pa.table({name: rng.integers(100, size=500).astype("int8") for name in "abcde"})
    rules = [
        {"sum": {"total": "a", "parts": ["d", "e"]}},
        {"sum": {"total": "e", "parts": ["b", "c"]}},
    ]
    made = quick_fit(table, "tvae", rules=rules).sample(500).astype(int)
    assert made.eval("a == b + c + d and e == b + c").all()


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ([{"at_most": ["age", "agee"]}], "no column 'agee'"),
        ([{"at_most": ["age", "opened"]}], "cannot compare"),
        ([{"range": {"column": "age", "min": "young"}}], "does not fit"),
        (
            [{"range": {"column": "age", "min": 60}}, {"range": {"column": "age", "max": 30}}],
            "almost never",
        ),
    ],
)
def test_bad_rules_are_refused(rules, cause):
    with pytest.raises(ConfigError, match=cause):
        quick_fit(LOANS.select(["age", "opened"]), rules=rules).sample(10)


def test_other_columns_follow_a_set_share():
    bank = synthlake.simulated_bank(20_000)[["credit_score", "job", "defaulted"]]
    model = synthlake.fit(bank, target="defaulted", quiet=True)
    stressed = model.sample(100_003, shares={"defaulted": {True: 0.2}, "job": {"office": 0.5}})
    assert stressed["defaulted"].sum() == pytest.approx(20_000.6, abs=2)
    assert (stressed["job"] == "office").sum() == pytest.approx(50_001.5, abs=2)
    assert stressed["credit_score"].mean() < model.sample(20_000)["credit_score"].mean() - 5
    with pytest.raises(ConfigError, match="adding to at most 1"):
        model.sample(10, shares={"defaulted": {True: 0.7, False: 0.7}})
