"""Corrected probabilities on held-out rows: after undersampling, and under a shifted prior.

python benchmarks/priors.py bank census
"""

import sys

import pandas as pd
from common import show, split
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from synthlake import rebalance

MODELS = {
    "logistic": make_pipeline(StandardScaler(), LogisticRegression(max_iter=500)),
    "LightGBM": LGBMClassifier(verbose=-1, n_jobs=1),
}

for name in sys.argv[1:]:
    train, test, target = split(name)
    rare = train[target].value_counts().idxmin()
    y, truth = train.pop(target) == rare, test.pop(target) == rare
    both = pd.get_dummies(pd.concat([train, test])).to_numpy(float)
    X, asked = both[: len(train)], both[len(train) :]
    balanced = rebalance.Resampler("random_under").fit_resample(X, y)
    for kind, model in MODELS.items():
        raw = model.fit(*balanced).predict_proba(asked)[:, 1]
        corrected = rebalance.correct_for_sampling(raw, y.sum() / (~y).sum())
        figures = {"raw": raw.mean() / truth.mean(), "corrected": corrected.mean() / truth.mean()}
        chances = pd.Series(model.fit(X, y).predict_proba(asked)[:, 1], truth.index)
        for share in (0.02, 0.3):
            size = min(truth.sum() / share, (~truth).sum() / (1 - share))
            shifted = [
                *chances[truth][: int(size * share)],
                *chances[~truth][: int(size * (1 - share))],
            ]
            figures[f"em_of_{share}"] = rebalance.estimate_prior(shifted, y.mean())[0]
        show(f"{name} {kind}", figures)
    bagged = rebalance.UnderBagging().fit(train, y).predict_proba(test)[:, 1]
    show(f"{name} UnderBagging", {"corrected": bagged.mean() / truth.mean()})
