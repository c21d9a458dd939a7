"""Telling a run whose job was killed from one whose job is still going."""

import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from synthlake import leftovers

HOST, PROCESS, LOCK, HEARTBEAT = (
    f"synthlake.{name}" for name in ("host", "process", "lock", "heartbeat")
)
BEAT_SECONDS = 60  # rare enough to be no load on a tracking server
SILENCE_SECONDS = 10 * BEAT_SECONDS  # far more than a busy driver or two clocks' difference


@contextmanager
def alive() -> Iterator[dict[str, str]]:
    """The tags by which `is_dead` knows a run, while the block holds its lock."""
    with leftovers.scratch_folder("run") as folder:
        yield {
            HOST: socket.gethostname(),
            PROCESS: leftovers.PROCESS,
            LOCK: str(leftovers.lock_file_of(folder)),
            HEARTBEAT: str(time.time()),
        }


@contextmanager
def beating(set_tag: Callable[[str, str], None]) -> Iterator[None]:
    """Renew the heartbeat while the block runs, for other machines, which cannot see the lock."""
    stop = threading.Event()

    def beat() -> None:
        while not stop.wait(BEAT_SECONDS):
            with suppress(Exception):  # a missed beat must not end a fit
                set_tag(HEARTBEAT, str(time.time()))

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        stop.set()


def is_local(tags: Mapping[str, str]) -> bool:
    """Whether a run's job was started on this machine."""
    return tags.get(HOST) == socket.gethostname()


def is_dead(tags: Mapping[str, str]) -> bool:
    """Whether a run's job has ended. A run that is not Synthlake's never counts as dead."""
    if LOCK not in tags:
        return False
    if is_local(tags):
        return not leftovers.is_in_use(Path(tags[LOCK]))
    return time.time() - float(tags[HEARTBEAT]) > SILENCE_SECONDS
