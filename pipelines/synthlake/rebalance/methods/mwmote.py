"""MWMOTE (Barua et al. 2014): seeds are weighted by the majority rows on the border near them,
and a partner is any row of the seed's own cluster."""

from functools import partial

import numpy as np
from scipy.cluster import hierarchy

from synthlake.distance.neighbours import knn, knn_within
from synthlake.rebalance.building import Placements
from synthlake.rebalance.minority import (
    Draw,
    MinorityClass,
    distances_within,
    pick,
    require_searchable,
)

BORDER = 3  # the paper's k2: the nearest majority rows of each minority row make the border
CUT_OFF = 5  # its Cf(th), which keeps one very near row from taking all the weight
CLUSTER_REACH = 3  # its Cp: clusters merge within this many mean distances to the nearest row
BLOCK_CELLS = 2**21  # distances at a time, which bounds memory


def plan(minority: MinorityClass) -> Draw:
    """Filter out noise, weigh the rest by the borderline majority rows, and cluster the class."""
    require_searchable(len(minority), minority.other_count, "mwmote")
    others, space = minority.others_and_space()
    own, theirs = space.points(minority.rows), space.points(others.local().rows)
    tree = hierarchy.linkage(distances_within(minority, own), "average")
    to_own = knn_within(own, 1)[0][:, 0]
    to_theirs, found = knn(theirs, own, min(max(minority.k, BORDER), len(theirs)))
    kept = to_own <= to_theirs[:, min(minority.k, len(theirs)) - 1]  # the others are noise
    kept = minority.seed_weights(kept, "row with a neighbour of its own").astype(bool)
    border = theirs[np.unique(found[kept, :BORDER])]
    weights = _weights(own, border)
    cluster = hierarchy.fcluster(tree, CLUSTER_REACH * to_own[kept].mean(), "distance")
    return partial(_draw, minority.seed_weights(weights * kept, "row near the border"), cluster)


def _weights(own: np.ndarray, border: np.ndarray) -> np.ndarray:
    """Each border row gives to the nearer half of the class: closeness times its share of it."""
    weights, lengths = np.zeros(len(own)), np.einsum("ij,ij->i", own, own)
    for block in np.array_split(border, len(border) * len(own) // BLOCK_CELLS + 1):
        squares = lengths - 2 * block @ own.T + np.einsum("ij,ij->i", block, block)[:, None]
        middle = len(own) // 2 - 1
        in_nearer_half = squares <= np.partition(squares, middle)[:, middle, None]
        distances = np.sqrt(squares.clip(1e-12))
        closeness = in_nearer_half * np.minimum(max(own.shape[1], 1) / distances, CUT_OFF)
        weights += (1 / closeness.sum(1)) @ closeness**2
    return weights


def _draw(
    weights: np.ndarray,
    cluster: np.ndarray,
    quantiles: np.ndarray,
    places: np.ndarray,
    rng: np.random.Generator,
) -> Placements:
    seeds, sizes = pick(weights, quantiles), np.bincount(cluster)
    by_cluster, starts = np.argsort(cluster, kind="stable"), np.cumsum(sizes) - sizes
    partners = by_cluster[starts[cluster[seeds]] + rng.integers(sizes[cluster[seeds]])]
    return Placements(seeds, partners, rng.random(len(seeds)))
