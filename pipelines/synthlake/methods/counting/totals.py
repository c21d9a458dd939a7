"""Each code's rows, by least squares over every noisy count that bears on them.

Every measured marginal also counts each of its features alone. Those sums are unbiased, unlike a
model that was fitted to the marginal, and together they have far less noise than any one of them.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from synthlake.domain.layout import Layout

DOMAIN_DOUBT = 2  # times its stated noise, since the cells of a fitted tail all err the same way
LEAST_NOISE = 0.1  # rows; a code that the domain gives no noise must not divide by zero


@dataclass(frozen=True)
class Margin:
    """Noisy counts of groups of one feature's codes, among the rows of one stratum of classes."""

    feature: int
    stratum: int
    groups: np.ndarray  # the group of each code
    counts: np.ndarray
    variance: float  # of each count


def code_totals(layout: Layout, margins: Sequence[Margin], rows: float) -> np.ndarray:
    """Flat: the rows of each code, from the domain's counts and the margins.

    Each feature needs a margin of its single codes in each stratum. It will add up to about
    `rows`, and what it lacks of that goes to its least certain codes.
    """
    strata, totals = 1 + max(margin.stratum for margin in margins), []
    by_feature = defaultdict(list)
    for margin in margins:
        by_feature[margin.feature].append(margin)
    for feature, size in enumerate(layout.sizes):
        span = layout.span(feature)
        # The normal equations, for each code's rows in each stratum. The domain counted the sums.
        summing = np.tile(np.eye(size), strata)
        trust = summing.T / np.maximum(DOMAIN_DOUBT * layout.noise[span], LEAST_NOISE) ** 2
        precision, weighted = trust @ summing, trust @ layout.counts[span]
        for margin in by_feature[feature]:
            own = slice(margin.stratum * size, (margin.stratum + 1) * size)
            precision[own, own] += (margin.groups[:, None] == margin.groups) / margin.variance
            weighted[own] += margin.counts[margin.groups] / margin.variance
        solved = summing @ np.linalg.inv(precision)
        found, covariance = solved @ weighted, solved @ summing.T
        found += covariance.sum(1) / covariance.sum() * (rows - found.sum())
        # The domain has shown that a code holds rows, however low noise takes its count.
        least = np.minimum(np.sqrt(np.diag(covariance)) / 4, layout.shares[span] * rows / 2)
        totals.append(np.maximum(found, least))
    return np.concatenate(totals)
