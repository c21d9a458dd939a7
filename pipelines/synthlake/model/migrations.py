"""Brings what an earlier release saved in model.json up to today's format.

Nothing else knows of earlier formats' fields. To change the format, raise FORMAT, add a step to
STEPS, describe it in docs/formats.md and run `python -m tests.formats.freeze`.
"""

import math
from collections.abc import Callable
from typing import Any

FORMAT = 2
About = dict[str, Any]


def migrated(about: About) -> About:
    """The content of a model.json as today's code would have saved it, but for its `format`."""
    for earlier in range(about["format"], FORMAT):
        STEPS[earlier](about)
    return about


def _from_format_1(about: About) -> None:
    """Format 2 added laws, spellings, each cell's noise and each charge's sensitivity."""
    about["domain"] |= {"spellings": {}, "laws": [], "exempt_classes": []}
    for feature in about["domain"]["features"]:
        feature["noise"] = [feature.pop("sigma")] * len(feature["weights"])
    if ledger := about.get("ledger"):
        ledger["branches"] = {}
        for charge in ledger["charges"]:
            votes = charge["details"].get("queries")
            charge["sensitivity"] = math.sqrt(votes) if votes else ledger["rows_per_unit"]


STEPS: dict[int, Callable[[About], None]] = {1: _from_format_1}
