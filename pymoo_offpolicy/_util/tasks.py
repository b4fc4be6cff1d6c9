"""Calling a function on many items through Dask: on the current client, or else in threads."""

import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import dask
import pyarrow as pa
from dask.base import get_scheduler
from dask.callbacks import Callback
from dask.system import CPU_COUNT
from tqdm import tqdm

from pymoo_offpolicy._util.cores import THREADS, borrowed_threads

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


def release_memory() -> None:
    """Return the freed memory that the allocators keep, which another thread could not reuse."""
    for pool in pa.default_memory_pool(), pa.system_memory_pool():
        pool.release_unused()


def current_client() -> Any:
    """Give the client of the Dask cluster that is in use, or None."""
    return getattr(get_scheduler(), "__self__", None)


def run(function: Callable[..., Result], calls: Sequence[tuple], stage: str) -> list[Result]:
    """Give `function(*arguments)` for each of the `calls`. An argument may be a Dask `Delayed`.

    A call is repeated if its worker dies, so running it twice must do no harm.
    """
    shared = dask.delayed([function], traverse=False)  # It goes to each worker once.
    tasks = [
        dask.delayed(_call)(shared, *(dask.delayed(each, traverse=False) for each in arguments))
        for arguments in calls
    ]
    with progress_bar(stage, total=len(tasks), unit="part") as bar:
        if (client := current_client()) is None:
            return _in_threads(tasks, bar)
        return _on_cluster(client, tasks, bar)


def _call(shared: list[Callable[..., Result]], *arguments: Any) -> Result:
    return shared[0](*arguments)


def _in_threads(tasks: list[Any], bar: tqdm) -> list[Any]:
    keys = {task.key for task in tasks}
    counting = Callback(posttask=lambda key, *_: bar.update(key in keys))
    options = {"num_workers": dask.config.get("num_workers", None) or min(THREADS, CPU_COUNT)}
    release_memory()
    with counting, borrowed_threads():
        results = list(dask.compute(*tasks, **options))
    release_memory()
    return results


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
