"""What an analyst would notice in a copy of a whole table, by the independent `analyst.py`.

    python benchmarks/first_look.py [bank adult credit batting loans loans-plain] [--fits 3]
    python benchmarks/first_look.py credit bank --fits 10 --extremes

`loans` declares the table's real labels and bounds, which no real fit may do. `loans-plain` is
`autoregressive` with nothing declared. `--extremes` counts rare kinds of row, and far values.
"""

import argparse
import warnings

import pandas as pd
from common import data_folder, load_referee, show

import synthlake

TABLES = ("bank", "adult", "credit", "batting", "loans", "loans-plain")
RARE = {"credit": ("PAY_0 >= 3", "BILL_AMT1 < 0", "AGE > 58")}


def load(name):
    """A table, and the settings of its fit."""
    if name == "batting":
        return pd.read_csv(data_folder() / "baseball-batting.csv.gz").drop(columns="players_id"), {}
    if not name.startswith("loans"):
        table, target = load_referee().load(name)
        return table, {"target": target}
    table = pd.read_csv(data_folder() / "loan-book.csv.gz").drop(columns="emp_title")
    if name == "loans-plain":
        return table, {"method": "autoregressive"}
    numbers = table.select_dtypes("number")
    bounds = {name: {"bounds": numbers[name].agg(["min", "max"]).tolist()} for name in numbers}
    labels = {
        name: {"categories": sorted(table[name].dropna().unique())}
        for name in table.columns.difference(numbers.columns)
    }
    return table, {"declare": bounds | labels}


def extremes(name, real, made):
    """Whether each rare kind of row is within a factor of two, and whether a value is far out."""
    numbers = real.select_dtypes("number")
    low, high, ours = numbers.min(), numbers.max(), made[numbers.columns]
    is_far = (ours.min() < 2 * low - high) | (ours.max() > 2 * high - low)
    ratios = {rows: len(made.query(rows)) / len(real.query(rows)) for rows in RARE.get(name, ())}
    return {"far": is_far.any()} | {rows: 0.5 <= ratio <= 2 for rows, ratio in ratios.items()}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("tables", nargs="*", default=TABLES)
    parser.add_argument("--fits", type=int, default=3)
    parser.add_argument("--extremes", action="store_true")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    analyst = load_referee("analyst")
    for name in args.tables:
        (real, settings), fits = load(name), []
        for seed in range(args.fits):
            made = synthlake.fit(real, seed=seed, quiet=True, **settings).sample(len(real), seed)
            fits.append(extremes(name, real, made) if args.extremes else analyst.score(real, made))
        show(name, pd.DataFrame(fits).mean(numeric_only=True))


if __name__ == "__main__":
    main()
