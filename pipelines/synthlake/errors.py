"""Errors that a user can fix. A message names the cause and the remedy, never a private value."""

import errno
import os
import re
from collections.abc import Iterable
from difflib import get_close_matches


class SynthlakeError(Exception):
    """Base of every error that a user can fix."""


class ConfigError(SynthlakeError):
    """A setting is missing, misspelt or out of range."""


class RepeatsError(ConfigError):
    """Customers seem to have several rows each, and no unit was named."""


class DataError(SynthlakeError):
    """A table, file or saved model cannot be used as it is."""


class BudgetError(SynthlakeError):
    """A step would spend more privacy than there is."""


class TooSmallError(DataError):
    """The table has too few rows to learn from."""


class GateError(SynthlakeError):
    """A run missed a release gate."""


class SetupError(SynthlakeError):
    """The machine lacks something that the job needs."""


class SynthlakeWarning(UserWarning):
    """The job went on, but its result differs from what a user may expect."""


def shows_errors() -> bool:
    """Whether the user asked for other programs' messages, which can quote private values."""
    return bool(os.environ.get("SYNTHLAKE_SHOW_ERRORS"))


def describe_safely(error: BaseException) -> str:
    """Our own message, or else just the class: only ours are known to hold no private value."""
    return str(error) if isinstance(error, SynthlakeError) else type(error).__name__


def system_cause(error: BaseException) -> str | None:
    """The machine's own trouble behind another program's error, and the remedy, if there is one.

    Only these fixed sentences are returned, since the error's message may quote private values.
    """
    causes = {
        f"{os.strerror(errno.ENOSPC)}|disk is full": "The disk is full. Free some space.",
        os.strerror(errno.EDQUOT): "The disk quota is used up. Free some space.",
        f"{os.strerror(errno.EROFS)}|readonly database": "The disk is read-only. Write elsewhere.",
        f"{os.strerror(errno.EACCES)}|PERMISSION_DENIED": "Permission was denied. Ask for it.",
        "OutOfMemoryError": "Spark ran out of memory. Give it more.",
    }
    message = str(error)
    return next((cause for signs, cause in causes.items() if re.search(signs, message)), None)


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that points from a wrong name to the right ones."""
    names = list(known)
    by_lower = {other.lower(): other for other in names}
    if close := get_close_matches(name.lower(), by_lower, n=1):
        return f"Did you mean {by_lower[close[0]]!r}?"
    return f"Choose from: {', '.join(names[:30])}{', ...' if len(names) > 30 else ''}."
