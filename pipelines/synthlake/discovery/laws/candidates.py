"""The laws that a domain leaves possible and worth knowing. Nothing here reads a row."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, permutations

import numpy as np

from synthlake.domain.domain import Domain
from synthlake.domain.features import Feature, Labels, Numbers
from synthlake.domain.laws import AtMost, Computed
from synthlake.domain.layout import group_by_weight

MOST_PAIRS = 2500  # past this, each column is paired only with those near it in the table
MOST_FORMULAS = 1000  # each takes about as long to count as a pair
LABELS_APART = (256, 128, 64, 32)  # of one column: the most at which the tables fit
MOST_CELLS = 4_000_000  # in the tables of all pairs, which every task sends to the driver
COMMON_SHARE = 0.009  # a single number with this share of the rows is a state of its own
PEAK = 2  # times the density beside it
POINTS = 256  # quantiles that stand for a column's distribution
# How far the log of a result's mean may lie from that of its parts' sum or product.
MEAN_GAPS = {"+": 0.2, "*": 0.7}


@dataclass(frozen=True)
class States:
    """A column's cells in groups: each label, null, each common number, and all other numbers."""

    of_cell: np.ndarray
    shares: np.ndarray
    pooled_share: float  # of the rows, whose state does not say their value

    @staticmethod
    def of(feature: Feature, labels: int) -> "States":
        """The states of a column's first feature, with at most so many labels apart."""
        shares = feature.weights / feature.weights.sum()
        values, groups = shares[:-2], np.zeros(0, np.int64)
        is_exact = np.ones(len(values), bool)
        if isinstance(feature, Labels):
            groups = group_by_weight(values, labels)
            is_exact = np.bincount(groups)[groups] == 1
        elif isinstance(feature, Numbers):
            is_exact = (feature.low == feature.high) & (values >= COMMON_SHARE)
            # Among ranges, a number that is no likelier than its neighbours is just one of them.
            density = np.r_[np.inf, values / (feature.high - feature.low + 1.0), np.inf]
            is_peak = values > PEAK * np.minimum(density[:-2], density[2:])
            is_exact &= is_peak | (len(values) == 1) | (values[is_exact].sum() > values.sum() / 3)
            groups = np.where(is_exact, np.cumsum(is_exact) - 1, is_exact.sum())
        of_cell = np.r_[groups, groups.max(initial=-1) + np.array([1, 2])]
        pooled = values[~is_exact].sum() + shares[-2] * isinstance(feature, Labels)
        return States(of_cell, np.bincount(of_cell, shares), float(pooled))


class Candidates:
    """Pairs of columns, orders and formulas, each with the rows that independence would break."""

    def __init__(self, domain: Domain, rows: float, fewest: float) -> None:
        """`rows` are counted, and a law matters if independence breaks it in `fewest` of them."""
        features = {name: domain.by_column[name][0] for name in domain.plain.names}
        varied = {
            name: f for name, f in features.items() if (f.weights > 0).sum() > 1 or _is_wide(f)
        }
        self.rows, self.fewest = rows, fewest
        self.pairs = list(_near_pairs(list(varied)))
        for labels in LABELS_APART:
            self.states = {name: States.of(feature, labels) for name, feature in varied.items()}
            sizes = {name: len(states.shares) for name, states in self.states.items()}
            if sum(sizes[left] * sizes[right] for left, right in self.pairs) <= MOST_CELLS:
                break
        self._numbers = {n: f for n, f in varied.items() if isinstance(f, Numbers) and len(f.low)}
        self._points = {name: _quantiles(feature) for name, feature in self._numbers.items()}
        self.orders = dict(self._orders())
        self.formulas = dict(self._formulas())

    def expected(self, left: str, right: str) -> np.ndarray:
        """The rows in each pair of states, if the two columns were independent."""
        return self.rows * np.outer(self.states[left].shares, self.states[right].shares)

    def overlap(self, low: str, high: str) -> float:
        """The chance that one column passes another if they are independent, with ties halved.

        Near a half, the two have nearly one distribution. If the first is at most the second all
        the same, the gap between them must be small.
        """
        if not {low, high} <= set(self._points):
            return 0.0
        return (self._passing(low, high, "left") + self._passing(low, high, "right")) / 2

    def _passing(self, low: str, high: str, side: str) -> float:
        found = np.searchsorted(self._points[high], self._points[low], side)  # type: ignore[call-overload]
        return float(found.mean() / POINTS)

    def _filled(self, *names: str) -> float:
        """The rows that have a number in each column. Nulls are taken to go together."""
        weights = (self._numbers[name].weights for name in names)
        return self.rows * min(w[:-2].sum() / w.sum() for w in weights)

    def _orders(self) -> Iterator[tuple[AtMost, float]]:
        for pair in self.pairs:
            kinds = {self._numbers[name].part if name in self._numbers else None for name in pair}
            for low, high in permutations(pair) if kinds in ({"number"}, {"day"}) else ():
                expected = self._filled(low, high) * self._passing(low, high, "left")
                # If the law holds, no quantile of the first can lie far above the second's.
                if expected >= self.fewest and self.overlap(low, high) < 0.55:
                    yield AtMost(columns=(low, high)), expected

    def _formulas(self) -> Iterator[tuple[Computed, float]]:
        names = [n for n, f in self._numbers.items() if f.part == "number" and "`" not in n]
        means = np.array([self._points[name].mean() for name in names])
        sizes = np.array([np.abs(self._points[name]).mean() for name in names])
        close = []
        for left, right in (pair for pair in self.pairs if set(pair) <= set(names)):
            a, b = names.index(left), names.index(right)
            with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
                gaps = {
                    "+": np.abs(means[a] + means[b] - means) / sizes,
                    "*": np.abs(np.log(sizes[a] * sizes[b] / sizes)),
                }
            for sign, gap in gaps.items():
                fitting = set(np.flatnonzero(gap < MEAN_GAPS[sign])) - {a, b}
                close += [(gap[c] / MEAN_GAPS[sign], names[c], left, sign, right) for c in fitting]
        rng = np.random.default_rng(0)
        for _, result, left, sign, right in sorted(close)[:MOST_FORMULAS]:
            first, second, third = (rng.permutation(self._points[n]) for n in (left, right, result))
            differs = ~np.isclose(first + second if sign == "+" else first * second, third)
            expected = self._filled(result, left, right) * differs.mean()
            if expected >= self.fewest:
                yield Computed(column=result, expression=f"`{left}` {sign} `{right}`"), expected


def _is_wide(feature: Feature) -> bool:
    return isinstance(feature, Numbers) and bool((feature.low < feature.high).any())


def _near_pairs(names: list[str]) -> Iterator[tuple[str, str]]:
    if len(names) * (len(names) - 1) <= 2 * MOST_PAIRS:
        yield from combinations(names, 2)
        return
    reach = MOST_PAIRS // len(names)
    for place, name in enumerate(names):
        yield from ((name, other) for other in names[place + 1 : place + 1 + reach])


def _quantiles(feature: Numbers) -> np.ndarray:
    weights = feature.weights[:-2]
    ends = np.cumsum(weights)
    levels = (np.arange(POINTS) + 0.5) / POINTS * ends[-1]
    cells = np.searchsorted(ends, levels)
    low, high = (
        feature.axis.numbers(t[cells]).clip(-1e100, 1e100) for t in (feature.low, feature.high)
    )
    return high - (high - low) * (ends[cells] - levels) / weights[cells]
