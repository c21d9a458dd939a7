import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn import metrics
from sklearn.model_selection import train_test_split

import synthlake
from synthlake.distance.neighbours import nearest
from synthlake.engines.tables import as_table, seeded_keys
from synthlake.errors import DataError
from synthlake.evaluation import evaluate, utility
from synthlake.evaluation.noisy import noisy_auc
from synthlake.privacy.budget import Budget
from synthlake.privacy.ledger import Ledger

TRAIN, TEST, FRESH = (
    synthlake.simulated_bank(rows, seed) for seed, rows in enumerate((4000, 2000, 4000))
)


def test_a_fresh_sample_passes_and_scores_like_real_rows():
    scored = synthlake.evaluate(TRAIN, TEST, FRESH, "mortgage")
    assert scored.passes_risk_check
    assert scored.identifiability == pytest.approx(0.5, abs=0.03)
    assert scored.auc == pytest.approx(scored.auc_real, abs=0.02)
    assert scored.scores["auc"].independent < 0.6
    assert scored.scores["detection"].independent > 0.8 > scored.scores["detection"].value
    assert all(s.low <= s.value <= s.high for s in scored.scores.values())
    assert np.isfinite([[s.fresh, s.independent] for s in scored.scores.values()]).all()


def test_a_copy_fails_even_behind_new_ids():
    train, test, copy = (
        t.assign(customer_id=np.arange(len(t)) + 10**6 * i)
        for i, t in enumerate((TRAIN, TEST, TRAIN))
    )
    scored = synthlake.evaluate(train, test, copy)
    assert {"exact_copies", "identifiability", "closer_to_train", "membership_auc"} == set(
        scored.failed_checks
    )
    assert scored.scores["attribute_advantage"].low > 0.1


def test_a_copy_with_slight_jitter_fails():
    rng = np.random.default_rng(0)
    jittered = TRAIN.assign(
        **{
            n: c + rng.normal(0, 0.05 * c.std(), len(c))
            for n, c in TRAIN.select_dtypes("number").items()
        }
    )
    scored = synthlake.evaluate(TRAIN, TEST, jittered)
    assert scored.scores["exact_copies"].value == 0
    assert not scored.passes_risk_check


@pytest.mark.parametrize(("synthetic", "expected"), [(TRAIN, 1.0), (FRESH, 0.5)])
def test_sampling_a_large_table_does_not_bias_the_risk(synthetic, expected, monkeypatch):
    monkeypatch.setattr(evaluate, "SAMPLE_ROWS", 800)
    scored = synthlake.evaluate(TRAIN, TEST, synthetic)
    assert scored.sizes["training"][0] < 1000
    assert scored.identifiability == pytest.approx(expected, abs=0.05)


def test_many_classes_and_numbers_are_scored():
    small = TRAIN[:1000], TEST[:500], FRESH[:1000]
    assert 0.55 < synthlake.evaluate(*small, "education").auc < 0.9
    numeric = synthlake.evaluate(*small, "credit_score")
    assert numeric.scores["r2"].value > 0.1 > numeric.scores["r2"].independent
    assert numeric.scores["auc"].why == "the target is a number"


def test_a_lost_class_is_said_and_not_scored():
    scored = synthlake.evaluate(
        TRAIN[:1000], TEST[:500], FRESH[:1000].assign(defaulted=False), "defaulted"
    )
    assert "synthetic table" in scored.scores["auc"].why
    assert scored.lost_classes == 1
    assert scored.auc_real > 0.6


def test_distance_weights():
    train, test = (table[["income", "balance"]].dropna()[:500] for table in (TRAIN, TEST))
    train["income"] = train["income"] + np.arange(500) / 500  # so that no two are equal
    half_copy = train.assign(balance=FRESH["balance"][:500].to_numpy())
    by_balance, standard, entropy, by_income = (
        synthlake.evaluate(train, test, half_copy, distance=distance).identifiability
        for distance in ({"income": 0}, "standard", "entropy", {"balance": 0})
    )
    # Entropy weights leave each column its own scale, and income's is the wider.
    assert by_balance < 0.55
    assert standard < entropy < by_income
    assert by_income == 1


def test_mismatched_tables_are_named():
    with pytest.raises(DataError, match=r"lacks the columns \['age'\]"):
        synthlake.evaluate(TRAIN, TEST, FRESH.drop(columns="age"))
    with pytest.raises(DataError, match="'age' is int32"):
        synthlake.evaluate(TRAIN, TEST, FRESH.astype({"age": str}))


@given(st.integers(0, 99), st.integers(1, 40), st.integers(1, 6), st.sampled_from([1, 1e5]))
def test_neighbours_match_brute_force_and_add_up(seed, rows, width, scale):
    rng = np.random.default_rng(seed)
    among, queries = scale * rng.normal(size=(rows + 1, width)), scale * rng.normal(size=(7, width))
    found = nearest(among[: rows // 2], queries, 2) + nearest(among[rows // 2 :], queries, 2)
    np.testing.assert_allclose(found.distances, np.sort(cdist(queries, among))[:, :2], atol=1e-3)


@given(st.integers(0, 99))
def test_class_scores_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    truth, predicted = np.r_[0, 1, rng.integers(2, size=50)], rng.integers(0, 9, 52) / 8.1
    found = utility._measure(
        utility.Task(0, np.zeros(1), np.arange(2)), truth, predicted, slice(None)
    )
    ranked = [
        score(truth, predicted)
        for score in (metrics.roc_auc_score, metrics.average_precision_score)
    ]
    assert found == pytest.approx(
        ranked
        + [score(truth, predicted > 0.5) for score in (metrics.f1_score, metrics.recall_score)]
    )


@pytest.mark.parametrize("target", ["mortgage", "education", "credit_score"])
def test_the_noisy_score_is_paid_for_and_near_the_exact_one(target):
    synthetic, holdout = (as_table(table, seeded_keys(0)) for table in (FRESH, TEST))
    ledger = Ledger(Budget(4, 1e-5))
    noisy = noisy_auc(synthetic.rows, holdout, target, ledger)
    exact = noisy_auc(synthetic.rows, holdout, target, Ledger(Budget(1e5, 1e-5)))
    assert ledger.accountant.epsilon == pytest.approx(4)
    assert noisy.low < exact.value < noisy.high
    assert noisy.value != exact.value
    assert exact.value > 0.6


def test_scores_agree_with_the_referee_on_bank(data, monkeypatch, pytestconfig):
    # Not as `benchmarks.common`, since a library has installed a package of that name.
    monkeypatch.syspath_prepend(pytestconfig.rootpath / "benchmarks")
    from common import load_referee, tool

    if not tool("referee").exists():
        pytest.skip("the referee is not beside the data")
    train, test = train_test_split(
        pd.read_csv(data / "bank-full.csv.gz", sep=";")[::3], test_size=0.3, random_state=0
    )
    made = synthlake.fit(train, "privbayes", epsilon=3, target="y", quiet=True).sample(len(train))
    ours, theirs = (
        synthlake.evaluate(train, test, made, "y").metrics,
        load_referee().score(train, test, made, "y"),
    )
    assert {name: ours[name] for name in theirs} == pytest.approx(theirs, abs=0.005)
