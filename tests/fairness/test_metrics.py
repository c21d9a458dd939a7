import fairlearn.metrics as oracle
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import synthlake
from synthlake.fairness import group_metrics


def decisions(seed, groups, size=600):
    rng = np.random.default_rng(seed)
    group, truth = rng.integers(groups, size=size), rng.random(size) < 0.4
    chance = rng.random(size) * 0.6 + 0.3 * truth + 0.03 * group
    return pd.DataFrame({"g.x": group, "y": truth, "p": chance, "said": chance > 0.5})


@given(st.integers(0, 1000), st.integers(2, 6))
def test_rates_and_gaps_match_fairlearn(seed, groups):
    rows = decisions(seed, groups, 300)
    found, asked = group_metrics(rows, "y", "said", "g.x"), (rows["y"] + 0, rows["said"] + 0)
    measures = {
        "fpr_gap": oracle.false_positive_rate_difference,
        "tpr_gap": oracle.true_positive_rate_difference,
        "odds_gap": oracle.equalized_odds_difference,
        "parity_gap": oracle.demographic_parity_difference,
    }
    name = list(measures)[seed % 4]
    gap = found.gaps[name]
    assert gap.value == pytest.approx(measures[name](*asked, sensitive_features=rows["g.x"]))
    assert gap.low <= gap.value <= gap.high
    for name, rates in found.rates.items():
        own = [column[rows["g.x"] == 1] for column in asked]
        assert rates[1].value == pytest.approx(getattr(oracle, name)(*own))


def test_the_interval_of_a_gap_covers_the_truth():
    gaps = [
        group_metrics(decisions(seed, 4), "y", "said", "g.x").gaps["fpr_gap"] for seed in range(200)
    ]
    assert np.mean([gap.low <= 0.09 / 0.6 <= gap.high for gap in gaps]) >= 0.95
    assert np.mean([gap.high - gap.low for gap in gaps]) < 0.4


def test_a_rate_that_a_group_lacks_is_undefined():
    rows = decisions(0, 3).query("`g.x` > 0 or y")
    found = group_metrics(rows, "y", "said", "g.x")
    assert not found.rates["false_positive_rate"][0].defined
    assert "leaves out [0]" in found.gaps["fpr_gap"].why
    assert "undefined" in repr(found)
    two = group_metrics(rows[rows["g.x"] < 2], "y", "said", "g.x")
    assert set(two.metrics) == {"accuracy", "tpr_gap", "parity_gap"}


def test_spark_counts_the_same_and_nulls_are_left_out(spark):
    rows = decisions(0, 3).astype({"g.x": float})
    rows.loc[:49, "g.x"] = np.nan
    expected = group_metrics(rows[50:], "y", "said", "g.x").counts
    for table in (rows, spark.createDataFrame(rows)):
        assert (group_metrics(table, "y", "p", "g.x", threshold=0.5).counts == expected).all()
        with pytest.raises(synthlake.SynthlakeError, match="Pass a `threshold`"):
            group_metrics(table, "y", "p", "g.x")


def test_the_report_says_when_a_group_is_thinned_or_a_gap_widened():
    columns = ["region", "credit_score", "late_payments", "has_loan"]
    train, test, fresh = (synthlake.simulated_bank(3000, seed)[columns] for seed in range(3))
    train, test, fresh = (t.assign(y=t["credit_score"] < 630) for t in (train, test, fresh))
    biased = fresh[(fresh["region"] != "islands") | (fresh.index % 4 == 0)]
    biased = biased.assign(y=biased["y"] | (biased["region"] == "north"))
    good, bad = (
        synthlake.evaluate(train, test, made, "y", protected="region") for made in (fresh, biased)
    )
    assert "thinned no group and widened no gap" in synthlake.html_report(good)
    assert "thinned islands, and widened the false-positive gap" in synthlake.html_report(bad)
    assert bad.metrics["parity_gap"] > 0.5 > bad.metrics["parity_gap_real"]
