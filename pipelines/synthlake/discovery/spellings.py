"""Which text and number columns hold dates. One row could decide that, so it is paid for."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pyarrow as pa

from synthlake.columns import spellings
from synthlake.config import Declared
from synthlake.discovery import roles
from synthlake.discovery.probes.common import COARSE
from synthlake.domain.table import Batch, Table
from synthlake.errors import ConfigError
from synthlake.privacy.mechanisms import Mechanisms

STEP = "domain: spellings of dates"
MOST_SHARE = 0.01  # of the budget, for all columns together
CLEAR = 5  # standard deviations
# Of a column's values. The others become null, so it is nearly all. A declaration needs fewer.
FITTING, FITTING_IF_DECLARED = 0.95, 0.5
# A row fits two formats at most, and is counted once more among those that hold a value.
PER_ROW = 3**0.5


def is_declared_a_date(declared: Declared) -> bool:
    """Whether the column's declared type is a date or a timestamp."""
    return (declared.type or "").startswith(("date", "timestamp"))


def find_spellings(
    table: Table,
    names: list[str],
    ledger: Mechanisms,
    rows: float,
    declared: Mapping[str, Declared],
) -> dict[str, str]:
    """The spelling of each named column that holds dates in another type. Takes one pass."""
    asked = {
        field.name: given
        for field in map(table.schema.field, names)
        if _may_hold_dates(field, given := declared.get(field.name, Declared()))
    }
    if not asked:
        return {}
    needed = (COARSE * ledger.sigma(1) / rows) ** 2
    rho = min(needed or 1, MOST_SHARE * ledger.total / len(asked))
    found = {}
    for (name, given), exact in zip(
        asked.items(), table.select(list(asked)).total(_count), strict=True
    ):
        formats = spellings.formats_for(table.schema.field(name).type)
        *fits, filled = ledger.counts(STEP, exact, rho, PER_ROW)
        sigma, is_date = PER_ROW * ledger.sigma(rho), is_declared_a_date(given)
        best = max(range(len(formats)), key=partial(_merit, formats, fits, given))
        share = FITTING_IF_DECLARED if is_date else FITTING
        if fits[best] > CLEAR * sigma and fits[best] > max(share * filled - 3 * sigma, filled / 2):
            found[name] = formats[best]
        elif is_date:
            raise ConfigError(
                f"{name!r} is declared as {given.type!r}, but no one spelling of dates clearly "
                "fits its values. Cast it to a date type, or remove the declaration."
            )
    return found


def _may_hold_dates(field: pa.Field, declared: Declared) -> bool:
    if not spellings.formats_for(field.type):
        return False
    if is_declared_a_date(declared):
        return True
    is_open = not declared.type and not declared.bounds and not declared.categories
    has_role = declared.role != "learn" and bool(
        declared.role or roles.by_name(field.name, field.type, roles.CERTAIN)
    )
    return is_open and not has_role


def _merit(formats: tuple[str, ...], fits: list[float], declared: Declared, place: int) -> float:
    """A format's rows, unless the declaration names the other order of day and month."""
    other = {"day_first": "%m", "month_first": "%d"}.get((declared.type or "").partition("_")[2])
    return -np.inf if other and formats[place].startswith(other) else fits[place]


def _count(batch: Batch) -> list[np.ndarray]:
    return [spellings.count_fits(column) for column in batch.columns]
