"""Baselines that ignore the context. Both need a problem with `policy="mixture"`."""

from itertools import combinations
from typing import Any

import numpy as np
from torch import Tensor

from pymoo_offpolicy.algorithms.finite import FiniteChoice
from pymoo_offpolicy.algorithms.pool import Pool, best_subset, onto_limits
from pymoo_offpolicy.policies.mixture import ActionMixture
from pymoo_offpolicy.policies.recoded import WithCategoryScores
from pymoo_offpolicy.problem import OffPolicyProblem

# Each pair of the best N_MIXED actions is mixed in multiples of 1 / MIXTURE_STEPS. That gives at
# most 315 mixtures, so a study's default budget covers them from K=2.
N_MIXED, MIXTURE_STEPS = 10, 8


class ContextFreeChoice(FiniteChoice):
    """The base of algorithms whose candidates are distributions over the actions.

    Attributes:
        constants: From setup on, a row of A probabilities for each allowed action taken alone.
    """

    def _setup(self, problem: OffPolicyProblem, **options: Any) -> None:
        super()._setup(problem)
        policy_class = self.valuation.policy_class
        if isinstance(policy_class, WithCategoryScores):
            policy_class = policy_class.own
        if not isinstance(policy_class, ActionMixture):
            raise ValueError(
                f"{type(self).__name__} returns context-free policies, so it needs a problem with "
                f"policy='mixture', not {type(policy_class).__name__}"
            )
        self.mixtures = policy_class
        self.constants = np.eye(policy_class.n_var)[self.valuation.sample.allowed]


class BestMixtures(ContextFreeChoice):
    """The K constant actions, or mixtures of two, with the largest estimated hypervolume.

    It estimates the value of always taking each action, mixes each pair of the best ten actions in
    steps of one eighth, and selects K of these candidates greedily, followed by exchanges.
    """

    sweeps = 4

    def candidates(self) -> np.ndarray:
        return self.mixtures.parameters(self.constants)

    def completed(self, pool: Pool) -> Pool:
        best = self.constants[best_subset(pool.gains, N_MIXED, self.score)]
        shares = np.arange(1, MIXTURE_STEPS)[:, None] / MIXTURE_STEPS
        mixed = [shares * one + (1 - shares) * other for one, other in combinations(best, 2)]
        if mixed:
            pool += self.pool(self.mixtures.parameters(np.vstack(mixed)))
        return onto_limits(self.problem, pool, self.K, self.pool)


class MostLoggedActions(ContextFreeChoice):
    """One constant policy for each of the K actions that the log holds most often.

    The choice does not use the rewards, so it shows how much the logging policy alone reveals.
    """

    def candidates(self) -> np.ndarray:
        sample = self.valuation.sample
        counts = np.bincount(sample.actions, sample.weights, sample.n_actions)[sample.allowed]
        # An action that was never logged is taken only if no allowed action was.
        n_policies = min(self.K, np.count_nonzero(counts) or 1)
        most_logged = np.argsort(-counts, kind="stable")[:n_policies]
        return self.mixtures.parameters(self.constants[most_logged])

    def choose(self, gains: Tensor) -> np.ndarray:
        return np.arange(len(gains))
