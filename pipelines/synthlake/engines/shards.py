"""Encoded real rows, staged as files so that each training process reads only its own."""

import re
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import safetensors.numpy
from filelock import FileLock, Timeout

from synthlake.domain.layout import Rows
from synthlake.errors import SetupError

PREFIX = "synthlake-rows-"
ABANDONED_SECONDS = 24 * 3600


@contextmanager
def staging_folder(parent: str | None) -> Iterator[Path]:
    """A private folder that is removed afterwards or, if this process is killed, by the next."""
    root, name = Path(parent or tempfile.gettempdir()).resolve(), PREFIX + uuid.uuid4().hex
    _remove_abandoned(root)
    lock = _lock(name)
    try:
        with lock:
            try:
                (root / name).mkdir(mode=0o700, parents=True)
            except OSError as error:
                raise SetupError(
                    f"Cannot stage rows in {root}: {error.strerror}. Choose another `staging`."
                ) from None
            yield root / name
    finally:
        shutil.rmtree(root / name, ignore_errors=True)
        Path(lock.lock_file).unlink(missing_ok=True)


def write(folder: Path, ranks: int, rows: Rows) -> list[Path]:
    """A file for each rank, with all of a unit's rows in the same one.

    Names are new each time, so what a failed attempt at a task wrote is never read.
    """
    owners = (np.arange(len(rows)) if rows.units is None else rows.units) % ranks
    paths = [folder / uuid.uuid4().hex for _ in range(ranks)]
    for rank, path in enumerate(paths):
        own = rows if ranks == 1 else rows[owners == rank]
        arrays = {k: np.ascontiguousarray(v) for k, v in vars(own).items() if v is not None}
        path.write_bytes(safetensors.numpy.save(arrays))
    return paths


def take(paths: list[Path]) -> Rows:
    """Move shards into nameless local files, mapped into memory, that vanish with this process.

    A second attempt at the training finds none, so one charge never buys two trainings.
    """
    arrays = {}
    with tempfile.TemporaryFile() as codes, tempfile.TemporaryFile() as offsets:
        units, count = [], 0
        for path in paths:
            arrays = safetensors.numpy.load(path.read_bytes())
            path.unlink()
            codes.write(arrays["codes"].tobytes())
            offsets.write(arrays["offsets"].tobytes())
            units += [arrays["units"]] if "units" in arrays else []
            count += len(arrays["codes"])
        mapped = []
        for file, like in ((codes, arrays["codes"]), (offsets, arrays["offsets"])):
            file.flush()
            shape = count, like.shape[1]
            mapped.append(
                np.memmap(file, like.dtype, "c", shape=shape)
                if file.tell()
                else np.empty(shape, like.dtype)
            )
    return Rows(mapped[0], mapped[1], np.concatenate(units) if units else None)


def _lock(name: str) -> FileLock:
    """Held on the driver's own disk, since a Volume has no locks."""
    return FileLock(Path(tempfile.gettempdir(), f"{name}.lock"), timeout=0)


def _remove_abandoned(root: Path) -> None:
    """A folder is abandoned once its lock is free or, if it is another machine's, once old."""
    for folder in root.glob(f"{PREFIX}*"):
        if not re.fullmatch(PREFIX + "[0-9a-f]{32}", folder.name):
            continue
        lock = _lock(folder.name)
        try:
            ours = Path(lock.lock_file).exists()
            if ours or time.time() - folder.stat().st_mtime > ABANDONED_SECONDS:
                with lock:
                    shutil.rmtree(folder)
                Path(lock.lock_file).unlink(missing_ok=True)
        except (Timeout, OSError):  # in use, or another user's
            continue
