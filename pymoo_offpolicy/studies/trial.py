"""One run: simulate a log, let a method search it, and score the result against the truth."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
import torch
from pymoo.core.algorithm import Algorithm
from pymoo.core.population import Population
from pymoo.optimize import minimize
from threadpoolctl import threadpool_limits

from pymoo_offpolicy.indicators.selection import VolumeScore, greedy_subset
from pymoo_offpolicy.problem import OffPolicyProblem
from pymoo_offpolicy.problem.scoring import N_RANDOM_POLICIES
from pymoo_offpolicy.problem.truth import volume_of
from pymoo_offpolicy.simulation import simulate_logs
from pymoo_offpolicy.studies.benchmarks import BenchmarkObject, benchmark_of
from pymoo_offpolicy.studies.components import build
from pymoo_offpolicy.studies.design import Run, Scenario, checkpoints
from pymoo_offpolicy.studies.methods import Method
from pymoo_offpolicy.studies.statistics import CONTEXT_FREE, LOGGING

# At most this many points of the true front are stored with a log, for indicators such as IGD+.
FRONT_POINTS = 500


class Testbed:
    """A scenario's log, its true front and its fitted problems, shared by all runs on that log."""

    def __init__(self, scenario: Scenario, source: str | BenchmarkObject) -> None:
        self.benchmark = benchmark_of(source, scenario.m, scenario.n_var)
        self.logs = simulate_logs(
            self.benchmark,
            scenario.n,
            n_actions=scenario.n_actions,
            epsilon=scenario.epsilon,
            sigma=scenario.sigma,
            split=scenario.split,
            logger=scenario.logger,
            seed=scenario.log_seed,
        )
        self.seed, self.origin = scenario.log_seed + 1, np.zeros(scenario.m)
        self.scoring = OffPolicyProblem(
            self.benchmark, self.logs, estimator="ips", policy="bilinear"
        )
        self.truth = self.scoring.truth()
        self._problems: dict[tuple[str, str], tuple[OffPolicyProblem, float]] = {}
        self._best: dict[int, tuple[float, np.ndarray]] = {}

    def problem(self, method: Method) -> tuple[OffPolicyProblem, float]:
        """Return the problem that a method searches, and the seconds that fitting it took.

        Methods that name the same estimator and policy class share one fitted problem.
        """
        if not isinstance(method.estimator, str) or not isinstance(method.policy, str):
            return self._fit(method)
        if (key := (method.estimator, method.policy)) not in self._problems:
            self._problems[key] = self._fit(method)
        return self._problems[key]

    def _fit(self, method: Method) -> tuple[OffPolicyProblem, float]:
        estimator, policy = build("estimators", method.estimator), build("policies", method.policy)
        start = time.perf_counter()
        # The benchmark is left out, so that the search cannot ask the problem for true values.
        problem = OffPolicyProblem(
            logs=self.logs,
            estimator=estimator,
            policy=policy,
            ref_point=self.origin,
            seed=self.seed,
        )
        return problem, time.perf_counter() - start

    def score(self, values: np.ndarray, K: int, paper_divisor: bool) -> dict[str, Any]:
        """Return the hypervolume and its shares for policies with these k×m true values."""
        volume = volume_of(values, self.origin)
        scores = {"share": volume / self.best(K)[0], "hypervolume": volume}
        if paper_divisor:
            scores["paper_share"] = volume / self.random_volume
        return scores | {"true_values": values.tolist()}

    def best(self, K: int) -> tuple[float, np.ndarray]:
        """Return the best K policies' hypervolume, and the best K context-free policies' values."""
        if K not in self._best:
            context_free = self.truth.context_free.best_points(self.origin, K)
            self._best[K] = self.truth.best_hypervolume(self.origin, K), context_free
        return self._best[K]

    @cached_property
    def front(self) -> np.ndarray:
        """At most `FRONT_POINTS` × m points of the true front, evenly spaced in sorted order."""
        points = np.unique(self.truth.front.round(6), axis=0)
        return points[np.linspace(0, len(points) - 1, min(len(points), FRONT_POINTS), dtype=int)]

    @cached_property
    def logging_values(self) -> np.ndarray:
        """1×m true values of the logging policy, on the logged contexts."""
        means = self.scoring.truth("logged").means
        assert self.logs.distribution is not None
        return np.einsum("na,nam->m", self.logs.distribution, means)[None] / len(means)

    @cached_property
    def random_volume(self) -> float:
        """The paper's divisor: the hypervolume of random bilinear policies, for every method."""
        bilinear = self.scoring.valuation.policy_class
        X = bilinear.random(N_RANDOM_POLICIES, np.random.default_rng(0))
        return volume_of(self.truth.of(bilinear, X), self.origin)


# A worker receives all runs of one log consecutively, so one cached testbed is enough.
testbed_of = lru_cache(maxsize=1)(Testbed)


class History:
    """A pymoo callback that keeps the last generation before each of the `checkpoints`.

    Attributes:
        states: For each checkpoint, the evaluations used, the optimum and the population.
    """

    def __init__(self, checkpoints: list[int]) -> None:
        self.checkpoints = checkpoints
        self.states: dict[int, tuple[int, Population, Population]] = {}

    def __call__(self, algorithm: Algorithm) -> None:
        used = int(algorithm.evaluator.n_eval)
        if later := [checkpoint for checkpoint in self.checkpoints if checkpoint >= used]:
            # MOEA/D replaces the members of its population in place.
            self.states[later[0]] = used, algorithm.opt, algorithm.pop.copy()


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
    *earlier, budget = checkpoints(run.K, generations)
    history, start = History(earlier), time.perf_counter()
    result = minimize(problem, algorithm, ("n_eval", budget), seed=testbed.seed, callback=history)
    seconds += time.perf_counter() - start

    used = int(result.algorithm.evaluator.n_eval)
    states = [*history.states.values(), (used, result.opt, result.pop)]
    sets = [_policy_set(opt, pop if all_policies else opt, run.K) for _, opt, pop in states]
    # One call computes the policy class's features of the fresh contexts only once.
    values = testbed.truth.of(problem.valuation.policy_class, np.vstack([X for X, _ in sets]))
    *on_the_way, final = np.split(values, np.cumsum([len(X) for X, _ in sets])[:-1])
    score = partial(testbed.score, K=run.K, paper_divisor=paper_divisor)
    X, F = sets[-1]
    return score(final) | {
        "policies": len(X),
        "optimistic": float((final < -F).mean()),
        "evaluations": used,
        "seconds": round(seconds, 4),
        "X": X.tolist(),
        "F": F.tolist(),
        "curve": [
            {"evaluations": evaluations} | score(each)
            for (evaluations, _, _), each in zip(states[:-1], on_the_way, strict=True)
        ],
        "references": {
            LOGGING: score(testbed.logging_values),
            CONTEXT_FREE: score(testbed.best(run.K)[1]),
        },
        "front": testbed.front.tolist(),
    }


def _policy_set(
    optimum: Population | None, population: Population, K: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return X and F of the at most K distinct policies that are scored.

    They are the optimum, followed by the population in its own order. If the optimum alone has
    more than K members, K are selected greedily by their estimated hypervolume.
    """
    if optimum is None or not np.isfinite(optimum.get("X")).all():
        raise ValueError("the algorithm returned no policy, or one that is not finite")
    X, F = (np.vstack([optimum.get(name), population.get(name)]).astype(float) for name in "XF")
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
