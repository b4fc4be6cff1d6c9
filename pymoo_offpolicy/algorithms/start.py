"""Where a search starts: at random, or from the best policies for weighted sums of the gains."""

import numpy as np
import torch
from scipy.spatial.distance import pdist
from torch import Tensor

from pymoo_offpolicy.algorithms.base import PolicySetAlgorithm
from pymoo_offpolicy.algorithms.distillation import CLIMBING_STEPS, Objective, distil
from pymoo_offpolicy.indicators.selection import greedy_subset, weight_lattice
from pymoo_offpolicy.problem import Valuation
from pymoo_offpolicy.problem.reference import default_valuation

# On so many fixed minibatches, estimates are steady enough to tell policies apart.
STEADY_BATCHES = 4
# Policies that follow weights are nearly greedy, and a whole step would throw them along the front.
FINE_STEP = 0.2
# Weights are halved until outcomes are this share of an even spacing apart, or 2^-16 themselves.
WIDEST_GAP, MAX_ROUNDS = 0.7, 16


class Start:
    """The paper's start: K random policies from the unit ball."""

    def __init__(self, search: PolicySetAlgorithm) -> None:
        self.search, self.policy_class = search, search.valuation.policy_class

    def __call__(self, objective: Objective) -> tuple[np.ndarray, float]:
        """The K×n_var policies from which to climb `objective`, and the first step's size."""
        X = self.policy_class.random(self.search.K, self.search.random_state)
        return X, self.policy_class.step


class WarmStart(Start):
    """The best K of the policies for weighted sums, distilled for a class that knows none."""

    def __call__(self, objective: Objective) -> tuple[np.ndarray, float]:
        search, own = self.search, self.search.valuation
        follows = self.policy_class.scalarised(np.eye(search.problem.n_obj)) is not None
        teacher = own if follows else default_valuation(search.problem.forecasts)
        X, gains = self.candidates(teacher)
        X = X[np.resize(self.choose(gains), search.K)]
        if follows:
            return X, FINE_STEP * self.policy_class.step
        search.evaluator.n_eval += search.K * CLIMBING_STEPS
        return distil(own, teacher, X, objective, search.random_state), self.policy_class.step

    def choose(self, gains: Tensor) -> list[int]:
        return greedy_subset(gains, self.search.K, self.search.score, sweeps=2)

    def following(self, valuation: Valuation, weights: np.ndarray) -> tuple[np.ndarray, Tensor]:
        """The rows of X for N×m weights, and their gains."""
        X = valuation.policy_class.scalarised(weights)
        assert X is not None
        self.search.evaluator.n_eval += len(X)
        return X, valuation.estimate(X, slice(STEADY_BATCHES * valuation.estimator.batch_size))

    def candidates(self, valuation: Valuation) -> tuple[np.ndarray, Tensor]:
        """Rows of X to choose from and their gains, spread over the outcomes and not the weights.

        Even weights can all lead to the same two policies. So each round halves the edges between
        neighbouring weights whose outcomes lie furthest apart, until none is left far apart.
        """
        m, K = self.search.problem.n_obj, self.search.K
        weights = weight_lattice(m, max(K, 3 ** (m - 1) if m < 5 else 1))
        X, gains = self.following(valuation, weights)
        distances = pdist(weights)
        edges = np.transpose(np.triu_indices(len(weights), 1))
        edges = edges[distances < 1.01 * distances.min(initial=np.inf)]
        for _ in range(MAX_ROUNDS):
            outcomes = gains.numpy()
            extent = np.ptp(outcomes, axis=0)
            lengths = (np.ptp(outcomes[edges], axis=1) / np.where(extent, extent, 1)).max(1)
            longest = np.argsort(-lengths.round(6), kind="stable")[:K]
            longest = longest[lengths[longest] > WIDEST_GAP * (K + 1) ** (-1 / max(m - 1, 1))]
            if len(longest) == 0:
                break
            middles = weights[edges[longest]].mean(1)
            new = len(weights) + np.arange(len(middles))
            halves = [np.column_stack([ends, new]) for ends in edges[longest].T]
            edges = np.vstack([np.delete(edges, longest, axis=0), *halves])
            weights = np.vstack([weights, middles])
            added, added_gains = self.following(valuation, middles)
            X, gains = np.vstack([X, added]), torch.cat([gains, added_gains])
        return X, gains
