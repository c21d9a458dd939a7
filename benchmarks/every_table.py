"""Every public delimited table through the command line, with every method.

    python benchmarks/every_table.py [--short] [METHOD ...]

Each must come back with its own schema, or be refused as too small. --short cuts training and
skips scoring, which checks the same plumbing in a fraction of the time.
"""

import argparse
import contextlib
import dataclasses
import tempfile
import time

from common import data_folder

from synthlake import cli, methods
from synthlake.config import CsvSettings
from synthlake.errors import SynthlakeError, TooSmallError
from synthlake.lakehouse.delta import DeltaTable
from synthlake.lakehouse.files import read_file
from synthlake.lakehouse.session import Session

HEADLESS = ("adult", "census", "kddcup", "mammography", "abalone", "german")
UNITS = {"berka-trans": "account_id", "berka-order": "account_id"}
# These have one row per customer, and ids of other things that repeat.
PER_ROW = ("berka-account", "berka-client", "berka-disp")


def flags(name):
    found = ["--no-header"] * name.startswith(HEADLESS) + ["--unit", "row"] * name.startswith(
        PER_ROW
    )
    for prefix, unit in UNITS.items():
        found += ["--unit", unit, "--max-rows-per-unit", "3"] * name.startswith(prefix)
    return found


def outcome(path, method, short):
    known = {field.name for field in dataclasses.fields(methods.find(method).Options)}
    cuts = [
        f"--option={name}={value}" for name, value in (("steps", 5), ("rounds", 1)) if name in known
    ]
    arguments = [
        "synthesize",
        "--source",
        str(path),
        "--output",
        "./made",
        "--method",
        method,
        "--quiet",
    ]
    quick = ["--holdout", "0", "--rows", "2000", *cuts] * short
    try:
        cli.run([*arguments, "--overwrite", "--ledger", "./ledger", *flags(path.name), *quick])
    except TooSmallError:
        return "too small"
    except SynthlakeError as error:
        return f"REFUSED ({error})"
    names = read_file(path, CsvSettings(header=not path.name.startswith(HEADLESS))).schema.names
    return "ok" if DeltaTable.at("./made", Session()).read().columns == names else "WRONG SCHEMA"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=list(methods.METHODS))
    parser.add_argument("--short", action="store_true")
    parser.add_argument("--tables", nargs="+", default=[""], help="how the files' names start")
    args = parser.parse_args()
    paths = [
        p
        for p in sorted(data_folder().glob("*.gz"))
        if ".bif" not in p.name and "mnist" not in p.name
    ]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for path in (path for path in paths if path.name.startswith(tuple(args.tables))):
            started = time.perf_counter()
            found = ", ".join(f"{m} {outcome(path, m, args.short)}" for m in args.methods)
            print(f"{path.name:<40}{time.perf_counter() - started:5.0f} s  {found}", flush=True)


if __name__ == "__main__":
    main()
