"""Quality, fit time and memory of methods and rivals, scored by the independent referee.

    python benchmarks/quality.py bank marginals dpgan pategan --epsilon 1 --fits 5
    python benchmarks/quality.py bank dpmm:mst --rival-python /path/to/its/env/bin/python

Each fit is a new process on one thread, and its CPU time includes loading the library.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
from common import load_referee, show, split, tool

FIT = """
import json, resource, sys, time, warnings
import pandas as pd
folder, settings = sys.argv[1], json.loads(sys.argv[2])
train = pd.read_csv(f"{folder}/train.csv", keep_default_na=False)
warnings.simplefilter("ignore")
started = time.process_time()
import synthlake
try:
    model = synthlake.fit(train, quiet=True, **settings)
except synthlake.SynthlakeError as error:
    print(error, file=sys.stderr)
    sys.exit()
fitted = time.process_time()
made = model.sample(len(train), settings["seed"], source=train)
cost = {"fit_cpu_s": fitted - started, "sample_cpu_s": time.process_time() - fitted}
made.to_csv(f"{folder}/made.csv", index=False)
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(json.dumps(cost | {"peak_gb": int(peak.split()[1]) / 2**20}))
"""


def command(method, folder, target, seed, args):
    if ":" in method:
        budget = ["--epsilon", str(args.epsilon)] if args.epsilon else []
        return [
            args.rival_python,
            tool("peer"),
            method,
            folder,
            folder / "made.csv",
            "--target",
            target,
            *budget,
        ]
    budget = {"epsilon": args.epsilon, "delta": 1e-5} if args.epsilon else {}
    settings = {"method": method, "target": target, "seed": seed, "options": args.options}
    return [sys.executable, "-c", FIT, folder, json.dumps(settings | budget)]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("table", choices=["bank", "adult", "credit", "census", "german", "fraud"])
    parser.add_argument("methods", nargs="+")
    parser.add_argument("--epsilon", type=float)
    parser.add_argument("--fits", type=int, default=5)
    parser.add_argument("--options", type=json.loads, default={})
    parser.add_argument("--rival-python", help="the Python of an environment that holds the rival")
    parser.add_argument("--no-risk", action="store_true", help="skip the slow nearest-row scores")
    args = parser.parse_args()

    referee, (train, test, target) = load_referee(), split(args.table)
    real, held = referee.align(train, train), referee.align(test, train)
    one_thread = os.environ | dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        train.to_csv(folder / "train.csv", index=False)
        for method in args.methods:
            if ":" in method and not args.rival_python:
                print(f"{method}: not run, since no --rival-python names where it is installed")
                continue
            fits = []
            for seed in range(args.fits):
                printed = subprocess.check_output(
                    command(method, folder, target, seed, args), env=one_thread
                )
                if not printed:  # refused, for the reason that it has just given
                    continue
                made = pd.read_csv(folder / "made.csv", keep_default_na=False, na_values=[""])
                if args.no_risk:
                    made = referee.align(made, train)
                    scores = {
                        "auc": referee.auc(made, held, target),
                        "tvd2": referee.marginal_error(real, made, 2),
                        "detection": referee.detection_auc(held, made),
                    }
                else:
                    scores = referee.score(train, test, made, target)
                fits.append(scores | json.loads(printed.splitlines()[-1]))
            fits = pd.DataFrame(fits)
            label = " ".join(
                map(str, filter(None, (args.table, method, args.epsilon, args.options)))
            )
            show(label, {**fits.mean(), "auc_sd": fits["auc"].std(), "fits": len(fits)})


if __name__ == "__main__":
    main()
