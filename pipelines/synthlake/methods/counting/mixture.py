"""A mixture of product distributions, fitted to noisy marginals.

Every pair marginal of such a model is one matrix product, and so is its gradient. It is written
in NumPy because torch takes longer to load than this takes to fit.
"""

from dataclasses import dataclass

import numpy as np

from synthlake.domain.layout import Layout

F32 = np.float32
RATE = 0.4  # of Adam, on logits; the fit is short, and settles as the rate falls
BLOCK = 16  # features whose codes are summed by one matrix product
RAKINGS = 3


@dataclass(frozen=True)
class Panel:
    """The measured pairs of a few neighbouring features, which one matrix product models."""

    left: slice  # of the flat codes
    right: np.ndarray  # the flat codes of their partners
    entries: np.ndarray  # places in a classes × left × right array
    cells: np.ndarray  # the measured cell that each of those falls in
    shares: np.ndarray  # per cell
    weights: np.ndarray

    def errors(self, model: np.ndarray) -> np.ndarray:
        """For each pair of codes, the weighted errors of the cells that hold it."""
        missed = (np.bincount(self.cells, model.ravel()[self.entries]) - self.shares) * self.weights
        found = np.bincount(self.entries, missed[self.cells], model.size)
        return found.astype(F32).reshape(model.shape)


@dataclass(frozen=True)
class Evidence:
    """Measurements as shares of the table, with the weight of each cell's squared error."""

    singles: np.ndarray  # classes × flat
    single_weight: float
    panels: list[Panel]


class Mixture:
    """Arrays are class × flat × component.

    The classes share their components, each with a small departure of its own. Fitted apart, they
    would differ in structure that no marginal pins down, and a predictor would learn that.
    """

    def __init__(
        self, layout: Layout, singles: np.ndarray, components: int, rng: np.random.Generator
    ) -> None:
        self._sizes = layout.sizes
        # Features × flat, in blocks: the whole matrix would cost the square of the columns.
        self._blocks = [
            (slice(first, first + sizes.sum()), np.eye(len(sizes), dtype=F32).repeat(sizes, 1))
            for first, sizes in zip(
                layout.starts[::BLOCK],
                np.split(layout.sizes, range(BLOCK, len(layout.sizes), BLOCK)),
                strict=True,
            )
        ]
        sizes = singles[:, layout.span(0)].sum(1)[:, None]
        # Logits are departures from these, so a component starts as its class and is drawn back.
        self.base = (singles / sizes).astype(F32)[:, :, None]
        self.base_weights = np.repeat(sizes / sizes.sum() / components, components, 1).astype(F32)
        self._shared = _Adam(0.3 * rng.standard_normal((layout.width, components), F32))
        self._own = _Adam(np.zeros((len(singles), layout.width, components), F32))
        self._weight_logits = _Adam(np.zeros_like(self.base_weights))

    def parameters(self) -> tuple[np.ndarray, np.ndarray]:
        """The components' weights, and their distributions as class × component × flat."""
        weights, tables, _, _ = self._forward()
        return weights, tables.mT

    def raked(self, singles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `parameters`, scaled to the classes' sizes and towards the codes' totals.

        Noise in a pair's thin cells cannot go below zero, so fitting inflates whatever is rare.
        """
        weights, tables, _, _ = self._forward()
        weights *= (self.base_weights.sum(1) / weights.sum(1))[:, None]
        wanted = singles.sum(0) / singles[:, : self._sizes[0]].sum()
        for _ in range(RAKINGS):
            made = (tables @ weights[:, :, None]).sum(0)
            tables *= (wanted[:, None] / made).astype(F32)
            tables *= self._spread(1 / self._sums(tables))
        return weights, tables.mT

    def fit(self, evidence: Evidence, penalty: float, freedom: float, steps: int) -> None:
        """Least squares, plus `penalty` × the components' divergence from their class."""
        say = np.sqrt(self.base_weights / self.base_weights.sum(0))[:, None]
        for step in range(steps):
            by_logit, by_weight = self.gradients(evidence, penalty)
            rate = RATE * min(1, 2 * (1 - step / steps), (step + 1) / 5)
            self._shared.step((say * by_logit).sum(0), rate)
            self._own.step(by_logit, rate * freedom)
            self._own.value *= F32(1 - 0.05 * rate)
            self._weight_logits.step(by_weight, rate / 4)

    def gradients(self, evidence: Evidence, penalty: float) -> tuple[np.ndarray, np.ndarray]:
        """By the tables' and the weights' logits, each divided by its component's weight."""
        weights, tables, logits, norms = self._forward()
        share = weights[:, None]
        pull = F32(penalty) * logits
        pull += (tables @ share.mT - evidence.singles[:, :, None]) * evidence.single_weight
        twice = np.zeros_like(weights)
        for panel in evidence.panels:
            left, right = tables[:, panel.left], tables[:, panel.right]
            errors = panel.errors((share * left) @ right.mT)
            from_left = errors @ right
            pull[:, panel.left] += from_left
            pull[:, panel.right] += errors.mT @ left
            twice += (from_left * left).sum(1)
        pull *= tables
        mean_pull = self._sums(pull)
        pull -= tables * self._spread(mean_pull)
        # Pairs were counted from both sides above, and the logits are not normalised.
        gain = mean_pull.sum(1) - twice
        gain += penalty * (self._weight_logits.value - np.log(norms).sum(1))
        return pull, gain - (weights * gain).sum()

    def _forward(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        weights = self.base_weights * np.exp(self._weight_logits.value)
        logits = self._shared.value + self._own.value
        tables = self.base * np.exp(logits)
        norms = self._sums(tables)
        tables *= self._spread(1 / norms)
        return weights / weights.sum(), tables, logits, norms

    def _sums(self, flat: np.ndarray) -> np.ndarray:
        return np.concatenate([owner @ flat[:, span] for span, owner in self._blocks], axis=1)

    def _spread(self, per_feature: np.ndarray) -> np.ndarray:
        return per_feature.repeat(self._sizes, axis=1)


class _Adam:
    def __init__(self, value: np.ndarray) -> None:
        self.value, self._steps = value, 0
        self._mean, self._square = np.zeros_like(value), np.zeros_like(value)

    def step(self, gradient: np.ndarray, rate: float) -> None:
        self._steps += 1
        self._mean += F32(0.15) * (gradient - self._mean)
        self._square += F32(0.03) * (gradient * gradient - self._square)
        scale = rate * (1 - 0.97**self._steps) ** 0.5
        self.value -= F32(scale) * self._mean / (np.sqrt(self._square) + F32(1e-6))
        np.clip(self.value, -15, 15, out=self.value)  # keeps exp clear of slow denormal floats
