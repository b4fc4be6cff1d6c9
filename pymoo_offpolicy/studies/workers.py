"""Distributing runs over local processes or the workers of a Dask cluster.

A worker receives all runs on one log, so that it simulates the log once. It receives them one at a
time, so that each result is returned at once and a crash loses only the run that caused it.
"""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, CancelledError, Future, wait
from typing import Any, TypeAlias

from joblib.externals.loky import ProcessPoolExecutor

from pymoo_offpolicy._util.extras import needing_extra
from pymoo_offpolicy.studies.design import Run

Task = Callable[[Run], dict[str, Any]]
DIED = "the worker process died, as it does when it crashes or runs out of memory"
CLUSTER_GONE = "the Dask scheduler is gone; the finished runs are kept"
POLL_SECONDS = 1.0
Workers: TypeAlias = "Processes | Cluster"
"""Workers that are addressed by name. Their `death` is what a future raises if its worker died."""


def dispatch(
    task: Task, batches: Iterable[list[Run]], workers: Workers
) -> Iterator[tuple[Run, dict[str, Any]]]:
    """Give each batch to one worker, and yield each run with its outcome as it finishes.

    If a worker leaves, its current run fails and the rest of its batch goes to another worker.
    """
    waiting = deque(map(deque, batches))
    held: dict[Any, deque[Run]] = {}
    running: dict[Any, Future] = {}
    while waiting or held:
        present: Collection[Any] = workers.names()
        for name in list(held):
            future, gone = running[name], name not in present
            if future.done() or gone:
                del running[name]
                yield held[name].popleft(), _outcome(future, workers)
                if gone and held[name]:
                    waiting.appendleft(held[name])
                if gone or not held[name]:
                    del held[name]
        for name in present:
            if name not in held and waiting:
                held[name] = waiting.popleft()
            if name in held and name not in running:
                running[name] = workers.submit(name, task, held[name][0])
        wait(running.values(), timeout=POLL_SECONDS, return_when=FIRST_COMPLETED)


def _outcome(future: Future, workers: Workers) -> dict[str, Any]:
    """Return the outcome of a future that is done, or an error if its worker has died or left."""
    try:
        return future.result(timeout=0)
    except (workers.death, TimeoutError):
        future.cancel()
        return {"error": DIED}
    except CancelledError as error:
        raise ConnectionError(CLUSTER_GONE) from error


class Processes:
    """Local processes, each started when it is first needed and again if it dies.

    They come from loky, because those of multiprocessing would run the user's script again.
    """

    death: type[Exception] = BrokenExecutor

    def __init__(self, count: int) -> None:
        self._count = count
        self._pools: dict[int, ProcessPoolExecutor] = {}

    def names(self) -> range:
        return range(self._count)

    def submit(self, name: int, task: Task, run: Run) -> Future:
        try:
            return self._pools[name].submit(task, run)
        except (KeyError, BrokenExecutor):
            self._pools[name] = ProcessPoolExecutor(
                1, initializer=_initialise_worker, initargs=(os.getpid(),)
            )
            return self._pools[name].submit(task, run)

    def close(self) -> None:
        for pool in self._pools.values():
            pool.shutdown(kill_workers=True)


def _initialise_worker(parent: int) -> None:
    """Set up a worker process to ignore Ctrl-C, and to exit when its parent process has ended."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


class Cluster:
    """The workers of a Dask scheduler, including those that join later."""

    def __init__(self, address: str) -> None:
        with needing_extra("dask"):
            from distributed import Client, KilledWorker
        self.death: type[Exception] = KilledWorker
        self._client = Client(address, set_as_default=False)

    def names(self) -> Collection[str]:
        """Wait until the cluster has a worker, and return the workers' addresses."""
        while self._client.status == "running":
            if threads := self._client.nthreads():
                return threads
            time.sleep(POLL_SECONDS)
        raise ConnectionError(CLUSTER_GONE)

    def submit(self, name: str, task: Task, run: Run) -> Future:
        return self._client.get_executor(workers=[name], pure=False).submit(task, run)

    def close(self) -> None:
        self._client.close()
