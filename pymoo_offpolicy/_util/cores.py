"""Threads and allocation for many small array operations, which BLAS cannot parallelise."""

import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, lru_cache
from threading import Lock
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")
THREADS = 3  # Further threads mostly wait for the interpreter's lock, and use more memory.
_BORROWED = Lock()


@cache
def keep_freed_memory() -> None:
    """Raise glibc's dynamic mmap threshold by freeing one large block. Other allocators ignore it.

    glibc then keeps up to twice that much freed memory. Otherwise each step's temporary arrays
    would cause new page faults, which take as long as the computation.
    """
    np.empty(31 * 2**20, dtype=np.uint8)


@contextmanager
def borrowed_threads() -> Iterator[int]:
    """Limit BLAS to one thread, and yield the number that it had. A nested call yields 1.

    Idle BLAS threads busy-wait, and so take the cores from all other threads.
    """
    if not _BORROWED.acquire(blocking=False):
        yield 1
        return
    try:
        blas = _blas(len(sys.modules))
        threads = min((each["num_threads"] for each in blas.info()), default=1)
        with blas.limit(limits=1):
            yield threads
    finally:
        _BORROWED.release()


@lru_cache(1)
def _blas(_modules: int) -> ThreadpoolController:
    """Find the BLAS libraries. This takes milliseconds, so it is cached until the next import."""
    return ThreadpoolController().select(user_api="blas")


def mapped(function: Callable[[Any], Result], items: Sequence[Any]) -> list[Result]:
    """Call `function` on each of the `items`, in as many threads as BLAS would have used."""
    with borrowed_threads() as threads, ThreadPoolExecutor(min(threads, THREADS)) as pool:
        return list((pool.map if threads > 1 else map)(function, items))
