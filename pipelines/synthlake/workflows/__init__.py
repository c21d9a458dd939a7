"""One short file per command."""

import importlib
import importlib.util
from typing import Any

from synthlake import config, methods
from synthlake.errors import ConfigError, SetupError
from synthlake.rebalance import methods as resamplers
from synthlake.workflows.outputs import Summary, require_source

SOURCES = ("source", "train", "test", "synthetic", "table")


def run_command(command: str, values: dict[str, Any]) -> Summary:
    kind, module = getattr(config, f"{command.title()}Settings", None), f"{__name__}.{command}"
    if not kind or not importlib.util.find_spec(module):
        raise ConfigError(f"There is no command {command!r}. See `synthlake --help`.")
    settings = config.checked(kind, values)
    _check_names(settings)
    try:
        return dict(importlib.import_module(module).run(settings))
    except ModuleNotFoundError as error:
        if error.name not in ("pyspark", "py4j"):
            raise
        raise SetupError("This needs pyspark. Install Synthlake with its `local` extra.") from None


def _check_names(settings: config.Settings) -> None:
    """Refuse a wrong method or path before the libraries take their seconds to load."""
    if isinstance(settings, config.ResampleSettings):
        resamplers.find(settings.method)
    else:
        for part in getattr(settings, "grids", [settings]):
            if hasattr(part, "method"):
                methods.require_known(part.method)
    for source in filter(None, (getattr(settings, name, None) for name in SOURCES)):
        require_source(source)
