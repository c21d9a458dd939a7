"""Each group's error rates and the gaps between groups, with intervals, from counts."""

from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd

from synthlake.measures.score import RISK, Score, wilson

# For each rate, the true classes that it is taken over, and what a group lacks if it has none.
RATES = {
    "false_positive_rate": ([0], "negative"),
    "true_positive_rate": ([1], "positive"),
    "selection_rate": ([0, 1], "row"),
}
GAPS = {
    "fpr_gap": "False-positive gap",
    "tpr_gap": "True-positive gap",
    "odds_gap": "Equalised-odds gap",
    "parity_gap": "Demographic-parity gap",
}


@dataclass(frozen=True, repr=False)
class GroupMetrics:
    """A confusion matrix for each group. A gap is the largest rate less the smallest."""

    groups: list[Any]
    counts: np.ndarray  # group × true class × predicted class

    @staticmethod
    def of(
        groups: list[Any], codes: np.ndarray, truth: np.ndarray, predicted: np.ndarray
    ) -> "GroupMetrics":
        """From each row's group number, true class and predicted class. Group -1 is none."""
        cells = (4 * codes + 2 * truth + predicted)[codes >= 0]
        return GroupMetrics(groups, np.bincount(cells, minlength=4 * len(groups)).reshape(-1, 2, 2))

    @property
    def accuracy(self) -> Score:
        """Over all the groups together."""
        return wilson(np.trace(self.counts.sum(0)), self.counts.sum())

    @property
    def rates(self) -> dict[str, dict[Any, Score]]:
        """The false-positive, true-positive and selection rates, each by group."""
        return {name: self._rates(name) for name in RATES}

    @property
    def gaps(self) -> dict[str, Score]:
        """The scores named in GAPS. The equalised-odds gap is the larger of the first two."""
        false, true, parity = map(self._gap, RATES)
        odds = true if false.defined else false
        if false.defined and true.defined:
            ends = max(false.low, true.low), max(false.high, true.high)
            odds = Score(max(false.value, true.value), *ends, why=false.why or true.why)
        return dict(zip(GAPS, (false, true, odds, parity), strict=True))

    @property
    def metrics(self) -> dict[str, float]:
        """The defined figures, as plain numbers."""
        found = {"accuracy": self.accuracy} | self.gaps
        return {name: score.value for name, score in found.items() if score.defined}

    def __repr__(self) -> str:
        rates = {name: list(map(_shown, found.values())) for name, found in self.rates.items()}
        table = pd.DataFrame({"rows": self.counts.sum((1, 2))} | rates, self.groups)
        scores = {"accuracy": self.accuracy} | self.gaps
        lines = [f"{name:<12}{_shown(s)}{f': {s.why}' * bool(s.why)}" for name, s in scores.items()]
        return "\n".join([table.to_string(), *lines])

    def _rates(self, name: str, risk: float = RISK) -> dict[Any, Score]:
        classes, lacking = RATES[name]
        z = NormalDist().inv_cdf(1 - risk / 2)
        return {
            group: wilson(predicted[1], predicted.sum(), z)
            if predicted.any()
            else Score(why=f"it has no {lacking}")
            for group, predicted in zip(self.groups, self.counts[:, classes].sum(1), strict=True)
        }

    def _gap(self, name: str) -> Score:
        """Newcombe's interval for every pair, widened so that they all hold at once."""
        undefined = [group for group, rate in self._rates(name).items() if not rate.defined]
        count = len(self.groups) - len(undefined)
        if count < 2:
            return Score(why=f"fewer than two groups have a {RATES[name][1]}")
        pairs = count * (count - 1) / 2
        rates = self._rates(name, risk=RISK / pairs).values()
        value, low, high = np.array([[r.value, r.low, r.high] for r in rates if r.defined]).T
        apart, down, up = value[:, None] - value, value - low, high - value
        others = ~np.eye(count, dtype=bool)
        least = apart - np.hypot(down[:, None], up)
        most = apart + np.hypot(up[:, None], down)
        gap = Score(float(apart.max()), float(max(least.max(), 0)), float(most[others].max()))
        if undefined:
            return replace(gap, why=f"leaves out {undefined}, where it is undefined")
        return gap


def _shown(score: Score) -> str:
    return (
        f"{score.value:.3f} ({score.low:.3f} to {score.high:.3f})" if score.defined else "undefined"
    )
