"""Checks of column names."""

from collections import Counter
from typing import Any

from synthlake.errors import ConfigError, DataError, suggest


def require_columns(present: list[str], **named: list[Any]) -> None:
    """Refuse a name that is not `present`. Each keyword is a setting, with the names it gives."""
    for setting, names in named.items():
        for name in names:
            if name is not None and name not in present:
                raise ConfigError(
                    f"The table has no column {name!r}, named in {setting!r}. "
                    + suggest(str(name), present)
                )


def require_distinct(names: list[str]) -> None:
    """Refuse a table that has no columns, or two with one name."""
    if not names:
        raise DataError("The table has no columns. Check the source.")
    for name, count in Counter(names).items():
        if count > 1:
            raise DataError(f"{count} columns are named {name!r}. Give each its own name.")
