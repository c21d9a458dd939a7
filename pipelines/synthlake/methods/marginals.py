"""Adaptively chosen noisy marginals (after AIM, McKenna et al. 2022) and one model fitted to all.

One pass counts every pair of features within each class of the target. Each round then picks,
by the exponential mechanism, the pairs that the model gets most wrong, at the resolution that
the noise allows, measures them, and refits.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from synthlake.contract import Job, Request, Traits, Weights, option
from synthlake.domain.layout import Layout, Rows
from synthlake.methods.counting.measured import Measurements, Resolution
from synthlake.methods.counting.mixture import Mixture
from synthlake.methods.counting.pairs import count_pairs, draw
from synthlake.methods.counting.smoothing import smooth_by_class

TRAITS = Traits(private=True, trains="from counts", exact_conditions=True, max_width=2400)
# The resolutions at which a pair can be measured: (ranges of a number, labels).
RESOLUTIONS = ((32, 64), (12, 32), (6, 16), (3, 8))
# The figures below were chosen for AUC and two-way distance on public tables. The "signal" is the
# number of rows over the noise that the cliques' whole budget would buy.
SINGLES_SHARE = 0.14  # of the method's budget, for one-way marginals within each class
SELECT_SHARE = 0.06  # of a pick's budget, for the exponential mechanism
PICK_RATE, MOST_PICKS = 0.26, 300  # picks go with the root of the signal times the features
TYPICAL_CELLS = 45  # a marginal of this size gets a pick's whole budget
# In standard deviations a cell, what noise adds to the error in the counts and in the class. It is
# less than the mean noise, since the fit smooths much of that away.
NOISE_ERRORS = 0.23, 0.28
CLASS_TURN = 6  # one pick in so many looks for what the model gets wrong about the class
PENALTY_RATE = 0.9  # times a pick's signal: the pull of the components towards independence
FREE_SIGNAL, LEAST_FREEDOM = 60_000, 0.12  # from this signal on, classes learn at the full rate
RARE_NOISES = 10  # the rarest class should have this many times the noise of a one-way marginal
MOST_SINGLES_SHARE = 0.7  # that it gets for that
HOPELESS = 4  # a class that would need so many budgets gets no more than usual
STEPS, LAST_STEPS = 60, 500  # between rounds, the fit need only show what is still wrong


@dataclass(frozen=True)
class Options:
    """The options of `marginals`. See docs/methods.md."""

    bins: int = option(32, ge=2, le=128)
    components: int = option(400, ge=1, le=10_000)
    rounds: int = option(8, ge=1, le=100)
    measurements: int | None = option(None, ge=1)  # by default, more as ε × rows grows


def fit(job: Job, options: Options) -> Weights:
    """Select, measure and fit, as AIM does. Each clique is a pair of features and the class."""
    layout, ledger = job.layout, job.ledger
    counts = job.total(partial(count_pairs, layout))
    classes, cliques = len(counts), _cliques(layout)
    share = _singles_share(layout, ledger.sigma(ledger.remaining)) if len(cliques) else 1
    measured = _measure_singles(job, counts, ledger.remaining * share)
    components = max(options.components // classes, min(options.components, 64))
    mixture = Mixture(layout, measured.singles, components, np.random.default_rng(job.seed))
    if not len(cliques):
        return {"weights": mixture.base_weights.sum(1), "tables": mixture.base[:, :, 0]}

    levels = [Resolution(layout, counts, *level) for level in RESOLUTIONS]
    del counts
    budget, rows = ledger.remaining, measured.rows
    signal = rows / ledger.sigma(budget)
    wanted = PICK_RATE * math.sqrt(signal * len(np.unique(cliques)))
    picks = options.measurements or int(np.clip(wanted, 1, min(2 * len(cliques), MOST_PICKS)))
    select_rho = budget / picks * SELECT_SHARE
    # The summed error is least when a marginal's share goes with its cells to the power 2/3.
    cells = np.array([level.sizes[cliques].prod(1) for level in levels])
    rhos = (budget / picks - select_rho) * np.minimum((cells / TYPICAL_CELLS) ** (2 / 3), picks / 4)
    # What noise adds to each of the two errors, which a measurement must beat to be worth it.
    costs = np.multiply.outer(NOISE_ERRORS, classes * cells * ledger.sigma(1) / np.sqrt(rhos))
    # Where noise hides the errors, favour pairs of features that each tell the classes apart.
    telling = _class_gaps(layout, measured.singles)[cliques].prod(1)
    costs -= np.log(telling) * ledger.sigma(select_rho)
    # The stronger the signal, the more a class may depart from the structure that all share.
    freedom = float(np.clip(signal / FREE_SIGNAL, LEAST_FREEDOM, 1))

    turn = 0
    for number in range(1, options.rounds + 1):
        weights, tables = mixture.parameters()
        gaps = np.stack([level.gaps(weights * rows, tables) for level in levels], axis=1)
        scores = gaps[:, :, cliques[:, 0], cliques[:, 1]] - costs
        while ledger.remaining > budget * (1 - number / options.rounds + 1e-9):
            turn += 1
            error = int(classes > 1 and turn % CLASS_TURN == 0)
            choice = ledger.select("choosing marginals", scores[error].ravel(), select_rho)
            level, clique = divmod(choice, len(cliques))
            scores[:, :, clique] -= rows  # not again until the model has learned from it
            rho = rhos[level, clique]
            if ledger.remaining < 1.5 * rho + 2 * select_rho:
                rho = ledger.remaining
            left, right = cliques[clique]
            noisy = ledger.counts("marginals", levels[level].marginal(left, right), rho)
            measured.add(levels[level], left, right, noisy, ledger.sigma(rho))
        steps = LAST_STEPS if number == options.rounds else STEPS
        mixture.fit(measured.evidence(), PENALTY_RATE * signal / math.sqrt(picks), freedom, steps)
        job.reporter.step(number, options.rounds)
    weights, tables = mixture.raked(measured.singles)
    return {"weights": weights.ravel(), "tables": tables.reshape(-1, layout.width)}


def _singles_share(layout: Layout, sigma: float) -> float:
    """The part of the budget for each feature within each class. `sigma` is the whole's noise.

    A class of a hundred rows shows in no pair, so it gets what it needs here, if that is enough.
    """
    usual = SINGLES_SHARE * min(len(layout.class_shares) / 2, 1)
    rarest = layout.class_shares.min() * layout.rows
    needed = (RARE_NOISES * sigma / rarest) ** 2 * len(_varied(layout))
    return max(usual, min(needed, MOST_SINGLES_SHARE)) if needed < HOPELESS else usual


def _varied(layout: Layout) -> np.ndarray:
    """A constant tells nothing, and a target whose codes are the classes is in every marginal."""
    least = np.where(np.arange(len(layout.sizes)) == layout.target, len(layout.class_shares), 1)
    return np.flatnonzero(layout.sizes > least)


def _cliques(layout: Layout) -> np.ndarray:
    features = _varied(layout)
    return features[np.column_stack(np.triu_indices(len(features), 1))]


def _class_gaps(layout: Layout, singles: np.ndarray) -> np.ndarray:
    """Per feature, how far the classes' distributions lie from their mean; never quite 0."""
    shares = singles / singles[:, layout.span(0)].sum(1, keepdims=True)
    return np.add.reduceat(np.abs(shares - shares.mean(0)).mean(0), layout.starts) + 0.02


def _measure_singles(job: Job, counts: np.ndarray, budget: float) -> Measurements:
    layout, ledger = job.layout, job.ledger
    varied = (layout.sizes > 1).sum() or 1
    exact, rho = np.diagonal(counts, axis1=1, axis2=2), budget / varied
    blocks = np.split(exact, layout.starts[1:], axis=1)
    # A feature with one code, such as a derived column's, has only the classes' sizes to tell.
    measured = {
        feature: ledger.counts("single columns", block, rho)
        for feature, block in enumerate(blocks)
        if block.shape[1] > 1 or (feature == 0 and layout.width == len(blocks))
    }
    sizes = np.mean([block.sum(1, keepdims=True) for block in measured.values()], axis=0)
    noisy = np.hstack([measured.get(feature, sizes) for feature in range(len(blocks))])
    singles = smooth_by_class(layout, noisy, ledger.sigma(rho))
    return Measurements(layout, singles, float(singles[:, layout.span(0)].sum()), ledger.sigma(rho))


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
