"""The share of the attainable hypervolume that some policies truly reach."""

import numpy as np

from pymoo_offpolicy._util.arguments import strict_keywords, whole
from pymoo_offpolicy._util.torch_modes import standard_modes
from pymoo_offpolicy.problem.problem import OffPolicyProblem, PolicySet
from pymoo_offpolicy.problem.truth import volume_of

N_RANDOM_POLICIES = 10_000


@strict_keywords
@standard_modes()
def recovered_hypervolume(
    problem: OffPolicyProblem,
    X: PolicySet | None,
    *,
    K: int | None = None,
    reference: str = "front",
    contexts: str = "fresh",
) -> float:
    """Give the policies' true hypervolume above `problem.ref_point`, as a share of the best.

    Under limits, only the policies that truly meet them count, and the best is that of the
    feasible front. With `utilities`, the objectives are the true expected utilities.

    Args:
        problem: A problem that was given its benchmark.
        X: Rows of X, or policies, as for `OffPolicyProblem.true_values`. None, which is pymoo's
            `res.X` when nothing seems feasible, has the share 0.
        K: Divide by the best K policies, and not by the whole front. The share can exceed 1 only
            if X has more than K policies.
        reference: "front", or "random" for the paper's divisor: 10,000 random policies of the
            problem's class. Those are nearly uniform, so that ratio is often above 1.
        contexts: As for `OffPolicyProblem.true_values`.
    """
    truth, origin = problem.truth(contexts), -problem.ref_point
    K = None if K is None else whole("K", K)
    if X is None:
        return 0.0
    points = truth.feasible(problem.true_gains(X, contexts=contexts))
    reached = volume_of(points, origin)
    if reference == "front":
        best = truth.best_hypervolume(origin, K)
        # The best is found numerically from below, and these policies are a lower bound too.
        best = max(best, reached) if K is None or len(points) <= K else best
    elif reference == "random" and K is None:
        best = random_hypervolume(problem, contexts)
    else:
        raise ValueError(f"reference must be 'front', or 'random' without K, not {reference!r}")
    if best == 0:
        raise ValueError(
            "no policy meets the limits and is better than ref_point in every objective: check "
            "the limits, and the signs of ref_point"
        )
    return reached / best


def random_hypervolume(problem: OffPolicyProblem, contexts: str = "fresh") -> float:
    """Give the paper's divisor: the true hypervolume of random policies of the problem's class."""
    X = problem.valuation.policy_class.random(N_RANDOM_POLICIES, np.random.default_rng(0))
    points = problem.truth(contexts).feasible(problem.true_gains(X, contexts=contexts))
    return volume_of(points, -problem.ref_point)
