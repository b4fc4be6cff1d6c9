"""Pools of evaluated policies: bisection onto the limits, and selection of K feasible ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import moocore
import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from torch import Tensor

from pymoo_offpolicy.algorithms.ascent import coarse_ascent
from pymoo_offpolicy.algorithms.scores import RESOLUTION, Score
from pymoo_offpolicy.indicators.selection import greedy_subset
from pymoo_offpolicy.problem import OffPolicyProblem

# After this many bisections of the search box, single precision cannot tell the ends apart.
MAX_HALVINGS = 24
# The descent to a feasible policy sees only some rows, so it aims for a slack of this share of the
# objective's spread.
WELL_INSIDE = 0.02


@dataclass(frozen=True)
class Pool:
    """N×n_var rows of X, and their N×M gains: the objectives, and then other limited outcomes."""

    X: np.ndarray
    gains: Tensor

    def __len__(self) -> int:
        return len(self.X)

    def __add__(self, other: "Pool") -> "Pool":
        return Pool(np.vstack([self.X, other.X]), torch.cat([self.gains, other.gains]))

    def __getitem__(self, rows: ArrayLike) -> "Pool":
        rows = np.asarray(rows)
        return Pool(self.X[rows], self.gains[rows])


Evaluate = Callable[[np.ndarray], Pool]


def best_subset(gains: Tensor, K: int, score: Score, *, sweeps: int = 0) -> np.ndarray:
    """Give the indices of at most K feasible rows of the N×M `gains`, by greedy selection.

    For each limit that some row violates, the feasible row nearest to it is always included.
    Dominated or repeated rows are left out. If no row is feasible, the result is the least
    infeasible one.
    """
    problem = score.problem
    misses = problem.limits.miss(gains).numpy()
    if misses.min() > 0:
        return np.array([misses.argmin()])
    feasible = np.flatnonzero(misses == 0)
    front = feasible[moocore.is_nondominated(-gains[feasible, : problem.n_obj].numpy())]
    binding = np.flatnonzero((problem.limits(gains) > 0).any(0))
    fixed = nearest_to_limits(gains[front], binding, score)
    points = gains[front, : problem.n_obj]
    return front[greedy_subset(points, K, score, sweeps=sweeps, fixed=fixed)]


def nearest_to_limits(gains: Tensor, limits: Sequence[int] | np.ndarray, score: Score) -> list[int]:
    """For each of these `limits`, give the best-scoring row among those that lie nearest to it."""
    alone = score(gains[:, None, : score.problem.n_obj]).numpy()
    G = score.problem.limits.scaled(gains)[:, limits]
    return np.where(G.max(0) - 2 * RESOLUTION <= G, alone[:, None], -np.inf).argmax(0).tolist()


def onto_limits(problem: OffPolicyProblem, pool: Pool, K: int, evaluate: Evaluate) -> Pool:
    """Extend `pool` by up to K policies on each limit, and K on the boundary of all limits.

    Each is found by bisection between a feasible and an infeasible policy, so the gains must be
    continuous in X. If no policy is feasible, the least infeasible one first descends its
    violation.
    """
    limits, m = problem.limits, problem.n_obj
    if not limits or not problem.valuation.policy_class.differentiable:
        return pool
    if limits.miss(pool.gains).min() > 0:
        pool += evaluate(_descend(problem, pool.X[[int(limits.miss(pool.gains).argmin())]]))
    each = list(np.eye(len(limits), dtype=bool)) if len(limits) > 1 else []
    for these in [*each, np.ones(len(limits), dtype=bool)]:
        G = limits.scaled(pool.gains)
        points = pool.gains[:, :m].numpy() / problem.valuation.sample.spread[:m]
        useful = moocore.is_nondominated(np.hstack([-points, G.clip(0)]))
        meets = (G[:, these] <= 0).all(1)
        inside, outside = np.flatnonzero(useful & meets), np.flatnonzero(useful & ~meets)
        if len(inside) and len(outside):
            others = G[:, ~these].clip(0).sum(1)
            apart = cdist(points[outside], points[inside]) + others[outside, None] + others[inside]
            nearest = np.argsort(apart.min(1), kind="stable")[:K]
            ends = pool[inside[apart.argmin(1)[nearest]]], pool[outside[nearest]]
            pool += _bisect(problem, these, *ends, evaluate)
    return pool


def _bisect(
    problem: OffPolicyProblem, these: np.ndarray, inner: Pool, outer: Pool, evaluate: Evaluate
) -> Pool:
    """Give the last policy that meets `these` limits between each pair. Both pools are changed."""
    crossed = these & (problem.limits.scaled(outer.gains) > 0)
    for _ in range(MAX_HALVINGS):
        slack = np.where(crossed, -problem.limits.scaled(inner.gains), np.inf).min(1)
        (far,) = np.nonzero(slack > RESOLUTION)
        if len(far) == 0:
            break
        middle = evaluate((inner.X[far] + outer.X[far]) / 2)
        meets = np.all(problem.limits.scaled(middle.gains)[:, these] <= 0, axis=1)
        inner.X[far[meets]], inner.gains[far[meets]] = middle[meets].X, middle[meets].gains
        outer.X[far[~meets]] = middle.X[~meets]
    return inner


def _descend(problem: OffPolicyProblem, X: np.ndarray) -> np.ndarray:
    """Minimise the violation of the limits by a coarse gradient descent from X."""
    valuation = problem.valuation

    def gradient(X: Tensor) -> Tensor:
        gains = valuation(X, valuation.steady_rows).cpu()
        (slope,) = torch.autograd.grad(problem.limits.miss(gains, inside=WELL_INSIDE).sum(), X)
        # A nearly greedy policy has a gradient far below Adam's ε.
        return -torch.nn.functional.normalize(slope, eps=1e-300)

    return coarse_ascent(valuation, X, gradient)
