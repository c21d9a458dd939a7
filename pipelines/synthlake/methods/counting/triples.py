"""Three-way marginals. There are too many to count, so the model names those worth counting."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np

from synthlake.contract import Job
from synthlake.domain.layout import Layout
from synthlake.methods.counting.measured import Clique, Resolution

MOST_TRIPLES = 30  # each takes about as long to count as three pairs
MOST_CELLS = 2000  # of a triple's marginal in one class; a finer one would be mostly noise
PARTNERS = 6  # that a feature depends on most, among which its triples are sought
SAMPLE_ROWS = 300_000  # which fill such a marginal, so a larger table is not read twice


@dataclass(frozen=True)
class Triples:
    """Cliques of three features, with the exact counts that only the ledger may release."""

    cliques: list[Clique]
    exact: list[np.ndarray]  # classes × the groups of each feature
    share: float  # of the table's rows that were counted

    @staticmethod
    def counted(
        job: Job, levels: Sequence[Resolution], weights: np.ndarray, tables: np.ndarray
    ) -> "Triples":
        """One pass counts the likeliest triples of a mixture, at each resolution that fits."""
        layout = job.layout
        dependence = levels[len(levels) // 2].dependence(weights, tables)
        cliques = [
            clique
            for features in _likeliest(dependence)
            for level in levels
            if (clique := Clique(level, features)).cells <= MOST_CELLS
        ]
        # The executors get the groups alone, since a resolution holds exact counts.
        asked = [(clique.features, clique.groups) for clique in cliques]
        share = min(SAMPLE_ROWS / layout.rows, 1)
        exact = job.total(partial(_count, layout, asked), share) if cliques else []
        return Triples(cliques, exact, share)

    def gaps(self, weights: np.ndarray, tables: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """A mixture's L1 error in each marginal's `classes`. One row moves each by at most 1."""
        models = (clique.modelled(self.share * weights, tables) for clique in self.cliques)
        pairs = zip(self.exact, models, strict=True)
        return np.array([np.abs(exact - model)[classes].sum() for exact, model in pairs])


def _likeliest(dependence: np.ndarray) -> list[tuple[int, ...]]:
    """Pairs miss most where one feature depends strongly on two others."""
    merits = {}
    for hub, strengths in enumerate(dependence):
        partners = [f for f in np.argsort(-strengths)[:PARTNERS] if strengths[f] > 0]
        for others in combinations(partners, 2):
            features = tuple(sorted(map(int, (hub, *others))))
            _, middle, most = sorted(dependence[pair] for pair in combinations(features, 2))
            merits[features] = middle * most
    return sorted(merits, key=lambda features: -merits[features])[:MOST_TRIPLES]


def _count(
    layout: Layout, asked: list[tuple[tuple[int, ...], list[np.ndarray]]], codes: np.ndarray
) -> list[np.ndarray]:
    classes, counts = layout.class_of(codes), []
    for features, groups in asked:
        shape = len(layout.class_shares), *(own.max() + 1 for own in groups)
        keys = classes
        for feature, own, size in zip(features, groups, shape[1:], strict=True):
            keys = keys * size + own[codes[:, feature]]
        counts.append(np.bincount(keys, minlength=np.prod(shape)).reshape(shape))
    return counts
