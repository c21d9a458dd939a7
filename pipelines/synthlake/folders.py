"""Folders that are checked before the work starts, and written whole or not at all."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from synthlake.errors import DataError
from synthlake.leftovers import scratch_folder


def nearest_existing(path: Path) -> Path:
    """The path itself or, if it is not there yet, the closest folder above it that is."""
    return next(place for place in (path, *path.resolve().parents) if place.exists())


def require_writable(path: Path) -> None:
    """Refuse a folder that could not be made, written in or replaced.

    A file is really created, since permission bits say nothing of a read-only or full disk.
    """
    try:
        for place in {nearest_existing(path), nearest_existing(path.resolve().parent)}:
            with tempfile.TemporaryFile(dir=place, buffering=0) as probe:
                probe.write(b"\0")
    except OSError as error:
        raise _cannot_write(path, error) from None


@contextmanager
def whole_folder(path: Path) -> Iterator[Path]:
    """A draft folder that takes the place of `path` only if all of it gets written."""
    path = path.resolve()
    try:
        with scratch_folder("draft", path.parent) as scratch:
            (draft := scratch / "new").mkdir()
            yield draft
            _swap(draft, path, scratch / "old")
    except OSError as error:
        raise _cannot_write(path, error) from None


def _swap(draft: Path, path: Path, aside: Path) -> None:
    """Each move is a rename or, on a Volume that has none, a copy that can fail halfway."""
    if path.exists():
        shutil.move(path, aside, shutil.copyfile)
    try:
        shutil.move(draft, path, shutil.copyfile)
    except BaseException:
        shutil.rmtree(path, ignore_errors=True)
        if aside.exists():
            shutil.move(aside, path, shutil.copyfile)
        raise


def _cannot_write(path: Path, error: OSError) -> DataError:
    return DataError(f"Cannot write {path}: {error.strerror or error}. Choose another path.")
