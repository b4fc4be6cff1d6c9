"""A pymoo problem recast as a contextual bandit."""

import copy
from functools import cached_property

import numpy as np
from pymoo.core.problem import Problem

from pymoo_offpolicy.simulation.simulator import OfRewards, Simulator
from pymoo_offpolicy.simulation.variables import UnitVariables

SPLITS = ("interleaved", "shifted", "paper")
VIOLATION = "violation"
"""The outcome that is 1 where a decision breaks a constraint of the benchmark, and else 0."""
N_FRESH_CONTEXTS = 4096
# The benchmark is evaluated on at most this many points in one call, which bounds its memory.
POINTS_AT_ONCE = 2**16


class BenchmarkBandit(Simulator):
    """Some of a problem's variables are the context, and the others take one of A values.

    The mean reward is (hi − f) / (hi − lo), clipped to [0, 1], where lo and hi are each objective's
    range over the actions and a fixed sample of contexts. A constrained problem has one more
    outcome, `VIOLATION`, which has no noise and is minimised. All variables are scaled to [0, 1].

    Attributes:
        names, signs: m each. The outcomes, and 1 for a maximised one or −1 for a minimised one.
        action_features: A×q. The values of the q variables that the action sets.
    """

    def __init__(
        self, benchmark: Problem, n_actions: int, split: str, sigma: float, rng: np.random.Generator
    ) -> None:
        if not isinstance(benchmark, Problem):
            raise ValueError(
                f"benchmark must be a pymoo Problem, such as DTLZ2(), or an OutcomeTable, "
                f"not {benchmark!r}"
            )
        if (d := benchmark.n_var) < 2:
            raise ValueError(
                f"benchmark {benchmark.name()} needs at least 2 variables: a context and an action"
            )
        if split not in SPLITS:
            raise ValueError(f"split must be one of {list(SPLITS)}, not {split!r}")
        self.benchmark, self.split = copy.deepcopy(benchmark), split
        self.names = [f"y{j + 1}" for j in range(benchmark.n_obj)]
        self.names += [VIOLATION] * benchmark.has_constraints()
        is_reward = np.arange(len(self.names)) < benchmark.n_obj
        self.signs, self.noise = np.where(is_reward, 1, -1), sigma * is_reward
        self.variables = UnitVariables(benchmark)
        self.is_action = np.arange(d) >= d // 2 if split == "paper" else np.arange(d) % 2 == 0
        self.action_features = self.variables.draw(n_actions, self.is_action, rng)
        self._fresh = self.draw_contexts(N_FRESH_CONTEXTS, rng)

    def draw_contexts(self, n: int, rng: np.random.Generator) -> np.ndarray:
        """Draw n×d contexts, each variable uniformly from its own values."""
        return self.variables.draw(n, ~self.is_action, rng)

    def fresh_contexts(self) -> np.ndarray:
        """Give a fixed sample of contexts that is independent of the logged ones."""
        return self._fresh

    def mean_rewards(self, contexts: np.ndarray) -> np.ndarray:
        """Give the rows×A×m mean outcomes of every action in rows×d contexts."""
        (lo, hi), outcomes = self._range, self._outcomes(contexts)
        rewards = ((hi - outcomes) / np.where(hi > lo, hi - lo, 1)).clip(0, 1)
        return np.where(self.signs > 0, rewards, outcomes)

    def expected(self, function: OfRewards, contexts: np.ndarray) -> np.ndarray:
        return self._over_noise(function, self.mean_rewards(contexts))

    def matches(self, benchmark: object) -> bool:
        """Tell whether `benchmark` agrees with the simulated one on some random points."""
        if not isinstance(benchmark, Problem) or _shape(benchmark) != _shape(self.benchmark):
            return False
        probes = np.random.default_rng(0).random((16, benchmark.n_var))
        given, own = (np.hstack(_evaluate(each, probes)) for each in (benchmark, self.benchmark))
        return np.allclose(given, own, rtol=1e-9, atol=0, equal_nan=True)

    @cached_property
    def _range(self) -> tuple[np.ndarray, np.ndarray]:
        outcomes = self._outcomes(self._fresh)
        return outcomes.min((0, 1)), outcomes.max((0, 1))

    def _outcomes(self, contexts: np.ndarray) -> np.ndarray:
        """Give the benchmark's own objectives, and then any violation: rows×A×m."""
        A, d = len(self.action_features), self.benchmark.n_var
        step, parts = max(1, POINTS_AT_ONCE // A), []
        for part in np.split(contexts, range(step, len(contexts), step)):
            points = np.empty((len(part), A, d))
            points[..., ~self.is_action] = part[:, None]
            points[..., self.is_action] = self._action_variables(part)
            F, G, H = _evaluate(self.benchmark, points.reshape(-1, d))
            # An equality has pymoo's default tolerance, and a constraint that is NaN is broken.
            feasible = (G <= 0).all(1) & (abs(H) <= 1e-4).all(1)
            parts.append(np.c_[F, ~feasible][:, : len(self.names)].reshape(len(part), A, -1))
        return np.concatenate(parts)

    def _action_variables(self, contexts: np.ndarray) -> np.ndarray:
        """Give the q variables that the action sets: A×q, or rows×A×q if contexts shift them."""
        if self.split != "shifted":
            return self.action_features
        shifts = contexts[:, np.arange(self.action_features.shape[1]) % contexts.shape[1]]
        return 1 - np.abs(1 - (self.action_features + shifts[:, None]))


def _evaluate(benchmark: Problem, unit_points: np.ndarray) -> list[np.ndarray]:
    """Give pymoo's F, G and H, each with a row for each point of the unit cube."""
    X = UnitVariables(benchmark).decoded(unit_points)
    F, G, H = benchmark.evaluate(X, return_values_of=["F", "G", "H"])
    if not np.isfinite(F).all():
        raise ValueError(f"benchmark {benchmark.name()} is not finite everywhere within its bounds")
    return [F, G, H]


def _shape(problem: Problem) -> tuple[int, ...]:
    return problem.n_var, problem.n_obj, problem.n_ieq_constr, problem.n_eq_constr
