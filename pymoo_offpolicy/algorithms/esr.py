"""K policies for a utility that is not yet known, under expected scalarised returns."""

from typing import Any

import numpy as np
import torch
from pymoo.core.population import Population
from torch import Tensor

from pymoo_offpolicy.algorithms.gradient import GradientAscent
from pymoo_offpolicy.indicators.selection import greedy_subset
from pymoo_offpolicy.problem import OffPolicyProblem, Valuation
from pymoo_offpolicy.problem.reference import gain_ranges
from pymoo_offpolicy.sample import Sample

PROBE_ROWS = 2**13
# A policy is needed only if some utility would lose more than this share of its range without it.
RESOLUTION = 0.01


class MeanBest:
    """A set's score: the mean, over utilities, of what its best policy gives each.

    Each utility counts in shares of its range among policies, so neither its units nor the noise
    of single outcomes give it weight.
    """

    def __init__(self, sample: Sample) -> None:
        self.lowest, self.range = map(torch.from_numpy, gain_ranges(sample))

    def shares(self, gains: Tensor) -> Tensor:
        """…×m expected utilities, from about 0 for the worst to 1 for the best."""
        return (gains - self.lowest) / self.range

    def __call__(self, gains: Tensor) -> Tensor:
        """From …×K×m to …"""
        return self.shares(gains).amax(-2).mean(-1)


class PessESR(GradientAscent):
    """Adam on `MeanBest`, for an `OffPolicyProblem` with `utilities`.

    The pessimism is the problem's. The result holds only policies that are the best for some
    utility, and so may have fewer than K. For the arguments, see `GradientAscent`.
    """

    def _setup(self, problem: OffPolicyProblem, **options: Any) -> None:
        if problem.utilities is None:
            raise ValueError(
                "the algorithm 'esr' needs utilities: learn with the criterion 'esr', or give "
                "OffPolicyProblem utilities=, such as returns.default_utilities(logs)"
            )
        super()._setup(problem)
        self.mean_best = MeanBest(self.valuation.sample)

    def score(self, gains: Tensor) -> Tensor:
        return self.mean_best(gains)

    def candidates(self, valuation: Valuation) -> tuple[np.ndarray, Tensor]:
        """A policy for each utility, and one for each group of utilities that must share."""

        def following(weights: np.ndarray) -> tuple[np.ndarray, Tensor]:
            X = valuation.policy_class.scalarised(weights / weights.sum(1, keepdims=True))
            assert X is not None
            self.evaluator.n_eval += len(X)
            return X, valuation.estimate(X, slice(PROBE_ROWS))

        X, gains = following(np.eye(self.problem.n_obj))
        served_by = gains[greedy_subset(gains, self.K, self.score, sweeps=2)].argmax(0).numpy()
        blends, blend_gains = following(np.unique(served_by)[:, None] == served_by)
        return np.vstack([X, blends]), torch.cat([gains, blend_gains])

    def front(self, population: Population) -> Population:
        shares = self.mean_best.shares(-torch.tensor(population.get("F"))).numpy()
        serves = shares >= shares.max(0) - RESOLUTION
        kept = np.ones(len(shares), dtype=bool)
        for k in np.argsort(shares.mean(1), kind="stable"):
            kept[k] = False
            kept[k] = not serves[kept].any(0).all()
        return population[kept]
