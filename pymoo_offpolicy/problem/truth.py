"""The true values of policies, and the true front, for logs that were simulated."""

from functools import cached_property, partial
from typing import Self

import moocore
import numpy as np
import torch
from scipy.spatial import KDTree

from pymoo_offpolicy._util.torch_modes import standard_modes
from pymoo_offpolicy.indicators.selection import greedy_subset
from pymoo_offpolicy.indicators.volume import hypervolume
from pymoo_offpolicy.logs import Truth
from pymoo_offpolicy.policies import Choices, PolicyClass
from pymoo_offpolicy.problem.valuation import CHUNK_CELLS, POLICIES_AT_ONCE
from pymoo_offpolicy.stats.simplex import weight_lattice

# The true front: weights for its corners, mixtures to fill its faces, and cells along a face.
N_WEIGHTS, N_MIXTURES, GRID = 500, 4000, 30
# The best K are chosen among this many of its points, since each exchange scores them all.
N_CANDIDATES = 600


class TrueValues:
    """A benchmark's mean rewards on a fixed set of contexts. Larger is better."""

    def __init__(self, truth: Truth, contexts: np.ndarray) -> None:
        self._truth, self._contexts = truth, contexts

    @cached_property
    def context_free(self) -> "TrueValues":
        """The truth for policies that ignore the context: the mixtures of constant actions."""
        averaged = TrueValues(self._truth, self._contexts)
        averaged.means = self.means.mean(0, keepdims=True)
        return averaged

    def __deepcopy__(self, memo: dict) -> Self:
        return self

    @cached_property
    def means(self) -> np.ndarray:
        """rows×A×m."""
        return self._truth.mean_rewards(self._contexts)

    @standard_modes()
    def of(self, policy_class: PolicyClass, X: np.ndarray) -> np.ndarray:
        """K×m."""
        n, A, m = self.means.shape
        step = max(1, CHUNK_CELLS["cpu"] // (POLICIES_AT_ONCE * A))
        parameters, total = torch.tensor(X), torch.zeros(len(X), m, dtype=torch.float64)
        for start in range(0, n, step):
            features = policy_class.features(self._contexts[start : start + step]).to(parameters)
            means = torch.tensor(self.means[start : start + step].T.copy())
            groups = parameters.split(POLICIES_AT_ONCE), total.split(POLICIES_AT_ONCE)
            for group, sums in zip(*groups, strict=True):
                sums += Choices(policy_class.logits(group, features)).total(means)
        return total.numpy() / n

    @cached_property
    def front(self) -> np.ndarray:
        """Points on the convex hull of the policies that are best for some weighted sum."""
        n, _, m = self.means.shape
        # No weight is quite 0, so that ties go to the action that dominates.
        weights = weight_lattice(m, N_WEIGHTS) + 1e-9
        flat = self.means.reshape(-1, m)
        best = ((flat @ w).reshape(n, -1).argmax(1) for w in weights)
        corners = np.array([self.means[np.arange(n), actions].mean(0) for actions in best])
        points = np.vstack([corners, _mixtures(weights, corners)])
        return moocore.filter_dominated(points, maximise=True) if m > 1 else corners

    def best_hypervolume(self, reference: np.ndarray, K: int | None) -> float:
        """Of the whole front, or of the best K points on it."""
        return volume_of(self.best_points(reference, K), reference)

    @standard_modes()
    def best_points(self, reference: np.ndarray, K: int | None) -> np.ndarray:
        """The whole front, or the at most K of its points with the largest hypervolume."""
        points = self.front
        if K is not None:
            candidates = torch.tensor(points[:: -(-len(points) // N_CANDIDATES)])
            score = partial(hypervolume, ref_point=reference)
            points = candidates[greedy_subset(candidates, K, score, sweeps=4)].numpy()
        return points


@standard_modes()
def volume_of(points: np.ndarray, reference: np.ndarray) -> float:
    """The hypervolume of any number of points: exact, unless that would take minutes."""
    m = len(reference)
    if m == 1 or m > 5:
        return float(hypervolume(points, reference))
    return float(moocore.hypervolume(points, ref=reference, maximise=True))


def _mixtures(weights: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Mixtures of the corners of neighbouring weights, most of them where those lie far apart."""
    m = weights.shape[1]
    if not np.ptp(corners, axis=0).any():
        return corners[:0]
    _, neighbours = KDTree(weights).query(weights, k=min(len(weights), 2 * m - 1))
    patches = corners[neighbours] - corners[neighbours].mean(1, keepdims=True)
    # About how many cells of a fine grid each patch covers, be it a line or a face.
    sizes = np.expm1(np.log1p(GRID * np.linalg.svd(patches, compute_uv=False)).sum(1))
    rng = np.random.default_rng(0)
    picked = neighbours[rng.choice(len(weights), N_MIXTURES, p=sizes / sizes.sum())]
    shares = rng.dirichlet(np.full(picked.shape[1], 0.5), N_MIXTURES)
    return np.einsum("nj,njm->nm", shares, corners[picked])
