"""Constraint tightening: searching so far inside the limits that the held-out bounds meet them.

This is the candidate selection step of a Seldonian algorithm (Thomas et al. 2019, "Preventing
undesirable behavior of intelligent machines"). The bound that the report will give a policy is
predicted, and the search keeps to the policies whose predicted bounds meet the limits.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pymoo_offpolicy._util.limits import Limit
from pymoo_offpolicy.algorithms.pool import Pool
from pymoo_offpolicy.problem import OffPolicyProblem

# The slack depends on the policy, and the policy on the slack. Two or three searches settle both,
# unless a cost has drifted so far that the training rows say little of the held-out ones.
MAX_SEARCHES = 9
# In units of the bound's margin: the search aims so far inside the limit, and it is repeated if a
# bound lies further inside than the tolerance.
AIM, TOLERANCE = 0.05, 0.2
# A bound moves faster than its estimate where the margin grows too. A steeper slope than this is a
# jump between two policies, which says nothing about their neighbours.
STEEPEST = 4

Search = Callable[[OffPolicyProblem], Pool]
"""Gives the policies that meet the problem's limits, or else the nearest miss."""

BoundPredictor = Callable[[np.ndarray, Limit, float], tuple[float, float]]
"""From a row of X, a limit and that row's G, gives the `excess` and `margin` of `_Prediction`."""


class Tightened(NamedTuple):
    """A `problem` with tightened limits, and the `pool` of policies that were found within them."""

    problem: OffPolicyProblem
    pool: Pool


class _Prediction(NamedTuple):
    """For each of J limits, the figures of the policy whose bound is likeliest to fail it.

    Attributes:
        G: How far the search's estimate lies beyond the limit. It is negative inside.
        excess: How far the held-out bound is predicted to lie beyond the limit.
        margin: The part of the excess that allows for sampling error.
    """

    G: np.ndarray
    excess: np.ndarray
    margin: np.ndarray

    def slack(self, earlier: "_Prediction") -> np.ndarray:
        """Give how far inside each limit to search next, by a secant step from an `earlier` one.

        It is negative where a known cost is so much lower in the held-out rows than in training
        that the search may go beyond the limit.
        """
        moved = self.G - earlier.G
        far = abs(moved) > TOLERANCE * self.margin
        slope = np.where(far, self.excess - earlier.excess, 1) / np.where(far, moved, 1)
        slack = (self.excess + AIM * self.margin) / slope.clip(1, STEEPEST) - self.G
        return np.where(self.margin > 0, slack, 0)


def tighten(
    problem: OffPolicyProblem, columns: Sequence[int], search: Search, predict: BoundPredictor
) -> Tightened | None:
    """Tighten the limits in these `columns` of G until the predicted bounds just meet them.

    The result is None if the tightened limits leave no policy.
    """
    slack, earlier, passed = np.zeros(len(problem.limits)), None, None
    for _ in range(MAX_SEARCHES):
        inner = problem.under([*map(Limit.tightened, problem.limits, slack)])
        pool = search(inner)
        found = None if inner.limits.miss(pool.gains).min() > 0 else Tightened(inner, pool)
        prediction = _predict(problem, pool, columns, predict)
        needed, passes = prediction.slack(earlier or prediction), (prediction.excess <= 0).all()
        if found and passes:
            passed = found
            if (slack <= needed + TOLERANCE * prediction.margin).all():
                break
        elif not (found or passes):
            break
        slack, earlier = needed, prediction
    return passed or found


def _predict(
    problem: OffPolicyProblem, pool: Pool, columns: Sequence[int], predict: BoundPredictor
) -> _Prediction:
    """Predict the bounds of the policy nearest to each limit, and of those within its margin.

    A limit keeps a margin of 0, and so gets no slack, if it is not among the `columns` or if the
    log cannot bound its objective at all.
    """
    limits, G = list(problem.limits), problem.limits(pool.gains).numpy()
    figures = np.zeros((3, len(limits)))
    for j in columns:
        near: list[tuple[float, float, float]] = []
        for k in np.argsort(-G[:, j], kind="stable"):
            if near and G[k, j] < near[0][0] - near[0][2]:
                break
            excess, margin = predict(pool.X[k], limits[j], G[k, j])
            if np.isfinite(excess):
                near.append((G[k, j], excess, margin))
        figures[:, j] = max(near, key=lambda each: each[1], default=0)
    return _Prediction(*figures)
