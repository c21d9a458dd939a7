"""Adaptively chosen noisy marginals (after AIM, McKenna et al. 2022) and one model fitted to all.

One pass counts every pair of features within each class of the target. Each round then picks,
by the exponential mechanism, the pairs that the model gets most wrong, at the resolution that
the noise allows, measures them, and refits.
"""

import json
import math
import os
from dataclasses import dataclass
from functools import partial

import numpy as np

from synthlake.domain.layout import Layout, Rows
from synthlake.methods.contract import Job, Request, Weights, option
from synthlake.methods.counting.mixture import Evidence, Mixture
from synthlake.methods.counting.pairs import coarsen, count_pairs, draw, pooling
from synthlake.methods.counting.smoothing import smooth_by_class

PRIVATE = True
EXACT_CONDITIONS = True
MAX_WIDTH = 2400
H = dict(
    single=0.15,
    select=0.12,
    m=1.3,
    x=0,
    pen=0.9,
    aim=0.35,
    every=4,
    typ=60,
    pow=0.667,
    tpen=0.9,
    steps=60,
    final=500,
    rate=0.4,
    sw=1.0,
)
H.update(json.loads(os.environ.get("H", "{}")))
# The resolutions at which a pair can be measured: (ranges of a number, labels).
LEVELS = ((32, 64), (12, 32), (6, 16), (3, 8))


@dataclass(frozen=True)
class Options:
    bins: int = option(32, ge=2, le=128)
    components: int = option(400, ge=1, le=10_000)
    rounds: int = option(8, ge=1, le=100)
    measurements: int | None = option(None, ge=1)  # by default, more as ε × rows grows


class Level:
    """All features at one resolution, with the exact counts that only the ledger may release."""

    def __init__(self, layout: Layout, counts: np.ndarray, bins: int, labels: int) -> None:
        groups = [coarsen(layout, f, bins, labels) for f in range(len(layout.sizes))]
        self.sizes = np.array([group.max() + 1 for group in groups])
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.pool = pooling(np.concatenate(groups) + self.starts[layout.owner])
        wide = self.pool.astype(np.float64)  # exact for any count below 2^53
        self.exact = np.stack([wide.T @ block @ wide for block in counts])

    def span(self, feature: int) -> slice:
        return slice(self.starts[feature], self.starts[feature] + self.sizes[feature])

    def gaps(self, weights: np.ndarray, tables: np.ndarray) -> np.ndarray:
        """Per pair, two L1 errors of the model: in the counts, and in the class given the pair.

        One row moves either by at most 1.
        """
        pooled = tables @ self.pool
        model = ((weights[:, :, None] * pooled).mT @ pooled).astype(np.float64) + 1e-30
        in_counts = np.abs(self.exact - model).sum(0)
        in_class = np.abs(self.exact - model / model.sum(0) * self.exact.sum(0)).sum(0) / 2
        by_rows = np.add.reduceat(np.stack([in_counts, in_class]), self.starts, axis=1)
        return np.add.reduceat(by_rows, self.starts, axis=2)


Measured = dict[tuple[int, int, int], list[tuple[np.ndarray, float]]]  # by level and pair


