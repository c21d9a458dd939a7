"""Private synthetic tables for Databricks and Spark."""

import importlib
from typing import TYPE_CHECKING, Any

from synthlake.errors import SynthlakeError, SynthlakeWarning

if TYPE_CHECKING:
    from synthlake.api import Model, evaluate, fit, html_report, load, resample, run, simulated_bank

__all__ = [
    "Model",
    "SynthlakeError",
    "SynthlakeWarning",
    "evaluate",
    "fit",
    "html_report",
    "load",
    "resample",
    "run",
    "simulated_bank",
]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the command line and the executors start quickly.
    if name in __all__:
        return getattr(importlib.import_module("synthlake.api"), name)
    if name in ("fairness", "rebalance"):
        return importlib.import_module(f"synthlake.{name}")
    raise AttributeError(f"module 'synthlake' has no attribute {name!r}")
