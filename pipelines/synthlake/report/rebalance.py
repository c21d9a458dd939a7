"""Plots for the comparison of ways to handle a rare class."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from synthlake.rebalance.compare import BASELINES, CURVE, METRICS, Fold
from synthlake.report.plot import COLOURS

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def scores(table: pd.DataFrame) -> "Figure":
    """A panel for each metric, from the table that `summarise` gave."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(15, 1.3 + 0.32 * len(table)), layout="constrained")
    colours = [COLOURS[name in BASELINES] for name in table.index]
    for axes, metric in zip(figure.subplots(1, len(METRICS), sharey=True), METRICS, strict=True):
        axes.errorbar(
            table[metric], table.index, xerr=table[f"{metric}_ci"], fmt="none", ecolor="grey"
        )
        axes.scatter(table[metric], table.index, color=colours, zorder=3)
        axes.set_title(metric.replace("_", " "), fontsize=11)
        axes.grid(color="#e8ebef")
    axes.invert_yaxis()
    figure.supxlabel(
        "Cheapest first, with 95% intervals. Orange leaves the rows alone.", fontsize=10
    )
    return figure


def curves(results: dict[str, list[Fold]]) -> "Figure":
    """Each approach's precision-recall curve and reliability curve, as means over the folds."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(13, 5.5), layout="constrained")
    ranking, reliability = figure.subplots(1, 2)
    for number, (name, folds) in enumerate(results.items()):
        style = {
            "color": COLOURS[number % len(COLOURS)],
            "linestyle": ("-", "--", ":")[number // len(COLOURS) % 3],
        }
        ranking.plot(CURVE, np.mean([fold.precisions for fold in folds], 0), label=name, **style)
        bins = min(fold.reliability.shape[1] for fold in folds)
        reliability.plot(
            *np.mean([fold.reliability[:, :bins] for fold in folds], 0), marker=".", **style
        )
    reliability.axline((0, 0), slope=1, color="grey", linewidth=0.7)
    ranking.set(xlabel="recall", ylabel="precision")
    reliability.set(xlabel="predicted probability, by decile", ylabel="true rate")
    figure.legend(loc="outside right upper", frameon=False)
    return figure
