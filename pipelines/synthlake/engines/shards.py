"""Encoded real rows, staged as files so that each training process reads only its own."""

import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import safetensors.numpy

from synthlake.domain.layout import Rows
from synthlake.errors import SetupError
from synthlake.leftovers import scratch_folder


@contextmanager
def staging_folder(parent: str | None) -> Iterator[Path]:
    """A private folder that is removed afterwards or, if this process is killed, by the next."""
    with ExitStack() as stack:
        try:
            folder = stack.enter_context(scratch_folder("rows", Path(parent) if parent else None))
        except OSError as error:
            raise SetupError(
                f"Cannot stage rows in {parent or tempfile.gettempdir()}: {error.strerror}. "
                "Choose another `staging`."
            ) from None
        yield folder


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
