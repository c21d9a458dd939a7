"""DBSMOTE (Bunkhumpornpat et al. 2012): on the shortest path from a row to its cluster's centre.

Clusters are DBSCAN's, with k as the density, and rows in none are noise that seeds nothing.
"""

import numpy as np
from scipy.sparse import csgraph, csr_array

from synthlake.rebalance.minority import Draw, Interpolation, MinorityClass

CORE_SHARE = 0.75  # sets DBSCAN's radius, which the paper leaves to the user
MOST_LINKS = 30  # per row, which bounds the graph where rows crowd


def plan(minority: MinorityClass) -> Draw:
    """Lines along the shortest paths, each weighted by how many rows' paths use it."""
    size = len(minority)
    distances, found = minority.neighbours(min(max(MOST_LINKS, minority.k), size - 1))
    radius = np.quantile(distances[:, minority.k - 1], CORE_SHARE)
    core = distances[:, minority.k - 1] <= radius
    linked = (distances <= radius) & core[found]
    linked &= core[:, None] | (linked.cumsum(1) == 1)  # a border row must not join two clusters
    ends = np.array([np.nonzero(linked)[0], found[linked]], np.int32)
    graph = csr_array((distances[linked] + 1e-12, tuple(ends)), (size, size))
    _, cluster = csgraph.connected_components(graph, directed=False)
    centres = _pseudo_centroids(minority.points, cluster)
    # Each row's next row on its way to the centre; negative for a centre, and so for noise.
    _, inward, _ = csgraph.dijkstra(graph, False, centres, return_predecessors=True, min_only=True)
    use = _use_of_links(inward)
    if not use.any():
        return Interpolation(
            found[:, : minority.k], minority.seed_weights(use, "dense cluster")[:, None]
        )
    return Interpolation(inward.clip(0)[:, None], use[:, None])


def _pseudo_centroids(points: np.ndarray, cluster: np.ndarray) -> np.ndarray:
    """The row of each cluster that is nearest to its mean."""
    means = np.zeros((cluster.max() + 1, points.shape[1]))
    np.add.at(means, cluster, points / np.bincount(cluster)[cluster, None])
    to_mean = np.linalg.norm(points - means[cluster], axis=1)
    order = np.lexsort((to_mean, cluster))
    is_first = np.r_[True, np.diff(cluster[order]) > 0]
    return order[is_first]


def _use_of_links(inward: np.ndarray) -> np.ndarray:
    """Each row picks a link of its path evenly. This is how often each row's own link is picked."""
    walks = []
    rows = at = np.flatnonzero(inward >= 0)
    while len(rows):
        walks.append((rows, at))
        going_on = inward[inward[at]] >= 0
        rows, at = rows[going_on], inward[at][going_on]
    rows, at = np.hstack([np.zeros((2, 0), int), *walks])
    return np.bincount(at, 1 / np.bincount(rows)[rows], len(inward))
