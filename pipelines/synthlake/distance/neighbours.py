"""Exact k nearest neighbours: SciPy's k-d tree where it can prune, and Faiss where not.

For 30,000 rows of the simulated bank among themselves, in CPU seconds beside scikit-learn's
`NearestNeighbors`: 1.9 against 2.9 on all 38 axes, 0.5 against 2.3 on its 9 numbers, and 0.01
against 1.8 on 13 one-hot axes, where most rows are equal.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from synthlake.distance.threads import in_parallel
from synthlake.distance.view import CACHE_CELLS

BLOCK = 4096  # queries in one thread's task
LEAF_SIZE = 32  # twice SciPy's, since a tree is built for a single search
TREE_AXES = 8  # with so few, a tree prunes well whatever the rows
PROBES = 12  # queries that try the tree out; few, since they walk it in Python
TREE_SHARE = 0.04  # of the rows that those may visit, as Faiss measures a row far faster
FEW_PAIRS = 10**5  # below which any search is over at once
MANY_PAIRS = 3 * 10**7  # below which threads cost more than they save
SAMPLED_FOR_REPEATS = 1000  # rows, which tell the share of distinct ones to about a percent
SAMPLED_FOR_SPREAD = 500  # rows, since only the order of magnitude of the variance matters
SAMPLED_FOR_CENTRE = 64  # rows, since any point amid them keeps the gaps small
DISTINCT_SHARE = 0.98  # of a sample, below which finding the equal rows repays its sort
MAX_SPREAD = 1e4  # variance over squared gap to a neighbour, past which single precision blurs it
FAR = 1e15  # the squares of longer gaps could overflow in single precision
SPARE = 1  # single precision may swap near ties, so one more is fetched and all are measured again


@dataclass(frozen=True)
class Nearest:
    """Results for parts of a table add up to the result for all of it."""

    distances: np.ndarray  # queries × rank, nearest first
    answers: np.ndarray  # something that the nearest row holds

    def __add__(self, other: "Nearest") -> "Nearest":
        merged = np.sort(np.hstack([self.distances, other.distances]))[:, : self.distances.shape[1]]
        mine = self.distances[:, 0] <= other.distances[:, 0]
        return Nearest(merged, np.where(mine, self.answers, other.answers))


def nearest(
    among: np.ndarray, queries: np.ndarray, rank: int = 1, answers: np.ndarray | None = None
) -> Nearest:
    """Distances to each query's `rank` nearest rows; infinite where there are too few."""
    distances = np.full((len(queries), rank), np.inf)
    if not len(among):
        return Nearest(distances, np.zeros(len(queries), int))
    distances[:, : len(among)], found = knn(among, queries, min(rank, len(among)))
    return Nearest(distances, found[:, 0] if answers is None else answers[found[:, 0]])


