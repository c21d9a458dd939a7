"""Noisy marginals, laid out so that a mixture's errors in them are a few matrix products.

A mixture's arrays are class × flat × component. Each kind of evidence adds its gradient to `pull`,
and returns what that overcounts of each component's own gradient: a clique of k features pulls on
its component k times.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from synthlake.domain.layout import Layout

PANEL_CODES = 96  # a wider panel would multiply out many pairs that were never measured


@dataclass(frozen=True)
class Pair:
    """Measured cells of two features, as shares of the table."""

    left: int
    right: int
    cells: np.ndarray  # classes × codes × codes: the measured cell that each is in, or -1
    shares: np.ndarray
    weights: np.ndarray  # of each cell's squared error


@dataclass(frozen=True)
class Panel:
    """The measured pairs of a few neighbouring features, which one matrix product models."""

    left: slice  # of the flat codes
    right: np.ndarray  # the flat codes of their partners
    entries: np.ndarray  # places in a classes × left × right array
    cells: np.ndarray  # the measured cell that each of those falls in
    shares: np.ndarray  # per cell
    weights: np.ndarray

    @staticmethod
    def of_all(layout: Layout, pairs: Sequence[Pair]) -> list["Panel"]:
        """Panels that hold each pair once."""
        grouped = defaultdict(list)
        for pair in pairs:
            grouped[layout.starts[pair.left] // PANEL_CODES].append(pair)
        return [Panel._of(layout, own) for own in grouped.values()]

    @staticmethod
    def _of(layout: Layout, pairs: Sequence[Pair]) -> "Panel":
        lefts = [pair.left for pair in pairs]
        left = slice(layout.span(min(lefts)).start, layout.span(max(lefts)).stop)
        right = np.flatnonzero(np.isin(layout.owner, [pair.right for pair in pairs]))
        shape = len(layout.class_shares), left.stop - left.start, len(right)
        places = np.arange(np.prod(shape)).reshape(shape)
        entries, cells, taken = [], [], 0
        for pair in pairs:
            own = places[:, layout.owner[left] == pair.left]
            entries.append(own[:, :, layout.owner[right] == pair.right][pair.cells >= 0])
            cells.append(taken + pair.cells[pair.cells >= 0])
            taken += len(pair.shares)
        shares = [pair.shares for pair in pairs]
        weights = [pair.weights for pair in pairs]
        return Panel(left, right, *map(np.concatenate, (entries, cells, shares, weights)))

    def add_pull(self, weights: np.ndarray, tables: np.ndarray, pull: np.ndarray) -> np.ndarray:
        """Add the gradient by the tables, and return what it overcounts."""
        left, right = tables[:, self.left], tables[:, self.right]
        model = (weights[:, None] * left) @ right.mT
        found = np.bincount(self.cells, model.ravel()[self.entries], len(self.shares))
        missed = (found - self.shares) * self.weights
        errors = np.bincount(self.entries, missed[self.cells], model.size)
        errors = errors.astype(np.float32).reshape(model.shape)
        from_left = errors @ right
        pull[:, self.left] += from_left
        pull[:, self.right] += errors.mT @ left
        return (from_left * left).sum(1)


@dataclass(frozen=True)
class Triple:
    """A measured marginal of three features, as shares of the table."""

    spans: list[slice]  # of the flat codes
    pools: list[np.ndarray]  # for each feature, codes × groups
    shares: np.ndarray  # classes × the groups of each feature
    weights: np.ndarray  # the same, and 0 in a class that was not measured

    def add_pull(self, weights: np.ndarray, tables: np.ndarray, pull: np.ndarray) -> np.ndarray:
        """Add the gradient by the tables, and return what it overcounts."""
        parts = list(zip(self.spans, self.pools, strict=True))
        first, second, third = (pool.T @ tables[:, span] for span, pool in parts)
        classes, components = weights.shape
        both = (first[:, :, None] * second[:, None]).reshape(classes, -1, components)
        model = both @ (weights[:, None] * third).mT
        errors = (model - self.shares.reshape(model.shape)) * self.weights.reshape(model.shape)
        by_both = (errors @ third).reshape(*self.shares.shape[:3], components)
        pulls = (
            np.einsum("cabk,cbk->cak", by_both, second),
            np.einsum("cabk,cak->cbk", by_both, first),
            errors.mT @ both,
        )
        for (span, pool), own in zip(parts, pulls, strict=True):
            pull[:, span] += pool @ own
        return 2 * (pulls[2] * third).sum(1)


@dataclass(frozen=True)
class Evidence:
    """All that a mixture is fitted to."""

    singles: np.ndarray  # classes × flat, as shares of the table
    single_weight: float
    cliques: Sequence[Panel | Triple]
