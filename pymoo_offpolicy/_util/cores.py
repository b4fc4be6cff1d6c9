"""Threads and allocation for many small array operations, which BLAS cannot parallelise."""

import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache, lru_cache, partial
from threading import RLock
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")
THREADS = 3  # Further threads mostly wait for the interpreter's lock, and use more memory.
THREADED_ROWS = 2**12  # From this many rows on, threads save more time than they take to start.
CACHED_CELLS = 2**15  # So many cells, and a few temporary copies, fit in the processor's cache.
_BORROWED, _COUNTS = RLock(), list[int]()


def slices(rows: int, width: int) -> list[slice]:
    """Cut so many `rows`, each of `width` cells, into slices that fit in cache."""
    step = max(1, CACHED_CELLS // max(1, width))
    return [slice(start, start + step) for start in range(0, rows, step)]


@cache
def keep_freed_memory() -> None:
    """Raise glibc's dynamic mmap threshold by freeing one large block. Other allocators ignore it.

    glibc then keeps up to twice that much freed memory. Otherwise each step's temporary arrays
    would cause new page faults, which take as long as the computation.
    """
    np.empty(31 * 2**20, dtype=np.uint8)


@contextmanager
def borrowed_threads() -> Iterator[int]:
    """Limit BLAS to one thread, and yield the number that it had. Other threads then get 1.

    Idle BLAS threads busy-wait, and so take the cores from all other threads.
    """
    keep_freed_memory()
    if not _BORROWED.acquire(blocking=False):
        yield 1
        return
    try:
        blas = _libraries(len(sys.modules)).select(user_api="blas")
        _COUNTS.append(min((each["num_threads"] for each in blas.info()), default=1))
        with blas.limit(limits=1):
            yield _COUNTS[0]
    finally:
        del _COUNTS[-1:]
        _BORROWED.release()


@lru_cache(1)
def _libraries(_modules: int) -> ThreadpoolController:
    """Find the thread pools. This takes milliseconds, so it is cached until the next import."""
    return ThreadpoolController()


def mapped(
    function: Callable[[Any], Result], items: Sequence[Any] | np.ndarray, rows: int = THREADED_ROWS
) -> list[Result]:
    """Call `function` on each of the `items`, in as many threads as BLAS would have used.

    No thread is started if the work is on few `rows`. OpenMP gets no threads of its own, because
    they busy-wait: on a loaded machine, scikit-learn's boosted trees take 30 times as long in them.
    """
    if rows < THREADED_ROWS or len(items) < 2:
        return list(map(function, items))
    context = copy_context()
    alone = partial(_libraries(len(sys.modules)).select(user_api="openmp").limit, limits=1)
    with (
        borrowed_threads() as threads,
        alone(),
        ThreadPoolExecutor(min(threads, THREADS), initializer=alone) as pool,
    ):
        each = pool.map if threads > 1 else map
        return list(each(lambda item: context.copy().run(function, item), items))
