"""From a problem to the few policies that are worth a place in the report."""

from collections.abc import Callable
from functools import partial

import numpy as np
from pymoo.core.algorithm import Algorithm
from pymoo.optimize import minimize

from pymoo_offpolicy._util.limits import Limit
from pymoo_offpolicy.algorithms.pool import Pool, nearest_to_limits
from pymoo_offpolicy.algorithms.scores import MeanBest, Volume
from pymoo_offpolicy.evaluation.margins import Margins
from pymoo_offpolicy.problem import OffPolicyProblem
from pymoo_offpolicy.selection.thinning import thinned
from pymoo_offpolicy.selection.tightening import Search, tighten


def searching(algorithm: Algorithm, **options: object) -> Search:
    """Make a `Search` that runs pymoo's `minimize` with this algorithm and these `options`."""

    def search(problem: OffPolicyProblem) -> Pool:
        X = np.atleast_2d(minimize(problem, algorithm, return_least_infeasible=True, **options).X)
        return Pool(X, problem.valuation.estimate(X))

    return search


def select_candidates(
    problem: OffPolicyProblem,
    K: int,
    search: Search,
    pilot: Search,
    margins: Margins,
    further: Callable[[OffPolicyProblem], np.ndarray | None] | None = None,
) -> np.ndarray:
    """Give at most K rows of X, from the best on the first objective to the worst.

    The quick `pilot` finds a policy at each limit whose held-out bound is predicted to meet it. The
    full `search` then runs once, and covers the rest of the feasible trade-off. A known cost's
    bound is predicted almost exactly, so that search keeps inside its tightened limit. An outcome's
    bound is not, so the search goes up to its stated limit, and the report's bounds decide.

    Args:
        further: Gives a row of X to keep, if any, such as a safe improvement on the logging policy.
            It gets the tightened limits on costs, or it would displace a policy that can be chosen.

    Raises:
        ValueError: naming the nearest miss, where no policy's estimates meet the limits.
    """
    score, safe = Volume if problem.utilities is None else MeanBest, None
    known = np.array([limit.objective in margins.known for limit in problem.limits], dtype=bool)
    if known.any():
        predict = partial(_cost_bound, problem, margins)
        safe = tighten(problem, np.flatnonzero(known).tolist(), pilot, predict)
        problem = safe.problem if safe else problem
    if not known.all():
        predict = partial(_outcome_bound, problem, margins)
        safe = tighten(problem, np.flatnonzero(~known).tolist(), pilot, predict) or safe

    found = search(problem)
    pool = safe.pool + found if safe else found
    pool = pool[np.flatnonzero(problem.limits.miss(pool.gains) == 0)]
    if not len(pool):
        misses = zip(problem.limits, problem.limits(found.gains)[0].tolist(), strict=True)
        reasons = "; ".join(limit.missed(by) for limit, by in misses if by > 0)
        raise ValueError(f"no policy meets the limits; the nearest miss: {reasons}")
    at_limits = safe.pool if safe else pool
    required = nearest_to_limits(at_limits.gains, range(len(problem.limits)), score(problem))
    if further and (rival := further(problem)) is not None:
        required.append(len(pool))
        pool += Pool(rival[None], problem.valuation.estimate(rival[None]))
    return thinned(pool, K, score(problem), required)


def _cost_bound(
    problem: OffPolicyProblem, margins: Margins, x: np.ndarray, limit: Limit, G: float
) -> tuple[float, float]:
    """Predict the bound on a known cost, which depends on the held-out contexts alone."""
    estimate, margin = margins.of_cost(problem.policies(x)[0], limit.objective, limit.side)
    return limit.side * (estimate - limit.value) + margin, margin


def _outcome_bound(
    problem: OffPolicyProblem, margins: Margins, x: np.ndarray, limit: Limit, G: float
) -> tuple[float, float]:
    """Predict the bound on an outcome from the training rows.

    Those rows favour a policy that was fitted to them, so the search's own pessimistic estimate
    counts wherever it is the worse of the two.
    """
    table = problem.valuation.probabilities(x)
    estimate, margin = margins.of_outcome(table, limit.objective, limit.side)
    return max(limit.side * (estimate - limit.value), G) + margin, margin
