"""The logging process of Alizadeh et al. (2024), section 6.2."""

import moocore
import numpy as np
from pymoo.core.problem import Problem

from pymoo_offpolicy._util.arguments import number, strict_keywords, whole
from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.simulation.bandit import POINTS_AT_ONCE, BenchmarkBandit

MAX_PROPENSITIES = 2**28


@strict_keywords
def simulate_logs(
    benchmark: Problem,
    n: int,
    *,
    n_actions: int = 20,
    epsilon: float = 0.1,
    sigma: float = 1.0,
    split: str = "interleaved",
    logger: str = "pareto",
    seed: int | None = None,
) -> Logs:
    """Log n decisions on an unconstrained continuous pymoo problem, with all its propensities.

    Args:
        n_actions: The number of actions, drawn uniformly. A seed gives the same ones for any n.
        epsilon: The share of decisions that are uniformly random (ε in equation 12).
        sigma: The standard deviation of the Gaussian noise on rewards in [0, 1].
        split: "interleaved" makes variables 0, 2, 4, … the action. "paper" makes the second half
            the action, which leaves ZDT and DTLZ problems without a trade-off.
        logger: Otherwise, "pareto" picks among the actions that no other strictly dominates in
            this context, and "misleading" among those that dominate no other.
    """
    n, n_actions = whole("n", n), whole("n_actions", n_actions, at_least=2)
    epsilon, sigma = number("epsilon", epsilon, at_most=1), number("sigma", sigma)
    if logger not in ("pareto", "misleading"):
        raise ValueError(f"logger must be 'pareto' or 'misleading', not {logger!r}")
    if n * n_actions > MAX_PROPENSITIES:
        raise ValueError(
            f"n × n_actions is {n * n_actions:,}, above the limit of {MAX_PROPENSITIES:,}"
        )

    rng = np.random.default_rng(seed)
    bandit = BenchmarkBandit(benchmark, n_actions, split, rng)
    contexts = rng.random((n, bandit.fresh_contexts().shape[1]))
    rewards = sigma * rng.standard_normal((n, benchmark.n_obj))
    actions, propensities = np.empty(n, dtype=int), np.empty((n, n_actions))
    step = max(1, POINTS_AT_ONCE // n_actions)
    for start in range(0, n, step):
        rows = slice(start, start + step)
        means = bandit.mean_rewards(contexts[rows])
        favoured = _undominated(means if logger == "pareto" else -means)
        share = favoured / favoured.sum(1, keepdims=True)
        propensities[rows] = epsilon / n_actions + (1 - epsilon) * share
        actions[rows] = rng.multinomial(1, propensities[rows]).argmax(1)
        rewards[rows] += means[np.arange(len(means)), actions[rows]]
    return Logs(
        contexts,
        actions,
        rewards,
        propensities,
        action_features=bandit.action_features,
        truth=bandit,
    )


def _undominated(means: np.ndarray) -> np.ndarray:
    """rows×A: whether no other action is strictly better, from rows×A×m mean rewards."""
    if means.shape[2] == 1:
        return means[..., 0] == means[..., 0].max(1, keepdims=True)
    return np.array([moocore.is_nondominated(row, keep_weakly=True) for row in -means])
