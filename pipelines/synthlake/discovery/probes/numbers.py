"""Finding a numeric column's range, decimal places, common values and histogram."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from synthlake.columns import types
from synthlake.columns.axis import Axis, choose_places, count_places
from synthlake.config import Declared
from synthlake.discovery import histogram
from synthlake.discovery.histogram import Histogram
from synthlake.discovery.probes.common import Allowance, Counter, live_special
from synthlake.domain.features import Feature, Numbers
from synthlake.errors import ConfigError, TooSmallError

HEAVY_SHARE = 1 / 500
GRID_CELLS = 2**16
MAX_CELLS = 512


def _sorted_numbers(column: pa.Array, part: types.Part) -> tuple[np.ndarray, np.ndarray]:
    """The numbers in order, and the counts of NaN and null."""
    numbers, null = types.numbers(column, part)
    numbers = np.sort(numbers[~null] if column.null_count else numbers)
    real = len(numbers) if numbers.dtype.kind == "i" else np.searchsorted(numbers, np.nan)
    return numbers[:real] + 0, np.array([len(numbers) - real, column.null_count])  # -0.0 + 0 is 0.0


def _tally(ticks: np.ndarray, starts: np.ndarray) -> np.ndarray:
    return np.diff(np.searchsorted(ticks, starts), append=len(ticks))


def _count_octaves(axis: Axis, part: types.Part, column: pa.Array) -> list[Any]:
    numbers, _ = _sorted_numbers(column, part)
    run = int(HEAVY_SHARE * len(column))
    ahead = numbers[run:]
    candidates = np.unique(ahead[ahead == numbers[: len(ahead)]])
    places = count_places(numbers) if axis.places is None else 0
    return [_tally(axis.ticks(numbers), axis.octaves()), pa.array(candidates), places]


def _count_grid(
    axis: Axis, part: types.Part, starts: np.ndarray, candidates: np.ndarray, column: pa.Array
) -> list[Any]:
    numbers, special = _sorted_numbers(column, part)
    held = np.searchsorted(numbers, candidates, "right") - np.searchsorted(numbers, candidates)
    return [_tally(axis.ticks(numbers), starts), held, special]


def declared_range(name: str, kind: pa.DataType, bounds: tuple[Any, Any]) -> np.ndarray:
    """A column's declared bounds as numbers, or as days if it holds dates or timestamps."""
    part = types.parts(kind)[0]
    given = types.typed(list(bounds), name, pa.date32() if part == "day" else pa.float64())
    numbers, absent = types.numbers(given, part)
    if absent.any() or not numbers[0] <= numbers[1]:
        raise ConfigError(f"Declare the bounds of {name!r} as [low, high] of type {kind}.")
    return numbers + 0  # -0.0 + 0 is 0.0


