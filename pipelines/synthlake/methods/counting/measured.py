"""Marginals at several resolutions, and the noisy measurements taken of them."""

from collections import defaultdict

import numpy as np

from synthlake.domain.layout import Layout
from synthlake.methods.counting.mixture import Evidence, Panel
from synthlake.methods.counting.pairs import coarsen, pooling

PANEL_CODES = 96


class Resolution:
    """All features at one resolution, with the exact counts that only the ledger may release."""

    def __init__(self, layout: Layout, counts: np.ndarray, bins: int, labels: int) -> None:
        within = [coarsen(layout, f, bins, labels) for f in range(len(layout.sizes))]
        self.groups, self.sizes = within, np.array([groups.max() + 1 for groups in within])
        self.starts = np.cumsum(self.sizes) - self.sizes
        groups = np.concatenate(within) + self.starts[layout.owner]
        self.pool = pooling(groups)
        order = np.argsort(groups, kind="stable")
        firsts = np.searchsorted(groups[order], np.arange(self.sizes.sum()))
        by_rows = np.add.reduceat(counts[:, order], firsts, axis=1)
        self._exact = np.add.reduceat(by_rows[:, :, order], firsts, axis=2)

    def span(self, feature: int) -> slice:
        """A feature's part of the flat groups."""
        return slice(self.starts[feature], self.starts[feature] + self.sizes[feature])

    def marginal(self, left: int, right: int) -> np.ndarray:
        """The exact marginal of a clique: classes × the first's groups × the second's."""
        return self._exact[:, self.span(left), self.span(right)]

    def gaps(self, weights: np.ndarray, tables: np.ndarray) -> np.ndarray:
        """Per pair, two L1 errors of the model: in the counts, and in the class given the pair.

        One row moves either by at most 1.
        """
        pooled = tables @ self.pool
        model = (weights[:, :, None] * pooled).mT @ pooled + np.float32(1e-30)
        per_row = self._exact.sum(0) / model.sum(0, dtype=np.float64)
        errors = np.zeros((2, *per_row.shape))
        for exact, guess in zip(self._exact, model, strict=True):
            errors[0] += np.abs(exact - guess)
            errors[1] += np.abs(exact - guess * per_row) / 2
        return np.add.reduceat(np.add.reduceat(errors, self.starts, axis=2), self.starts, axis=1)


class Measurements:
    """What has been released: each feature within each class, and then pairs."""

    def __init__(self, layout: Layout, singles: np.ndarray, rows: float, sigma: float) -> None:
        self.singles, self.rows, self._sigma, self._layout = singles, rows, sigma, layout
        self._pairs: dict[tuple[Resolution, int, int], list[tuple[np.ndarray, float]]] = (
            defaultdict(list)
        )

    def add(
        self, level: Resolution, left: int, right: int, noisy: np.ndarray, sigma: float
    ) -> None:
        """Record a noisy marginal and the standard deviation of its noise."""
        self._pairs[level, left, right].append((noisy / self.rows, (self.rows / sigma) ** 2))

    def evidence(self) -> Evidence:
        """All the measurements, laid out for the mixture's fit."""
        panels = defaultdict(list)
        for key in self._pairs:
            panels[self._layout.starts[key[1]] // PANEL_CODES].append(key)
        singles = (self.singles / self.rows).astype(np.float32)
        weight = (self.rows / self._sigma) ** 2
        return Evidence(singles, weight, [self._panel(keys) for keys in panels.values()])

    def _panel(self, keys: list[tuple[Resolution, int, int]]) -> Panel:
        layout, (_, lefts, rights) = self._layout, zip(*keys, strict=True)
        first, end = layout.span(min(lefts)).start, layout.span(max(lefts)).stop
        partners = np.flatnonzero(np.isin(layout.owner, rights))
        shape = len(self.singles), end - first, len(partners)
        places = np.arange(np.prod(shape)).reshape(shape)
        entries, cells, shares, weights, taken = [], [], [], [], 0
        for level, left, right in keys:
            blocks, precisions = zip(*self._pairs[level, left, right], strict=True)
            block = np.average(blocks, axis=0, weights=precisions)
            numbers = taken + np.arange(block.size).reshape(block.shape)
            own = places[:, layout.owner[first:end] == left][:, :, layout.owner[partners] == right]
            entries.append(own.ravel())
            cells.append(numbers[:, level.groups[left]][:, :, level.groups[right]].ravel())
            shares.append(block.ravel())
            weights.append(np.full(block.size, sum(precisions)))
            taken += block.size
        arrays = map(np.concatenate, (entries, cells, shares, weights))
        return Panel(slice(first, end), partners, *arrays)
