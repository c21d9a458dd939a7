"""Resampling changes the classes' shares, and so every predicted probability. These undo that."""

from typing import Any

import numpy as np

from synthlake.errors import ConfigError

MAX_EM_STEPS, EM_TOLERANCE = 10_000, 1e-8  # EM creeps when the classes overlap, so both are strict
SHARES_TOLERANCE = 1e-3  # of their sum, since a user types them rounded


def correct_for_sampling(probabilities: Any, rate: float) -> np.ndarray:
    """Dal Pozzolo et al. (2015): the rare class's probabilities, for a model that was trained with
    `rate` of the majority kept. If the rare class was grown n-fold instead, the rate is 1 / n."""
    if not 0 < rate < np.inf:
        raise ConfigError(f"The sampling rate must be above 0, not {rate!r}.")
    found = _probabilities(probabilities)
    if found.ndim != 1:
        raise ConfigError("Pass the rare class's probabilities, such as predict_proba(X)[:, 1].")
    return rate * found / (rate * found - found + 1)


def estimate_prior(probabilities: Any, trained_on: Any) -> tuple[Any, np.ndarray]:
    """Saerens et al. (2002): the class shares of unlabelled rows by EM, and new probabilities.

    Pass one class's probabilities and its share in training, or a column and a share for each.
    """
    found, prior = _probabilities(probabilities), _probabilities(trained_on)
    if binary := found.ndim == 1:
        found, prior = np.column_stack([1 - found, found]), np.r_[1 - prior, prior]
    is_off = abs(prior.sum() - 1) > SHARES_TOLERANCE
    if prior.shape != found.shape[1:] or not prior.all() or is_off:
        raise ConfigError("Give each class's share in training. They must be above 0 and add to 1.")
    likelihoods, shares = found / prior, prior
    for _ in range(MAX_EM_STEPS):
        before, evidence = shares, likelihoods @ shares
        shares = shares * (1 / evidence @ likelihoods) / len(found)  # the mean of the posteriors
        if np.abs(shares - before).max() < EM_TOLERANCE:
            break
    corrected = likelihoods * shares / (likelihoods @ shares)[:, None]
    return (float(shares[1]), corrected[:, 1]) if binary else (shares, corrected)


def _probabilities(given: Any) -> np.ndarray:
    found = np.asarray(given, float)
    if not found.size or not ((found >= 0) & (found <= 1)).all():
        raise ConfigError("Probabilities and shares must lie from 0 to 1, with none missing.")
    return found
