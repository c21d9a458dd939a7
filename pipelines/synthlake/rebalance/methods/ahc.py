"""AHC (Cohen et al. 2006): new rows are the centres of single- and complete-linkage clusters.

Those are about twice the class. Any further rows lie between a centre and a row of its cluster.
"""

from functools import partial

import numpy as np
from scipy.cluster import hierarchy

from synthlake.rebalance.building import Placements
from synthlake.rebalance.minority import Draw, MinorityClass, distances_within


def plan(minority: MinorityClass) -> Draw:
    """Cluster the class both ways, and draw from the centroids in a shuffled order."""
    distances = distances_within(minority, minority.points)
    members, starts, sizes = [], [], []
    for tree_number, linkage in enumerate(("single", "complete")):
        tree = hierarchy.linkage(distances, linkage)
        order = hierarchy.leaves_list(tree)
        # In that order each cluster is a run, which starts where its left child does.
        first = np.r_[np.argsort(order), np.zeros(len(tree), int)]
        for node, left in enumerate(tree[:, 0].astype(int), len(minority)):
            first[node] = first[left]
        members.append(order)
        starts.append(first[len(minority) :] + tree_number * len(minority))
        sizes.append(tree[:, 3].astype(int))
    shuffle = np.random.default_rng(minority.settings.seed).permutation(2 * len(tree))
    member = np.hstack(members)
    start, size = np.hstack(starts)[shuffle], np.hstack(sizes)[shuffle]
    numbers = minority.parents.matrix
    # A run's sum is the difference of two running sums. Missing numbers are left out of the means.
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
    quantiles: np.ndarray,
    places: np.ndarray,
    rng: np.random.Generator,
) -> Placements:
    turn, cluster = np.divmod(places, len(centres))
    seeds = member[start[cluster] + rng.integers(size[cluster])]
    reach = np.where(turn, rng.random(len(places)), 1)
    return Placements(seeds, shifts=reach[:, None] * (centres[cluster] - numbers[seeds]))
