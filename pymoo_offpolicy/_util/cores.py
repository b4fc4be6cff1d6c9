"""Using the cores well for many small steps, which the linear algebra library cannot share out."""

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
THREADS = 3  # More mostly wait for Python's lock, and each takes its memory.
_BORROWED = Lock()


@cache
def keep_freed_memory() -> None:
    """Raise glibc's threshold for handing memory back, once. Other allocators are unaffected.

    It keeps up to twice the largest freed block under 32 MB that it has seen. Without one, every
    step would fault its chunks in again, which takes as long as computing them.
    """
    np.empty(31 * 2**20, dtype=np.uint8)


@contextmanager
def borrowed_threads() -> Iterator[int]:
    """Run BLAS on one thread, and give the number that it had: 1, if they are already borrowed.

    Its idle threads spin, and so take the cores from those of torch and scikit-learn, and ours.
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
    """The search for its libraries takes milliseconds, and only an import can add one."""
    return ThreadpoolController().select(user_api="blas")


def mapped(function: Callable[[Any], Result], items: Sequence[Any]) -> list[Result]:
    """Call `function` on each of the `items`, in the threads that BLAS would have used."""
    with borrowed_threads() as threads, ThreadPoolExecutor(min(threads, THREADS)) as pool:
        return list((pool.map if threads > 1 else map)(function, items))
