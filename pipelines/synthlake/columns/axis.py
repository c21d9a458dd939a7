"""An axis turns numbers into ordered 64-bit ticks, so that one histogram serves every type."""

from dataclasses import dataclass, replace

import numpy as np

LARGEST = np.iinfo(np.int64).max - 1  # leaves room for the edge after the last tick
FINITE = np.float64(1e100).view(np.int64)  # the tick of a float whose square is still finite
SATURATED = 9.19e18  # ticks; a float that would lie further out is taken for infinity
MAX_PLACES = 6  # enough for money and rates; a column that needs more is taken as plain floats
# In standard deviations of the noise. A stray may be in any of several cells, so it needs more.
CLEAR_SIGMAS, STRAY_SIGMAS = 3, 3.5


@dataclass(frozen=True)
class Axis:
    """With `places`, a tick is one step in the last decimal place. Without, it is the float's bits.

    Ticks are clamped to [low, high]: the limits of the type, or declared bounds.
    """

    places: int | None
    low: int = -LARGEST
    high: int = LARGEST

    def within(self, low: float, high: float) -> "Axis":
        """The axis with its ticks clamped to these numbers."""
        first, last = self.ticks(np.array([low])), self.ticks(np.array([high]))
        if self.places is not None:  # rounding must not step outside
            first = first + (self.numbers(first) < low)
            last = last - (self.numbers(last) > high)
        return replace(self, low=int(first[0]), high=int(max(first[0], last[0])))

    def ticks(self, numbers: np.ndarray) -> np.ndarray:
        """The nearest tick to each number. None may be NaN."""
        if self.places is None:
            floats = numbers.astype(np.float64, copy=False)
            bits = np.abs(floats).view(np.int64)
            ticks = np.where(floats < 0, -bits, bits)
        elif numbers.dtype.kind == "i" and not self.places:
            ticks = numbers.astype(np.int64, copy=False)
        else:
            limit = 1.001 * SATURATED / 10**self.places
            scaled = np.clip(numbers.astype(np.float64, copy=False), -limit, limit)
            ticks = np.rint(scaled * 10**self.places).astype(np.int64)
        return np.clip(ticks, self.low, self.high)

    def numbers(self, ticks: np.ndarray) -> np.ndarray:
        """The number that each tick stands for."""
        if self.places is None:
            return np.copysign(np.abs(ticks).view(np.float64), ticks)
        return ticks / 10**self.places if self.places else ticks

    def distances(self, ticks: np.ndarray, origin: np.ndarray | int) -> np.ndarray:
        """How far each tick lies above an origin: in ticks, or without `places` in value."""
        if self.places is None:
            return self._finite(ticks) - self._finite(np.asarray(origin))
        rough = ticks.astype(float) - origin  # which never overflows, but blurs large neighbours
        return np.where(np.abs(rough) < 2**62, ticks - origin, rough)

    def ticks_at(self, distances: np.ndarray, origin: int) -> np.ndarray:
        """The way back from `distances`, as far as the axis goes."""
        if self.places is None:
            return self.ticks(self._finite(np.asarray(origin)) + distances)
        steps = np.rint(distances.clip(-(2**62), 2**62)).astype(np.int64)
        lowest, highest = (
            max(min(end - int(origin), 2**62), -(2**62)) for end in (self.low, self.high)
        )
        return origin + steps.clip(lowest, highest)

    def _finite(self, ticks: np.ndarray) -> np.ndarray:
        return self.numbers(np.clip(ticks, -FINITE, FINITE))

    def octaves(self) -> np.ndarray:
        """The first tick of each cell of a fixed grid: zero, and every doubling on either side."""
        if self.places is None:
            powers = np.r_[5e-324, 2.0 ** np.arange(-40, 71), np.inf].view(np.int64)
        else:
            powers = 2 ** np.arange(63)
        starts = np.r_[1 - powers[::-1], powers]
        return np.r_[self.low, starts[(starts > self.low) & (starts <= self.high)]]


def count_places(numbers: np.ndarray) -> np.ndarray:
    """How many of the numbers need 0, 1, ... decimal places; the last cell is for more."""
    tolerance = 1.2e-7 if numbers.dtype == np.float32 else 1e-14
    left = numbers[np.isfinite(numbers) & (numbers != 0)].astype(np.float64)
    left = np.clip(left, -1e18, 1e18)
    sizes = [len(left)]
    for places in range(MAX_PLACES + 1):
        scaled = left * 10**places
        left = left[np.abs(scaled - np.rint(scaled)) > tolerance * np.abs(scaled)]
        sizes.append(len(left))
    return -np.diff([*sizes, 0])


def choose_places(noisy: np.ndarray, sigma: float) -> int | None:
    """The fewest places that leave no clear number of values out."""
    for places in range(MAX_PLACES + 1):
        inside, outside = noisy[: places + 1], noisy[places + 1 :]
        clear = inside.sum() > CLEAR_SIGMAS * sigma * np.sqrt(len(inside))
        if clear and outside.max() <= STRAY_SIGMAS * sigma and inside.sum() > outside.sum():
            return places
    return None


def draw_between(low: np.ndarray, high: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """A tick in each closed range."""
    span = high - low
    return low + np.minimum((uniform * (span + 1.0)).astype(np.int64), span)
