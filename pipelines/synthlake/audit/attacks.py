"""Worst-case tables, and an attacker who sees both the output and the saved model."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.ensemble import RandomForestClassifier

from synthlake.audit import bounds
from synthlake.audit.common import RISK, Finding, Runner, guess_membership, plan_for
from synthlake.config import AuditSettings
from synthlake.domain.features import Numbers
from synthlake.domain.table import Batch
from synthlake.errors import RepeatsError, TooSmallError
from synthlake.model.fitting import Fitting
from synthlake.model.model import Model
from synthlake.privacy import randomness

DEFAULT_RUNS = 250  # a side: each is a whole fit and a sample, and more would add little
BATCH = 25  # runs to a task, which must repay starting it
FEATURES = 64  # room for all that `_observe` reads of these small tables
TUNING_RISK = 0.3  # looser than the test's, or the few tuning runs would bound every cut at 0
TREES, LEAF_RUNS = 200, 3  # a forest's scores are then finely graded, and no leaf is a single run
ROWS_PER_CANARY = 50  # that are sampled, so that sampling adds little to the fit's own noise
GUESSED_PART = 10  # guessing any but the clearest tenth of the canaries would dilute those
# An undeclared domain takes rows in proportion to the noise, or the fit would be refused.
ROWS_AT_EPSILON_ONE, FEWEST_ROWS, MOST_ROWS = 1500, 200, 50_000
OBSERVED_ROWS = 200  # of each run's output, which has only a handful of distinct rows


def many_runs(settings: AuditSettings, declared: bool, run: Runner) -> Finding:
    """Ganev et al. (2024): fit with and without one row, and learn to tell which was which."""
    runs = settings.runs or DEFAULT_RUNS
    batches = [
        (side, min(BATCH, runs - start)) for side in (0, 1) for start in range(0, runs, BATCH)
    ]
    observed = np.vstack(run(partial(_observe_batch, settings, declared), batches))
    sides = observed.reshape(2, runs, -1)
    learn, tune, test = np.split(sides, [runs * 2 // 5, runs * 3 // 5], axis=1)
    forest = RandomForestClassifier(TREES, min_samples_leaf=LEAF_RUNS, random_state=0)
    forest.fit(learn.reshape(-1, FEATURES), np.repeat([0, 1], learn.shape[1]))

    def scores(part: np.ndarray) -> np.ndarray:
        return forest.predict_proba(part.reshape(-1, FEATURES))[:, 1].reshape(2, -1)

    def bound(found: np.ndarray, cut: float, risk: float) -> float:
        absent, present = found
        false_positives, false_negatives = (absent > cut).sum(), (present <= cut).sum()
        return bounds.from_errors(
            false_positives, false_negatives, len(absent), settings.delta, risk
        )

    tuning = scores(tune)
    levels = np.unique(tuning)
    cuts = (levels[1:] + levels[:-1]) / 2 if len(levels) > 1 else levels
    cut = max(cuts, key=lambda cut: bound(tuning, cut, TUNING_RISK))
    ceiling = bounds.from_errors(0, 0, test.shape[1], settings.delta, RISK)
    name = f"many runs, {'declared' if declared else 'undeclared'} domain"
    return Finding(name, bound(scores(test), cut, RISK), ceiling)


def one_run(settings: AuditSettings) -> Finding:
    """Steinke et al. (2023): one fit on a random half of many rows with labels of their own."""
    count = settings.canaries
    included = randomness.uniform(count) < 0.5
    labels = np.flatnonzero(included)
    declare = {"canary": {"categories": list(range(count))}, "flag": {"categories": [0, 1]}}
    rows = pa.table({"canary": labels, "flag": labels % 2})
    model = Fitting.of(plan_for(settings, declare=declare), rows).run()
    output = model.sampler(ROWS_PER_CANARY * count, 0).table()
    made = np.bincount(output["canary"], minlength=count)
    saved = model.domain.features[0].weights[:count]
    score = made / (made.std() or 1) + saved / (saved.std() or 1)
    guesses = count // GUESSED_PART
    return guess_membership("one run, many canaries", score, included, guesses, settings.delta)


def _observe_batch(settings: AuditSettings, declared: bool, batch: tuple[int, int]) -> np.ndarray:
    side, runs = batch
    if declared:
        rows = pa.table(dict.fromkeys("abc", [0] * 4 + [1] * side))
        plan = plan_for(
            settings, declare={name: {"categories": [0, 1]} for name in "abc"}, target="c"
        )
    else:  # large enough to have a domain, and the extra row lies outside it in every column
        size = int(np.clip(ROWS_AT_EPSILON_ONE / settings.epsilon, FEWEST_ROWS, MOST_ROWS))
        amounts, labels = [1 + n % 3 for n in range(size)], ["ab"[n % 2] for n in range(size)]
        rows = pa.table({"amount": amounts + [10**9] * side, "label": labels + ["canary"] * side})
        plan = plan_for(settings)
    observed = np.zeros((runs, FEATURES))
    for row in observed:
        try:
            seen = _observe(Fitting.of(plan, rows).run())[:FEATURES]
        except (TooSmallError, RepeatsError):
            continue  # a refusal is an outcome too
        row[: len(seen)] = seen
    return observed


def _observe(model: Model) -> np.ndarray:
    """What the attacker reads: the output's rows, the domain, and the size of the weights."""
    domain = model.domain
    (batch,) = model.sampler(OBSERVED_ROWS, 0).table().to_batches()
    codes = domain.encode(Batch(batch)).codes.clip(max=1)
    seen: list[Any] = [
        [domain.rows, domain.rows % 2],
        np.bincount(codes @ 2 ** np.arange(codes.shape[1]), minlength=8),
    ]
    for feature in domain.features:
        top = (
            np.log1p(np.abs(feature.middles).max(initial=0)) if isinstance(feature, Numbers) else 0
        )
        seen += [[len(feature.weights), top], feature.weights[:2], feature.weights[-3:]]
    seen.append([np.abs(array).mean() for array in model.weights.values() if array.size])
    return np.concatenate(seen)
