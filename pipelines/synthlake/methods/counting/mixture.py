"""A mixture of product distributions, fitted to noisy marginals.

Every pair marginal of such a model is one matrix product, and so is its gradient. It is written
in NumPy because torch takes longer to load than this takes to fit.
"""

from dataclasses import dataclass

import numpy as np

from synthlake.domain.layout import Layout

F32 = np.float32
RATE = 0.4


@dataclass(frozen=True)
class Evidence:
    """Measurements as shares of the table, with the weight of each cell's squared error."""

    singles: np.ndarray  # classes × flat
    single_weight: float
    left: np.ndarray  # flat × groups, for each side of the measured pairs
    right: np.ndarray
    pairs: np.ndarray  # classes × left groups × right groups
    pair_weights: np.ndarray  # zero where nothing was measured


class Mixture:
    """Arrays are class × component × flat.

    The classes share their components, each with a small departure of its own. Fitted apart, they
    would differ in structure that no marginal pins down, and a predictor would learn that.
    """

    def __init__(
        self, layout: Layout, singles: np.ndarray, components: int, rng: np.random.Generator
    ) -> None:
        self._owner = np.eye(len(layout.sizes), dtype=F32)[layout.owner]
        sizes = singles[:, layout.span(0)].sum(1)[:, None]
        # Logits are departures from these, so a component starts as its class and is drawn back.
        self.base = (singles / sizes).astype(F32)[:, None]
        self.base_weights = np.repeat(sizes / sizes.sum() / components, components, 1).astype(F32)
        self._shared = _Adam(0.3 * rng.standard_normal((components, layout.width), F32))
        self._own = _Adam(np.zeros((len(singles), components, layout.width), F32))
        self._weight_logits = _Adam(np.zeros_like(self.base_weights))

    def parameters(self) -> tuple[np.ndarray, np.ndarray]:
        """The components' weights, and each one's distribution over every feature."""
        return self._forward()[:2]

    def fit(self, evidence: Evidence, penalty: float, freedom: float, steps: int) -> None:
        """Least squares, plus `penalty` × the components' divergence from their class."""
        say = np.sqrt(self.base_weights / self.base_weights.sum(0))[:, :, None]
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
        share = weights[:, :, None]
        left, right = tables @ evidence.left, tables @ evidence.right
        errors = ((share * left).mT @ right - evidence.pairs) * evidence.pair_weights
        from_left = right @ errors.mT
        pull = from_left @ evidence.left.T
        pull += (left @ errors) @ evidence.right.T
        pull += (share.mT @ tables - evidence.singles[:, None]) * evidence.single_weight
        pull += F32(penalty) * logits
        pull *= tables
        mean_pull = self._sums(pull)
        pull -= tables * self._spread(mean_pull)
        # Pairs were counted from both sides above, and the logits are not normalised.
        gain = mean_pull.sum(2) - (from_left * left).sum(2)
        gain += penalty * (self._weight_logits.value - np.log(norms).sum(2))
        return pull, gain - (weights * gain).sum()

    def _forward(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        weights = self.base_weights * np.exp(self._weight_logits.value)
        logits = self._shared.value + self._own.value
        tables = self.base * np.exp(logits)
        norms = self._sums(tables)
        tables *= self._spread(1 / norms)
        return weights / weights.sum(), tables, logits, norms

    def _sums(self, flat: np.ndarray) -> np.ndarray:
        return flat @ self._owner

    def _spread(self, per_feature: np.ndarray) -> np.ndarray:
        return per_feature @ self._owner.T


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
