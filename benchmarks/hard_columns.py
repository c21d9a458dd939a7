"""How often `marginals` at ε = 1 keeps three hard kinds of column, each beside an age.

    python benchmarks/hard_columns.py [--fits 30]

A fit passes at the tolerances that hold without privacy. A refusal fails.
"""

import argparse
import warnings

import numpy as np
import pyarrow as pa
from common import show

import synthlake

ROWS = 20_000
FIRST_DAY, LAST_DAY = 16_436, 20_088  # 2015 to 2024
MARKERS = 2_932_896, -719_162  # 9999-12-31 and 0001-01-01


def outlier(rng):
    """A heavy-tailed balance with one row of ten billion keeps its median and its tail."""
    real = np.r_[rng.lognormal(10, 2, ROWS - 1), 9_876_543_210]

    def passes(made):
        ours, theirs = (np.quantile(balance, [0.5, 0.99]) for balance in (made["balance"], real))
        return (np.abs(ours / theirs - 1) <= [0.15, 0.3]).all()

    return {"balance": real}, None, passes


def date_markers(rng):
    """Both markers come back exactly, and no date lands between them and the real ones."""
    kinds = rng.choice(3, ROWS, p=[0.6, 0.05, 0.35])
    real = np.choose(kinds, [*MARKERS, rng.integers(FIRST_DAY, LAST_DAY + 1, ROWS)])

    def passes(made):
        days = made["closed_on"].cast(pa.int32()).to_numpy()
        others = days[~np.isin(days, MARKERS)]
        return {*MARKERS} <= {*days} and FIRST_DAY <= others.min() <= others.max() <= LAST_DAY

    return {"closed_on": pa.array(real.astype(np.int32)).cast(pa.date32())}, None, passes


def rare_class(rng):
    """One row in 200 is fraud, with five times the amount. It stays rare, and at least twice."""
    fraud = rng.random(ROWS) < 0.005
    amount = (rng.lognormal(4, 0.6, ROWS) * np.where(fraud, 5, 1)).round(2)

    def passes(made):
        flags, amounts = made["fraud"].to_numpy(), made["amount"].to_numpy()
        return (
            0.0025 <= flags.mean() <= 0.01 and amounts[flags].mean() >= 2 * amounts[~flags].mean()
        )

    return {"fraud": fraud, "amount": amount}, "fraud", passes


def trial(case, seed):
    rng = np.random.default_rng(seed)
    columns, target, passes = case(rng)
    table = pa.table({"age": rng.integers(18, 91, ROWS), **columns})
    try:
        model = synthlake.fit(table, target=target, seed=seed, quiet=True)
    except synthlake.SynthlakeError:
        return False
    return passes(model.sampler(ROWS, seed).table())


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("--fits", type=int, default=30)
fits = parser.parse_args().fits
warnings.simplefilter("ignore")
for case in (outlier, date_markers, rare_class):
    show(case.__name__, {"passed": sum(trial(case, seed) for seed in range(fits)), "of": fits})
