"""Running a study, resuming it, and loading its results."""

from collections.abc import Generator, Mapping
from contextlib import closing
from functools import partial
from os import PathLike
from typing import Any

from joblib import cpu_count
from tqdm.auto import tqdm

from pymoo_offpolicy._util import registry
from pymoo_offpolicy._util.arguments import strict_keywords, whole
from pymoo_offpolicy._util.files import local_path
from pymoo_offpolicy.studies import store
from pymoo_offpolicy.studies.benchmarks import benchmark_of
from pymoo_offpolicy.studies.components import build, parse
from pymoo_offpolicy.studies.design import Grid, Run, Scenario, Study
from pymoo_offpolicy.studies.measures import Indicator
from pymoo_offpolicy.studies.results import Results, check_measure
from pymoo_offpolicy.studies.testbed import testbed_of
from pymoo_offpolicy.studies.trial import measure_run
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
    measure: str = "share",
    indicators: Mapping[str, Indicator] | None = None,
) -> Results:
    """Make the runs that `folder` does not hold yet, and write the tables and plots there.

    Each run is written to disk as soon as it ends. A run that fails is recorded with its error.

    Args:
        folder: A new or empty folder, or one that holds this same study.
        workers: The number of local processes; by default one for each core. With 1, the runs
            take place in this process.
        scheduler: The address of a Dask scheduler, whose workers then make the runs.
        retry_failed: Repeat the runs that are recorded as failed.
        progress: Show a progress bar.
        measure: The measure of the tables and plots that are written.
        indicators: As in `load_results`.
    """
    study, folder = Study(study) if isinstance(study, Grid) else study, local_path(folder)
    if not isinstance(study, Study):
        raise ValueError(
            f"study must be a Study or a Grid, such as PRESETS['quick'], not {study!r}"
        )
    if workers is not None and scheduler is not None:
        raise ValueError("give workers or a scheduler, not both")
    workers = cpu_count() if workers is None else whole("workers", workers)
    _check_components(study.runs())
    check_measure(measure, Results(study, {}, indicators).measures)
    with store.claimed(folder, study) as study:
        runs, rows = study.runs(), store.read_rows(folder)
        done = {key for key, row in rows.items() if not (retry_failed and "error" in row)}
        left = [run for run in runs if run.key not in done]
        if done and left:
            store.warn_of_other_release(folder)
        bar = tqdm(total=len(runs), initial=len(runs) - len(left), unit="run", disable=not progress)
        outcomes = _outcomes(partial(measure_run, **study.options), left, workers, scheduler)
        with bar, closing(outcomes), store.recording(folder, rows) as record:
            for run, outcome in outcomes:
                record(run, outcome)
                bar.update()
        results = Results(study, store.read_rows(folder), indicators)
        results.save(folder, measure)
    return results


@strict_keywords
def load_results(
    folder: str | PathLike[str], *, indicators: Mapping[str, Indicator] | None = None
) -> Results:
    """Return the runs that a study's folder holds so far.

    Args:
        indicators: Further measures by name, which are computed from the stored true values. Each
            is a function of the policies' k×m true values and the N×m true front, both with the
            signs of pymoo's F, for which lower is better. `moocore.igd` is an example.
    """
    folder = local_path(folder)
    return Results(store.read_study(folder), store.read_rows(folder), indicators)


def _check_components(runs: list[Run]) -> None:
    """Refuse an unknown name or a bad option before any run, so that runs do not fail in turn."""
    for run in {run.method.label: run for run in runs}.values():
        _check_component("estimators", run.method.estimator)
        _check_component("policies", run.method.policy)
        _check_component("algorithms", run.method.algorithm, K=run.K)
    for (name, m, n_var), source in {run.scenario[:3]: run.source for run in runs}.items():
        if isinstance(source, str):
            registry.load("problems", parse(source)[0])
        try:
            benchmark_of(source, m, n_var)
        except Exception as error:
            raise ValueError(f"problem {name!r} refuses m={m}, n_var={n_var}: {error}") from error


def _check_component(group: str, component: object, **arguments: Any) -> None:
    if isinstance(component, str):
        name, options = parse(component)
        registry.load(group, name)
        try:
            if options:
                build(group, component, **arguments)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{component!r} cannot be built: {error}") from error


def _outcomes(
    task: Task, runs: list[Run], workers: int, scheduler: str | None
) -> Generator[tuple[Run, dict[str, Any]], None, None]:
    """Yield each run with its outcome. The runs on one log go to one worker as a batch."""
    batches: dict[Scenario, list[Run]] = {}
    for run in runs:
        batches.setdefault(run.scenario, []).append(run)
    if scheduler is None and workers == 1:
        yield from ((run, task(run)) for batch in batches.values() for run in batch)
        testbed_of.cache_clear()
    elif batches:
        with closing(Processes(workers) if scheduler is None else Cluster(scheduler)) as pool:
            yield from dispatch(task, batches.values(), pool)
