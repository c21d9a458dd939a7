"""How fit time and peak memory grow with rows, columns and labels, from pandas on one thread."""

import multiprocessing
import resource
import sys
import time
import warnings

import numpy as np
import pandas as pd
from common import show
from threadpoolctl import threadpool_limits

import synthlake


def table(rows, columns, labels):
    parts = [
        synthlake.simulated_bank(rows, seed).add_suffix(f"_{seed}")
        for seed in range(columns // 17 + 1)
    ]
    frame = pd.concat(parts, axis=1).iloc[:, :columns].copy()
    if labels:
        odds = 1 / np.arange(1, labels + 1)
        codes = np.random.default_rng(0).choice(labels, rows, p=odds / odds.sum())
        frame["merchant"] = pd.Series(codes).map("shop {}".format)
    return frame


def measure(method, rows, columns, labels):
    warnings.simplefilter("ignore")
    frame = table(rows, columns, labels)
    synthlake.fit(frame.iloc[:5000, :2], method, quiet=True)  # loads the libraries
    with threadpool_limits(1):
        started = time.process_time()
        model = synthlake.fit(frame, method, target="defaulted_0", quiet=True)
        fitted = time.process_time()
        model.sample(rows, source=frame)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return {"fit_s": fitted - started, "sample_s": time.process_time() - fitted, "peak_gb": peak}


if __name__ == "__main__":
    for method in sys.argv[1:] or ["marginals"]:
        for shape in (
            (100_000, 20, 0),
            (1_000_000, 20, 0),
            (100_000, 200, 0),
            (100_000, 20, 50_000),
        ):
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                show(f"{method} {shape}", pool.apply(measure, (method, *shape)))
