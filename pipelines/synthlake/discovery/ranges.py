"""From noisy histograms to the ranges that hold a number's rows: blurred, but with none dropped.

Clear cells keep their counts. Unclear cells between them are filled in, unless the counts show a
gap. Each end of a run of cells becomes a fitted tail. Nothing here sees an exact count.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from synthlake.columns.axis import FINITE, Axis
from synthlake.discovery.histogram import NEAR, Histogram
from synthlake.discovery.tails import Counts, Tail

RARE_REACH = 20  # doublings past the rows in which a far cluster is looked for
# Where a tail is cut for counting and for drawing, in multiples of its median.
COUNTED_AT = np.array([1, 3, 7, 18, 50])  # few, since each cell adds its noise to the total
DRAWN_AT = np.geomspace(0.25, 500, 34)
DEPARTURE = 0.25  # the share by which a cell's true count is taken to differ from the curve's
# A hole is a gap if it has this many deviations fewer rows than its sides would give it.
GAP, CODE_GAP = 3.5, 2
VAST_CLEAR = 4.5  # deviations, for a cell that is wider than all the values before its tail
END_PIECES = 4  # that a full last cell is cut into
FULL = 2.5  # a cell with so many times the rows of a tail is not a rare one
SMALL = 32  # ticks; a column with no clear value this far from zero holds counts or codes
NEAR_ZERO = 0.25  # of the median value


@dataclass(frozen=True)
class Ranges:
    """Closed ranges of ticks, in order, with their rows and the noise in those."""

    low: np.ndarray
    high: np.ndarray
    mass: np.ndarray
    noise: np.ndarray

    def where(self, kept: np.ndarray) -> "Ranges":
        """Some of the ranges, which share out the rows of the others."""
        if kept.all() or not kept.any():
            return self
        mass = self.mass[kept] * self.mass.sum() / self.mass[kept].sum()
        return Ranges(self.low[kept], self.high[kept], mass, self.noise[kept])

    @staticmethod
    def joined(parts: Sequence["Ranges"]) -> "Ranges":
        """All the ranges of parts that do not overlap."""
        fields = [np.concatenate([getattr(p, name) for p in parts]) for name in vars(parts[0])]
        order = np.argsort(fields[0])
        return Ranges(*(field[order] for field in fields))


@dataclass(frozen=True)
class End:
    """One end of a run. Its tail takes in the cells from `inner` out to `limit`."""

    side: int  # +1 for an upper end, and -1 for a lower
    inner: int
    outer: int  # the last cell that clearly holds rows
    limit: int
    is_inward: bool  # whether it faces zero


@dataclass(frozen=True)
class Survey:
    """What is known of one number: every noisy histogram of it, and their joint estimate."""

    axis: Axis
    cells: Histogram
    looks: Sequence[Histogram]
    heavy: np.ndarray  # ticks that were found to be common, each a cell of its own
    tail_rows: float  # that a tail starts with
    is_day: bool

    def rare_cells(self) -> tuple[np.ndarray, np.ndarray]:
        """Starts that cut the tails finer, and which of those cells hold few rows if any."""
        cells, filled = self.cells, self._filled()
        watched = cells.watched(RARE_REACH)
        rare, cuts = watched & (filled == 0), [cells.starts]
        for end in self._ends(filled):
            span = _span(end.inner, end.limit)
            # Where small amounts begin matters to no total, and to no range check.
            if not end.is_inward or self._room(end) > NEAR_ZERO * abs(self._middle(filled)):
                rare[span] |= watched[span]
                cuts.append(self._ticks_at(end, self._median(end, filled) * COUNTED_AT))
                # A sharp end lies somewhere in the last cell, whose median says nothing of where.
                if cells.mass[end.outer] > self.tail_rows / 2:
                    cuts.append(
                        cells.cut(np.where(np.arange(len(filled)) == end.outer, END_PIECES, 1))
                    )
        # An unwatched cell is not measured, and a full one would give most rows an event.
        rare &= (cells.mass < FULL * self.tail_rows) & ~np.isin(cells.starts, self.heavy)
        starts = np.unique(np.concatenate(cuts))
        starts = starts[rare[cells.cell_of(starts)] | np.isin(starts, cells.starts)]
        return starts, rare[cells.cell_of(starts)]

    def ranges(self) -> Ranges:
        """The estimate of where the rows lie."""
        cells, filled = self.cells, self._filled()
        kept, parts, unplaced = filled > 0, [], 0.0
        for end in self._ends(filled):
            kept[_span(end.inner, end.outer)] &= self._is_spike[_span(end.inner, end.outer)]
            tail, cut_off = self._tail(end, filled)
            parts.append(tail)
            unplaced += cut_off
        noise = np.where(cells.occupied, cells.noise, np.minimum(cells.noise, filled))
        parts.append(Ranges(cells.starts[kept], cells.lasts[kept], filled[kept], noise[kept]))
        found = Ranges.joined(parts)
        shares = found.mass * (found.low < found.high)
        return replace(found, mass=found.mass + unplaced * shares / max(shares.sum(), 1e-300))

    @cached_property
    def _is_spike(self) -> np.ndarray:
        """Single values, such as 0 or 999, that say nothing of the ranges around them."""
        cells = self.cells
        single = np.isin(cells.starts, self.heavy) | ((cells.widths == 1) & cells.occupied)
        # Where the next whole number is common too, this is a count or a code, and has a tail.
        paired = single[1:] & single[:-1]
        has_twin = np.r_[False, paired] | np.r_[paired, False]
        is_small = np.abs(cells.starts) <= (self.axis.places == 0)
        density = np.r_[0, cells.mass / cells.widths * cells.occupied, 0]
        is_level = np.maximum(density[:-2], density[2:]) > cells.mass / 4
        return single & ~has_twin & ~is_level & ~(is_small & ~self._has_ranges)

    @property
    def _has_ranges(self) -> np.bool_:
        """Whether there are rows well away from zero, as in amounts and unlike in counts."""
        return (self.cells.occupied & (np.abs(self.cells.starts) >= SMALL)).any()

    def _is_count(self, median: float) -> bool:
        """Whether a tail lies within a few whole numbers, which may well be codes."""
        return not self._has_ranges and median < 2

    def _filled(self) -> np.ndarray:
        """Each cell's rows, with the holes between clear cells filled and the rest empty."""
        cells = self.cells
        clear = cells.occupied | np.isin(cells.starts, self.heavy)
        filled = np.where(
            clear, np.maximum(cells.mass, np.minimum(cells.noise / 4, self.tail_rows)), 0
        )
        widths = self.axis.distances(cells.lasts + 1, cells.starts).clip(1e-300)
        spike = self._is_spike
        body = np.flatnonzero(clear & ~spike)
        for left, right in pairwise(body):
            hole = left + 1 + np.flatnonzero(~clear[left + 1 : right])
            if not len(hole):
                continue
            thin, dense = sorted([filled[left] / widths[left], filled[right] / widths[right]])
            level = min(np.sqrt(thin * dense), 2 * thin) * widths[hole]
            # Weighted by the expected rows, so that many narrow cells do not drown the wide.
            weights = level / level.sum() / cells.noise[hole] ** 2
            precision = weights @ level / level.sum()
            seen, noise = weights @ cells.mass[hole] / precision, precision**-0.5
            if (
                seen > NEAR * noise
                or seen > level.sum() - (GAP if self._has_ranges else CODE_GAP) * noise
            ):
                trust = 1 / (1 + (noise / (DEPARTURE * level.sum())) ** 2)
                share = max(1 + trust * (seen / level.sum() - 1), 0.1)
                filled[hole] = np.maximum(level * share, 1e-9)
        return filled

    def _ends(self, filled: np.ndarray) -> Iterator[End]:
        """Both ends of each run of filled cells. Spikes neither make a run nor break one."""
        cells, spike = self.cells, self._is_spike
        body = np.flatnonzero((filled > 0) & ~spike)
        empties = np.cumsum(filled == 0)
        runs: list[Any] = (
            np.split(body, np.flatnonzero(np.diff(empties[body])) + 1) if len(body) else []
        )
        zero = int(cells.cell_of(np.array([0]))[0])
        has_zero = filled[zero] > 0 or cells.mass[zero] > NEAR * cells.noise[zero]
        lowest = zero + (not has_zero and cells.starts[zero] == 0)  # that a positive tail may take
        for number, run in enumerate(cells_of_run.tolist() for cells_of_run in runs):
            if len(run) == 1:
                continue  # one cell shows no shape, and a constant has no tail
            if self.axis.places is None and np.abs(cells.lasts[run]).max() >= FINITE:
                continue  # distances between such floats would overflow
            # A gap is shared between the runs on its two sides, and only evidence crosses zero.
            is_first, is_last = number == 0, number + 1 == len(runs)
            below = 0 if is_first else (runs[number - 1][-1] + run[0]) // 2 + 1
            above = len(filled) - 1 if is_last else (run[-1] + runs[number + 1][0]) // 2
            below = max(below, lowest) if run[0] >= zero else below
            above = min(above, zero - 1) if run[-1] < zero else above
            rows = min(self.tail_rows, filled[run].sum() / 2)
            top = len(run) - 1 - int(np.searchsorted(np.cumsum(filled[run][::-1]), rows))
            bottom = min(int(np.searchsorted(np.cumsum(filled[run]), rows)), top - 1)
            yield End(+1, run[top], run[-1], above, run[-1] < zero)
            if bottom >= 0:
                yield End(-1, run[bottom], run[0], below, run[0] >= zero)

    def _origin(self, end: End) -> int:
        """The tick at whose lower edge the tail starts."""
        return self.cells.starts[end.inner] if end.side > 0 else self.cells.lasts[end.inner] + 1

    def _distances(self, end: End, ticks: np.ndarray) -> np.ndarray:
        return end.side * self.axis.distances(ticks, self._origin(end))

    def _bounds(self, end: End) -> tuple[int, int]:
        """The first tick that the tail may take, and the one after the last."""
        span = _span(end.inner, end.limit)
        return self.cells.starts[span][0], self.cells.lasts[span][-1] + 1

    def _room(self, end: End) -> float:
        return float(self._distances(end, np.array(self._bounds(end))).max())

    def _middle(self, filled: np.ndarray) -> float:
        """The median value, but for spikes."""
        values, rows = self.axis.distances(self.cells.starts, 0), filled * ~self._is_spike
        return float(np.quantile(values, 0.5, weights=rows, method="inverted_cdf"))

    def _ticks_at(self, end: End, distances: np.ndarray) -> np.ndarray:
        first, after = self._bounds(end)
        ticks = self.axis.ticks_at(end.side * distances, self._origin(end))
        return ticks[(ticks > first) & (ticks < after)]

    def _median(self, end: End, filled: np.ndarray) -> float:
        cells, span = self.cells, _span(end.inner, end.outer)
        edges = np.sort(self._distances(end, np.r_[cells.starts[span], cells.lasts[span][-1] + 1]))
        before = np.r_[0, np.cumsum((filled * ~self._is_spike)[span][:: end.side])]
        return max(float(np.interp(before[-1] / 2, before, edges)), 1e-300)

    def _counts(self, end: End) -> Counts:
        """Every measured cell that lies within the tail's bounds and holds no spike."""
        first, after = self._bounds(end)
        spikes, parts = self.cells.starts[self._is_spike], []
        for look in self.looks:
            usable = (look.starts >= first) & (look.lasts < after) & np.isfinite(look.noise)
            usable[look.cell_of(spikes)] = False
            edges = self._distances(end, np.array([look.starts[usable], look.lasts[usable] + 1]))
            parts.append([*np.sort(edges, axis=0), look.mass[usable], look.noise[usable]])
        return Counts(*np.concatenate(parts, axis=1))

    def _stop(self, end: End, tail: Tail, median: float, filled: np.ndarray) -> int:
        """The tick at whose lower edge a tail is cut."""
        cells, span = self.cells, _span(end.inner, end.limit)
        extent = -self._distances(end, cells.starts[filled > 0]).min()
        noise = float(cells.noise[span].min())
        reach = tail.reach(noise, max(extent, 0), self._is_count(median), self.is_day)
        inner_bound, outer_bound = self._bounds(end)[:: end.side]
        ticks = self._ticks_at(end, np.array([reach]))
        stop = outer_bound if reach >= tail.room else ticks[0] if len(ticks) else inner_bound
        # A clear cell is never cut away whole, and one that the curve does not explain stays whole.
        edges = np.r_[cells.starts[span], self._bounds(end)[1]]
        explained = np.abs(np.diff(tail.rows_beyond(self._distances(end, edges))))
        is_bump = cells.mass[span] > 2 * explained + cells.noise[span]
        # Noise clears an empty neighbour now and then, which must not double the column's range.
        is_vast = np.abs(np.diff(self._distances(end, edges))) > max(extent, SMALL)
        is_sure = ~is_vast | (cells.mass[span] > VAST_CLEAR * cells.noise[span])
        bumps = np.flatnonzero(cells.occupied[span] & is_bump & is_sure & ~self._is_spike[span])
        outer = end.outer if is_sure[end.outer - span.start] else end.inner
        if end.side > 0:
            return int(max(stop, cells.starts[outer] + 1, *edges[bumps + 1]))
        return int(min(stop, cells.lasts[outer], *edges[bumps]))

    def _tail(self, end: End, filled: np.ndarray) -> tuple[Ranges, float]:
        """An end's ranges, and the rows past its cut that are left for all ranges to share."""
        cells, median = self.cells, self._median(end, filled)
        tail = Tail.fit(self._counts(end), median, self._room(end), end.is_inward)
        stop, starts = (
            self._stop(end, tail, median, filled),
            cells.starts[_span(end.inner, end.limit)],
        )
        cuts = self._ticks_at(end, median * DRAWN_AT)
        edges = np.unique(np.r_[starts, self._bounds(end)[1], cuts, stop])
        low, high = edges[:-1], edges[1:] - 1
        parent = cells.cell_of(low)
        curve = np.abs(np.diff(tail.rows_beyond(self._distances(end, edges)))) + 1e-9
        # Where a cell's own count is clear, it overrules the curve.
        expected = np.bincount(parent, curve, len(filled)).clip(1e-300)
        doubt = (DEPARTURE * np.maximum(expected, filled * cells.occupied)) ** 2
        trust = doubt / (doubt + cells.noise**2)
        share = curve / expected[parent]
        mass = share * (expected + trust * (cells.mass - expected)).clip(expected / 4)[parent]
        noises = np.sqrt(share * (trust * cells.noise**2)[parent])
        free = ~self._is_spike[parent]
        inside = free & (low < stop if end.side > 0 else low >= stop)
        cut_off = float(mass[free & ~inside].sum())
        is_one_value = cells.widths[end.outer] == 1 and inside.sum() < 2
        if self.is_day or tail.is_sharp or is_one_value:
            return Ranges(low[inside], high[inside], mass[inside], noises[inside]), cut_off
        # A soft tail's rows past the cut weigh in its total, so they are kept at its outer end.
        outwards = mass[inside][:: end.side]
        outer = outwards * (np.cumsum(outwards[::-1])[::-1] - outwards < cut_off)
        moved = (cut_off * outer / max(outer.sum(), 1e-300))[:: end.side]
        return Ranges(low[inside], high[inside], mass[inside] + moved, noises[inside]), 0


def _span(one: int, other: int) -> slice:
    return slice(min(one, other), max(one, other) + 1)
