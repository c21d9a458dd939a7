"""Progress bars, notes and the time that each phase took."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm


class Progress:
    """Shows one bar per phase on standard error, unless quiet."""

    def __init__(self, quiet: bool = False) -> None:
        self.quiet = quiet
        self.seconds: dict[str, float] = {}
        self._bar = tqdm(disable=True)
        self._stream = sys.stderr  # which a launch redirects while it reports here

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        """Show a bar while the block runs, and add its time to `seconds`."""
        started = time.perf_counter()
        with tqdm(
            desc=f"{name:<9}",
            total=1,
            disable=self.quiet,
            mininterval=0.2 if sys.stderr.isatty() else 5,
            bar_format="{desc} {percentage:3.0f}%|{bar:30}| {elapsed}",
        ) as self._bar:
            yield
            self.step(1, 1)
        self.seconds[name] = self.seconds.get(name, 0) + time.perf_counter() - started

    def step(self, done: int, total: int) -> None:
        """Move the present phase's bar to `done` out of `total`."""
        self._bar.update(done / total - self._bar.n)

    def say(self, text: str) -> None:
        """Print a line above the bar."""
        if not self.quiet:
            tqdm.write(text, file=self._stream)
