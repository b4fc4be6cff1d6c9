"""The logging process of Alizadeh et al. (2024), section 6.2."""

from collections.abc import Callable
from functools import partial

import moocore
import numpy as np
from pymoo.core.problem import Problem

from pymoo_offpolicy._util.arguments import number, strict_keywords, whole
from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.logs.actions import labelled
from pymoo_offpolicy.simulation.bandit import POINTS_AT_ONCE, BenchmarkBandit
from pymoo_offpolicy.simulation.table import OutcomeTable, TableBandit

N_ACTIONS, MAX_PROPENSITIES = 20, 2**28


@strict_keywords
def simulate_logs(
    benchmark: Problem | OutcomeTable,
    n: int,
    *,
    n_actions: int | None = None,
    epsilon: float = 0.1,
    sigma: float | None = None,
    split: str = "interleaved",
    logger: str = "pareto",
    seed: int | None = None,
) -> Logs:
    """Simulate n logged decisions with all their propensities, and keep the truth for scoring.

    The rewards are named y1, y2, … and are maximised. A problem with constraints has one more
    outcome, `violation`, which is 1 where a decision breaks a constraint, and is minimised.

    Args:
        benchmark: A pymoo problem with finite bounds, or an `OutcomeTable`. Binary, integer and
            choice variables are drawn from their own values.
        n_actions: For a problem, the number of actions, which are drawn uniformly; by default 20.
            A seed gives the same actions for any n.
        epsilon: The share of decisions that are uniformly random (ε in equation 12).
        sigma: The standard deviation of the Gaussian noise on rewards in [0, 1]; by default 1 for
            a problem, and 0 for a table.
        split: "interleaved" makes a problem's variables 0, 2, 4, … the action, and the others the
            context. "shifted" also adds a context variable to each of the action's, reflected at
            the bound, so that the best action depends on the context. "paper" makes the
            second half the action, which leaves ZDT and DTLZ problems without a trade-off.
        logger: How the other decisions are made. "pareto" picks among the actions whose mean
            outcomes no other action strictly dominates in the context. "misleading" picks among
            those that dominate no other.
        seed: Fixes the actions, the contexts, the decisions and the noise.
    """
    n, epsilon = whole("n", n), number("epsilon", epsilon, at_most=1)
    sigma = None if sigma is None else number("sigma", sigma)
    if logger not in ("pareto", "misleading"):
        raise ValueError(f"logger must be 'pareto' or 'misleading', not {logger!r}")
    rng = np.random.default_rng(seed)
    act = partial(_act, epsilon, 1 if logger == "pareto" else -1, rng)
    if isinstance(benchmark, OutcomeTable):
        if n_actions not in (None, A := len(benchmark.action_names)):
            raise ValueError(f"n_actions is {n_actions!r}, but the table has {A}; leave it out")
        return _from_table(benchmark, n, sigma or 0.0, act, rng)

    n_actions = whole("n_actions", N_ACTIONS if n_actions is None else n_actions, at_least=2)
    if n * n_actions > MAX_PROPENSITIES:
        raise ValueError(
            f"n × n_actions is {n * n_actions:,}, above the limit of {MAX_PROPENSITIES:,}"
        )
    bandit = BenchmarkBandit(benchmark, n_actions, split, 1.0 if sigma is None else sigma, rng)
    contexts = bandit.draw_contexts(n, rng)
    rewards = bandit.noise * rng.standard_normal((n, len(bandit.names)))
    actions, propensities = np.empty(n, dtype=int), np.empty((n, n_actions))
    step = max(1, POINTS_AT_ONCE // n_actions)
    for start in range(0, n, step):
        rows = slice(start, start + step)
        means = bandit.mean_rewards(contexts[rows])
        actions[rows], propensities[rows] = act(bandit.signs * means)
        rewards[rows] += means[np.arange(len(means)), actions[rows]]
    return Logs(
        contexts,
        actions,
        rewards,
        propensities,
        action_features=bandit.action_features,
        names=bandit.names,
        maximize=(bandit.signs > 0).tolist(),
        truth=bandit,
    )


def _from_table(
    table: OutcomeTable,
    n: int,
    sigma: float,
    act: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    rng: np.random.Generator,
) -> Logs:
    """Log n rows of a table. Each shows its own outcome, but the logger sees only the means."""
    bandit = TableBandit(table, sigma, rng)
    if len(rows := bandit.loggable[:n]) < n:
        raise ValueError(
            f"n is {n:,}, but only {len(rows):,} of the table's {len(table.rewards):,} rows can be "
            "logged; the others score the policies"
        )
    actions, propensities = act(bandit.mean_rewards(table.encoded[rows]))
    return Logs(
        table.contexts.take(rows, axis=0),
        labelled(actions, table.action_names),
        table.rewards[rows, actions] + sigma * rng.standard_normal((n, table.n_obj)),
        propensities,
        names=table.names,
        bounds=None if sigma else dict.fromkeys(table.names, (0, 1)),
        action_names=table.action_names,
        truth=bandit,
    )


def _act(
    epsilon: float, sign: int, rng: np.random.Generator, means: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Draw the logger's actions from rows×A×m mean gains, and give its rows×A probabilities."""
    favoured = _undominated(sign * means)
    share = favoured / favoured.sum(1, keepdims=True)
    propensities = epsilon / means.shape[1] + (1 - epsilon) * share
    return rng.multinomial(1, propensities).argmax(1), propensities


def _undominated(means: np.ndarray) -> np.ndarray:
    """Tell, for rows×A×m mean gains, which actions no other strictly dominates: rows×A."""
    if means.shape[2] == 1:
        return means[..., 0] == means[..., 0].max(1, keepdims=True)
    return np.array([moocore.is_nondominated(row, keep_weakly=True) for row in -means])
