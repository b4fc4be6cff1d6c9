"""Searching inside the limits, by just the room that the held-out bounds will need.

As in a Seldonian algorithm, the later test is predicted, and the search keeps to the policies that
would pass it.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from pymoo.core.result import Result

from pymoo_offpolicy.algorithms.pool import AT_THE_LIMIT, Pool, onto_limits
from pymoo_offpolicy.evaluation.margins import Margins
from pymoo_offpolicy.problem import OffPolicyProblem

# The room depends on the policy, and the policy on the room. One or two searches usually settle it.
MAX_SEARCHES = 5
# In margins: the next policy may need this much more, and so much unused is worth a new search.
SPARE, WASTED = 0.05, 0.2
# A bound moves faster than the estimate where its margin grows too, but beyond this only by jumps.
STEEPEST = 4

Search = Callable[[OffPolicyProblem], Result]
"""Gives the policies that meet the problem's limits, or else the nearest miss."""


class Need(NamedTuple):
    """For each of J limits, of the policy that is likeliest to fail it.

    Attributes:
        G: How far the search's estimate passes the limit.
        excess: How far the held-out bound is expected to.
        margin: The part of that which allows for chance.
    """

    G: np.ndarray
    excess: np.ndarray
    margin: np.ndarray

    def room(self, earlier: "Need") -> np.ndarray:
        """How far inside the limits to search. An `earlier` need shows how fast bounds move."""
        moved = self.G - earlier.G
        far = abs(moved) > WASTED * self.margin
        slope = np.where(far, self.excess - earlier.excess, 1) / np.where(far, moved, 1)
        room = (self.excess + SPARE * self.margin) / slope.clip(1, STEEPEST) - self.G
        return np.where(self.margin > 0, room.clip(0), 0)


def leaving_room(
    problem: OffPolicyProblem, search: Search, pilot: Search, margins: Margins
) -> Result:
    """The result of `search` under limits that are tightened, at first by what a `pilot` needs.

    Where the room would leave no policy, that for estimated objectives is given up, and then all.
    The report's bounds have the last word.

    Raises:
        ValueError: naming the nearest miss, where not even an estimate meets the limits.
    """
    known = np.array([limit.objective in margins.known for limit in problem.limits])
    every, piloted = np.ones_like(known), pilot(problem)
    first = _need(piloted, np.zeros(len(known)), margins, every)
    search = partial(_reaching, search, np.atleast_2d(piloted.X))
    for wanted in np.unique([every, known], axis=0)[::-1]:
        if wanted.any() and (result := _settled(problem, search, margins, first, wanted)):
            return result
    result = search(problem)
    if result.CV.any():
        misses = zip(problem.limits, np.ravel(result.G), strict=True)
        reasons = "; ".join(limit.missed(by) for limit, by in misses if by > 0)
        raise ValueError(f"no policy meets the limits; the nearest miss: {reasons}")
    return result


def _reaching(search: Search, guides: np.ndarray, problem: OffPolicyProblem) -> Result:
    """The result, carried on to each limit that it stops short of and one of the `guides` passes.

    A small genetic population can stall where no policy spends anything.
    """

    def evaluated(X: np.ndarray) -> Pool:
        return Pool(X, problem.valuation.estimate(X))

    result, limits = search(problem), problem.limits
    X = np.atleast_2d(result.X)
    short = np.reshape(result.G, (len(X), -1)).max(0) / limits.scales.numpy() < -AT_THE_LIMIT
    if result.CV.any() or not short.any():
        return result
    others = evaluated(guides)
    beyond = others[np.flatnonzero((limits.scaled(others.gains)[:, short] > 0).any(1))]
    if len(beyond):
        pool = onto_limits(problem, evaluated(X) + beyond, 1, evaluated)
        pool = pool[np.flatnonzero(limits.miss(pool.gains) == 0)]
        result.X, result.F = pool.X, -pool.gains[:, : problem.n_obj].numpy()
        result.G, result.CV = limits(pool.gains).numpy(), np.zeros((len(pool), 1))
    return result


def _settled(
    problem: OffPolicyProblem, search: Search, margins: Margins, need: Need, wanted: np.ndarray
) -> Result | None:
    """A result with the room that it needs on the `wanted` limits, or None if there is none."""
    room, passed = wanted * need.room(need), None
    for _ in range(MAX_SEARCHES):
        limits = [limit.tightened(by) for limit, by in zip(problem.limits, room, strict=True)]
        result = search(problem.under(limits))
        earlier, need = need, _need(result, room, margins, wanted)
        passes, found = (need.excess <= 0).all(), None if result.CV.any() else result
        if passes and found:
            unreached = need.G + need.margin + 2 * room < 0
            if (unreached | (room <= need.room(earlier) + WASTED * need.margin)).all():
                return result
            passed = result
        elif not (passes or found):
            break
        room = need.room(earlier)
    return passed or found


def _need(result: Result, room: np.ndarray, margins: Margins, wanted: np.ndarray) -> Need:
    """What the policies of a `result` need on the `wanted` limits, which had this `room`."""
    problem, X = result.problem, np.atleast_2d(result.X)
    limits, G = list(problem.limits), np.reshape(result.G, (len(X), -1)) - room
    need = Need(G.max(0), G.max(0), np.zeros(len(room)))
    for j in np.flatnonzero(wanted):
        (name, side, value), worst = limits[j].tightened(-room[j]), -np.inf
        for k in np.argsort(-G[:, j], kind="stable"):
            # A policy that lies twice the room inside will pass.
            if worst > -np.inf and G[k, j] < -2 * max(worst - need.G[j], need.margin[j]):
                break
            if name in margins.known:
                estimate, margin = margins.of_cost(problem.policies(X[k])[0], name, side)
                excess = side * (estimate - value) + margin
            else:
                table = problem.valuation.probabilities(X[k])
                estimate, margin = margins.of_outcome(table, name, side)
                # The rows that a policy was fitted to flatter it, so the search's pessimism counts.
                excess = max(side * (estimate - value), G[k, j]) + margin
            if worst < excess < np.inf:
                worst = excess
                need.G[j], need.excess[j], need.margin[j] = G[k, j], excess, margin
    return need
