"""One run: a method's search on a log, and the scores of the policies that it finds."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from pymoo.algorithms.base.genetic import GeneticAlgorithm
from pymoo.core.algorithm import Algorithm
from pymoo.core.population import Population
from pymoo.optimize import minimize
from threadpoolctl import threadpool_limits

from pymoo_offpolicy.indicators.selection import VolumeScore, greedy_subset
from pymoo_offpolicy.studies.components import build
from pymoo_offpolicy.studies.design import Run, checkpoints
from pymoo_offpolicy.studies.testbed import testbed_of


class Monitor:
    """A pymoo callback that records a search's progress, and holds it to its budget.

    Args:
        checkpoints: Numbers of evaluations, of which the last is the budget.

    Attributes:
        states: For each earlier checkpoint, the last generation that had not passed it: the
            evaluations used, the optimum and the population.
    """

    def __init__(self, checkpoints: list[int]) -> None:
        *self.checkpoints, self.budget = checkpoints
        self.states: dict[int, tuple[int, Population, Population]] = {}

    def __call__(self, algorithm: Algorithm) -> None:
        used = int(algorithm.evaluator.n_eval)
        if later := [checkpoint for checkpoint in self.checkpoints if checkpoint >= used]:
            # MOEA/D replaces the members of its population in place.
            self.states[later[0]] = used, algorithm.opt, algorithm.pop.copy()
        self.limit(algorithm, used)

    def limit(self, algorithm: Algorithm, used: int = 0) -> None:
        """Shrink a genetic algorithm's population and offspring to what the budget allows."""
        if isinstance(algorithm, GeneticAlgorithm) and algorithm.pop_size and used < self.budget:
            algorithm.pop_size = min(algorithm.pop_size, self.budget)
            algorithm.n_offsprings = min(algorithm.n_offsprings, self.budget - used)


def measure_run(run: Run, **options: Any) -> dict[str, Any]:
    """Make a run under a study's `options`, and return its row: the scores, or else an `error`."""
    try:
        # Plugins are imported first, because an import may start thread pools of its own.
        build("estimators", run.method.estimator)
        build("policies", run.method.policy)
        algorithm = build("algorithms", run.method.algorithm, K=run.K)
        with _one_thread():
            return _measure(run, algorithm, **options)
    except (Exception, SystemExit) as error:
        return {"error": f"{type(error).__name__}: {error}"}


def _measure(
    run: Run, algorithm: Algorithm, *, generations: int, all_policies: bool, paper_divisor: bool
) -> dict[str, Any]:
    testbed = testbed_of(run.scenario, run.source)
    problem, seconds = testbed.problem(run.method)
    monitor, start = Monitor(checkpoints(run.K, generations)), time.perf_counter()
    monitor.limit(algorithm)
    termination = "n_eval", monitor.budget
    result = minimize(problem, algorithm, termination, seed=testbed.seed, callback=monitor)
    seconds += time.perf_counter() - start

    used = int(result.algorithm.evaluator.n_eval)
    # If no member is feasible, `result.opt` is None, but the algorithm keeps the least infeasible.
    states = [*monitor.states.values(), (used, result.algorithm.opt, result.pop)]
    sets = [_policy_set(opt, pop if all_policies else opt, run.K) for _, opt, pop in states]
    gains = testbed.true_gains(problem, np.vstack([X for X, _ in sets]))
    *on_the_way, final = np.split(gains, np.cumsum([len(X) for X, _ in sets])[:-1])
    score = partial(testbed.score, K=run.K, paper_divisor=paper_divisor)
    X, F = sets[-1]
    return score(final) | {
        "policies": len(X),
        "optimistic": float((final[:, : problem.n_obj] < -F).mean()),
        "evaluations": used,
        "seconds": round(seconds, 4),
        "X": X.tolist(),
        "F": F.tolist(),
        "curve": [
            {"evaluations": evaluations} | score(each)
            for (evaluations, _, _), each in zip(states[:-1], on_the_way, strict=True)
        ],
        "references": testbed.references(run.K, paper_divisor),
        "front": testbed.front.tolist(),
    }


def _policy_set(
    optimum: Population | None, population: Population, K: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return X and F of the at most K distinct policies that are scored.

    They are the optimum, followed by the population's feasible members in their own order. If the
    optimum alone has more than K members, K are selected greedily by estimated hypervolume.
    """
    if optimum is None or not np.isfinite(optimum.get("X")).all():
        raise ValueError("the algorithm returned no policy, or one that is not finite")
    members = Population.merge(optimum, population[population.get("feas")])
    X, F = members.get("X").astype(float), members.get("F")
    distinct = np.sort(np.unique(X, axis=0, return_index=True)[1])
    if len(optimum) > K:
        volume = VolumeScore(np.zeros(F.shape[1]))
        distinct = distinct[greedy_subset(torch.tensor(-F[distinct]), K, volume)]
    return X[distinct[:K]], F[distinct[:K]]


@contextmanager
def _one_thread() -> Iterator[None]:
    """Use one thread, so that rounding is the same in every worker and workers do not compete."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        torch.set_num_threads(threads)
