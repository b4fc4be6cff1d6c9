"""Calling a function on many items through Dask: on the current client, or else in threads."""

import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import dask
from dask.base import get_scheduler
from dask.callbacks import Callback
from dask.system import CPU_COUNT
from tqdm import tqdm

from pymoo_offpolicy._util import memory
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
    """One that is drawn seldom where standard error goes to a file."""
    seconds = 0.2 if sys.stderr.isatty() else 20
    return tqdm(desc=stage, mininterval=seconds, disable=not _SHOWN.get(), **options)


def current_client() -> Any:
    """The client of a Dask cluster that would compute now, or None."""
    return getattr(get_scheduler(), "__self__", None)


def run(function: Callable[..., Result], calls: Sequence[tuple], stage: str) -> list[Result]:
    """Give `function(*arguments)` for each of the `calls`. An argument may be a Dask `Delayed`.

    A call is repeated if its worker dies, so it must leave the same files however often it runs.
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
    fitting = max(1, min(THREADS, CPU_COUNT, int(memory.spare() // memory.TASK_BYTES)))
    counting = Callback(posttask=lambda key, *_: bar.update(key in keys))
    options = {"num_workers": dask.config.get("num_workers", None) or fitting}
    memory.release()
    with counting, borrowed_threads():
        results = list(dask.compute(*tasks, **options))
    memory.release()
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
            f"{memory.gigabytes(2 * memory.TASK_BYTES)} of memory for each thread"
        ) from error
    except CancelledError as error:
        raise ConnectionError("the Dask scheduler is gone") from error
    finally:
        for future in futures:
            future.release()
    return [results[future.key] for future in futures]
