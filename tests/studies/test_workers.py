import os
import sys
from concurrent.futures import Future
from contextlib import closing

import pytest

from pymoo_offpolicy.studies import Grid, run_study, workers


def numbers(results):
    return results.table.drop(columns="seconds")


def test_processes_give_the_serial_numbers(serial, small_study, tmp_path):
    assert numbers(run_study(small_study, tmp_path, workers=2)).equals(numbers(serial[1]))


def test_a_dask_cluster_gives_the_serial_numbers(serial, small_study, tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        results = run_study(small_study, tmp_path, scheduler=cluster.scheduler_address)
        tasks = cluster.scheduler.task_prefixes.values()
        assert sum(task.state_counts["memory"] for task in tasks) == 12
    assert numbers(results).equals(numbers(serial[1]))


def test_a_crash_costs_one_run_and_a_batch_stays_with_its_worker():
    def task(run):
        return os._exit(1) if run == "crash" else {"pid": os.getpid()}

    with closing(workers.Processes(1)) as pool:
        outcomes = dict(workers.dispatch(task, [["a", "b", "crash", "c"], ["d"]], pool))
    assert outcomes["crash"] == {"error": workers.DIED}
    assert outcomes["a"] == outcomes["b"] != outcomes["c"] == outcomes["d"]


def test_a_worker_that_leaves_costs_one_run_and_its_batch_goes_to_the_next(monkeypatch):
    class Leaving:
        death, present = RuntimeError, ("first",)

        def names(self):
            return self.present

        def submit(self, name, task, run):
            future = Future()
            if run == "lost":
                self.present = ("second",)
            else:
                future.set_result(name)
            return future

    monkeypatch.setattr(workers, "POLL_SECONDS", 0)
    outcomes = list(workers.dispatch(None, [["a", "lost", "b"], ["c"]], Leaving()))
    died = {"error": workers.DIED}
    assert outcomes == [("a", "first"), ("lost", died), ("b", "second"), ("c", "second")]


def test_a_scheduler_without_dask_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ImportError, match=r"pymoo-offpolicy\[dask\]"):
        run_study(Grid("zdt1", "Random"), tmp_path, scheduler="inproc://unused")
