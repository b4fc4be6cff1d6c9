"""What all runs on one simulated log share: the log, its truth and its fitted problems."""

import time
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import torch

from pymoo_offpolicy.problem import OffPolicyProblem
from pymoo_offpolicy.problem.scoring import random_hypervolume
from pymoo_offpolicy.problem.truth import volume_of
from pymoo_offpolicy.simulation import simulate_logs
from pymoo_offpolicy.studies.benchmarks import BenchmarkObject, benchmark_of
from pymoo_offpolicy.studies.components import build
from pymoo_offpolicy.studies.design import CONTEXT_FREE, LOGGING, Scenario
from pymoo_offpolicy.studies.methods import Method

# At most this many points of the true front are stored with a log, for indicators such as IGD+.
FRONT_POINTS = 500


class Testbed:
    """One scenario's simulated log, on which methods are fitted and scored.

    Attributes:
        seed: The seed of every problem and search on this log.
        scoring: A problem that only supplies the truth, the limits and the paper's policy class.
    """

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
        problem = OffPolicyProblem(
            self.benchmark, self.logs, estimator=estimator, policy=policy, seed=self.seed
        )
        return problem, time.perf_counter() - start

    def true_gains(self, problem: OffPolicyProblem, X: np.ndarray) -> np.ndarray:
        """Return k×M true means for k rows of X: the objectives, then any limited outcome."""
        return self.truth.of(problem.valuation.policy_class, X, self.truth.gains)

    def score(self, gains: np.ndarray, K: int, paper_divisor: bool) -> dict[str, Any]:
        """Return the scores of policies with these k×M true gains. Only feasible ones count."""
        feasible = self.scoring.limits.miss(torch.tensor(gains)).numpy() == 0
        return self._scores(gains[:, : len(self.origin)], feasible, K, paper_divisor)

    def references(self, K: int, paper_divisor: bool) -> dict[str, dict[str, Any]]:
        """Return the scores of the logging policy and of the best K context-free policies."""
        best = self.truth.context_free.best_points(self.origin, K)
        return {
            LOGGING: self.score(self._logging_gains, K, paper_divisor),
            CONTEXT_FREE: self._scores(best, np.ones(len(best), dtype=bool), K, paper_divisor),
        }

    def _scores(
        self, values: np.ndarray, feasible: np.ndarray, K: int, paper_divisor: bool
    ) -> dict[str, Any]:
        if (best := self.truth.best_hypervolume(self.origin, K)) == 0:
            raise ValueError("no policy that meets the limits has any hypervolume on this log")
        volume = volume_of(values[feasible], self.origin)
        scores: dict[str, Any] = {"share": volume / best, "hypervolume": volume}
        if paper_divisor:
            scores["paper_share"] = volume / self._random_volume if self._random_volume else None
        return scores | {"true_values": values.tolist(), "feasible": feasible.tolist()}

    @cached_property
    def front(self) -> np.ndarray:
        """At most `FRONT_POINTS` × m points of the true front, evenly spaced in sorted order."""
        points = np.unique(self.truth.front.round(6), axis=0)
        return points[np.linspace(0, len(points) - 1, min(len(points), FRONT_POINTS), dtype=int)]

    @cached_property
    def _logging_gains(self) -> np.ndarray:
        """1×M true gains of the logging policy, on the logged contexts."""
        gains = self.scoring.truth("logged").gains
        assert self.logs.distribution is not None
        return np.tensordot(self.logs.distribution, gains)[None] / len(gains)

    @cached_property
    def _random_volume(self) -> float:
        """The paper's divisor: the hypervolume of random bilinear policies, for every method."""
        return random_hypervolume(self.scoring)


# A worker receives all runs of one log consecutively, so one cached testbed is enough.
testbed_of = lru_cache(maxsize=1)(Testbed)
