"""The paper's fifteen tables, from a folder of public files."""

import gzip
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import ndimage

from synthlake.errors import DataError
from synthlake.studies.ctgan_paper.oracles import MIXTURES, NETWORKS, Mixture, Network
from synthlake.studies.ctgan_paper.predictors import BINARY, MANY, NUMERIC, Efficacy

SIMULATED_ROWS = 10_000  # to train on, and as many to test on, as in the paper
TEST_SHARE, MOST_TEST_ROWS = 0.3, 30_000  # more test rows would cost time and change little


@dataclass(frozen=True)
class Dataset:
    """A table's two parts, and what scores a synthetic copy of it."""

    train: pd.DataFrame
    test: pd.DataFrame
    judge: Mixture | Network | Efficacy
    caveat: str = ""  # why the figures cannot be set directly against the paper's

    @property
    def target(self) -> str | None:
        """The column that is predicted. A simulated table has none."""
        return self.judge.target if isinstance(self.judge, Efficacy) else None


def split(rows: pd.DataFrame, judge: Efficacy, max_rows: int, sample: bool = False) -> Dataset:
    """Shuffle and split a real table. `sample` says that it is only part of the paper's."""
    rows = rows.sample(frac=1, random_state=0).reset_index(drop=True)
    cut = min(round(TEST_SHARE * len(rows)), MOST_TEST_ROWS)
    train = rows[cut : cut + max_rows]
    capped = len(train) < len(rows) - cut
    why = "sample" if sample else "capped" if capped else ""
    caveat = why and f"{why}, {len(train):,} rows"
    return Dataset(train, rows[:cut], judge, caveat)


def load(name: str, folder: Path | None, max_rows: int) -> Dataset:
    """One of NAMES, with at most `max_rows` to train on. Only the mixtures need no file."""
    if name in MIXTURES:
        oracle: Mixture | Network = Mixture.named(name)
    else:
        path = (folder or Path()) / (REAL[name][0] if name in REAL else f"{name}.bif.gz")
        if not path.is_file():
            raise DataError(
                f"{name} needs {path.name}. Name its folder with --data or SYNTHLAKE_DATA."
            )
        if name in REAL:
            _, read, judge, sample = REAL[name]
            return split(read(path), judge, max_rows, sample)
        oracle = Network.read(path)
    rng, rows = np.random.default_rng(0), min(SIMULATED_ROWS, max_rows)
    caveat = f"capped, {rows:,} rows" if rows < SIMULATED_ROWS else ""
    return Dataset(oracle.sample(rows, rng), oracle.sample(SIMULATED_ROWS, rng), oracle, caveat)


def _headless(path: Path, drop: tuple[int, ...] = ()) -> pd.DataFrame:
    rows = pd.read_csv(path, header=None, skipinitialspace=True, keep_default_na=False)
    return (
        rows.rename(columns={rows.columns[-1]: "label"})
        .drop(columns=list(drop))
        .rename(columns=str)
    )


def _news(path: Path) -> pd.DataFrame:
    rows = pd.read_csv(path, skipinitialspace=True).drop(columns=["url", "timedelta"])
    return rows.assign(shares=np.log(rows["shares"].clip(1, 20_000)))


def _mnist(side: int, path: Path) -> pd.DataFrame:
    images = np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=16).reshape(
        -1, 28, 28
    )
    labels = path.with_name(path.name.replace("images-idx3", "labels-idx1")).read_bytes()
    pixels = ndimage.zoom(images, (1, side / 28, side / 28), order=1).reshape(len(images), -1) > 127
    digits = np.frombuffer(gzip.decompress(labels), np.uint8, offset=8).astype(int)
    return pd.DataFrame(pixels.astype(int)).add_prefix("pixel_").assign(label=digits)


_IMAGES = "mnist-t10k-images-idx3-ubyte.gz"
_DIGITS = Efficacy("label", "accuracy", ("tree30", "logistic", "mlp100"))
# The file, its reader, the judge, and whether the file is only a sample of the paper's table.
REAL: dict[str, tuple[str, Callable[[Path], pd.DataFrame], Efficacy, bool]] = {
    "adult": (
        "adult.data.gz",
        _headless,
        Efficacy("label", "f1", ("adaboost", "tree20", "logistic", "mlp50")),
        False,
    ),
    "census": (
        "census-income.data.gz",
        partial(_headless, drop=(24,)),
        Efficacy("label", "f1", BINARY),
        False,
    ),
    "credit": (
        "creditcard-fraud-sample.csv.gz",
        lambda path: pd.read_csv(path).drop(columns="Time"),
        Efficacy("Class", "f1", BINARY),
        True,
    ),
    "covertype": (
        "covtype-sample.csv.gz",
        pd.read_csv,
        Efficacy("Cover_Type", "macro_f1", MANY),
        True,
    ),
    "intrusion": (
        "kddcup.data_10_percent.gz",
        _headless,
        Efficacy("label", "macro_f1", MANY),
        False,
    ),
    "mnist12": (_IMAGES, partial(_mnist, 12), _DIGITS, True),
    "mnist28": (_IMAGES, partial(_mnist, 28), _DIGITS, True),
    "news": (
        "online-news-popularity-sample.csv.gz",
        _news,
        Efficacy("shares", "r2", NUMERIC),
        True,
    ),
}
NAMES = (*MIXTURES, *NETWORKS, *REAL)
