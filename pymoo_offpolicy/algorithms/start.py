"""The first population of a search: random, given, or the best policies for weighted sums."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from pymoo.core.population import Population
from pymoo.core.sampling import Sampling

from pymoo_offpolicy.algorithms.ascent import COARSE_STEPS
from pymoo_offpolicy.algorithms.base import PolicySetAlgorithm
from pymoo_offpolicy.algorithms.distillation import Gradient, fine_tune, imitate
from pymoo_offpolicy.algorithms.pool import Pool, best_subset, onto_limits
from pymoo_offpolicy.algorithms.scores import RESOLUTION
from pymoo_offpolicy.indicators.selection import greedy_subset
from pymoo_offpolicy.policies.forecast import ForecastSoftmax
from pymoo_offpolicy.problem import Valuation
from pymoo_offpolicy.problem.reference import default_valuation
from pymoo_offpolicy.stats.simplex import WeightGraph, weight_lattice

# A warm start is nearly greedy, and a full step would move it far along the front. So the first
# step is this share of the usual one.
FINE_STEP = 0.2
# Edges are bisected until neighbouring values are this share of an even spacing apart, for at most
# this many rounds.
WIDEST_GAP, MAX_ROUNDS = 0.7, 16
# A class without a gradient jumps between any two weights, so it gets fewer rounds, and a local
# search fills the gaps.
DISCRETE_ROUNDS = 6
# Under limits the logits are multiplied by this. The usual softmax would lose 0.2% of the gain that
# a deterministic ranking by the forecasts has at a limit.
GREEDIER = 5.0


class InitialPolicies(NamedTuple):
    """A start: K×n_var policies, the first step size, and spare candidates for use under limits."""

    X: np.ndarray
    step: float
    pool: Pool | None = None


class Start:
    """The paper's start: K policies drawn uniformly from the unit ball."""

    def __init__(self, search: PolicySetAlgorithm) -> None:
        self.search, self.problem = search, search.problem
        self.policy_class = search.valuation.policy_class

    def __call__(self, gradient: Gradient) -> InitialPolicies:
        X = self.policy_class.random(self.search.K, self.search.random_state)
        return InitialPolicies(X, self.policy_class.step)