def knn_within(
    points: np.ndarray, k: int, asking: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """As `knn`, for the points numbered `asking`, none of which is its own neighbour."""
    distances, found = knn(points, points if asking is None else points[asking], k + 1)
    other = found != (np.arange(len(points)) if asking is None else asking)[:, None]
    other[other.all(1), -1] = False  # its equals crowded it out
    return distances[other].reshape(-1, k), found[other].reshape(-1, k)


def knn(among: np.ndarray, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The distances and numbers of each query's `k` nearest rows, nearest first."""
    if not among.shape[1]:
        among, queries = np.zeros((len(among), 1)), np.zeros((len(queries), 1))
    if len(among) * len(queries) <= MANY_PAIRS:
        return _tree_or_faiss(among, queries, k)
    # A tree cannot split equal rows, and some tables are mostly those. At most k of them matter.
    kept: np.ndarray | slice
    asking: np.ndarray | slice
    answer: np.ndarray | slice
    kept = asking = answer = slice(None)
    if _often_repeat(among):
        order, firsts = _sorted_into_equals(among)
        run_starts = np.flatnonzero(firsts)[firsts.cumsum() - 1]
        kept = order[np.arange(len(order)) - run_starts < k]
    if _often_repeat(queries):
        order, firsts = _sorted_into_equals(queries)
        asking, answer = order[firsts], (firsts.cumsum() - 1)[np.argsort(order)]
    distances, found = _tree_or_faiss(among[kept], queries[asking], k)
    return distances[answer], np.arange(len(among))[kept][found[answer]]


def _often_repeat(points: np.ndarray) -> bool:
    _, firsts = _sorted_into_equals(points[:: len(points) // SAMPLED_FOR_REPEATS + 1])
    return bool(firsts.mean() < DISTINCT_SHARE)


def _sorted_into_equals(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An order that brings equal rows together, and which rows in it differ from the one before."""
    direction = np.sqrt(np.arange(points.shape[1]) + np.pi)  # along which few unequal rows tie
    order = np.argsort(np.einsum("ij,j->i", points, direction))
    firsts = np.ones(len(order), bool)
    for start in range(1, len(order), BLOCK):
        rows = points[order[start - 1 : start + BLOCK]]
        firsts[start : start + BLOCK] = (rows[1:] != rows[:-1]).any(1)
    return order, firsts


def _tree_or_faiss(among: np.ndarray, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    from scipy.spatial import cKDTree

    tree = cKDTree(among, LEAF_SIZE, balanced_tree=False, compact_nodes=False)
    if _tree_suits(tree, queries, k):

        def ask(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            distances, found = tree.query(block, range(1, k + 1))
            return distances, found
    else:
        import faiss

        faiss.cvar.distance_compute_blas_threshold = 1  # its other path is four times slower
        varies = (queries != queries[0]).any(0)
        some = among[:: len(among) // SAMPLED_FOR_CENTRE + 1]
        centre = np.where(varies, np.median(some, axis=0), queries[0])
        single = _single_precision(among, centre, varies)

        def ask(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            faiss.omp_set_num_threads(1)
            _, found = faiss.knn(
                _single_precision(block, centre, varies), single, min(k + SPARE, len(among))
            )
            return _reranked(among, block, found, k)

    blocks = np.array_split(queries, 2 * (len(queries) // (2 * BLOCK) + 1))
    many = len(queries) * len(among) > MANY_PAIRS
    answers = in_parallel(ask, blocks) if many else [ask(queries)]
    distances, found = zip(*answers, strict=True)
    return np.vstack(distances), np.vstack(found)


def _single_precision(points: np.ndarray, centre: np.ndarray, varies: np.ndarray) -> np.ndarray:
    """Centred, in single precision. The axes on which all queries agree fold into one."""
    single = np.empty((len(points), varies.sum() + 1), np.float32)
    for start in range(0, len(points), step := CACHE_CELLS // len(centre) + 1):
        gaps = (points[start : start + step] - centre).clip(-FAR, FAR).astype(np.float32)
        single[start : start + step, :-1] = gaps.compress(varies, 1)
        single[start : start + step, -1] = np.sqrt(np.square(gaps, out=gaps) @ ~varies)
    return single


def _reranked(
    among: np.ndarray, queries: np.ndarray, found: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """The `k` nearest of the rows that Faiss found, measured again in double precision."""
    squares = np.empty(found.shape)
    for start in range(0, len(found), step := CACHE_CELLS // (found.shape[1] * among.shape[1]) + 1):
        part = slice(start, start + step)
        gaps = among[found[part]] - queries[part, None]
        squares[part] = np.einsum("ijk,ijk->ij", gaps, gaps)
    order = squares.argsort(1, kind="stable")[:, :k]
    return np.sqrt(np.take_along_axis(squares, order, 1)), np.take_along_axis(found, order, 1)


def _tree_suits(tree: Any, queries: np.ndarray, k: int) -> bool:
    """Whether the tree rules out nearly all rows, or single precision would blur the nearest.

    Its work is counted rather than timed, so that the same rows always get the same answer.
    """
    if tree.m <= TREE_AXES or tree.n * len(queries) <= FEW_PAIRS:
        return True
    probes = queries[:: len(queries) // PROBES + 1]
    reaches = tree.query(probes, [min(k + 1, tree.n)])[0][:, 0] ** 2
    spread = tree.data[:: tree.n // SAMPLED_FOR_SPREAD + 1].var(0).sum()
    if spread > MAX_SPREAD * reaches.mean() or not spread + reaches.max() < FAR**2:
        return True
    allowed = TREE_SHARE * tree.n * len(probes)
    for probe, reach in zip(probes.tolist(), reaches, strict=True):
        waiting: list[tuple[Any, dict[int, float]]] = [(tree.tree, {})]
        while waiting and allowed > 0:
            node, gaps = waiting.pop()  # with the probe's squared gap to its box, by axis
            if node.split_dim < 0:
                allowed -= node.children
                continue
            gap = probe[node.split_dim] - node.split
            near, far = (node.lesser, node.greater) if gap < 0 else (node.greater, node.lesser)
            beyond = gaps | {node.split_dim: gap**2}
            waiting.append((near, gaps))
            if sum(beyond.values()) < reach:
                waiting.append((far, beyond))
    return bool(allowed > 0)
