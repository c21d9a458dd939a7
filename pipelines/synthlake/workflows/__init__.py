"""One short file per command."""

import importlib
from importlib.util import find_spec
from typing import Any

from synthlake import config
from synthlake.errors import ConfigError


def run_command(command: str, values: dict[str, Any]) -> dict[str, str]:
    if not hasattr(config, f"{command.title()}Settings") or not find_spec(f"{__name__}.{command}"):
        raise ConfigError(f"There is no command {command!r}. See `synthlake --help`.")
    settings = config.checked(getattr(config, f"{command.title()}Settings"), values)
    return dict(importlib.import_module(f"{__name__}.{command}").run(settings))