class WarmStart(Start):
    """The best K policies for linear scalarisations (weighted sums) of the objectives.

    A policy class without a `scalarised` method is started by distillation from the default class.
    """

    def __call__(self, gradient: Gradient) -> InitialPolicies:
        search, own = self.search, self.search.valuation
        if self.policy_class.scalarised(np.eye(len(own.sample.signs))) is None:
            return self.distilled(gradient)
        pool = onto_limits(self.problem, self.candidates(own), search.K, search.pool)
        if not self.policy_class.differentiable:
            pool = self.with_neighbours(pool)
        X = pool.X[np.resize(self.choose(pool), search.K)]
        return InitialPolicies(X, FINE_STEP * self.policy_class.step, pool)

    def distilled(self, gradient: Gradient) -> InitialPolicies:
        """Imitate the default class's warm start, and then fine-tune on the reward model."""
        search, own, rng = self.search, self.search.valuation, self.search.random_state
        if not self.policy_class.differentiable:
            name = type(self.policy_class).__name__
            raise ValueError(f"{name} has no gradient, so it needs a `scalarised` method")
        teacher = default_valuation(self.problem.forecasts)
        pool = self.candidates(teacher)
        # The policies furthest on either side of each limit are imitated too, so that bisection
        # between them can reach the limit.
        G = self.problem.limits.scaled(pool.gains)
        taught = [*np.resize(self.choose(pool), search.K), *G.argmin(0), *G.argmax(0)]
        imitations = imitate(own, teacher, pool.X[taught], rng)
        X = fine_tune(own, teacher, imitations[: search.K], gradient, rng)
        search.evaluator.n_eval += search.K * COARSE_STEPS
        kept = search.pool(np.vstack([X, imitations])) if self.problem.limits else None
        return InitialPolicies(X, self.policy_class.step, kept)

    def choose(self, pool: Pool) -> np.ndarray:
        """Give the indices of at most K policies of the pool, by greedy subset selection."""
        K, score = self.search.K, self.search.score
        if self.problem.limits or not self.policy_class.differentiable:
            return best_subset(pool.gains, K, score, sweeps=2)
        # Dominated policies are allowed here, because the ascent moves them to the front.
        return np.array(greedy_subset(pool.gains[:, : self.problem.n_obj], K, score, sweeps=2))

    def with_neighbours(self, pool: Pool) -> Pool:
        """Extend the pool by a local search, for a policy class without a gradient.

        Each round adds the neighbours of the K best policies and of the least infeasible one for
        each limit. It stops when a round adds nothing.
        """
        limits = self.problem.limits
        visited: set[int] = set()
        for _ in range(DISCRETE_ROUNDS):
            G = limits.scaled(pool.gains)
            centres = {*self.choose(pool), *np.where(G > 0, G, np.inf).argmin(0)} - visited
            visited |= centres
            near = {
                tuple(x): None
                for k in sorted(centres)
                for x in self.policy_class.neighbours(pool.X[k])
            }
            known = set(map(tuple, pool.X))
            if not (new := [x for x in near if x not in known]):
                break
            pool += self.search.pool(np.array(new))
        return pool

    def candidates(self, valuation: Valuation) -> Pool:
        """Evaluate the policies for a lattice of weights, refined where their values differ."""
        m, K = len(valuation.sample.signs), self.search.K
        graph = WeightGraph(weight_lattice(m, max(K, 3 ** (m - 1) if m < 5 else 1)))
        pool = self.refined(valuation, graph, WIDEST_GAP * (K + 1) ** (-1 / max(m - 1, 1)))
        if m < 5:
            return pool
        # Such a lattice lies on the faces of the simplex, where most objectives have no weight.
        interior = self.search.random_state.dirichlet(np.ones(m), K + 10 * m)
        return pool + self._scalarised(valuation, interior)

    def refined(self, valuation: Valuation, graph: WeightGraph, widest: float) -> Pool:
        """Evaluate the policies for the `graph`'s weights, and bisect its edges adaptively.

        Evenly spaced weights can all lead to the same two policies. So each round bisects the K
        edges whose policies' values lie furthest apart, until no gap exceeds `widest` as a share of
        the feasible values' range. An edge that crosses a limit is bisected until one end lies on
        the limit.
        """
        pool = self._scalarised(valuation, graph.weights)
        least = RESOLUTION * valuation.sample.spread
        for _ in range(MAX_ROUNDS if self.policy_class.differentiable else DISCRETE_ROUNDS):
            outcomes, G = pool.gains.numpy(), self.problem.limits.scaled(pool.gains)
            edges, feasible = graph.edges, (G <= 0).all(1)
            extent = np.maximum(np.ptp(outcomes[feasible], axis=0) if feasible.any() else 0, least)
            lengths = (np.ptp(outcomes[edges], axis=1) / extent).max(1) * feasible[edges].all(1)
            longest = np.argsort(-lengths.round(6), kind="stable")[: self.search.K]
            crossing = ((G[edges].min(1) < -RESOLUTION) & (G[edges].max(1) > 0)).any(1)
            halved = np.r_[longest[lengths[longest] > widest], np.flatnonzero(crossing)]
            if len(halved) == 0:
                break
            pool += self._scalarised(valuation, graph.split(halved))
        return pool

    def _scalarised(self, valuation: Valuation, weights: np.ndarray) -> Pool:
        """Evaluate the class's policies for N×m weights, on fewer rows if an ascent follows."""
        ranks = self.problem.limits and isinstance(self.policy_class, ForecastSoftmax)
        X = valuation.policy_class.scalarised(GREEDIER * weights if ranks else weights)
        assert X is not None
        self.search.evaluator.n_eval += len(X)
        refined = self.policy_class.differentiable and not self.problem.limits
        return Pool(X, valuation.estimate(X, valuation.steady_rows if refined else slice(None)))


class GivenStart(WarmStart):
    """The start that a user gives as pymoo's `sampling`. Any F in a population is ignored."""

    def __init__(
        self, search: PolicySetAlgorithm, sampling: Sampling | Population | ArrayLike
    ) -> None:
        super().__init__(search)
        if isinstance(sampling, Sampling):
            sampling = sampling(self.problem, search.K, random_state=search.random_state)
        try:
            X = sampling.get("X") if isinstance(sampling, Population) else sampling
            self.X = self.problem.checked(X)
        except (TypeError, ValueError) as error:
            raise ValueError(f"sampling must give rows of X: {error}") from None
        if len(self.X) == 0:
            raise ValueError("sampling must give at least one row of X")

    def __call__(self, gradient: Gradient) -> InitialPolicies:
        K, pool = self.search.K, self.search.pool(self.X)
        rows = self.choose(pool) if len(pool) > K else np.arange(len(pool))
        return InitialPolicies(pool.X[np.resize(rows, K)], self.policy_class.step, pool)
