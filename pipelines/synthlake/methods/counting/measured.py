"""Marginals at several resolutions, and the noisy measurements taken of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from synthlake.domain.layout import Layout, Unlawful
from synthlake.methods.counting.evidence import Evidence, Pair, Panel, Triple
from synthlake.methods.counting.pairs import coarsen, pooling
from synthlake.methods.counting.smoothing import smooth_by_class
from synthlake.methods.counting.totals import Margin, code_totals

RARE_CLASS = 0.6  # of an even share; such a class has too few rows to show the table's structure


class Resolution:
    """All features at one resolution, with the exact counts that only the ledger may release."""

    def __init__(self, layout: Layout, counts: np.ndarray, bins: int, labels: int) -> None:
        within = [coarsen(layout, f, bins, labels) for f in range(len(layout.sizes))]
        self.groups, self.sizes = within, np.array([groups.max() + 1 for groups in within])
        self.starts, self._target = np.cumsum(self.sizes) - self.sizes, layout.target
        groups = np.concatenate(within) + self.starts[layout.owner]
        self.pool = pooling(groups)
        order = np.argsort(groups, kind="stable")
        firsts = np.searchsorted(groups[order], np.arange(self.sizes.sum()))
        by_rows = np.add.reduceat(counts[:, order], firsts, axis=1)
        self._exact = np.add.reduceat(by_rows[:, :, order], firsts, axis=2)

    def span(self, feature: int) -> slice:
        """A feature's part of the flat groups."""
        return slice(self.starts[feature], self.starts[feature] + self.sizes[feature])

    def pool_of(self, feature: int) -> np.ndarray:
        """Flat codes × groups: the matrix that adds one feature's codes up into its groups."""
        return self.pool[:, self.span(feature)]

    def marginal(self, left: int, right: int) -> np.ndarray:
        """The exact marginal of a pair: classes × the first's groups × the second's."""
        return self._exact[:, self.span(left), self.span(right)]

    def gaps(self, weights: np.ndarray, tables: np.ndarray, common: np.ndarray) -> np.ndarray:
        """Per pair, two L1 errors of the model: in the `common` classes' counts, and in the class.

        One row moves either by at most 1.
        """
        model = self._modelled(weights, tables) + np.float32(1e-30)
        per_row = self._exact.sum(0) / model.sum(0, dtype=np.float64)
        errors = np.zeros((2, *per_row.shape))
        for number, (exact, guess) in enumerate(zip(self._exact, model, strict=True)):
            if number in common:
                errors[0] += np.abs(exact - guess)
            errors[1] += np.abs(exact - guess * per_row) / 2
        return self._by_pair(errors)

    def dependence(self, weights: np.ndarray, tables: np.ndarray) -> np.ndarray:
        """Per pair, the L1 distance of the model from independence within each class.

        It reads no count of the table. It is 0 for a feature with itself, or with the target.
        """
        alone = weights[:, None] @ tables @ self.pool
        apart = alone.mT * alone / weights.sum(1)[:, None, None]
        found = self._by_pair(np.abs(self._modelled(weights, tables) - apart).sum(0))
        counted = (self.sizes > 1) & (np.arange(len(self.sizes)) != self._target)
        return found * np.outer(counted, counted) * ~np.eye(len(found), dtype=bool)

    def _modelled(self, weights: np.ndarray, tables: np.ndarray) -> np.ndarray:
        pooled = tables @ self.pool
        return (weights[:, :, None] * pooled).mT @ pooled

    def _by_pair(self, cells: np.ndarray) -> np.ndarray:
        return np.add.reduceat(np.add.reduceat(cells, self.starts, axis=-1), self.starts, axis=-2)


@dataclass(frozen=True)
class Clique:
    """Two or three features at one resolution. Its marginal is counted within each class."""

    level: Resolution
    features: tuple[int, ...]

    @property
    def groups(self) -> list[np.ndarray]:
        """For each feature, the group of each of its codes."""
        return [self.level.groups[feature] for feature in self.features]

    @property
    def cells(self) -> int:
        """The size of its marginal in one class."""
        return math.prod(int(self.level.sizes[feature]) for feature in self.features)

    def modelled(self, weights: np.ndarray, tables: np.ndarray) -> np.ndarray:
        """Its marginal in a mixture: classes × the groups of each feature."""
        *others, last = (tables @ self.level.pool_of(feature) for feature in self.features)
        joint = weights[:, :, None]
        for pooled in others:
            joint = (joint[..., None] * pooled[:, :, None]).reshape(*weights.shape, -1)
        return (joint.mT @ last).reshape(len(weights), *self.level.sizes[list(self.features)])


