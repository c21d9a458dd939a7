"""Denoise how each feature differs between classes, by empirical Bayes.

A rare class has few rows per bin, so raw noise would pass for signal. Each feature's class
effect gets the Gaussian-process prior, in size and smoothness, that best explains its counts.
"""

import numpy as np

from synthlake.domain.layout import Layout

SCALES = np.geomspace(0.01, 10, 25)
LENGTHS = (2.0, 6.0, 18.0)  # in bins


def smooth_by_class(layout: Layout, noisy: np.ndarray, sigma: float) -> np.ndarray:
    """From noisy counts (classes × flat), an estimate whose features agree on each class's size."""
    classes = len(noisy)
    sums = np.add.reduceat(noisy, layout.starts, axis=1)
    sizes = np.maximum(np.average(sums, axis=1, weights=1 / layout.sizes), sigma / 4)
    shares = (sizes / sizes.sum())[:, None]
    # The domain's histograms measured the same totals.
    trust = classes * sigma**2 / (classes * sigma**2 + layout.noise**2)
    totals = trust * layout.shares * sizes.sum() + (1 - trust) * noisy.sum(0)
    totals = np.maximum(totals, min(sigma / 8, 0.02 * sizes.sum()))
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
    shift, found = np.zeros(len(effect)), np.full(len(effect), share)
    for _ in range(4):
        reach = totals * found * (1 - found)
        linear = effect - totals * (found - share) + reach * shift
        shift += np.clip(_posterior(linear, noise, reach, ordered) / reach - shift, -1.5, 1.5)
        found = 1 / (1 + (1 / share - 1) * np.exp(-shift))
    return found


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
    return kernels
