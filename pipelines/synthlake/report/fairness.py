"""The four plots of the fairness-transfer experiment, for one direction."""

from typing import TYPE_CHECKING

import pandas as pd

from synthlake.measures.score import half_interval
from synthlake.report.plot import COLOURS
from synthlake.studies.transfer import ARMS

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def transfer_plots(results: pd.DataFrame) -> "Figure":
    """Gaps and accuracy against the heads' weight, from the rows that `run_trial` gave."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(16, 4.4), layout="constrained")
    a, b, c, d = figure.subplots(1, 4)
    source, target = results.iloc[0][["source", "target"]]
    alone, both, transfer = (results[results["arm"] == ARMS[index]] for index in (0, 2, 3))
    _lines(a, alone, "source_gap", "rows", "(a) Source only: source gap")
    _lines(b, alone, "target_gap", "rows", "(b) Source only: target gap")
    _lines(c, transfer, "target_gap", "rows", "(c) With transfer (dotted: without): target gap")
    _lines(c, both, "target_gap", "rows")
    _lines(d, results, "accuracy", "arm", "(d) Accuracy")
    top = max(axes.get_ylim()[1] for axes in (b, c))
    a.set_ylim(0)
    b.set_ylim(0, top)
    c.set_ylim(0, top)
    figure.suptitle(f"From {source} to {target}, with 95% intervals", parse_math=False)
    return figure


def _lines(axes: "Axes", results: pd.DataFrame, figure: str, by: str, title: str = "") -> None:
    for number, (name, rows) in enumerate(results.groupby(by, sort=False)):
        repeats = rows.groupby(["weight", "repeat"])[figure].mean().groupby("weight")
        mean, error = repeats.mean(), repeats.agg(half_interval)
        colour = COLOURS[number % len(COLOURS)]
        places = [f"{weight:g}" for weight in mean.index]
        if not title:
            axes.plot(places, mean, ":", color=colour)
            continue
        axes.plot(
            places,
            mean,
            ".-",
            color=colour,
            label=f"{name:,} rows a group" if by == "rows" else name,
        )
        axes.fill_between(places, mean - error, mean + error, color=colour, alpha=0.12, linewidth=0)
    if title:
        axes.set_title(title, fontsize=10)
        axes.set_xlabel("head weight")
        axes.legend(frameon=False, fontsize=8)
