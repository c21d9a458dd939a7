"""A mixture of product distributions, fitted to noisy marginals.

Every pair marginal of such a model is one matrix product, and so is its gradient. It is written
in NumPy because torch takes longer to load than this takes to fit.
"""

import numpy as np

from synthlake.domain.layout import Layout
from synthlake.methods.counting.evidence import Evidence

F32 = np.float32
RATE = 0.25  # of Adam, on logits; the fit is short, and settles as the rate falls
BLOCK = 16  # features whose codes are summed by one matrix product
RAKINGS = 4  # passes of iterative proportional fitting, which has all but settled by then


class Mixture:
    """Arrays are class × flat × component.

    The classes share their components, each with a small departure of its own. Fitted apart, they
    would differ in structure that no marginal pins down, and a predictor would learn that.
    """

    def __init__(
        self, layout: Layout, singles: np.ndarray, components: int, rng: np.random.Generator
    ) -> None:
        self._sizes, self._spans = layout.sizes, list(map(layout.span, range(len(layout.sizes))))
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

    def raked(self, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `parameters`, scaled to the classes' sizes and to each code's wanted share.

        Noise in a pair's thin cells cannot go below zero, so fitting inflates whatever is rare.
        """
        weights, tables, _, _ = self._forward()
        for span in self._spans * RAKINGS:
            made = (tables[:, span] @ weights[:, :, None]).sum(0)
            tables[:, span] *= (wanted[span, None] / made).astype(F32)
            # A component that is sure of its code cannot shift within itself, so its weight does.
            norms = tables[:, span].sum(1)
            tables[:, span] /= norms[:, None]
            weights *= norms
            weights *= (self.base_weights.sum(1) / weights.sum(1))[:, None]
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
        overcounted = sum(own.add_pull(weights, tables, pull) for own in evidence.cliques)
        pull *= tables
        mean_pull = self._sums(pull)
        pull -= tables * self._spread(mean_pull)
        gain = mean_pull.sum(1) - overcounted
        # The logits are not normalised, so their norms count too.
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
