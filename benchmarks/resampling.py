"""Resamplers beside imbalanced-learn: the same DataFrame and threads, best of a few runs.

python benchmarks/resampling.py bank census [--inputs numeric one_hot mixed]
"""

import argparse
import time
import warnings
from functools import partial

import pandas as pd
from common import show, split
from imblearn import combine, over_sampling, under_sampling

from synthlake.rebalance import Resampler

RIVALS = {
    "smote": over_sampling.SMOTE,
    "borderline_smote": over_sampling.BorderlineSMOTE,
    "adasyn": over_sampling.ADASYN,
    "enn": under_sampling.EditedNearestNeighbours,
    "tomek": under_sampling.TomekLinks,
    "smote_enn": combine.SMOTEENN,
    "smote_tomek": combine.SMOTETomek,
}
WIDE_ROWS = 32_000  # one-hot columns are searched by brute force, at the square of the rows


def seconds(make, X, y):
    times = []
    while len(times) < 7 and sum(times) < 2:
        started = time.perf_counter()
        make().fit_resample(X, y)
        times.append(time.perf_counter() - started)
    return min(times)


def cases(X, y):
    numbers = X.select_dtypes("number").astype(float)
    yield "numeric", numbers, y, RIVALS
    scaled = (numbers - numbers.mean()) / numbers.std()
    hot = pd.get_dummies(X.drop(columns=numbers.columns), dtype=float)
    yield "one_hot", pd.concat([scaled, hot], axis=1)[:WIDE_ROWS], y[:WIDE_ROWS], RIVALS
    yield (
        "mixed",
        X,
        y,
        {"smote": partial(over_sampling.SMOTENC, list(X.columns.difference(numbers.columns)))},
    )


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("tables", nargs="+")
parser.add_argument("--inputs", nargs="+", default=["numeric", "one_hot", "mixed"])
args = parser.parse_args()
warnings.simplefilter("ignore")
for name in args.tables:
    train, _, target = split(name)
    for kind, X, y, rivals in cases(train.drop(columns=target), train[target]):
        for method, rival in rivals.items() if kind in args.inputs else ():
            ours = partial(Resampler, method, scale=kind == "mixed")
            ours().fit_resample(X[:2000], y[:2000])  # loads the libraries
            mine, theirs = seconds(ours, X, y), seconds(rival, X, y)
            show(
                f"{name} {kind} {method}",
                {"seconds": mine, "rival": theirs, "ratio": theirs / mine},
            )
