"""What each pass counts in a batch of a numeric column. The results are exact, for its probe."""

from typing import Any

import numpy as np
import pyarrow as pa

from synthlake.columns import patterns, types
from synthlake.columns.axis import Axis, count_places
from synthlake.domain.lookup import Lookup

HEAVY_SHARE = 1 / 500  # a value with fewer rows is blurred with its neighbours


def _sorted_numbers(column: pa.Array, part: types.Part) -> tuple[np.ndarray, np.ndarray]:
    """The numbers in order, and the counts of NaN and null."""
    numbers, null = types.numbers(column, part)
    numbers = np.sort(numbers[~null] if column.null_count else numbers)
    real = len(numbers) if numbers.dtype.kind == "i" else np.searchsorted(numbers, np.nan)
    return numbers[:real] + 0, np.array([len(numbers) - real, column.null_count])  # -0.0 + 0 is 0.0


def _tally(ticks: np.ndarray, starts: np.ndarray) -> np.ndarray:
    return np.diff(np.searchsorted(ticks, starts), append=len(ticks))


def count_octaves(axis: Axis, part: types.Part, column: pa.Array) -> list[Any]:
    """The first pass: the rows in each doubling, candidates for common values, and places."""
    numbers, _ = _sorted_numbers(column, part)
    run = int(HEAVY_SHARE * len(column))
    ahead = numbers[run:]
    candidates = np.unique(ahead[ahead == numbers[: len(ahead)]])
    places = count_places(numbers) if axis.places is None else 0
    return [_tally(axis.ticks(numbers), axis.octaves()), pa.array(candidates), places]


def count_grid(
    axis: Axis, part: types.Part, starts: np.ndarray, candidates: np.ndarray, column: pa.Array
) -> list[Any]:
    """The second pass: the rows in each cell and candidate, NaN and null, and the patterns."""
    numbers, special = _sorted_numbers(column, part)
    held = np.searchsorted(numbers, candidates, "right") - np.searchsorted(numbers, candidates)
    ticks = axis.ticks(numbers)
    return [_tally(ticks, starts), held, special, *count_patterns(part, ticks)]


def count_patterns(part: types.Part, ticks: np.ndarray, rows: Any = None) -> list[np.ndarray]:
    """The rows on each weekday and place in a month, or on each step. `rows` weighs the ticks."""
    if part == "day":
        return [
            np.bincount(patterns.weekdays(ticks), rows, patterns.WEEKDAYS),
            np.bincount(patterns.month_places(ticks), rows, patterns.MONTH_PLACES),
        ]
    steps = steps_of(part)
    return [np.bincount(patterns.step_classes(ticks, steps), rows, len(steps))]


def steps_of(part: types.Part) -> np.ndarray:
    """The steps that a number's or a time's values may keep to."""
    return patterns.TIME_STEPS if part == "time" else patterns.NUMBER_STEPS


def rare_places(
    axis: Axis, part: types.Part, starts: np.ndarray, places: np.ndarray, column: pa.Array
) -> np.ndarray:
    """The third pass: each row's rare cell. `places` has one for each cell, NaN and null."""
    numbers, null = types.numbers(column, part)
    nan = numbers != numbers
    cells = Lookup(starts[1:] - 1).find(axis.ticks(np.where(nan, 0, numbers)))
    cells[nan], cells[null] = len(starts), len(starts) + 1
    return places[cells]
