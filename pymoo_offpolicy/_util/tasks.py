"""Calling a function on many items: through Dask if the program uses it, or else in threads."""

import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import pyarrow as pa
from tqdm import tqdm

from pymoo_offpolicy._util.cores import THREADS, borrowed_threads, mapped

Result = TypeVar("Result")
_SHOWN = ContextVar("progress", default=False)


@contextmanager
def showing_progress(shown: bool) -> Iterator[None]:
    """Let `run` and `progress_bar` draw on standard error."""
    token = _SHOWN.set(shown or _SHOWN.get())
    try:
        yield
    finally:
        _SHOWN.reset(token)


def progress_bar(stage: str, **options: Any) -> tqdm:
    """Make a progress bar, which is redrawn only seldom if standard error is a file."""
    seconds = 0.2 if sys.stderr.isatty() else 20
    return tqdm(desc=stage, mininterval=seconds, disable=not _SHOWN.get(), **options)


@contextmanager
def system_allocator() -> Iterator[None]:
    """Let Arrow allocate as NumPy does, and afterwards return the memory that has been freed.

    Arrow's own allocator keeps what a file's text took, and NumPy cannot reuse that.
    """
    previous = pa.default_memory_pool()
    pa.set_memory_pool(pa.system_memory_pool())
    try:
        yield
    finally:
        pa.default_memory_pool().release_unused()
        pa.set_memory_pool(previous)


def release_memory() -> None:
    """Return the freed memory that the allocators keep, which another thread could not reuse."""
    pa.default_memory_pool().release_unused()
    with system_allocator():  # Arrow releases only the pool that is its default at the time.
        pass


def dask_setting(name: str) -> Any:
    """Give an entry of Dask's configuration. It is None unless the program has imported Dask."""
    dask = sys.modules.get("dask")
    return dask and dask.config.get(name, None)


def is_lazy(value: object) -> bool:
    """Tell whether a value is one of Dask's collections, such as a frame or a `Delayed`."""
    return hasattr(value, "__dask_graph__")


def run(function: Callable[..., Result], calls: Sequence[tuple], stage: str) -> list[Result]:
    """Give `function(*arguments)` for each of the `calls`. An argument may be a Dask `Delayed`.

    A call is repeated if its worker dies, so running it twice must do no harm.
    """

    def counted(arguments: tuple) -> Result:
        result = function(*arguments)
        bar.update()
        return result

    uses_dask = dask_setting("scheduler") or any(is_lazy(each) for call in calls for each in call)
    release_memory()
    with progress_bar(stage, total=len(calls), unit="part") as bar:
        results = _through_dask(function, calls, bar) if uses_dask else mapped(counted, calls)
    release_memory()
    return results


def _through_dask(function: Callable[..., Any], calls: Sequence[tuple], bar: tqdm) -> list[Any]:
    import dask
    from dask.base import get_scheduler

    shared = dask.delayed([function], traverse=False)  # It goes to each worker once.
    tasks = [
        dask.delayed(_call)(shared, *(dask.delayed(each, traverse=False) for each in arguments))
        for arguments in calls
    ]
    if client := getattr(get_scheduler(), "__self__", None):
        return _on_cluster(client, tasks, bar)
    with borrowed_threads():
        results = dask.compute(*tasks, num_workers=dask_setting("num_workers") or THREADS)
    bar.update(len(tasks))
    return list(results)


def _call(shared: list[Callable[..., Result]], *arguments: Any) -> Result:
    return shared[0](*arguments)


def _on_cluster(client: Any, tasks: list[Any], bar: tqdm) -> list[Any]:
    from distributed import KilledWorker, as_completed

    futures, results = client.compute(tasks), {}
    try:
        for future in as_completed(futures):
            results[future.key] = future.result()
            bar.update()
    except KilledWorker as error:
        raise ChildProcessError(
            "one part of the logs ended every Dask worker that took it; give the workers "
            "1 GB of memory for each thread"
        ) from error
    except CancelledError as error:
        raise ConnectionError("the Dask scheduler is gone") from error
    finally:
        for future in futures:
            future.release()
    return [results[future.key] for future in futures]
