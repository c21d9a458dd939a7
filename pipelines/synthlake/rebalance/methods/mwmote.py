"""MWMOTE (Barua et al. 2014): seeds are weighted by the majority rows on the border near them,
and a partner is any row of the seed's own cluster."""

from functools import partial

import numpy as np
from scipy.cluster import hierarchy

from synthlake.distance.neighbours import among_themselves, search
from synthlake.rebalance.building import Moves
from synthlake.rebalance.steps import Draw, Rare, distances_within, pick, require_searchable

BORDER = 3  # nearest majority rows of each minority row
CUT_OFF = 5  # of closeness
CLUSTER_REACH = 3  # times the mean distance to the nearest row
BLOCK_CELLS = 2**21


def plan(rare: Rare) -> Draw:
    require_searchable(len(rare), rare.other_count, "mwmote")
    others, space = rare.beside_others()
    own, theirs = space.points(rare.rows), space.points(others.local().rows)
    tree = hierarchy.linkage(distances_within(rare, own), "average")
    to_own, (to_theirs, found) = (
        among_themselves(own, 1)[0][:, 0],
        search(theirs, own, min(max(rare.k, BORDER), len(theirs))),
    )
    kept = to_own <= to_theirs[:, min(rare.k, len(theirs)) - 1]  # the others are noise
    kept = rare.or_all(kept, "row with a neighbour of its own").astype(bool)
    weights = _weights(own, theirs[np.unique(found[kept, :BORDER])])
    cluster = hierarchy.fcluster(tree, CLUSTER_REACH * to_own[kept].mean(), "distance")
    return partial(_draw, rare.or_all(weights * kept, "row near the border"), cluster)


def _weights(own: np.ndarray, border: np.ndarray) -> np.ndarray:
    """Each border row gives to the nearer half of the class: closeness times its share of it."""
    weights, lengths = np.zeros(len(own)), np.einsum("ij,ij->i", own, own)
    for block in np.array_split(border, len(border) * len(own) // BLOCK_CELLS + 1):
        squares = lengths - 2 * block @ own.T + np.einsum("ij,ij->i", block, block)[:, None]
        near = squares <= np.partition(squares, len(own) // 2 - 1)[:, len(own) // 2 - 1, None]
        closeness = near * np.minimum(max(own.shape[1], 1) / np.sqrt(squares.clip(1e-12)), CUT_OFF)
        weights += (1 / closeness.sum(1)) @ closeness**2
    return weights


def _draw(
    weights: np.ndarray,
    cluster: np.ndarray,
    evenly: np.ndarray,
    places: np.ndarray,
    rng: np.random.Generator,
) -> Moves:
    seeds, sizes = pick(weights, evenly), np.bincount(cluster)
    place = (np.cumsum(sizes) - sizes)[cluster[seeds]] + rng.integers(sizes[cluster[seeds]])
    return Moves(seeds, np.argsort(cluster, kind="stable")[place], rng.random(len(seeds)))