class NumberProbe:
    OCTAVES, HEAVY, CELLS, PLACES = 0.5, 0.3, 0.7, 0.1

    def __init__(self, column: int, field: pa.Field, part: types.Part, declared: Declared) -> None:
        self.column, self.field, self.part = column, field, part
        self.bounds = None if part == "time" else declared.bounds
        self.public = bool(declared.bounds)
        self.fractional = types.is_fractional(field.type, part)
        self.cost = self.OCTAVES + self.HEAVY + self.CELLS + self.PLACES * self.fractional
        self.axis = self._bounded(
            Axis(None).within(-np.inf, np.inf)
            if self.fractional
            else types.axis_for(field.type, part, 0)
        )

    def first_pass(self) -> Counter:
        return partial(_count_octaves, self.axis, self.part)

    def second_pass(self, counted: list[Any], allowance: Allowance) -> Counter:
        exact, candidates, places = counted
        starts = self.axis.octaves()
        if self.fractional:
            starts, exact = self._settle_places(starts, exact, places, allowance)
        noisy, sigma = allowance.counts("ranges", exact, self.OCTAVES)
        live = histogram.occupied(starts, noisy, sigma)
        if sigma and not self.public and not live.any() and allowance.affords(3 * self.OCTAVES):
            again, _ = allowance.counts("ranges", exact, 3 * self.OCTAVES)
            noisy, sigma = (noisy + 3 * again) / 4, sigma / 2
            live = histogram.occupied(starts, noisy, sigma)
        self.octaves = Histogram(starts, self.axis.high, noisy, np.full(len(noisy), sigma), live)
        share = np.maximum(noisy * live, 0)
        share /= max(share.sum(), 1)
        pieces = np.where(self.octaves.searched, 2 ** np.ceil(np.log2(share * GRID_CELLS + 64)), 1)
        self.grid = np.union1d(self.octaves.cut(pieces), self._even_cells())
        self.candidates = candidates.sort().to_numpy()
        ticks = self.axis.ticks(self.candidates)
        self.edges = np.union1d(self.grid, np.r_[ticks, ticks + 1])
        return partial(_count_grid, self.axis, self.part, self.edges, self.candidates)

    def finish(self, counted: list[Any], allowance: Allowance) -> Feature:
        fine, held, special = counted
        before = np.r_[0, np.cumsum(fine)]

        def measure(starts: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
            exact = np.diff(before[np.searchsorted(self.edges, starts)], append=before[-1])
            noisy, sigma = allowance.counts("histograms", np.r_[exact, special], self.CELLS)
            possible = [pa.types.is_floating(self.field.type), self.field.nullable]
            return noisy[:-2], live_special(noisy[-2:], sigma, possible), sigma

        kept, heavy_mass, heavy_sigma = allowance.frequent(
            "common values", self.candidates, held, self.HEAVY, HEAVY_SHARE
        )
        heavy = self.axis.ticks(kept)
        cells = _without(self.octaves, heavy, heavy_mass, heavy_sigma)
        sigma = allowance.ledger.sigma(allowance.rho * self.CELLS)
        target = max(allowance.rows / MAX_CELLS, 7 * sigma, 2)
        if self.bounds and (self._is_narrow() or not self.octaves.live.any()):
            starts = self._even_cells()
            noisy, rest, _ = measure(starts)
            mass = np.maximum(noisy, sigma / 4)
            cells = replace(cells, starts=starts, mass=mass, live=mass > 0)
        else:
            for last in (False, True):
                starts = histogram.plan_cells(cells, self.grid, heavy, target)
                noisy, rest, _ = measure(starts)
                cells = histogram.settle(cells, starts, noisy, sigma, heavy)
                # Values crowded far from zero, such as dates, need a closer look.
                crowded = ((cells.widths > 1) & (cells.mass > 4 * target)).any()
                if last or not crowded or (sigma and not allowance.affords(self.CELLS)):
                    break
            cells = histogram.taper(cells) if sigma else cells
        if not cells.live.any() and not rest.any():
            raise TooSmallError(
                f"The table is too small to find the range of {self.field.name!r} at this ε. "
                "Declare its bounds, use fewer columns, or raise ε."
            )
        low, high = cells.starts[cells.live], cells.lasts[cells.live]
        if not sigma:  # with no guarantee to keep, cells shrink to where the rows are
            used = np.flatnonzero(fine)
            high = np.r_[self.edges[1:] - 1, self.axis.high][
                used[np.searchsorted(self.edges[used], high, "right") - 1]
            ]
            low = self.edges[used[np.searchsorted(self.edges[used], low)]]
        weights = np.r_[cells.mass[cells.live], rest]
        return Numbers(
            column=self.column,
            part=self.part,
            axis=self.axis,
            low=low,
            high=high,
            weights=weights,
            sigma=sigma,
            codes=np.arange(len(weights)),
        )

    def _settle_places(
        self, starts: np.ndarray, exact: np.ndarray, counted: np.ndarray, allowance: Allowance
    ) -> tuple[np.ndarray, np.ndarray]:
        """Choose the decimal places, and move the octaves onto the axis that they give."""
        places = choose_places(*allowance.counts("decimal places", counted, self.PLACES))
        bits, self.axis = self.axis, types.axis_for(self.field.type, self.part, places)
        self.axis = self._bounded(self.axis)
        numbers = bits.numbers(starts)
        ticks = self.axis.ticks(numbers)
        if self.axis.places is not None:
            ticks = np.minimum(ticks + (self.axis.numbers(ticks) < numbers), self.axis.high)
        ticks[0] = self.axis.low
        last = np.r_[np.diff(ticks) > 0, True]  # an octave narrower than a tick joins the next
        return ticks[last], np.diff(np.cumsum(exact)[last], prepend=0)

    def _bounded(self, axis: Axis) -> Axis:
        if not self.bounds:
            return axis
        return axis.within(*declared_range(self.field.name, self.field.type, self.bounds))

    def _is_narrow(self) -> bool:
        return self.axis.high - self.axis.low < 32

    def _even_cells(self) -> np.ndarray:
        """Equal cells over declared bounds, which serve however few rows there are."""
        if not self.bounds:
            return np.array([self.axis.low])
        if self._is_narrow():
            return np.arange(self.axis.low, self.axis.high + 1)
        low, high = self.axis.numbers(np.array([self.axis.low, self.axis.high]))
        inner = self.axis.ticks(np.linspace(low, high, 8, endpoint=False)[1:])
        return np.unique(np.r_[self.axis.low, inner])


def _without(cells: Histogram, ticks: np.ndarray, mass: np.ndarray, sigma: float) -> Histogram:
    """Take heavy values out of their cells. A cell that they explain is no longer believed."""
    parent, size = cells.parent_of(ticks), len(cells.starts)
    rest = cells.mass - np.bincount(parent, mass, size)
    taken = np.bincount(parent, minlength=size)
    noise = np.sqrt(cells.noise**2 + taken * sigma**2)
    live = cells.live & ((taken == 0) | (rest > 3 * noise))
    return replace(cells, mass=rest, noise=noise, live=live)
