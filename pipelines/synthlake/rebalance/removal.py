"""Which rows to keep. Each function takes the rows as points, and their classes as numbers."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from synthlake.distance.neighbours import among_themselves, search
from synthlake.rebalance.steps import require_searchable

ENN_NEIGHBOURS = 3
MOST_CLUSTERS, CLUSTERED_ROWS = 100, 10_000


@dataclass(frozen=True)
class Crowd:
    points: Callable[[], np.ndarray]
    classes: np.ndarray
    spared: int | None  # a class that keeps all its rows
    most: int  # the rows that an undersampled class keeps
    rng: np.random.Generator

    @property
    def large_classes(self) -> list[np.ndarray]:
        large = np.flatnonzero(np.bincount(self.classes) > self.most)
        return [np.flatnonzero(self.classes == number) for number in large]


def at_random(crowd: Crowd) -> np.ndarray:
    kept = np.ones(len(crowd.classes), bool)
    for rows in crowd.large_classes:
        kept[crowd.rng.permutation(rows)[crowd.most :]] = False
    return kept


def by_cluster(crowd: Crowd) -> np.ndarray:
    """Each k-means cluster of a class keeps its exact share, so no region is lost by chance."""
    from scipy.cluster import hierarchy
    from sklearn.cluster import KMeans

    kept, points = np.ones(len(crowd.classes), bool), crowd.points()
    for rows in crowd.large_classes:
        rows = crowd.rng.permutation(rows)
        some, weights = np.unique(points[rows[:CLUSTERED_ROWS]], axis=0, return_counts=True)
        means = KMeans(min(MOST_CLUSTERS, crowd.most, len(some)), max_iter=20, random_state=0)
        centres = means.fit(some, sample_weight=weights).cluster_centers_
        if len(centres) > 1:  # like clusters in a row, so that rounding evens out among them
            centres = centres[hierarchy.leaves_list(hierarchy.linkage(centres, "average"))]
        rows = rows[np.argsort(search(centres, points[rows], 1)[1][:, 0], kind="stable")]
        kept[rows] = False
        kept[rows[((np.arange(crowd.most) + 0.5) * len(rows) / crowd.most).astype(int)]] = True
    return kept


def enn(crowd: Crowd) -> np.ndarray:
    """Edited nearest neighbours: a row goes unless its three nearest are all of its class."""
    classes, kept = crowd.classes, np.ones(len(crowd.classes), bool)
    require_searchable(len(classes), len(classes), "enn")
    asking = np.flatnonzero(classes != crowd.spared)
    _, found = among_themselves(crowd.points(), min(ENN_NEIGHBOURS, len(classes) - 1), asking)
    kept[asking] = (classes[found] == classes[asking, None]).all(1)
    return kept


def tomek(crowd: Crowd) -> np.ndarray:
    """Two rows of different classes that are each other's nearest both go."""
    classes, points, kept = crowd.classes, crowd.points(), np.ones(len(crowd.classes), bool)
    require_searchable(len(classes), len(classes), "tomek")
    # Every link has an end outside the largest class, so only those rows need to ask.
    ends = np.flatnonzero(classes != np.bincount(classes).argmax())
    partners = among_themselves(points, 1, ends)[1][:, 0]
    ends, partners = (rows[classes[ends] != classes[partners]] for rows in (ends, partners))
    mutual = among_themselves(points, 1, partners)[1][:, 0] == ends
    kept[ends[mutual]] = kept[partners[mutual]] = False
    return kept | (classes == crowd.spared)
