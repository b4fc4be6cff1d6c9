"""Algorithms that choose from a finite set of policies, in one generation."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pymoo.core.population import Population
from pymoo.termination.max_gen import MaximumGenerationTermination
from torch import Tensor

from pymoo_offpolicy._util.arguments import whole
from pymoo_offpolicy.algorithms.base import PolicySetAlgorithm, feasible_members
from pymoo_offpolicy.algorithms.pool import Pool, best_subset, onto_limits
from pymoo_offpolicy.algorithms.scores import BoxedVolume
from pymoo_offpolicy.problem import OffPolicyProblem
from pymoo_offpolicy.stats.simplex import weight_lattice


class FiniteChoice(PolicySetAlgorithm, ABC):
    """Evaluates each of its `candidates` once, keeps at most K, and stops.

    It stops after that one generation whatever termination it is given.
    """

    sweeps = 0

    @abstractmethod
    def candidates(self) -> np.ndarray:
        """Give the N×n_var rows of X to choose from."""

    def choose(self, gains: Tensor) -> np.ndarray:
        """Give the indices of the candidates to keep, from their N×m gains."""
        return best_subset(gains, self.K, self.score, sweeps=self.sweeps)

    def completed(self, pool: Pool) -> Pool:
        """Return the evaluated candidates, with any further ones that are derived from them."""
        return pool

    def _setup(self, problem: OffPolicyProblem, **options: Any) -> None:
        super()._setup(problem)
        self.termination = MaximumGenerationTermination(1)

    def _initialize_infill(self) -> Population:
        pool = self.pool(self.candidates())
        finite = pool.gains.isfinite().all(1).numpy()
        if not finite.all():
            raise ValueError(f"the estimate for candidate {finite.argmin()} is not finite")
        pool = self.completed(pool)
        # Equal candidates can differ in the rounding of their estimates.
        pool = pool[np.sort(np.unique(pool.X, axis=0, return_index=True)[1])]
        return self.population(pool[self.choose(pool.gains)])

    def _set_optimum(self) -> None:
        self.opt = feasible_members(self.pop)


class RandomPolicies(FiniteChoice):
    """The paper's Random: K policies from the unit ball.

    The result holds all K, even those that look dominated, so it does not depend on the rewards.
    """

    def candidates(self) -> np.ndarray:
        return self.valuation.policy_class.random(self.K, self.random_state)

    def choose(self, gains: Tensor) -> np.ndarray:
        return np.arange(len(gains))


class GreedyHVI(FiniteChoice):
    """Adds, K times, the candidate that raises the hypervolume most (the paper's section 5.1).

    The result is in the order of choice, and has at least 1 − 1/e of the estimated hypervolume of
    the best K candidates.

    Args:
        X: N×n_var candidates.
        n_candidates: Without X, this many are drawn from the unit ball.
    """

    scoring = BoxedVolume

    def __init__(
        self, K: int = 10, X: ArrayLike | None = None, *, n_candidates: int = 1000, **options: Any
    ) -> None:
        self.X, self.n_candidates = X, n_candidates
        super().__init__(K, **options)

    def _check(self) -> None:
        super()._check()
        self.n_candidates = whole("n_candidates", self.n_candidates)

    def candidates(self) -> np.ndarray:
        if self.X is None:
            return self.valuation.policy_class.random(self.n_candidates, self.random_state)
        X = self.problem.checked(self.X)
        if len(X) == 0:
            raise ValueError("X must have at least one row")
        return X


class WeightedSumSweep(FiniteChoice):
    """The policies for evenly spaced weighted sums of the objectives, and the best K of them.

    The choice is greedy by estimated hypervolume, and is then improved by exchanges.

    Args:
        n_weights: The number of weight vectors. With more than two objectives, the finest simplex
            lattice of at most that size is used.
    """

    sweeps = 4

    def __init__(self, K: int = 10, *, n_weights: int = 101, **options: Any) -> None:
        self.n_weights = n_weights
        super().__init__(K, **options)

    def _check(self) -> None:
        super()._check()
        self.n_weights = whole("n_weights", self.n_weights, at_least=2)

    def candidates(self) -> np.ndarray:
        policy_class, m = self.valuation.policy_class, len(self.valuation.sample.signs)
        X = policy_class.scalarised(weight_lattice(m, self.n_weights))
        if X is None:
            raise ValueError(
                f"WeightedSumSweep needs a policy class with a `scalarised` method, such as the "
                f"default policy='forecast', and {type(policy_class).__name__} has none"
            )
        return X

    def completed(self, pool: Pool) -> Pool:
        return onto_limits(self.problem, pool, self.K, self.pool)
