"""Policies to choose from: bringing some onto the limits, and choosing K that meet them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import moocore
import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from torch import Tensor

from pymoo_offpolicy.algorithms.ascent import climb
from pymoo_offpolicy.algorithms.scores import Score
from pymoo_offpolicy.indicators.selection import greedy_subset
from pymoo_offpolicy.problem import OffPolicyProblem

# A policy lies at a limit if it is short of it by less than this share of the objective's spread.
AT_THE_LIMIT = 1e-4
# Enough halvings to cross the search box in steps that single precision can still tell apart.
MAX_HALVINGS = 24
# A search for any feasible policy sees only some rows, so it aims this share of a spread inside.
WELL_INSIDE = 0.02


@dataclass(frozen=True)
class Pool:
    """N×n_var rows of X, and their N×M gains: the objectives, then what only limits speak of."""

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
    """At most K of the rows that meet the limits, one nearest to each that binds; else one miss.

    Dominated or repeated rows would add nothing, and are left out.
    """
    problem = score.problem
    misses = problem.limits.miss(gains).numpy()
    if misses.min() > 0:
        return np.array([misses.argmin()])
    feasible = np.flatnonzero(misses == 0)
    front = feasible[_undominated(gains[feasible, : problem.n_obj].numpy())]
    binding = np.flatnonzero((problem.limits(gains) > 0).any(0))
    fixed = nearest_to_limits(gains[front], binding, score)
    points = gains[front, : problem.n_obj]
    return front[greedy_subset(points, K, score, sweeps=sweeps, fixed=fixed)]


def nearest_to_limits(gains: Tensor, limits: Sequence[int] | np.ndarray, score: Score) -> list[int]:
    """For each of these limits, the best of the feasible rows that lie nearest to it."""
    alone = score(gains[:, None, : score.problem.n_obj]).numpy()
    G = score.problem.limits.scaled(gains)[:, limits]
    return np.where(G.max(0) - 2 * AT_THE_LIMIT <= G, alone[:, None], -np.inf).argmax(0).tolist()


def onto_limits(problem: OffPolicyProblem, pool: Pool, K: int, evaluate: Evaluate) -> Pool:
    """`pool`, with up to K more policies on each limit, and on the edge of what meets them all.

    Each is found by bisection between two policies on either side, so that the gains of a class
    must be continuous in X. Where nothing meets the limits, the nearest miss first descends G.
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
        useful = _undominated(np.hstack([points, -G.clip(0)]))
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
    """Between each pair, the last policy that meets `these` limits. It overwrites both ends."""
    crossed = these & (problem.limits.scaled(outer.gains) > 0)
    for _ in range(MAX_HALVINGS):
        slack = np.where(crossed, -problem.limits.scaled(inner.gains), np.inf).min(1)
        (far,) = np.nonzero(slack > AT_THE_LIMIT)
        if len(far) == 0:
            break
        middle = evaluate((inner.X[far] + outer.X[far]) / 2)
        meets = np.all(problem.limits.scaled(middle.gains)[:, these] <= 0, axis=1)
        inner.X[far[meets]], inner.gains[far[meets]] = middle[meets].X, middle[meets].gains
        outer.X[far[~meets]] = middle.X[~meets]
    return inner


def _descend(problem: OffPolicyProblem, X: np.ndarray) -> np.ndarray:
    valuation = problem.valuation

    def gradient(X: Tensor) -> Tensor:
        gains = valuation(X, valuation.steady_rows).cpu()
        (slope,) = torch.autograd.grad(problem.limits.miss(gains, inside=WELL_INSIDE).sum(), X)
        # A nearly greedy policy has a gradient far below Adam's ε.
        return -torch.nn.functional.normalize(slope, eps=1e-300)

    return climb(valuation, X, gradient)


def _undominated(points: np.ndarray) -> np.ndarray:
    return moocore.is_nondominated(points, maximise=True)
