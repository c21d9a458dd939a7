"""What makes a value look real within its range: round numbers, weekdays and month ends."""

import numpy as np

# In ticks. Each divides the next, so a value has a largest one.
NUMBER_STEPS = np.array([1, 5, 10, 50, 100, 500, 1000, 5000, 10_000, 50_000, 100_000])
TIME_STEPS = np.array([1, 60, 300, 900, 1800, 3600])  # where a tick is a second
WEEKDAYS, MONTH_PLACES = 7, 3  # a day is within its month, or its first or last


def step_classes(ticks: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """For each tick, the place in `steps` of the largest one that divides it."""
    classes, left = np.zeros(len(ticks), np.int64), np.arange(len(ticks))
    for step in steps[1:]:
        left = left[ticks[left] % step == 0]
        classes[left] += 1
    return classes


def weekdays(days: np.ndarray) -> np.ndarray:
    """From 0 for a Monday. The days are counted from 1970-01-01, which was a Thursday."""
    return (days + 3) % WEEKDAYS


def month_places(days: np.ndarray) -> np.ndarray:
    """1 for the first day of a month, 2 for the last, and 0 for any other."""
    before, month, after = (
        (days + shift).astype("datetime64[D]").astype("datetime64[M]") for shift in (-1, 0, 1)
    )
    return (month != before) + 2 * (month != after)


def day_weights(days: np.ndarray, calendar: np.ndarray) -> np.ndarray:
    """Each day's odds, under those of each weekday and then of each place in a month."""
    return calendar[weekdays(days)] * calendar[WEEKDAYS + month_places(days)]
