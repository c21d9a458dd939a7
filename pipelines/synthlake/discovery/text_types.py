"""Types for the columns of a text file.

One odd value would change a column's type, so types are private too: they are chosen from
noisy counts.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthlake.columns import dates
from synthlake.columns.parsing import PLACE, TYPES, held_by, matches, shapes_of, tidy
from synthlake.domain.table import Batch, Table
from synthlake.errors import DataError, TooSmallError
from synthlake.privacy.mechanisms import Mechanisms

SHARE, MOST_SHARE = 0.03, 0.2  # of the budget, for all columns together; more on a small table
COUNT_SHARE = 0.005  # for the row count, and again for the centuries of all date columns
CLEAR = 4.5  # how many times the noise a count must be
# Shapes that two types read differently, with a made-up example of each.
_TWO_WAYS = {
    "comma_or_group": "1,234",
    "point_or_group": "1.234",
    "either_first": "01/02/2024",
    "day_or_year_first": "24/01/05",
    "any_first": "01/02/03",
}


def infer_types(
    table: Table, ledger: Mechanisms, given: Mapping[str, str | None]
) -> dict[str, str]:
    """A key of TYPES for each column that has none in `given`."""
    names = table.schema.names
    found = {name: kind for name in names if (kind := given.get(name))}
    unknown = [column for column, name in enumerate(names) if name not in found]
    if not unknown:
        return found
    rows, *counted = table.total(partial(_count_shapes, unknown))
    rho = ledger.total * COUNT_SHARE
    rows = max(float(ledger.counts("column types", np.array([rows]), rho)[0]), 1)
    # Enough that a shape held by a quarter of the rows is clear, if the budget allows.
    share = min(
        max((16 * ledger.sigma(ledger.total / len(unknown)) / rows) ** 2, SHARE), MOST_SHARE
    )
    rho = ledger.total * share / len(unknown)
    for column, exact in zip(unknown, counted, strict=True):
        noisy = ledger.counts("column types", exact, rho)
        found[names[column]] = _choose(names[column], noisy, ledger.sigma(rho))
    return found


def require_centuries(
    table: Table, ledger: Mechanisms, kinds: Mapping[str, str], last_years: Mapping[str, int]
) -> None:
    """Refuse a date column in which a clear number of two-digit years fit either century."""
    names = [
        name
        for name in table.schema.names
        if pa.types.is_temporal(TYPES[kinds[name]][0]) and name not in last_years
    ]
    if not names:
        return
    counted = table.select(names).total(partial(_count_open_years, [kinds[n] for n in names]))
    rho = ledger.total * COUNT_SHARE / len(names)
    for name, exact in zip(names, counted, strict=True):
        if ledger.counts("column types", exact, rho)[0] > CLEAR * ledger.sigma(rho):
            raise DataError(
                f"Column {name!r} has two-digit years that can be read two ways, like 55 for "
                "1955 or 2055. Name the latest year that it can hold, such as "
                f"--last-year '{name}=2030'."
            )


def _distinct(column: pa.Array) -> tuple[pa.Array, np.ndarray]:
    counted = column.drop_null().value_counts()
    return counted.field("values"), counted.field("counts").to_numpy()


def _count_shapes(columns: list[int], batch: Batch) -> list[Any]:
    counted: list[Any] = [len(batch)]
    for column in map(batch.column, columns):
        values, rows = _distinct(column)
        counts = np.bincount(shapes_of(values), rows, len(PLACE)).astype(np.int64)
        counts[PLACE["missing"]] += column.null_count
        counted.append(counts)
    return counted


def _count_open_years(kinds: list[str], batch: Batch) -> list[np.ndarray]:
    counted = []
    for kind, column in zip(kinds, batch.columns, strict=True):
        values, rows = _distinct(column)
        short = pc.invert(matches(values, r"\d{4}\D.*")).to_numpy(zero_copy_only=False)
        is_open = dates.has_open_century(held_by(tidy(values.filter(short)), kind), kind)
        counted.append(np.array([rows[short][is_open].sum()]))
    return counted


def _choose(name: str, noisy: np.ndarray, sigma: float) -> str:
    clear = {shape for shape, count in zip(PLACE, noisy, strict=True) if count > CLEAR * sigma}
    if not clear and sigma:
        raise TooSmallError(
            f"The file is too small to find the type of {name!r} at this ε. Declare types, "
            "categories and bounds, use fewer columns, or raise ε."
        )
    clear.discard("missing")  # which fits every type
    fitting = [kind for kind, (_, held) in TYPES.items() if clear and clear <= set(held)]
    if not fitting:
        return "text"
    # A wider type reads the values as its narrower one does, so it is no second way.
    rivals = [kind for kind in fitting if TYPES[kind][0] == TYPES[fitting[0]][0]]
    rivals += [kind for kind in fitting if kind == "float_comma" and kind not in rivals]
    examples = [text for shape, text in _TWO_WAYS.items() if {shape, f"{shape}_time"} & clear]
    if examples and len(rivals) > 1:
        raise DataError(
            f"Column {name!r} can be read two ways, like {examples[0]}. Declare its type as "
            f"{' or '.join(map(repr, rivals))}, such as with --type '{name}={rivals[0]}'."
        )
    return fitting[0]
