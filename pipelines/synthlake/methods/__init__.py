"""The synthesizers. Each is a module with TRAITS, Options, fit and sample.

A line in METHODS enrols it in the API, the command line, the sweep and the shared tests.
"""

import importlib
from typing import TYPE_CHECKING, cast

from synthlake.errors import ConfigError, suggest

if TYPE_CHECKING:  # a wrong name is refused before even NumPy loads
    from synthlake.contract import Method

METHODS = {
    "marginals": "synthlake.methods.marginals",
    "privbayes": "synthlake.methods.privbayes",
    "dpgan": "synthlake.methods.dpgan",
    "pategan": "synthlake.methods.pategan",
    "adsgan": "synthlake.methods.adsgan",
    "autoregressive": "synthlake.methods.autoregressive",
    "ctgan": "synthlake.methods.ctgan",
    "tvae": "synthlake.methods.tvae",
    "decaf": "synthlake.methods.decaf",
}
BASELINES = {
    name: f"synthlake.studies.baselines.{name}" for name in ("clbn", "medgan", "veegan", "tablegan")
}


def find(name: str) -> "Method":
    """Import a registered method or baseline, or raise ConfigError with the nearest name."""
    if name not in METHODS | BASELINES:
        raise ConfigError(f"Unknown method {name!r}. {suggest(name, METHODS)}")
    return cast("Method", importlib.import_module((METHODS | BASELINES)[name]))
