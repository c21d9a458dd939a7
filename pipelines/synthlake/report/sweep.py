"""The report on a sweep."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from synthlake.evaluation.risk import MARGINS
from synthlake.measures.score import half_interval
from synthlake.report import pages, plot
from synthlake.report.titles import TITLES

if TYPE_CHECKING:
    from matplotlib.figure import Figure

WARNING = (
    "Choosing among these fits by their scores on real rows spends privacy that no ε here counts. "
    "Sweep public or similar data where you can, and say so when you sign."
)
SYMBOLS = {"epsilon": "ε", "lambda": "λ"}


@dataclass(frozen=True)
class Setting:
    """The repeats of one method at one value."""

    method: str
    vary: str
    value: str
    fits: int
    means: dict[str, float]
    errors: dict[str, float]  # half of the 95% interval

    @property
    def symbol(self) -> str:
        """The varied option as it is shown, such as ε."""
        return SYMBOLS.get(self.vary, self.vary)

    @property
    def label(self) -> str:
        """The option with its value, such as ε = 1."""
        return f"{self.symbol} = {self.value}"


class SweepReport:
    """The results of a sweep's fits, with repeats averaged and failures set apart."""

    def __init__(self, results: list[dict[str, Any]]) -> None:
        self.failures = [
            f"{r['method']}, {r['vary']} = {r['value']}, repeat {r['repeat']}: {r['error']}"
            for r in results
            if r["error"]
        ]
        done = defaultdict(list)
        for result in results:
            if not result["error"]:
                done[result["method"], result["vary"], result["value"]].append(result["metrics"])
        self.settings = [_summarise(*key, fits) for key, fits in done.items()]
        self.use = "r2" if any("r2" in setting.means for setting in self.settings) else "auc"

    def verdict(self) -> list[str]:
        """Sentences on the most useful setting, each method's trends, and any failures."""
        lines = []
        for (method, symbol), group in groupby(self.settings, lambda s: (s.method, s.symbol)):
            members = list(group)
            trends = [_trend(members, name) for name in (self.use, "identifiability")]
            if len(members) > 1:
                span = f"{symbol} goes from {members[0].value} to {members[-1].value}"
                lines.append(f"{method}, as {span}: {'; '.join(filter(None, trends))}.")
        near = [
            s
            for s in self.settings
            if s.means.get("identifiability", 0)
            > s.means.get("identifiability_real", 1) + MARGINS["identifiability"]
        ]
        scored = [s for s in self.settings if self.use in s.means and s not in near]
        private = [s for s in scored if "epsilon" in s.means]
        lead = f"No fit is far enough from the real rows and has a defined {TITLES[self.use]}."
        if scored:
            best = max(private or scored, key=lambda s: s.means[self.use])
            lead = (
                f"The most useful{' private fit' * bool(private)} is {best.method} at "
                f"{best.label}: {TITLES[self.use]} {best.means[self.use]:.3f}, against "
                f"{best.means[self.use + '_real']:.3f} for real rows."
            )
        if near:
            named = ", ".join(f"{s.method} at {s.label}" for s in near)
            lines.insert(0, f"Too near the real rows to release: {named}.")
        if self.failures:
            lines.append(f"{len(self.failures)} fits failed; run again to retry them.")
        return [lead, *lines, WARNING]

    def figure(self) -> "Figure | None":
        """The trade-off plot, or None if no fit has a utility score."""
        scored = [setting for setting in self.settings if self.use in setting.means]
        if not scored:
            return None
        names = ("identifiability", self.use)
        points = [
            plot.Point(
                f"{s.method} ({s.symbol})",
                s.value,
                s.means[names[0]],
                s.means[self.use],
                s.errors[names[0]],
                s.errors[self.use],
            )
            for s in scored
        ]
        fresh = [float(np.mean([s.means[f"{name}_real"] for s in scored])) for name in names]
        return plot.trade_off(points, [plot.Point("", "fresh real rows", *fresh)], TITLES[self.use])

    def html(self, subject: str) -> str:
        """The whole report as one page, with `subject` under its title."""
        figure = self.figure()
        shown = (
            self.use,
            "tvd2",
            "detection",
            "identifiability",
            "closer_to_train",
            "membership_auc",
        )
        return pages.render(
            "sweep.html",
            title="Privacy and utility sweep",
            subject=subject,
            verdict=self.verdict(),
            plot=figure and plot.inline(figure),
            titles={name: TITLES[name] for name in shown},
            points=self.settings,
            failures=self.failures,
        )


def _summarise(method: str, vary: str, value: str, fits: list[dict[str, float]]) -> Setting:
    """A fit whose score is undefined is left out of that score's mean."""
    found = defaultdict(list)
    for metrics in fits:
        for name, figure in metrics.items():
            found[name].append(figure)
    errors = {name: half_interval(seen) if len(seen) > 1 else 0.0 for name, seen in found.items()}
    return Setting(
        method, vary, value, len(fits), {n: float(np.mean(s)) for n, s in found.items()}, errors
    )


def _trend(settings: list[Setting], name: str) -> str:
    seen = [(s.means[name], s.errors[name]) for s in settings if name in s.means]
    if len(seen) < 2:
        return ""
    (first, first_error), (last, last_error) = seen[0], seen[-1]
    title = TITLES[name] if name != "identifiability" else name
    if abs(last - first) <= np.hypot(first_error, last_error):
        return f"{title} shows no clear trend ({first:.3f} to {last:.3f})"
    direction = np.sign(last - first)
    steady = all(direction * (b - a) >= -np.hypot(ea, eb) for (a, ea), (b, eb) in pairwise(seen))
    verb = ("rises" if direction > 0 else "falls") + ("" if steady else ", with reversals,")
    return f"{title} {verb} from {first:.3f} to {last:.3f}"
