"""Mode-specific normalisation (Xu et al. 2019): a number is a mode and an offset within it.

The mixture is fitted to the column's histogram and never sees a row, so it costs no privacy.
"""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from synthlake.columns.axis import draw_between
from synthlake.domain.features import Numbers

POINTS = 1000  # that stand for a histogram; a mixture's fit takes longer with more
HEAVY = 0.05  # a single value with this share keeps a code of its own
MONTH = 31  # days, within which every calendar has one
REACH = 4  # an offset of 1 is this many standard deviations


@dataclass(frozen=True, kw_only=True)
class Modes(Numbers):
    """The first codes are modes; a cell whose code is 0 is shared out among them."""

    means: np.ndarray
    spreads: np.ndarray
    shares: np.ndarray

    @property
    def size(self) -> int:
        return max(len(self.means), super().size)

    @property
    def ordered(self) -> int:
        return len(self.means)

    @property
    def counts(self) -> np.ndarray:
        counts = super().counts
        counts[: self.ordered] = counts[0] * self.shares
        return counts

    def encode(self, column: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        """Each row's code, and its offset within the mode."""
        cells, ticks = self.locate(column)
        codes = self.codes[cells]
        ticks = np.clip(ticks, self.low[0], self.high[-1])
        gaps = (self.axis.numbers(ticks)[:, None].clip(-1e100, 1e100) - self.means) / self.spreads
        fit = np.log(self.shares / self.spreads) - gaps**2 / 2
        odds = np.exp(fit - fit.max(1, keepdims=True)).cumsum(1)
        # The draw is a hash of the value, so that no row's code depends on another row.
        draw = (ticks.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)) / 2.0**64
        mode = (odds[:, :-1] < (draw * odds[:, -1])[:, None]).sum(1)
        offsets = np.clip(gaps[np.arange(len(mode)), mode] / REACH, -1, 1)
        return np.where(codes == 0, mode, codes), np.where(codes == 0, offsets, 0)

    def decode(
        self, codes: np.ndarray, offsets: np.ndarray | None, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        assert offsets is not None
        in_mode = codes < self.ordered
        cell_of = np.zeros(self.size, np.int64)
        cell_of[self.codes[self.weights > 0]] = np.flatnonzero(self.weights > 0)
        cells, mode = cell_of[codes], np.where(in_mode, codes, 0)
        ticks = self.axis.ticks(self.means[mode] + REACH * self.spreads[mode] * offsets)
        # A mode's tails reach past the column's range and into its gaps.
        shared = np.flatnonzero(self.codes[:-2] == 0)
        cells[in_mode] = shared[np.searchsorted(self.high[shared[:-1]], ticks[in_mode])]
        ticks = np.clip(ticks, np.r_[self.low, 0, 0][cells], np.r_[self.high, 0, 0][cells])
        if self.step > 1 or (self.calendar != 1).any():  # move to a value that the column can hold
            reach = self.step if self.step > 1 else MONTH
            low = np.maximum(ticks - reach // 2, np.r_[self.low, 0, 0][cells])
            high = np.minimum(ticks + reach // 2, np.r_[self.high, 0, 0][cells])
            ticks = self.draw_ticks(low, high, rng.random(len(cells)))
        return ticks, np.maximum(cells - len(self.low) + 1, 0)


def with_modes(feature: Numbers, encoding: str) -> Numbers:
    """The feature under `modes`, `gmm5`, `gmm10` or `minmax`; as it is if it has few values."""
    weights = feature.weights[:-2]
    single = feature.low == feature.high
    alone = single & (
        (weights >= HEAVY * feature.weights.sum()) | np.isinf(feature.axis.numbers(feature.low))
    )
    if alone.all() or (single.all() and len(single) <= 10):
        return feature
    ends = np.cumsum(np.where(alone, 0, weights))
    quantiles = (np.arange(POINTS) + 0.5) / POINTS * ends[-1]
    cells = np.searchsorted(ends, quantiles)
    within = 1 - (ends[cells] - quantiles) / weights[cells]
    points = feature.axis.numbers(draw_between(feature.low[cells], feature.high[cells], within))
    means, spreads, shares = _mixture(points.clip(-1e100, 1e100).astype(float), encoding)
    groups = np.where(alone, len(means) + np.cumsum(alone) - 1, 0)
    live = feature.weights[-2:] > 0
    codes = np.r_[groups, np.where(live, len(means) + alone.sum() + np.cumsum(live) - 1, 0)]
    fields = {name: getattr(feature, name) for name in Numbers.__dataclass_fields__}
    return replace(Modes(**fields, means=means, spreads=spreads, shares=shares), codes=codes)


def _mixture(points: np.ndarray, encoding: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import BayesianGaussianMixture, GaussianMixture

    centre, scale = points.mean(), points.std() or 1.0
    distinct = len(np.unique(points))
    if encoding == "minmax" or distinct == 1:
        middle, half = (points[0] + points[-1]) / 2, (points[-1] - points[0]) / 2 or 1.0
        return np.array([middle]), np.array([half / REACH]), np.ones(1)
    count = min(5 if encoding == "gmm5" else 10, distinct)
    if encoding == "modes":
        # The default prior is as wide as the column, which blurs narrow modes together.
        model = BayesianGaussianMixture(
            n_components=count,
            weight_concentration_prior=1e-3,
            mean_precision_prior=1e-3,
            covariance_prior=[[1e-3]],
            random_state=0,
        )
    else:
        model = GaussianMixture(count, random_state=0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model.fit(((points - centre) / scale)[:, None])
    order = np.argsort(model.means_[:, 0])
    order = order[model.weights_[order] > 0.005]
    shares = model.weights_[order] / model.weights_[order].sum()
    spreads = np.sqrt(model.covariances_[order, 0, 0])
    return centre + scale * model.means_[order, 0], scale * spreads, shares
