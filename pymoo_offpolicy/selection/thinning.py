"""At most K policies from any search, of which no two are nearly the same."""

import moocore
import numpy as np
import torch
from torch import Tensor

from pymoo_offpolicy.algorithms.pool import nearest_to_limits
from pymoo_offpolicy.algorithms.scores import MeanBest, Volume
from pymoo_offpolicy.indicators.selection import greedy_subset
from pymoo_offpolicy.problem import OffPolicyProblem
from pymoo_offpolicy.problem.reference import gain_ranges

# Policies are nearly the same if they differ in under this share of their decisions, and in no
# objective by this share of its range: a few decisions may carry the whole trade-off.
FEW_DECISIONS, SMALL_DIFFERENCE = 0.02, 0.1
# Limits narrow the range to that of the policies within them, but not below this share of it.
NARROWEST = 0.02


def thinned(
    problem: OffPolicyProblem, X: np.ndarray, K: int, wanted: np.ndarray | None = None
) -> np.ndarray:
    """At most K rows of X, from the best on the first objective to the worst.

    First come the policy nearest to each limit, and a further row that is `wanted`. The others are
    chosen among the undominated, by the score of the default algorithm.
    """
    score = (Volume if problem.utilities is None else MeanBest)(problem)
    found = len(X := np.atleast_2d(X))
    X = X if wanted is None else np.vstack([X, wanted])
    gains = problem.valuation.estimate(X)
    points = gains[:, : problem.n_obj]
    front = np.flatnonzero(moocore.is_nondominated(points[:found].numpy(), maximise=True))
    at_limits = front[nearest_to_limits(gains[front], range(len(problem.limits)), score)]
    fixed = [*at_limits, *range(found, len(X))]
    best_first = front[np.argsort(-score(points[front, None]).numpy(), kind="stable")]
    order = np.array(list(dict.fromkeys([*fixed, *best_first])))
    distinct = order[_distinct(problem, X[order], points[order])]
    first = np.flatnonzero(np.isin(distinct, fixed)).tolist()
    kept = distinct[greedy_subset(points[distinct], K, score, sweeps=2, fixed=first)]
    return X[kept[np.lexsort(-points[kept].numpy().T[::-1])]]


def _distinct(problem: OffPolicyProblem, X: np.ndarray, points: Tensor) -> list[int]:
    """The rows that are not nearly the same as an earlier one that is kept."""
    ranges = gain_ranges(problem.forecasts)[1][: problem.n_obj]
    least = NARROWEST if problem.limits else 1.0
    ranges = np.maximum(np.ptp(points.numpy(), axis=0), least * ranges)
    shares = points / torch.tensor(ranges)
    alike = torch.cdist(shares, shares, p=np.inf) < SMALL_DIFFERENCE
    alike &= problem.valuation.disagreement(X) < FEW_DECISIONS
    kept: list[int] = []
    for k in range(len(X)):
        if not alike[k, kept].any():
            kept.append(k)
    return kept
