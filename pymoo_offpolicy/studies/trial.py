"""One run: a log, a method's search on it, and the scores of what it found."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import torch
from pymoo.optimize import minimize
from threadpoolctl import threadpool_limits

from pymoo_offpolicy._util import registry
from pymoo_offpolicy.problem import OffPolicyProblem
from pymoo_offpolicy.problem.problem import N_RANDOM_POLICIES
from pymoo_offpolicy.problem.truth import TrueValues, volume_of
from pymoo_offpolicy.simulation import simulate_logs
from pymoo_offpolicy.studies.design import Run, Scenario


class Testbed:
    """A scenario's log and its truth, with the divisors that all methods share."""

    def __init__(self, scenario: Scenario) -> None:
        factory = registry.load("problems", scenario.problem)
        self.logs = logs = simulate_logs(
            factory(n_var=scenario.n_var, n_obj=scenario.m),
            scenario.n,
            epsilon=scenario.epsilon,
            split=scenario.split,
            logger=scenario.logger,
            seed=scenario.log_seed,
        )
        assert logs.truth is not None
        assert logs.distribution is not None
        self.origin = np.zeros(scenario.m)
        self.truth = TrueValues(logs.truth, logs.truth.fresh_contexts())
        means = logs.truth.mean_rewards(logs.contexts)
        value = np.einsum("na,nam->m", logs.distribution, means) / scenario.n
        self.logging_volume = volume_of(value[None], self.origin)
        self._best: dict[int, float] = {}

    def problem(self, estimator: str, policy: str, seed: int = 0) -> OffPolicyProblem:
        """A problem without its benchmark, which is for scoring only."""
        return OffPolicyProblem(
            logs=self.logs, estimator=estimator, policy=policy, ref_point=self.origin, seed=seed
        )

    def best_volume(self, K: int) -> float:
        if K not in self._best:
            self._best[K] = self.truth.best_hypervolume(self.origin, K)
        return self._best[K]

    @cached_property
    def random_volume(self) -> float:
        """The paper's divisor, from its own policy class whatever the method's."""
        bilinear = self.problem("ips", "bilinear").valuation.policy_class
        X = bilinear.random(N_RANDOM_POLICIES, np.random.default_rng(0))
        return volume_of(self.truth.of(bilinear, X), self.origin)


# A worker gets all the runs of a scenario in a row.
testbed_of = lru_cache(maxsize=1)(Testbed)


def measure(run: Run, *, generations: int, paper_divisor: bool) -> dict[str, Any]:
    """The run's scores or, if it fails, its `error`."""
    try:
        # Imports come first: they are not timed, and may bring thread pools of their own.
        registry.load("estimators", run.method.estimator)
        registry.load("policies", run.method.policy)
        algorithm = registry.load("algorithms", run.method.algorithm)(K=run.K)
        with _one_thread():
            return _measure(run, algorithm, generations * run.K, paper_divisor)
    except (Exception, SystemExit) as error:
        return {"error": f"{type(error).__name__}: {error}"}


def _measure(run: Run, algorithm: Any, budget: int, paper_divisor: bool) -> dict[str, Any]:
    testbed, seed = testbed_of(run.scenario), run.scenario.log_seed + 1
    start = time.perf_counter()
    problem = testbed.problem(run.method.estimator, run.method.policy, seed)
    result = minimize(problem, algorithm, ("n_eval", budget), seed=seed)
    seconds = time.perf_counter() - start

    X = np.array(result.X, dtype=float, ndmin=2)
    if len(X) > run.K:
        raise ValueError(f"the algorithm returned {len(X)} policies, more than K={run.K}")
    if not np.isfinite(X).all():
        raise ValueError("the algorithm returned no policy, or one that is not finite")
    values = testbed.truth.of(problem.valuation.policy_class, X)
    volume, best = volume_of(values, testbed.origin), testbed.best_volume(run.K)
    scores = {
        "share": volume / best,
        "logging_share": testbed.logging_volume / best,
        "hypervolume": volume,
        "policies": len(X),
        "optimistic": float((-np.reshape(result.F, values.shape) > values).mean()),
        "evaluations": int(result.algorithm.evaluator.n_eval),
        "seconds": round(seconds, 4),
    }
    if paper_divisor:
        scores["paper_share"] = volume / testbed.random_volume
    return scores


@contextmanager
def _one_thread() -> Iterator[None]:
    """Sums are rounded alike wherever a run takes place, and workers do not compete for cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        torch.set_num_threads(threads)
