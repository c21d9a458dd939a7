"""The bank study's plot: use against 1 − identifiability, with error bars and labelled points."""

import io
import warnings
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING

from markupsafe import Markup

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# The first six are Okabe and Ito's, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#8c564b")
MARKERS = "osD^vP<>"


@dataclass(frozen=True)
class Point:
    """One fit or setting in the plot. The errors are half of a 95% interval."""

    series: str
    label: str
    identifiability: float
    use: float
    identifiability_error: float = 0
    use_error: float = 0


def trade_off(points: list[Point], yardsticks: list[Point], use_name: str) -> "Figure":
    """A line for each series of points, and a star for each of the `yardsticks`."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 7))
    axes = figure.add_axes((0.07, 0.09, 0.74, 0.88))
    for number, (series, group) in enumerate(groupby(points, lambda point: point.series)):
        members, colour = list(group), COLOURS[number % len(COLOURS)]
        axes.errorbar(
            [1 - point.identifiability for point in members],
            [point.use for point in members],
            xerr=[point.identifiability_error for point in members],
            yerr=[point.use_error for point in members],
            color=colour,
            marker=MARKERS[number % len(MARKERS)],
            markersize=5,
            linewidth=1.3,
            elinewidth=0.6,
            label=series,
        )
    for point in yardsticks:
        axes.plot(1 - point.identifiability, point.use, "k*", markersize=11)
    axes.set_xlabel("1 − identifiability (further right is further from the real rows)")
    axes.set_ylabel(f"{use_name} on held-out real rows")
    # The points set the scale. One wide error bar would squash them all.
    everything = [*points, *yardsticks]
    axes.set_xlim(*_span([1 - point.identifiability for point in everything]))
    axes.set_ylim(*_span([point.use for point in everything]))
    axes.grid(color="#e8ebef")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9)
    order = list(dict.fromkeys(point.series for point in points))
    colours = ["black"] * len(yardsticks) + [
        COLOURS[order.index(p.series) % len(COLOURS)] for p in points
    ]
    _label(axes, [*yardsticks, *points], colours)
    return figure


def inline(figure: "Figure") -> Markup:
    """SVG whose text stays text, so that the browser's fonts draw it."""
    from matplotlib import rc_context

    text = io.StringIO()
    with rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figure.savefig(
            text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )
    return Markup(text.getvalue()[text.getvalue().index("<svg") :])


def _span(values: list[float]) -> tuple[float, float]:
    margin = max(0.08 * (max(values) - min(values)), 0.02)
    return min(values) - margin, max(values) + margin


def _label(axes: "Axes", points: list[Point], colours: list[str]) -> None:
    """Put each label on the side of its point where it covers least."""
    to_points = 72 / axes.figure.dpi
    places = [axes.transData.transform((1 - p.identifiability, p.use)) * to_points for p in points]
    taken = [(x, y, 8.0) for x, y in places]
    for point, colour, (x, y) in zip(points, colours, places, strict=True):
        width = 4.8 * len(point.label) + 2
        sides = [(sx * (width / 2 + 3), sy * 7) for sy in (1, -1, 2.2, -2.2) for sx in (1, -1)]
        overlaps = [
            sum(abs(x + dx - a) < (width + w) / 2 and abs(y + dy - b) < 8 for a, b, w in taken)
            for dx, dy in sides
        ]
        dx, dy = sides[overlaps.index(min(overlaps))]
        taken.append((x + dx, y + dy, width))
        axes.annotate(
            point.label,
            (1 - point.identifiability, point.use),
            (dx, dy),
            textcoords="offset points",
            ha="center",
            va="center",
            fontsize=8,
            color=colour,
            parse_math=False,
        )
