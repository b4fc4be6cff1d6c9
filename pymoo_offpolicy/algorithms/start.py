"""Candidates to start from, spread over the outcomes and not over the weights."""

from collections.abc import Callable

import numpy as np
import torch
from scipy.spatial.distance import pdist
from torch import Tensor

from pymoo_offpolicy.indicators.selection import weight_lattice
from pymoo_offpolicy.policies import PolicyClass

MAX_ROUNDS = 16


def spread_candidates(
    policy_class: PolicyClass, estimate: Callable[[np.ndarray], Tensor], m: int, K: int
) -> tuple[np.ndarray, Tensor]:
    """Rows of X and their gains, to choose K from, for a class that has `scalarised` policies.

    Even weights can all lead to the same two policies. So each round halves the edges between
    neighbouring weights whose outcomes lie furthest apart, until none is left far apart.
    """
    weights = weight_lattice(m, max(K, 3 ** (m - 1) if m < 5 else 1))
    X = policy_class.scalarised(weights)
    assert X is not None
    gains = estimate(X)
    distances = pdist(weights)
    edges = np.transpose(np.triu_indices(len(weights), 1))
    edges = edges[distances < 1.01 * distances.min(initial=np.inf)]
    for _ in range(MAX_ROUNDS):
        outcomes = gains.numpy()
        extent = np.ptp(outcomes, axis=0)
        gaps = np.abs(outcomes[edges[:, 0]] - outcomes[edges[:, 1]]) / np.where(extent, extent, 1)
        lengths = gaps.max(1)
        longest = np.argsort(-lengths.round(6), kind="stable")[:K]
        longest = longest[lengths[longest] > 0.7 * (K + 1) ** (-1 / max(m - 1, 1))]
        if len(longest) == 0:
            break
        middles = weights[edges[longest]].mean(1)
        new = len(weights) + np.arange(len(middles))
        halves = [np.column_stack([ends, new]) for ends in edges[longest].T]
        edges = np.vstack([np.delete(edges, longest, axis=0), *halves])
        weights = np.vstack([weights, middles])
        added = policy_class.scalarised(middles)
        assert added is not None
        X, gains = np.vstack([X, added]), torch.cat([gains, estimate(added)])
    return X, gains
