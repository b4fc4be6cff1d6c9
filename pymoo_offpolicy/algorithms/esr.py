"""K policies for a utility that is not yet known, under expected scalarised returns."""

from itertools import product

import numpy as np

from pymoo_offpolicy.algorithms.ascent import Ascent, Refinement
from pymoo_offpolicy.algorithms.gradient import GradientAscent, Parts
from pymoo_offpolicy.algorithms.pool import Pool
from pymoo_offpolicy.algorithms.scores import MeanBest
from pymoo_offpolicy.algorithms.start import Start, WarmStart
from pymoo_offpolicy.problem import Valuation
from pymoo_offpolicy.stats.simplex import WeightGraph


class UtilityStart(WarmStart):
    """Starts from the best policy for each utility, and for each group that shares a policy."""

    def candidates(self, valuation: Valuation) -> Pool:
        m = self.problem.n_obj
        pool = self._within_limits(valuation, np.eye(m))
        served_by = pool.gains[self.choose(pool), :m].argmax(0).numpy()
        groups = np.unique(served_by)[:, None] == served_by
        return pool + self._within_limits(valuation, groups / groups.sum(1, keepdims=True))

    def _within_limits(self, valuation: Valuation, weights: np.ndarray) -> Pool:
        """Evaluate the policies for N×m weights on the utilities, and bisect to each limit."""
        (N, m), M = weights.shape, len(valuation.sample.signs)
        weights = np.vstack([np.pad(weights, [(0, 0), (0, M - m)]), np.eye(M)[m:]])
        edges = np.array(list(product(range(N), range(N, len(weights)))), dtype=int)
        return self.refined(valuation, WeightGraph(weights, edges.reshape(-1, 2)), np.inf)


class PessESR(GradientAscent):
    """Gradient ascent on the mean, over a problem's `utilities`, of the best policy's value.

    The pessimism is that of the problem's estimator. The result holds only policies that are the
    best for some utility, and so may have fewer than K. For the arguments, see `GradientAscent`.
    """

    parts = Parts(UtilityStart, Refinement, MeanBest)
    plain_parts = Parts(Start, Ascent, MeanBest)
