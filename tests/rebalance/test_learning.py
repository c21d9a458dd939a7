"""Pipelines, corrected probabilities, costs, and the comparison."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from imblearn.pipeline import make_pipeline
from lightgbm import LGBMClassifier
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.utils.class_weight import compute_class_weight

import synthlake
from synthlake import rebalance
from synthlake.config import RebalanceSettings
from synthlake.rebalance import compare


def gaussians(size, share, seed):
    rng = np.random.default_rng(seed)
    y = rng.random(size) < share
    return rng.normal(y[:, None], 1, (size, 3)), y


@pytest.mark.parametrize("wrap", [np.asarray, pd.DataFrame])
def test_a_resampler_works_in_an_imbalanced_learn_pipeline(wrap):
    X, y = gaussians(2000, 0.05, 0)
    pipeline = make_pipeline(rebalance.Resampler(), LogisticRegression())
    grid = {"resampler__method": ["adasyn", "random_under"]}
    search = GridSearchCV(pipeline, grid, scoring="recall", cv=2, error_score="raise").fit(
        wrap(X), y
    )
    assert search.best_score_ > 0.7 > LogisticRegression().fit(X, y).predict(X)[y].mean()
    sampler = rebalance.Resampler()
    made, labels = sampler.fit_resample(wrap(X), y)
    assert (type(made), labels.mean(), sampler.outcome_.made) == (
        type(wrap(X)),
        0.5,
        len(made) - 2000,
    )


def test_a_sparse_matrix_is_resampled_too():
    X, y = gaussians(300, 0.1, 0)
    made = [rebalance.Resampler().fit_resample(rows, y)[0] for rows in (X, sparse.csr_matrix(X))]
    np.testing.assert_array_equal(*made)


def test_correction_restores_the_rate_after_undersampling():
    (X, y), (asked, _) = gaussians(100_000, 0.02, 0), gaussians(50_000, 0.02, 1)
    balanced = rebalance.Resampler("random_under").fit_resample(X, y)
    raw = (
        LGBMClassifier(n_estimators=40, num_leaves=8, verbose=-1)
        .fit(*balanced)
        .predict_proba(asked)[:, 1]
    )
    assert raw.mean() > 0.2
    assert rebalance.correct_for_sampling(raw, y.sum() / (~y).sum()).mean() == pytest.approx(
        y.mean(), rel=0.1
    )


@pytest.mark.parametrize("share", [0.02, 0.2, 0.7])
def test_em_recovers_a_shifted_prior(share):
    model = LogisticRegression().fit(*gaussians(20_000, 0.5, 0))
    found = model.predict_proba(gaussians(20_000, share, 1)[0])
    prior, corrected = rebalance.estimate_prior(found[:, 1], 0.5)
    assert [prior, corrected.mean()] == pytest.approx([share] * 2, abs=0.02)
    assert rebalance.estimate_prior(found, [0.5, 0.5])[0] == pytest.approx([1 - prior, prior])


def test_em_allows_for_the_shares_that_the_model_was_trained_on():
    model = LogisticRegression().fit(*gaussians(20_000, 0.1, 0))
    found = model.predict_proba(gaussians(20_000, 0.4, 1)[0])[:, 1]
    assert rebalance.estimate_prior(found, trained_on=0.1)[0] == pytest.approx(0.4, abs=0.02)


def test_a_cost_that_is_paid_whatever_the_decision_does_not_move_the_threshold():
    assert rebalance.cost_threshold([[2, 3], [25, 5]]) == pytest.approx(1 / 21)


def test_the_cost_threshold_is_the_cheapest_and_weights_match_scikit_learn():
    chances = np.linspace(0, 1, 10_001)
    flagging, passing = (1 - chances) * 3 + chances * 1, chances * 20
    cheapest = chances[np.argmax(flagging < passing)]
    assert rebalance.cost_threshold([[0, 3], [20, 1]]) == pytest.approx(cheapest, abs=1e-3)
    with pytest.raises(synthlake.SynthlakeError, match="each mistake costs more"):
        rebalance.cost_threshold([[1, 0], [5, 0]])
    y = np.array(list("aaaabbc"))
    expected = compute_class_weight("balanced", classes=np.unique(y), y=y)
    assert rebalance.class_weights(y) == pytest.approx(dict(zip("abc", expected, strict=True)))


def test_underbagging_beats_one_bag_on_raw_columns_and_keeps_the_rate():
    train, test = (synthlake.simulated_bank(size, size) for size in (4000, 8000))
    y, truth = train.pop("defaulted"), test.pop("defaulted")
    one, many = (rebalance.UnderBagging(bags=bags).fit(train, y) for bags in (1, 8))
    assert roc_auc_score(truth, many.predict_proba(test)[:, 1]) > roc_auc_score(
        truth, one.predict_proba(test)[:, 1]
    )
    assert many.predict(test)[truth].mean() > 0.6
    X, y = gaussians(20_000, 0.03, 0)
    linear = rebalance.UnderBagging(LogisticRegression()).fit(X, y)
    assert linear.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), rel=0.1)


def test_the_anomaly_baseline_finds_rows_unlike_the_majority():
    X, y = gaussians(3000, 0.05, 0)
    X[y] *= 3
    model = rebalance.AnomalyBaseline().fit(X, np.where(y, "fraud", "good"))
    assert roc_auc_score(y, model.predict_proba(X)[:, 0]) > 0.9
    assert (model.predict(X) == "fraud").mean() == pytest.approx(y.mean(), abs=0.002)


def test_the_anomaly_baseline_does_not_learn_a_tight_rare_cluster_as_normal():
    X, y = gaussians(1000, 0.4, 0)
    X[y] = 4
    model = rebalance.AnomalyBaseline().fit(X, y)
    assert roc_auc_score(y, model.predict_proba(X)[:, 1]) > 0.99


def comparison(X, y, approaches, **settings):
    rows = pa.Table.from_pandas(pd.DataFrame(X).rename(columns=str).assign(y=y))
    given = RebalanceSettings(source="", target="y", compare=True, folds=3, **settings)
    return {
        name: compare.Comparison(rows, given).run(name)
        for name in (*compare.BASELINES, *approaches)
    }


def test_nothing_leaks_from_the_test_folds():
    X, y = gaussians(1500, 0.1, 0)[0], gaussians(1500, 0.1, 1)[1]
    scores = compare.summarise(comparison(X, y, ["random", "smote", "underbagging", "anomaly"]))
    assert scores["average_precision"].max() < 0.17


def test_the_verdict_says_when_leaving_the_rows_alone_wins():
    results = comparison(*gaussians(3000, 0.05, 0), ["random_under"], miss_cost=2)
    scores = compare.summarise(results)
    assert compare.verdict(results).startswith("Do not resample")
    assert scores["recall"].idxmax() == scores["calibration_error"].idxmax() == "random_under"
    for fold in results["random_under"]:
        fold.figures["expected_cost"] = 0
    assert compare.verdict(results).endswith("by more than chance.")


def test_many_classes_are_compared_too():
    X, y = gaussians(900, 0.3, 0)
    scores = compare.summarise(comparison(X, y * (1 + (X[:, 0] > 1)), ["smote"]))
    assert scores["recall"].min() > 0.4
