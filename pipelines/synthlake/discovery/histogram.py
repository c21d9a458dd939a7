"""From noisy counts to cells: which ranges hold rows, and how to cut them finer.

Nothing here sees an exact count.
"""

from dataclasses import dataclass

import numpy as np

FADE_PIECES = 8


@dataclass(frozen=True)
class Histogram:
    """Cells that tile an axis. Cell i runs from starts[i] to just before starts[i + 1]."""

    starts: np.ndarray
    end: int  # the last tick
    mass: np.ndarray
    noise: np.ndarray
    live: np.ndarray

    @property
    def lasts(self) -> np.ndarray:
        return np.r_[self.starts[1:] - 1, self.end]

    @property
    def widths(self) -> np.ndarray:
        return (self.lasts - self.starts).view(np.uint64) + 1.0  # may pass the signed range

    @property
    def searched(self) -> np.ndarray:
        """The live cells and their neighbours, which may hold a thin tail."""
        return beside(self.live) | self.live

    def parent_of(self, ticks: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.starts, ticks, "right") - 1

    def cut(self, pieces: np.ndarray) -> np.ndarray:
        """The starts of the cells after cutting each into equal pieces."""
        pieces = np.clip(pieces, 1, self.widths).astype(np.int64)
        parent = np.repeat(np.arange(len(pieces)), pieces)
        place = np.arange(len(parent)) - (np.cumsum(pieces) - pieces)[parent]
        steps = (place * (self.widths / pieces)[parent]).astype(np.int64)
        return np.unique(self.starts[parent] + steps)


def beside(mask: np.ndarray) -> np.ndarray:
    return np.r_[False, mask[:-1]] | np.r_[mask[1:], False]


def occupied(starts: np.ndarray, noisy: np.ndarray, sigma: float) -> np.ndarray:
    """The octaves that clearly hold rows, alone or as a run that is thin throughout."""
    live = noisy > 4 * sigma
    for width in (2, 4, 8):
        if width > len(noisy):
            break
        rest = np.where(live, 0, noisy)
        sums = np.convolve(rest, np.ones(width), "valid")
        for first in np.flatnonzero(sums > 4 * sigma * np.sqrt(width)):
            window = np.arange(first, first + width)
            # Stray mass far out would swamp a mean, so a run stops at its last clear octave.
            clear = np.abs(starts[window][rest[window] > 2 * sigma])
            live[window] |= np.abs(starts[window]) <= clear.max(initial=-1)
    return live


def plan_cells(
    parents: Histogram, grid: np.ndarray, heavy: np.ndarray, target: float
) -> np.ndarray:
    """Cut live cells, at points of `grid`, into pieces of about `target` rows."""
    pieces = np.where(parents.live, np.rint(parents.mass / target), 1)
    # A full cell beside an empty one may hold the end of the values, which is worth finding.
    ends = parents.live & beside(~parents.live) & (parents.mass > target)
    pieces = np.where(ends, np.maximum(pieces, 3), pieces)
    # Small whole numbers are often codes, which must not be blended.
    codes = (parents.widths <= 8) & (parents.mass > 2 * parents.noise * parents.widths)
    cuts = parents.cut(np.where(codes & parents.live, parents.widths, pieces))
    cuts = grid[np.searchsorted(grid, cuts, "right") - 1]
    searched = parents.searched
    bounds = parents.starts[searched | beside(searched)]
    cuts = np.r_[parents.starts[0], bounds, cuts[searched[parents.parent_of(cuts)]]]
    return np.unique(np.r_[cuts, heavy, heavy[heavy < parents.end] + 1])


def settle(
    parents: Histogram, starts: np.ndarray, noisy: np.ndarray, sigma: float, heavy: np.ndarray
) -> Histogram:
    """Combine the pieces' counts with their parents', and drop the pieces that look empty.

    The parents' mass leaves out the heavy values, which are cells of their own.
    """
    parent, is_heavy = parents.parent_of(starts), np.isin(starts, heavy)
    cells = Histogram(starts, parents.end, noisy, np.full(len(starts), sigma), noisy > 0)
    if not sigma:
        return cells
    free = parents.searched[parent] & ~is_heavy
    size = len(parents.starts)
    pieces, measured = np.bincount(parent, free, size), np.bincount(parent, noisy * free, size)
    pull = sigma**2 / (parents.noise**2 + pieces * sigma**2)
    mass = noisy + free * (pull * (parents.mass - measured))[parent]
    noise = sigma * np.sqrt(1 - free * pull[parent])

    # A run of live parents stands only if this second, independent look confirms it.
    believed = parents.live[parent] & free
    run = np.cumsum(np.r_[True, np.diff(parents.live[parent])])
    seen, asked = np.bincount(run, noisy * believed), np.bincount(run, believed)
    believed &= (seen > 2 * sigma * np.sqrt(asked))[run] | (noisy > 4 * sigma)

    expected = parents.mass[parent] * cells.widths / parents.widths[parent]
    strong = believed & (mass > 3 * noise)
    thin = believed & (expected < 4 * sigma) & (mass > 0.5 * noise)
    tail = free & beside(strong) & (mass > np.where(believed, 1.5, 2.5) * noise)
    live = strong | thin | tail | (free & (noisy > 4.5 * sigma)) | is_heavy
    return Histogram(starts, parents.end, np.where(live, np.maximum(mass, 1), 0), noise, live)


def taper(cells: Histogram) -> Histogram:
    """Let a wide, thin cell at the end of a run fade out rather than stay level.

    Otherwise the last octave of ages, 64 to 127, would hold as many 120s as 65s.
    """
    density = cells.mass / cells.widths
    starts, mass = np.split(cells.starts, len(density)), np.split(cells.mass, len(density))
    padded = np.r_[0, density, 0]
    for cell in np.flatnonzero(cells.live & (cells.widths >= FADE_PIECES)):
        before, after = padded[cell], padded[cell + 2]
        inner = cell - 1 if before else cell + 1
        if (before > 0) == (after > 0) or max(before, after) < 2 * density[cell]:
            continue
        # It falls from the neighbour's density at the rate that leaves the cell its mass.
        rate = min(density[inner] / density[cell], 10 if cells.widths[inner] > 1 else 3)
        edges = np.linspace(0, 1, FADE_PIECES + 1)
        shares = -np.diff(np.exp(-rate * edges))
        shares = np.where(shares > 0.01 * shares[0], shares, 0)
        starts[cell] = starts[cell] + (edges[:-1] * cells.widths[cell]).astype(np.int64)
        mass[cell] = mass[cell] * shares[:: 1 if before else -1] / shares.sum()
    noise = np.repeat(cells.noise, [len(pieces) for pieces in mass])
    joined = np.concatenate(mass)
    return Histogram(np.concatenate(starts), cells.end, joined, noise, joined > 0)
