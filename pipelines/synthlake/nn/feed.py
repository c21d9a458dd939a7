"""Getting rows and noise onto the device ahead of the steps, so that no step waits for the host."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from synthlake.contract import WINDOW_CELLS, Training
from synthlake.domain.layout import Rows
from synthlake.privacy.training import Add


def on_device(array: np.ndarray, device: torch.device | str) -> Tensor:
    tensor = torch.from_numpy(np.require(array, requirements=["C", "W"]))
    if torch.device(device).type != "cuda":
        return tensor.to(device)
    return tensor.pin_memory().to(device, non_blocking=True)


def windows[T](run: Training, steps: int, load: Callable[[Rows], T]) -> Iterator[tuple[int, T]]:
    """Each step with the part of this rank's rows that is on the device. The parts take turns."""
    if run.rank:  # the networks start equal, but each rank draws batches of its own
        torch.manual_seed(run.seed + run.rank)
    count = min(max(round(run.rows.codes.size / WINDOW_CELLS), 1), steps)
    current = -1
    for step in run.steps(steps):
        if (window := step * count // steps) != current:
            current, loaded = window, load(run.rows[window::count])
        yield step, loaded


def ahead[T](items: Iterator[T]) -> Iterator[T]:
    """Make each item on another thread while the one before it is in use."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item


class Noise:
    """Privacy noise that a mechanism has drawn, waiting on the device. Each row is used once."""

    def __init__(self, drawn: np.ndarray, add: Add, device: str) -> None:
        self._unused, self._add = list(on_device(drawn, device)), add

    def release(self, exact: Tensor) -> Tensor:
        return self._add(exact.double(), self._unused.pop())
