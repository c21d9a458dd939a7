"""Scratch folders that go when their job ends or, if it is killed, when the next one starts.

Each has a lock and a record in this machine's temporary folder, since a Volume has no locks. The
operating system frees the lock when the process dies, and the record says where the folder is.
"""

import re
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

# Part of each folder's name, so that a dead job's folders can be found from another machine too.
PROCESS = uuid.uuid4().hex[:16]
# A folder with no record here may be another machine's, and is left alone for this long.
ABANDONED_SECONDS = 24 * 3600
_NAME = re.compile(r"synthlake-[a-z]+-[0-9a-f]{32}")


@contextmanager
def scratch_folder(purpose: str, parent: Path | None = None) -> Iterator[Path]:
    """A new folder that only this user can read, in `parent` or else the temporary folder."""
    parent = (parent or _temporary()).resolve()
    remove_abandoned(parent)
    folder = parent / f"synthlake-{purpose}-{PROCESS}{uuid.uuid4().hex[:16]}"
    try:
        with _lock(folder):
            _record(folder).write_bytes(bytes(folder))
            folder.mkdir(mode=0o700, parents=True)
            yield folder
    finally:
        _remove(folder)


def is_in_use(lock_file: Path) -> bool:
    """Whether a living process holds a lock that `lock_file_of` named."""
    if not lock_file.exists():
        return False
    try:
        with FileLock(lock_file, timeout=0):
            return False
    except (Timeout, OSError):  # held, or another user's
        return True


def lock_file_of(folder: Path) -> Path:
    """The file that is locked for as long as a scratch folder's job lives."""
    return _temporary() / f"{folder.name}.lock"


def remove_abandoned(parent: Path | None = None) -> None:
    """Remove the folders of this machine's dead jobs, and any in `parent` that are very old."""
    for record in _temporary().glob("synthlake-*.path"):
        with suppress(OSError):  # another user's, or just removed by another job
            folder = Path(record.read_text(errors="surrogateescape"))
            if _NAME.fullmatch(folder.name) and not is_in_use(lock_file_of(folder)):
                _remove(folder)
    for folder in parent.glob("synthlake-*") if parent else ():
        with suppress(OSError):
            is_old = time.time() - folder.stat().st_mtime > ABANDONED_SECONDS
            if _NAME.fullmatch(folder.name) and is_old and not is_in_use(lock_file_of(folder)):
                _remove(folder)


def remove_left_by(process: str, parent: Path) -> None:
    """Remove the folders in `parent` of a process that is known to be dead."""
    for folder in parent.glob(f"synthlake-*-{process}*") if process != PROCESS else ():
        if _NAME.fullmatch(folder.name):
            _remove(folder)


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if not folder.exists():
        lock_file_of(folder).unlink(missing_ok=True)
        _record(folder).unlink(missing_ok=True)


def _lock(folder: Path) -> FileLock:
    return FileLock(lock_file_of(folder), thread_local=False)


def _record(folder: Path) -> Path:
    return _temporary() / f"{folder.name}.path"


def _temporary() -> Path:
    return Path(tempfile.gettempdir())
