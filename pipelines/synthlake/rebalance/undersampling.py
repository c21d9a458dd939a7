"""The undersamplers. Each takes the candidates, and returns a mask of the rows to keep."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from synthlake.distance.neighbours import knn, knn_within
from synthlake.rebalance.minority import require_searchable

ENN_NEIGHBOURS = 3  # as in imbalanced-learn
MOST_CLUSTERS, CLUSTERED_ROWS = 100, 10_000  # k-means is fitted on a sample, of 100 rows a cluster
KMEANS_STEPS = 20  # the clusters only spread the kept rows out, so they need not have converged


@dataclass(frozen=True)
class Candidates:
    """The rows that may be removed, real and new alike."""

    points: Callable[[], np.ndarray]  # made only for a method that measures distances
    classes: np.ndarray  # numbered from 0
    spared: int | None  # a class that keeps all its rows
    most: int  # the rows that an undersampled class keeps
    rng: np.random.Generator

    @property
    def large_classes(self) -> list[np.ndarray]:
        """The row numbers of each class that has more than `most`."""
        large = np.flatnonzero(np.bincount(self.classes) > self.most)
        return [np.flatnonzero(self.classes == number) for number in large]


def at_random(candidates: Candidates) -> np.ndarray:
    """Random undersampling: each large class keeps `most` of its rows."""
    kept = np.ones(len(candidates.classes), bool)
    for rows in candidates.large_classes:
        kept[candidates.rng.permutation(rows)[candidates.most :]] = False
    return kept


def by_cluster(candidates: Candidates) -> np.ndarray:
    """Each k-means cluster of a class keeps its exact share, so no region is lost by chance."""
    from scipy.cluster import hierarchy
    from sklearn.cluster import KMeans

    kept, points = np.ones(len(candidates.classes), bool), candidates.points()
    for rows in candidates.large_classes:
        rows = candidates.rng.permutation(rows)
        some, weights = np.unique(points[rows[:CLUSTERED_ROWS]], axis=0, return_counts=True)
        clusters = min(MOST_CLUSTERS, candidates.most, len(some))
        means = KMeans(clusters, max_iter=KMEANS_STEPS, random_state=0)
        centres = means.fit(some, sample_weight=weights).cluster_centers_
        if len(centres) > 1:  # like clusters in a row, so that rounding evens out among them
            centres = centres[hierarchy.leaves_list(hierarchy.linkage(centres, "average"))]
        _, nearest_centres = knn(centres, points[rows], 1)
        by_centre = rows[np.argsort(nearest_centres[:, 0], kind="stable")]
        evenly_spaced = (np.arange(candidates.most) + 0.5) * len(rows) / candidates.most
        kept[rows] = False
        kept[by_centre[evenly_spaced.astype(int)]] = True
    return kept


def enn(candidates: Candidates) -> np.ndarray:
    """Edited nearest neighbours: a row goes unless its three nearest are all of its class."""
    classes, kept = candidates.classes, np.ones(len(candidates.classes), bool)
    require_searchable(len(classes), len(classes), "enn")
    asking = np.flatnonzero(classes != candidates.spared)
    _, found = knn_within(candidates.points(), min(ENN_NEIGHBOURS, len(classes) - 1), asking)
    kept[asking] = (classes[found] == classes[asking, None]).all(1)
    return kept


def tomek(candidates: Candidates) -> np.ndarray:
    """Tomek links: two rows of different classes that are each other's nearest both go."""
    classes, points = candidates.classes, candidates.points()
    kept = np.ones(len(classes), bool)
    require_searchable(len(classes), len(classes), "tomek")
    # Every link has an end outside the largest class, so only those rows need to ask.
    ends = np.flatnonzero(classes != np.bincount(classes).argmax())
    partners = knn_within(points, 1, ends)[1][:, 0]
    differ = classes[ends] != classes[partners]
    ends, partners = ends[differ], partners[differ]
    mutual = knn_within(points, 1, partners)[1][:, 0] == ends
    kept[ends[mutual]] = kept[partners[mutual]] = False
    return kept | (classes == candidates.spared)