class Measurements:
    """What has been released: each feature within each class, the laws, and then cliques."""

    def __init__(
        self, layout: Layout, noisy: np.ndarray, sigma: float, unlawful: Sequence[Unlawful] = ()
    ) -> None:
        """`noisy` is classes × flat, and `sigma` is the noise in each of its counts."""
        self._layout, self._sigma, self.unlawful = layout, sigma, unlawful
        self.strata = _strata(layout.class_shares)
        self._margins = []
        for stratum, classes in enumerate(self.strata):
            blocks = np.split(noisy[classes].sum(0), layout.starts[1:])
            self._margins += [
                Margin(feature, stratum, np.arange(len(block)), block, len(classes) * sigma**2)
                for feature, block in enumerate(blocks)
            ]
        self.singles = smooth_by_class(layout, noisy, sigma, self._margins)
        self.rows = float(self.singles[:, layout.span(0)].sum())
        # For each clique, the sums of its measurements by their weights, and of those weights.
        self._cliques: dict[Clique, tuple[np.ndarray, np.ndarray]] = {}

    def add(
        self, clique: Clique, stratum: int, noisy: np.ndarray, sigma: float, share: float = 1
    ) -> None:
        """Record a stratum's noisy marginal, counted on a `share` of the rows, and its noise."""
        classes, rows = self.strata[stratum], self.rows * share
        sampled = rows * self._layout.class_shares[classes].sum() / noisy.size
        variance = sigma**2 + (1 - share) * sampled  # a sample has an error of its own
        nothing = np.zeros((len(self.singles), *noisy.shape[1:]))
        sums, weights = self._cliques.setdefault(clique, (nothing, nothing.copy()))
        # The fit's penalty grows with the table, and would otherwise outweigh a sample's counts.
        weight = rows**2 / variance / share
        sums[classes] += weight * noisy / rows
        weights[classes] += weight
        for axis, (feature, groups) in enumerate(zip(clique.features, clique.groups, strict=True)):
            cells = np.moveaxis(noisy, axis + 1, 0).reshape(groups.max() + 1, -1) / share
            of_sum = cells.shape[1] * variance / share**2
            self._margins.append(Margin(feature, stratum, groups, cells.sum(1), of_sum))

    def totals(self) -> np.ndarray:
        """Flat: each code's share of the rows, by all that has been measured."""
        return code_totals(self._layout, self._margins, self.rows) / self.rows

    def evidence(self) -> Evidence:
        """All the measurements, laid out for the mixture's fit."""
        layout, single_weight = self._layout, (self.rows / self._sigma) ** 2
        pairs, triples = [], []
        for clique, (sums, weights) in self._cliques.items():
            shares = np.divide(sums, weights, out=np.zeros_like(sums), where=weights > 0)
            if len(clique.features) == 2:
                cells = np.where(weights > 0, np.arange(shares.size).reshape(shares.shape), -1)
                cells = cells[:, clique.groups[0]][:, :, clique.groups[1]]
                pairs.append(Pair(*clique.features, cells, shares.ravel(), weights.ravel()))
            else:
                spans = list(map(layout.span, clique.features))
                pools = list(map(pooling, clique.groups))
                triples.append(Triple(spans, pools, *np.array([shares, weights], np.float32)))
        for law in self.unlawful:  # all that it rules out is one cell, which was found empty
            cells = np.repeat(np.where(law.pairs, 0, -1)[None], len(self.singles), axis=0)
            pairs.append(Pair(law.left, law.right, cells, np.zeros(1), np.full(1, single_weight)))
        singles = (self.singles / self.rows).astype(np.float32)
        return Evidence(singles, single_weight, [*Panel.of_all(layout, pairs), *triples])


def _strata(class_shares: np.ndarray) -> list[np.ndarray]:
    """The common classes, and then any rare ones.

    A row is in one stratum, so each can spend the whole budget on the marginals that it needs.
    """
    is_rare = class_shares < RARE_CLASS / len(class_shares)
    return [np.flatnonzero(mask) for mask in (~is_rare, is_rare) if mask.any()]
