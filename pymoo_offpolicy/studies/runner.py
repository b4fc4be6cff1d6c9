"""Running a study, or what is left of one."""

from collections.abc import Generator
from contextlib import closing
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from joblib import cpu_count
from tqdm.auto import tqdm

from pymoo_offpolicy._util import registry
from pymoo_offpolicy._util.arguments import strict_keywords, whole
from pymoo_offpolicy.studies import store
from pymoo_offpolicy.studies.design import KEY, Grid, Run, Scenario, Study
from pymoo_offpolicy.studies.results import Results
from pymoo_offpolicy.studies.trial import measure, testbed_of
from pymoo_offpolicy.studies.workers import Cluster, Processes, Task, dispatch


@strict_keywords
def run_study(
    study: Study | Grid,
    folder: str | PathLike[str],
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    retry_failed: bool = False,
    progress: bool = False,
) -> Results:
    """Make the runs that `folder` does not hold yet, and write the tables and plots there.

    Each run is on disk as soon as it ends. One that fails is recorded with its error.

    Args:
        folder: A new or empty one, or one that holds this very study.
        workers: The number of local processes; by default one for each core. With 1, the runs
            take place in this process.
        scheduler: The address of a Dask scheduler, whose workers then make the runs.
        retry_failed: Repeat the runs that are recorded as failed.
        progress: Show a progress bar.
    """
    study, folder = Study(study) if isinstance(study, Grid) else study, Path(folder)
    if not isinstance(study, Study):
        raise ValueError(
            f"study must be a Study or a Grid, such as PRESETS['quick'], not {study!r}"
        )
    if workers is not None and scheduler is not None:
        raise ValueError("give workers or a scheduler, not both")
    workers = cpu_count() if workers is None else whole("workers", workers)
    runs = study.runs()
    _check_names(runs)
    task = partial(measure, generations=study.generations, paper_divisor=study.paper_divisor)
    with store.recording(folder, study) as record:
        rows = store.read_rows(folder)
        done = {key for key, row in rows.items() if not (retry_failed and "error" in row)}
        left = [run for run in runs if run.key not in done]
        if done and left:
            store.warn_of_other_release(folder)
        bar = tqdm(total=len(runs), initial=len(runs) - len(left), unit="run", disable=not progress)
        with bar, closing(_outcomes(task, left, workers, scheduler)) as outcomes:
            for run, outcome in outcomes:
                record(dict(zip(KEY, run.key, strict=True)) | outcome)
                bar.update()
        results = load_results(folder)
        results.save(folder)
    return results


@strict_keywords
def load_results(folder: str | PathLike[str]) -> Results:
    """The runs that a study's folder holds so far."""
    return Results(store.read_study(Path(folder)), store.read_rows(Path(folder)))


def _check_names(runs: list[Run]) -> None:
    """A slip in a name should stop the study now, and not fail its runs one by one."""
    for method in dict.fromkeys(run.method for run in runs):
        registry.load("estimators", method.estimator)
        registry.load("policies", method.policy)
        registry.load("algorithms", method.algorithm)
    for name, m, n_var in dict.fromkeys(run.scenario[:3] for run in runs):
        factory = registry.load("problems", name)
        try:
            if (found := factory(n_var=n_var, n_obj=m).n_obj) != m:
                raise ValueError(f"it has {found} objectives")
        except Exception as error:
            raise ValueError(f"problem {name!r} refuses m={m}, n_var={n_var}: {error}") from error


def _outcomes(
    task: Task, runs: list[Run], workers: int, scheduler: str | None
) -> Generator[tuple[Run, dict[str, Any]], None, None]:
    batches: dict[Scenario, list[Run]] = {}
    for run in runs:
        batches.setdefault(run.scenario, []).append(run)
    if scheduler is None and workers == 1:
        yield from ((run, task(run)) for batch in batches.values() for run in batch)
        testbed_of.cache_clear()
    elif batches:
        with closing(Processes(workers) if scheduler is None else Cluster(scheduler)) as pool:
            yield from dispatch(task, batches.values(), pool)
