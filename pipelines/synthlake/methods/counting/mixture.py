"""A mixture of product distributions, fitted to noisy marginals.

Every pair marginal of such a model is one matrix product, and so is its gradient. It is written
in NumPy because torch takes longer to load than this takes to fit.
"""

from dataclasses import dataclass

import numpy as np

from synthlake.domain.layout import Layout

F32 = np.float32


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
    """Each class has the same number of components. Arrays are class × component × flat."""

    def __init__(
        self, layout: Layout, singles: np.ndarray, components: int, rng: np.random.Generator
    ) -> None:
        self.owner = np.eye(len(layout.sizes), dtype=F32)[layout.owner]
        sizes = singles[:, layout.span(0)].sum(1)[:, None]
        # Logits are departures from these, so a component starts as its class and is drawn back.
        self.base = (singles / sizes).astype(F32)[:, None]
        self.base_weights = np.repeat(sizes / sizes.sum() / components, components, 1).astype(F32)
        start = 0.3 * rng.standard_normal((len(singles), components, layout.width), F32)
        self._logits, self._weight_logits = _Adam(start), _Adam(np.zeros_like(self.base_weights))

    def parameters(self) -> tuple[np.ndarray, np.ndarray]:
        """The components' weights, and each one's distribution over every feature."""
        weights = self.base_weights * np.exp(self._weight_logits.value)
        self.logits = self._logits.value
        tables = self.base * np.exp(self.logits)
        self.norm = self._sums(tables)
        tables *= self._spread(1 / self.norm)
        return weights / weights.sum(), tables

    def fit(self, evidence: Evidence, penalty: float, steps: int, rate: float) -> None:
        """Least squares, plus `penalty` × the components' divergence from their class."""
        for step in range(steps):
            weights, tables = self.parameters()
            share = weights[:, :, None]
            left, right = tables @ evidence.left, tables @ evidence.right
            errors = ((share * left).mT @ right - evidence.pairs) * evidence.pair_weights
            from_left = right @ errors.mT
            single_errors = (share.mT @ tables - evidence.singles[:, None]) * evidence.single_weight

            # The gradient by each table entry, short of the factor of its component's weight.
            pull = from_left @ evidence.left.T
            pull += (left @ errors) @ evidence.right.T
            pull += single_errors
            pull += F32(penalty) * self.logits
            pull *= tables
            mean_pull = self._sums(pull)
            pull -= tables * self._spread(mean_pull)

            # Pairs were counted from both sides above, and the logits are not normalised.
            normaliser = np.log(self.norm)
            gain = mean_pull.sum(2) - (from_left * left).sum(2)
            gain += penalty * (self._weight_logits.value - normaliser.sum(2))
            gain -= (weights * gain).sum()

            now = rate * min(1, 2 * (1 - step / steps), (step + 1) / 5)
            self._logits.step(pull, now)
            self._weight_logits.step(gain, now / 4)

    def _sums(self, flat: np.ndarray) -> np.ndarray:
        return flat @ self.owner

    def _spread(self, per_feature: np.ndarray) -> np.ndarray:
        return per_feature @ self.owner.T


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
        np.clip(self.value, -20, 20, out=self.value)  # keeps exp clear of slow denormal floats
