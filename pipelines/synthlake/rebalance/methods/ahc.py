"""AHC (Cohen et al. 2006): new rows are the centres of single- and complete-linkage clusters.

Those are about twice the class. Any further rows lie between a centre and a row of its cluster.
"""

from functools import partial

import numpy as np
from scipy.cluster import hierarchy

from synthlake.rebalance.building import Moves
from synthlake.rebalance.steps import Draw, Rare, distances_within


def plan(rare: Rare) -> Draw:
    distances, members, starts, sizes = distances_within(rare, rare.points), [], [], []
    for tree_number, linkage in enumerate(("single", "complete")):
        tree = hierarchy.linkage(distances, linkage)
        order = hierarchy.leaves_list(tree)
        # In that order each cluster is a run, which starts where its left child does.
        first = np.r_[np.argsort(order), np.zeros(len(tree), int)]
        for node, left in enumerate(tree[:, 0].astype(int), len(rare)):
            first[node] = first[left]
        members.append(order)
        starts.append(first[len(rare) :] + tree_number * len(rare))
        sizes.append(tree[:, 3].astype(int))
    shuffle = np.random.default_rng(rare.settings.seed).permutation(2 * len(tree))
    member, start, size = np.hstack(members), np.hstack(starts)[shuffle], np.hstack(sizes)[shuffle]
    numbers = rare.parents.matrix
    sums, known = (
        np.cumsum(np.pad(values[member], ((1, 0), (0, 0))), axis=0)
        for values in (np.nan_to_num(numbers), ~np.isnan(numbers))
    )
    centres = (sums[start + size] - sums[start]) / (known[start + size] - known[start]).clip(1)
    return partial(_draw, numbers, centres, member, start, size)


def _draw(
    numbers: np.ndarray,
    centres: np.ndarray,
    member: np.ndarray,
    start: np.ndarray,
    size: np.ndarray,
    evenly: np.ndarray,
    places: np.ndarray,
    rng: np.random.Generator,
) -> Moves:
    turn, cluster = np.divmod(places, len(centres))
    seeds = member[start[cluster] + rng.integers(size[cluster])]
    reach = np.where(turn, rng.random(len(places)), 1)
    return Moves(seeds, shifts=reach[:, None] * (centres[cluster] - numbers[seeds]))
