"""Denoise how each feature differs between classes, by empirical Bayes.

A rare class has few rows per bin, so raw noise would pass for signal. Each feature's class
effect gets the Gaussian-process prior, in size and smoothness, that best explains its counts.
"""

from collections.abc import Sequence

import numpy as np

from synthlake.domain.layout import Layout
from synthlake.methods.counting.totals import Margin, code_totals

NEWTON_STEPS, LONGEST_STEP = 4, 1.5  # in log-odds; a longer step overshoots in thin bins
CLEAR = 3.5  # standard deviations
SCALES = np.geomspace(0.01, 10, 25)  # of an effect, in log-odds
LENGTHS = (2.0, 6.0, 18.0)  # in bins


def smooth_by_class(
    layout: Layout, noisy: np.ndarray, sigma: float, margins: Sequence[Margin]
) -> np.ndarray:
    """From noisy counts (classes × flat), an estimate whose features agree on each class's size.

    `margins` holds the same counts, summed over each stratum's classes.
    """
    classes = len(noisy)
    sums = np.add.reduceat(noisy, layout.starts, axis=1)
    # A sum over many codes has much noise. The domain has counted the classes too.
    precision = np.where(layout.sizes > 1, 1 / layout.sizes, 1e-9) / sigma**2
    sizes = np.average(sums, axis=1, weights=precision)
    if layout.target is not None:
        span = layout.span(layout.target)
        counted = np.bincount(layout.classes, layout.counts[span])
        trust = 1 / (1 + precision.sum() * np.bincount(layout.classes, layout.noise[span] ** 2))
        sizes += trust * (counted - sizes)
    sizes = np.maximum(sizes, sigma / 4)
    shares = (sizes / sizes.sum())[:, None]
    totals = code_totals(layout, margins, sizes.sum())
    estimate = shares * totals
    if classes > 1:
        effects = noisy - shares * noisy.sum(0)
        noise = sigma**2 * (1 - 2 * shares + classes * shares**2)
        for feature in range(len(layout.sizes)):
            span = layout.span(feature)
            for group, share in enumerate(shares[:, 0]):
                estimate[group, span] = totals[span] * _class_share(
                    effects[group, span],
                    noise[group, 0],
                    totals[span],
                    share,
                    layout.ordered[feature],
                )
    if layout.target is not None:
        span = layout.span(layout.target)
        estimate[:, span] = totals[span] * layout.class_codes[:, span]
    found = np.add.reduceat(estimate, layout.starts, axis=1)[:, layout.owner]
    return estimate * sizes[:, None] / found


def _class_share(
    effect: np.ndarray, noise: float, totals: np.ndarray, share: float, ordered: int
) -> np.ndarray:
    """A class's share of each bin. The prior is on its log-odds, so it takes Gauss-Newton steps."""
    shift = np.zeros(len(effect))
    for _ in range(NEWTON_STEPS):
        found = _shares(shift, totals, share)
        reach = totals * found * (1 - found) + 1e-12
        linear = effect - totals * (found - share) + reach * shift
        step = _posterior(linear, noise, reach, ordered) / reach - shift
        shift += np.clip(step, -LONGEST_STEP, LONGEST_STEP)
    found = _shares(shift, totals, share)
    # No smooth prior expects a rare class to sit in one bin, so a clear count overrules it.
    least = share + (effect - np.sqrt(noise)) / totals
    lifted = (effect > CLEAR * np.sqrt(noise)) & (least > found)
    if lifted.all() or not lifted.any():
        return found
    found[lifted] = least[lifted].clip(max=1 - 1e-6)
    left = max(share * totals.sum() - totals[lifted] @ found[lifted], 0.1 * share * totals.sum())
    found[~lifted] *= min(left / (totals[~lifted] @ found[~lifted]), 1)
    return found


def _shares(shift: np.ndarray, totals: np.ndarray, share: float) -> np.ndarray:
    """The class's size is known, so what one bin gains in log-odds the others lose."""
    odds = np.exp(shift) * share / (1 - share)
    for _ in range(6):
        found = odds / (1 + odds)
        mean = np.clip(totals @ found / totals.sum(), 1e-12, 1 - 1e-12)
        odds *= share / (1 - share) * (1 - mean) / mean
    return odds / (1 + odds)


def _posterior(effect: np.ndarray, noise: float, reach: np.ndarray, ordered: int) -> np.ndarray:
    means, evidence = [], []
    for kernel in _kernels(len(effect), ordered):
        values, vectors = np.linalg.eigh(kernel * np.outer(reach, reach))
        signal = SCALES[:, None] ** 2 * values.clip(0)
        seen = vectors.T @ effect
        evidence.append(-0.5 * (seen**2 / (signal + noise) + np.log(signal + noise)).sum(1))
        means.append((signal / (signal + noise) * seen) @ vectors.T)
    odds = np.concatenate(evidence)
    return np.average(np.concatenate(means), axis=0, weights=np.exp(odds - odds.max()))


def _kernels(size: int, ordered: int) -> list[np.ndarray]:
    kernels = [np.eye(size)]
    apart = np.abs(np.arange(ordered)[:, None] - np.arange(ordered))
    for length in LENGTHS if ordered > 2 else ():
        kernel = np.eye(size)
        kernel[:ordered, :ordered] = (1 + apart / length) * np.exp(-apart / length)
        kernels.append(kernel + 0.002 * np.eye(size))
    if ordered > 2:  # a steady rise or fall, which takes fewest rows to show
        trend = np.r_[np.linspace(-1, 1, ordered), np.zeros(size - ordered)]
        kernels.append(np.outer(trend, trend) + 0.05 * kernels[2])
    return kernels
