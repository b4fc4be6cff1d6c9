"""A pymoo problem recast as a contextual bandit."""

import copy
from functools import cached_property

import numpy as np
from pymoo.core.problem import Problem

SPLITS = ("interleaved", "shifted", "paper")
N_FRESH_CONTEXTS = 4096
POINTS_AT_ONCE = 2**16


class BenchmarkBandit:
    """Some of a problem's variables are the context, and the rest take one of A values.

    The reward is (hi − f) / (hi − lo), clipped to [0, 1], where lo and hi are each objective's
    range over the actions and a fixed sample of contexts. All variables are scaled to [0, 1].
    """

    def __init__(
        self, benchmark: Problem, n_actions: int, split: str, rng: np.random.Generator
    ) -> None:
        _check(benchmark)
        variables = np.arange(benchmark.n_var)
        if split not in SPLITS:
            raise ValueError(f"split must be one of {list(SPLITS)}, not {split!r}")
        self.benchmark, self.split = copy.deepcopy(benchmark), split
        self.is_action = (
            variables >= len(variables) // 2 if split == "paper" else variables % 2 == 0
        )
        self.action_features = rng.random((n_actions, self.is_action.sum()))
        self._fresh = rng.random((N_FRESH_CONTEXTS, (~self.is_action).sum()))

    def fresh_contexts(self) -> np.ndarray:
        """A fixed sample of contexts, independent of the logged ones."""
        return self._fresh

    def mean_rewards(self, contexts: np.ndarray) -> np.ndarray:
        """rows×A×m."""
        lo, hi = self._range
        return ((hi - self._objectives(contexts)) / np.where(hi > lo, hi - lo, 1)).clip(0, 1)

    def matches(self, benchmark: Problem) -> bool:
        """Whether `benchmark` is the same function as the one behind these rewards."""
        if not isinstance(benchmark, Problem):
            return False
        _check(benchmark)
        own = self.benchmark
        if (benchmark.n_var, benchmark.n_obj) != (own.n_var, own.n_obj):
            return False
        probes = np.random.default_rng(0).random((16, own.n_var))
        return np.allclose(_evaluate(benchmark, probes), _evaluate(own, probes), rtol=1e-9, atol=0)

    @cached_property
    def _range(self) -> tuple[np.ndarray, np.ndarray]:
        objectives = self._objectives(self._fresh)
        return objectives.min((0, 1)), objectives.max((0, 1))

    def _objectives(self, contexts: np.ndarray) -> np.ndarray:
        A, d = len(self.action_features), self.benchmark.n_var
        step = max(1, POINTS_AT_ONCE // A)
        parts = []
        for part in np.split(contexts, range(step, len(contexts), step)):
            points = np.empty((len(part), A, d))
            points[..., ~self.is_action] = part[:, None]
            points[..., self.is_action] = self._action_variables(part)
            parts.append(_evaluate(self.benchmark, points.reshape(-1, d)).reshape(len(part), A, -1))
        return np.concatenate(parts)

    def _action_variables(self, contexts: np.ndarray) -> np.ndarray:
        """The q variables that the action sets: A×q, or rows×A×q where the context shifts them."""
        if self.split != "shifted":
            return self.action_features
        shifts = contexts[:, np.arange(self.action_features.shape[1]) % contexts.shape[1]]
        return 1 - np.abs(1 - (self.action_features + shifts[:, None]))


def _evaluate(benchmark: Problem, unit_points: np.ndarray) -> np.ndarray:
    X = benchmark.xl + unit_points * (benchmark.xu - benchmark.xl)
    F = benchmark.evaluate(X, return_values_of=["F"])
    if not np.isfinite(F).all():
        raise ValueError(f"benchmark {benchmark.name()} is not finite everywhere within its bounds")
    return F


def _check(benchmark: Problem) -> None:
    if not isinstance(benchmark, Problem):
        raise ValueError(
            f"benchmark must be a pymoo Problem, such as DTLZ2(), or an OutcomeTable, "
            f"not {benchmark!r}"
        )
    name = f"benchmark {benchmark.name()}"
    if benchmark.has_constraints():
        raise ValueError(f"{name} is constrained; only unconstrained problems can be simulated")
    # ZDT5 takes bits, though pymoo declares its variables as floats.
    continuous = benchmark.vtype is None or np.issubdtype(benchmark.vtype, np.floating)
    if not continuous or hasattr(benchmark, "vars") or benchmark.name() == "ZDT5":
        raise ValueError(f"{name} has discrete variables; only continuous ones can be simulated")
    if benchmark.n_var < 2:
        raise ValueError(f"{name} needs at least 2 variables: a context and an action")
    if not benchmark.has_bounds() or not np.isfinite(benchmark.bounds()).all():
        raise ValueError(f"{name} needs finite bounds")
