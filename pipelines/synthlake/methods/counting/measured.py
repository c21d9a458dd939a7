"""Marginals at several resolutions, and the noisy measurements taken of them."""

from collections import defaultdict

import numpy as np

from synthlake.domain.layout import Layout
from synthlake.methods.counting.mixture import Evidence
from synthlake.methods.counting.pairs import coarsen, pooling


class Level:
    """All features at one resolution, with the exact counts that only the ledger may release."""

    def __init__(self, layout: Layout, counts: np.ndarray, bins: int, labels: int) -> None:
        within = [coarsen(layout, f, bins, labels) for f in range(len(layout.sizes))]
        self.sizes = np.array([groups.max() + 1 for groups in within])
        self.starts = np.cumsum(self.sizes) - self.sizes
        groups = np.concatenate(within) + self.starts[layout.owner]
        self.pool = pooling(groups)
        order = np.argsort(groups, kind="stable")
        firsts = np.searchsorted(groups[order], np.arange(self.sizes.sum()))
        by_rows = np.add.reduceat(counts[:, order], firsts, axis=1)
        self._exact = np.add.reduceat(by_rows[:, :, order], firsts, axis=2)

    def span(self, feature: int) -> slice:
        return slice(self.starts[feature], self.starts[feature] + self.sizes[feature])

    def block(self, left: int, right: int) -> np.ndarray:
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

    def __init__(self, singles: np.ndarray, rows: float, sigma: float) -> None:
        self.singles, self.rows, self._sigma = singles, rows, sigma
        self._pairs: dict[tuple[Level, int, int], list[tuple[np.ndarray, float]]] = defaultdict(
            list
        )

    def add(self, level: Level, left: int, right: int, noisy: np.ndarray, sigma: float) -> None:
        self._pairs[level, left, right].append((noisy / self.rows, (self.rows / sigma) ** 2))

    def evidence(self) -> Evidence:
        """The blocks laid out in one matrix, over just the groups that they use."""
        left_pool, left_places = _side([(level, left) for level, left, _ in self._pairs])
        right_pool, right_places = _side([(level, right) for level, _, right in self._pairs])
        pairs = np.zeros((len(self.singles), left_pool.shape[1], right_pool.shape[1]), np.float32)
        weights = np.zeros(pairs.shape[1:], np.float32)
        for (level, left, right), seen in self._pairs.items():
            rows, columns = left_places[level, left], right_places[level, right]
            blocks, precisions = zip(*seen, strict=True)
            pairs[:, rows, columns] = np.average(blocks, axis=0, weights=precisions)
            weights[rows, columns] = sum(precisions)
        singles = (self.singles / self.rows).astype(np.float32)
        return Evidence(
            singles, (self.rows / self._sigma) ** 2, left_pool, right_pool, pairs, weights
        )


def _side(used: list[tuple[Level, int]]) -> tuple[np.ndarray, dict[tuple[Level, int], slice]]:
    views = list(dict.fromkeys(used))
    blocks = [level.pool[:, level.span(feature)] for level, feature in views]
    ends = np.cumsum([block.shape[1] for block in blocks])
    return np.hstack(blocks), dict(zip(views, map(slice, np.r_[0, ends[:-1]], ends), strict=True))
