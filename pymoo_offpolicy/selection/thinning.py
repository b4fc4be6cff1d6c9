"""Subset selection: at most K policies from any search, of which no two are nearly the same."""

from collections.abc import Sequence

import moocore
import numpy as np
import torch

from pymoo_offpolicy.algorithms.pool import Pool
from pymoo_offpolicy.algorithms.scores import Score
from pymoo_offpolicy.indicators.selection import greedy_subset
from pymoo_offpolicy.problem import OffPolicyProblem
from pymoo_offpolicy.problem.reference import gain_ranges

# Two policies are nearly the same if they differ in under the first share of their decisions, and
# in no objective by the second share of its range. A few decisions may carry the whole trade-off.
FEW_DECISIONS, SMALL_DIFFERENCE = 0.02, 0.1


def thinned(pool: Pool, K: int, score: Score, required: Sequence[int] = ()) -> np.ndarray:
    """Give at most K rows of the pool's X, from the best on the first objective to the worst.

    The `required` members come first, as far as there is room. The others are chosen greedily by
    the `score`, among those that are neither dominated nor nearly the same as a better one.
    """
    points = pool.gains[:, : score.problem.n_obj]
    front = np.flatnonzero(moocore.is_nondominated(points.numpy(), maximise=True))
    best_first = front[np.argsort(-score(points[front, None]).numpy(), kind="stable")]
    order = np.array(list(dict.fromkeys([*required, *best_first])))
    distinct = order[_distinct(score.problem, pool[order])]
    fixed = np.flatnonzero(np.isin(distinct, required)).tolist()
    kept = distinct[greedy_subset(points[distinct], K, score, sweeps=2, fixed=fixed)]
    return pool.X[kept[np.lexsort(-points[kept].numpy().T[::-1])]]


def _distinct(problem: OffPolicyProblem, pool: Pool) -> list[int]:
    """Give the members that are not nearly the same as an earlier one that is kept."""
    points = pool.gains[:, : problem.n_obj]
    # Limits may leave only a small part of an objective's range, and policies should cover that.
    least = gain_ranges(problem.forecasts)[1][: problem.n_obj]
    least = FEW_DECISIONS * least if problem.limits else least
    shares = points / torch.tensor(np.maximum(np.ptp(points.numpy(), axis=0), least))
    alike = torch.cdist(shares, shares, p=np.inf) < SMALL_DIFFERENCE
    alike &= problem.valuation.disagreement(pool.X) < FEW_DECISIONS
    kept: list[int] = []
    for k in range(len(pool)):
        if not alike[k, kept].any():
            kept.append(k)
    return kept
