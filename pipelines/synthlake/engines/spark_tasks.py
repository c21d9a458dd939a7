"""Work that reads no table, one Spark task for each item."""

import pickle
import socket
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import chain
from typing import Any

from pyspark import TaskContext
from pyspark.sql import SparkSession
from pyspark.sql import functions as F
from threadpoolctl import threadpool_limits

from synthlake.engines.spark_frames import hidden_errors
from synthlake.errors import DataError, describe_safely

TASK_CELLS = 10_000_000  # of a table that every task holds; a larger one is sampled
PROBE_ROWS = 10**6  # more than any cluster has cores, so that each task of a range gets some
HOLD_SECONDS = 1  # for which a task keeps its GPU, so that one quick GPU does not take every task


def run_tasks[T, R](spark: SparkSession, task: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """One Spark task per item, through a pandas UDF."""

    def run(frames: Iterable[Any]) -> Iterator[Any]:
        for frame in frames:
            with threadpool_limits(1):
                yield frame.assign(result=[pack(task(items[index])) for index in frame["id"]])

    numbered = spark.range(0, len(items), 1, max(len(items), 1))
    with hidden_errors():
        results = numbered.mapInPandas(run, "id long, result binary").collect()
    return [unpack(row.result) for row in sorted(results)]


def tasks_as_done[T, R](
    spark: SparkSession, task: Callable[[T], R], items: Mapping[str, T]
) -> Iterator[tuple[str, R | str]]:
    """Each item's result, or why it failed, as it finishes.

    Every item is a Spark job of its own, so that even a crash loses no other.
    """

    def guarded(item: T) -> R | str:
        try:
            return task(item)
        except Exception as error:
            return describe_safely(error)

    def run(item: T) -> R | str:
        try:
            return run_tasks(spark, guarded, [item])[0]
        except DataError:
            return "the task's process died, perhaps for lack of memory"

    pool = ThreadPoolExecutor(slots(spark))
    try:
        pending = {pool.submit(run, item): key for key, item in items.items()}
        for future in as_completed(pending):
            yield pending[future], future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def slots(spark: SparkSession) -> int:
    """How many tasks run at once. Connect has no context to ask."""
    return spark.range(PROBE_ROWS).select(F.spark_partition_id()).distinct().count()


def gpu_slots(spark: SparkSession) -> int:
    """How many tasks run at once if each needs a GPU. Tasks are asked which ones they got."""

    def held_gpus(_: int) -> list[tuple[str, str]]:
        context = TaskContext.get()
        assert context, "this runs in a task"
        time.sleep(HOLD_SECONDS)
        gpus = context.resources().get("gpu")
        return [(socket.gethostname(), address) for address in gpus.addresses] if gpus else []

    return len(set(chain.from_iterable(run_tasks(spark, held_gpus, range(slots(spark))))))


def pack(value: Any) -> bytes:
    """A task's result as bytes, for a binary column that takes it to the driver."""
    return zlib.compress(pickle.dumps(value), 1)


def unpack(packed: bytes) -> Any:
    """The value that `pack` was given. It is a pickle, so pass only what this job's tasks made."""
    return pickle.loads(zlib.decompress(packed))