def fit(job: Job, options: Options) -> Weights:
    layout, ledger = job.layout, job.ledger
    counts = job.total(partial(count_pairs, layout))
    classes = len(counts)
    # A target whose codes are the classes is in every marginal already.
    features = [
        feature
        for feature, size in enumerate(layout.sizes)
        if size > (classes if feature == layout.target else 1)
    ]
    pairs = np.array([(f, g) for f in features for g in features if f < g], int).reshape(-1, 2)

    share = H["single"] * (1 if classes > 1 else 0.5) if len(pairs) else 1
    rho = ledger.remaining * share / len(layout.sizes)
    exact = np.diagonal(counts, axis1=1, axis2=2)
    spans = map(layout.span, range(len(layout.sizes)))
    noisy = np.hstack([ledger.counts("single columns", exact[:, span], rho) for span in spans])
    singles = smooth_by_class(layout, noisy, ledger.sigma(rho))
    rows = float(singles[:, layout.span(0)].sum())
    single_weight = H["sw"] * (rows / ledger.sigma(rho)) ** 2
    components = max(options.components // classes, min(options.components, 64))
    mixture = Mixture(layout, singles, components, np.random.default_rng(job.seed))
    if not len(pairs):
        return {"weights": mixture.base_weights.sum(1), "tables": mixture.base[:, 0]}

    levels = [Level(layout, counts, *level) for level in LEVELS]
    del counts, exact
    signal = rows / ledger.sigma(ledger.remaining)
    wanted = H["m"] * math.sqrt(signal * len(features) / 22)
    picks = options.measurements or int(np.clip(wanted, 1, min(2 * len(pairs), 300)))
    budget = ledger.remaining
    select_rho = budget / picks * H["select"]
    # The summed error is least when a marginal's share goes with its cells to the power 2/3.
    cells = np.array([level.sizes[pairs].prod(1) for level in levels])
    rhos = (
        budget / picks * (1 - H["select"]) * np.minimum((cells / H["typ"]) ** H["pow"], picks / 4)
    )
    sigma = ledger.sigma(budget / picks)
    # What noise adds to each of the two errors, which a measurement must beat to be worth it.
    noise = ledger.sigma(1) / np.sqrt(rhos) * cells
    costs = noise * np.array([H["aim"] * classes, H["tpen"] * classes / 2])[:, None, None]

    measured: Measured = {}
    turn = 0
    for number in range(1, options.rounds + 1):
        weights, tables = mixture.parameters()
        gaps = np.stack([level.gaps(weights * rows, tables) for level in levels], axis=1)
        scores = gaps[:, :, pairs[:, 0], pairs[:, 1]] - costs
        while ledger.remaining > budget * (1 - number / options.rounds + 1e-9):
            turn += 1
            for_class = int(classes > 1 and turn % H["every"] == 0)
            choice = ledger.select("choosing marginals", scores[for_class].ravel(), select_rho)
            level, pair = divmod(choice, len(pairs))
            scores[:, :, pair] -= rows
            left, right = pairs[pair]
            rho = rhos[level, pair]
            if ledger.remaining < 1.5 * rho + 2 * select_rho:
                rho = ledger.remaining
            block = levels[level].exact[:, levels[level].span(left), levels[level].span(right)]
            noisy = ledger.counts("marginals", block, rho) / rows
            measured.setdefault((level, left, right), []).append(
                (noisy, (rows / ledger.sigma(rho)) ** 2)
            )
        evidence = _evidence(levels, measured, singles / rows, single_weight)
        steps = H["final"] if number == options.rounds else H["steps"]
        mixture.fit(evidence, H["pen"] * rows / sigma, steps, H["rate"])
        job.reporter.step(number, options.rounds)
    if os.environ.get("V"):
        print(turn, sigma, [tuple(map(int, k)) for k in measured])
    weights, tables = mixture.parameters()
    return {"weights": weights.ravel(), "tables": tables.reshape(-1, layout.width)}


def _evidence(
    levels: list[Level], measured: Measured, singles: np.ndarray, single_weight: float
) -> Evidence:
    """Lay the measured blocks out in one matrix, over just the groups that they use."""
    pools, places = [], []
    for side in (1, 2):
        views = sorted({(key[0], key[side]) for key in measured})
        blocks = [levels[level].pool[:, levels[level].span(feature)] for level, feature in views]
        ends = np.cumsum([block.shape[1] for block in blocks])
        pools.append(np.hstack(blocks))
        places.append(dict(zip(views, map(slice, np.r_[0, ends[:-1]], ends), strict=True)))
    pairs = np.zeros((len(singles), pools[0].shape[1], pools[1].shape[1]), np.float32)
    weights = np.zeros(pairs.shape[1:], np.float32)
    for (level, left, right), seen in measured.items():
        rows, columns = places[0][level, left], places[1][level, right]
        blocks, precisions = zip(*seen, strict=True)
        pairs[:, rows, columns] = np.average(blocks, axis=0, weights=precisions)
        weights[rows, columns] = sum(precisions)
    return Evidence(singles.astype(np.float32), single_weight, pools[0], pools[1], pairs, weights)


def sample(weights: Weights, options: Options, request: Request) -> Rows:
    """Conditions reweight the components and their tables, so they are met exactly."""
    layout, rng = request.layout, request.rng
    shares, tables = weights["weights"].astype(np.float64), weights["tables"].astype(np.float64)
    if request.wanted is not None:
        tables = tables * request.wanted + 1e-300
        fit = np.log(shares) + np.log(np.add.reduceat(tables, layout.starts, axis=1)).sum(1)
        shares = np.exp(fit - fit.max())
    evenly = (np.arange(request.size) + rng.random()) / request.size
    components = draw(shares[None], np.zeros(request.size, np.int64), evenly)
    codes = [
        draw(tables[:, layout.span(feature)], components, uniform)
        for feature, uniform in enumerate(request.uniforms())
    ]
    return Rows.of(np.array(codes, np.int16)[:, rng.permutation(request.size)].T)
