"""Rare classes: resampling, and the ways to do without it. The output holds real rows."""

import importlib
from typing import Any

_HOMES = {
    "Resampler": "estimators",
    "UnderBagging": "estimators",
    "AnomalyBaseline": "estimators",
    "class_weights": "costs",
    "cost_threshold": "costs",
    "correct_for_sampling": "priors",
    "estimate_prior": "priors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    # Loaded on first use, since scikit-learn and LightGBM take longer to load than SMOTE to run.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
