"""PrivBayes (Zhang et al. 2017): a Bayesian network chosen and measured under privacy.

No conditional table may have more cells than the noise leaves useful, and that is settled from
the domain before anything is counted, so memory is bounded. Numeric parents are coarsened to
fit, like the paper's hierarchical encoding. The paper's scores assume a public row count; a
parent set is scored here by its L1 gap from independence, which one row moves by at most 1.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from synthlake.contract import Job, Request, Traits, Weights, option
from synthlake.domain.layout import Layout, Rows
from synthlake.methods.counting.pairs import coarsen, count_pairs, draw, pooling

TRAITS = Traits(private=True, trains="from counts", max_width=2400)
MAX_CELLS = 2**16  # of one conditional table, which bounds memory at any ε
STRUCTURE_SHARE = 0.2  # of the budget picks the network; the tables, which are sampled, need more
CELL_PENALTY = 0.3  # in σ: a larger table must gain more than the noise of its cells would lose
RESOLUTIONS = ((16, 64), (6, 16), (3, 6))  # (ranges of a number, labels) for a parent


@dataclass(frozen=True)
class Options:
    """What a user may set. The names are saved with a model."""

    bins: int = option(16, ge=2, le=128)
    parents: int = option(2, ge=0, le=6)  # besides the target, which is a parent of every column
    usefulness: float = option(4.0, gt=0)  # the least mean count per cell, in units of the noise


@dataclass(frozen=True)
class Node:
    """A feature of the network, with the parents that its conditional table is indexed by."""

    feature: int
    parents: list[tuple[int, int]]  # each with its resolution


def fit(job: Job, options: Options) -> Weights:
    """Choose the network, then measure each node's marginal by the Gaussian mechanism.

    Returns the order of the nodes, and each one's parents and conditional table.
    """
    layout, ledger = job.layout, job.ledger
    features = len(layout.sizes)
    sigma = ledger.sigma(ledger.remaining * (1 - STRUCTURE_SHARE) / features)
    limit = min(layout.rows / (options.usefulness * sigma), MAX_CELLS)
    nodes = _structure(job, options.parents, limit, sigma)
    rho = ledger.remaining / features
    weights: Weights = {"order": np.array([node.feature for node in nodes])}
    for node, exact in zip(nodes, job.total(partial(_count, layout, nodes)), strict=True):
        noisy = ledger.counts("conditional tables", exact, rho)
        # A row of the table that is mostly noise falls back on the column's own shares.
        prior = ledger.sigma(rho) * layout.shares[layout.span(node.feature)]
        weights[f"table.{node.feature}"] = _without_negatives(noisy) + prior
        weights[f"parents.{node.feature}"] = np.array(node.parents, np.int64).reshape(-1, 2)
    return weights


def _structure(job: Job, most_parents: int, limit: float, sigma: float) -> list[Node]:
    """Greedily add the column and parent that depend on each other most.

    Each choice is by the exponential mechanism, among those whose table has at most `limit` cells.
    """
    layout, ledger = job.layout, job.ledger
    first = layout.target or 0
    nodes = [Node(first, [])]
    left = [feature for feature in range(len(layout.sizes)) if feature != first]
    if not left or not most_parents:
        return nodes + [Node(feature, []) for feature in left]
    counts = job.total(partial(count_pairs, layout))
    rho = ledger.remaining * STRUCTURE_SHARE / (len(left) * most_parents)
    classes = len(counts)
    gaps, widths = _dependence_scores(layout, counts)

    def choose(children: list[int], parents: list[int], taken: int) -> tuple[int, int, int] | None:
        cells = classes * taken * layout.sizes[children][:, None, None] * widths[parents]
        fitting = np.argwhere(cells <= limit)
        if not len(fitting):
            return None
        scores = gaps[np.ix_(children, parents)] - CELL_PENALTY * sigma * cells
        child, parent, level = fitting[ledger.select("network", scores[cells <= limit], rho)]
        return children[child], parents[parent], int(level)

    while left:
        known = [node.feature for node in nodes if node.feature != layout.target]
        parents: list[tuple[int, int]] = []
        children, taken = left, 1
        while len(parents) < most_parents and (choice := choose(children, known, taken)):
            child, parent, level = choice
            children, taken = [child], taken * widths[parent, level]
            parents.append((parent, level))
            known.remove(parent)
        nodes.append(Node(children[0], parents))
        left = [feature for feature in left if feature != children[0]]
        job.reporter.step(len(nodes), len(layout.sizes))
    return nodes


def _dependence_scores(layout: Layout, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The L1 gap of each two-way marginal from independence, by child × parent × resolution.

    The independent guess uses the domain's noisy shares, so one row moves a gap by at most 1. Also
    returns each parent's number of cells at each resolution.
    """
    gaps = np.full((len(layout.sizes), len(layout.sizes), len(RESOLUTIONS)), np.nan)
    widths = np.zeros(gaps.shape[1:], int)
    upper = counts.sum(0)
    marginals = (upper + upper.T).astype(np.float64)
    for parent, level in np.ndindex(widths.shape):
        pool, span = pooling(_groups(layout, parent, level)), layout.span(parent)
        guess = layout.rows * np.outer(layout.shares, layout.shares[span] @ pool)
        by_code = np.abs(marginals[:, span] @ pool - guess).sum(1)
        gaps[:, parent, level] = np.add.reduceat(by_code, layout.starts)
        widths[parent, level] = pool.shape[1]
    return gaps, widths


def _groups(layout: Layout, feature: int, level: int) -> np.ndarray:
    return coarsen(layout, feature, *RESOLUTIONS[level])


def _table_rows(layout: Layout, node: Node, codes: np.ndarray) -> tuple[np.ndarray, int]:
    """Which row of the node's table each table row reads, and how many there are."""
    index, size = np.zeros(len(codes), np.int64), 1
    if node.feature != layout.target:
        index, size = layout.class_of(codes), len(layout.class_shares)
    for parent, level in node.parents:
        groups = _groups(layout, parent, level)
        index, size = index + size * groups[codes[:, parent]], size * (groups.max() + 1)
    return index, size


def _count(layout: Layout, nodes: list[Node], codes: np.ndarray) -> list[np.ndarray]:
    """Each node's exact marginal with its parents. A row fills one cell of each."""
    tables = []
    for node in nodes:
        (index, size), width = _table_rows(layout, node, codes), layout.sizes[node.feature]
        cells = np.bincount(index * width + codes[:, node.feature], minlength=size * width)
        tables.append(cells.reshape(size, width))
    return tables


def _without_negatives(noisy: np.ndarray) -> np.ndarray:
    """The nearest rows with the same sums and no negative count. Clipping would add mass."""
    ranked = -np.sort(-noisy, axis=1)
    excess = np.cumsum(ranked, axis=1) - noisy.sum(1, keepdims=True).clip(0)
    cut = (excess / np.arange(1, noisy.shape[1] + 1)).max(1, keepdims=True)
    return np.maximum(noisy - cut, 0)


def sample(weights: Weights, options: Options, request: Request) -> Rows:
    """Ancestral sampling: draw each feature from the row of its table that its parents pick."""
    codes = np.zeros((request.size, len(request.layout.sizes)), np.int16, order="F")
    for feature, uniform in zip(weights["order"], request.uniforms(), strict=True):
        node = Node(feature, weights[f"parents.{feature}"].tolist())
        index, _ = _table_rows(request.layout, node, codes)
        codes[:, feature] = draw(weights[f"table.{feature}"], index, uniform)
    return Rows.of(codes[request.rng.permutation(request.size)])
