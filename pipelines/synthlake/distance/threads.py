"""Whole tasks on threads. Unlike a library's own threads, these do not stall a busy machine."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import ThreadpoolController


def in_parallel[T, R](task: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Each item's result, on as many threads as this process may use: one, in a Spark task."""
    blas = ThreadpoolController().select(user_api="blas")
    threads = min((library["num_threads"] for library in blas.info()), default=1)
    with blas.limit(limits=1), ThreadPoolExecutor(threads) as pool:
        return list(pool.map(task, items))
