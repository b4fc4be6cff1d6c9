"""Safe policy improvement: a candidate that the report should show to beat the logging policy.

Its known costs are limited to the logger's own, and it maximises the product of its gains over the
logger. The nearer a policy stays to the logger, the narrower is the interval of their difference.
So a softer policy takes the greedy one's place where that clearly raises the power of the test.
"""

from functools import partial

import numpy as np
import torch
from pymoo.optimize import minimize
from torch import Tensor

from pymoo_offpolicy._util.limits import Limit
from pymoo_offpolicy.algorithms.ascent import Refinement
from pymoo_offpolicy.algorithms.gradient import GradientAscent, Parts
from pymoo_offpolicy.algorithms.pool import Pool, onto_limits
from pymoo_offpolicy.algorithms.scores import Score
from pymoo_offpolicy.algorithms.start import WarmStart
from pymoo_offpolicy.evaluation.margins import Margins
from pymoo_offpolicy.policies.forecast import ForecastSoftmax
from pymoo_offpolicy.problem import OffPolicyProblem
from pymoo_offpolicy.stats.simplex import weight_lattice

# With several outcomes, so many points along their front put one near enough to the best.
FRONT_POINTS = 8
# Inverse temperatures, as shares of a greedy policy's: from nearly deterministic to nearly uniform.
SOFTER = 0.1, 0.05, 0.025, 0.0125
# Drawing at random gives up some of the gain. So softening must raise the power by the first of
# these figures, and it goes no further for less than the second.
WORTH_SOFTENING, SAME_POWER = 0.25, 0.03
# A policy also follows its forecasts' errors, so only this share of their gain from context counts.
CONTEXT_CREDIT = 0.5


class Improvement(Score):
    """The sum of the logarithms of the best policy's gains over the logger, on the outcomes.

    Gains are measured in standard errors. Below one standard error the logarithm continues as a
    straight line, so that policies are still ranked where none gains on every outcome.
    """

    def __init__(self, problem: OffPolicyProblem, formula: str = "auto") -> None:
        super().__init__(problem, formula)
        sample = problem.valuation.sample
        self.logged = torch.tensor(sample.clusters.means(sample.gains))
        self.errors = torch.tensor(sample.spread[: len(self.logged)] / np.sqrt(sample.n))

    def __call__(self, gains: Tensor) -> Tensor:
        z = (gains[..., : len(self.logged)] - self.logged) / self.errors
        return (z.clamp(min=1).log() + z.clamp(max=1)).sum(-1).amax(-1)


class ImprovementSearch(GradientAscent):
    """The search for the best `Improvement`. K only sets how finely its start covers the front."""

    parts = Parts(WarmStart, Refinement, Improvement)


def safe_improvement(
    problem: OffPolicyProblem, margins: Margins, seed: int | None
) -> np.ndarray | None:
    """Give a row of X whose known costs the report should find no higher than the logger's.

    The result is None if there is no such policy within the problem's limits, or if those limits
    already make the search return it.
    """
    limits = [Limit(name, 1, cost) for name, cost in margins.logging_costs().items()]
    if _front_points(problem) == 1 and all(map(problem.limits.implies, limits)):
        return None
    no_dearer = problem.under([*problem.limits, *limits])
    search = partial(_greedy, seed=seed)
    if (x := search(no_dearer)) is None:
        return None
    if softness := _softness(no_dearer, x, margins):
        search = partial(_softened, softness=softness)
        x = search(no_dearer)
    if x is None or not limits:
        return x
    slack = margins.against_logging(problem.valuation.probabilities(x))
    # In a long log the search sees only some of the rows, whose mean cost differs a little.
    parts = slice(problem.valuation.sample.n), slice(None)
    whole, seen = (no_dearer.limits(problem.valuation.estimate(x[None], rows))[0] for rows in parts)
    unseen = (whole - seen)[-len(limits) :].tolist()
    limits = [
        own.tightened(slack[own.objective] + by) for own, by in zip(limits, unseen, strict=True)
    ]
    return search(problem.under([*problem.limits, *limits]))


def _greedy(problem: OffPolicyProblem, seed: int | None) -> np.ndarray | None:
    """Give the feasible policy with the best `Improvement`, if there is one."""
    result = minimize(problem, ImprovementSearch(_front_points(problem)), ("n_gen", 1), seed=seed)
    if result.X is None:
        return None
    return _best(problem, Pool(np.atleast_2d(result.X), -torch.tensor(np.atleast_2d(result.F))))


def _softness(problem: OffPolicyProblem, greedy: np.ndarray, margins: Margins) -> float | None:
    """Give the largest of `SOFTER` that has about the best power, or None to stay `greedy`."""
    if problem.logs.n_slots or not isinstance(problem.valuation.policy_class, ForecastSoftmax):
        return None
    if (needed := _power(problem, greedy, margins) + WORTH_SOFTENING) >= 1:
        return None
    found = {each: _softened(problem, each, problem.valuation.steady_rows) for each in SOFTER}
    powers = {each: _power(problem, x, margins) for each, x in found.items() if x is not None}
    needed = max(needed, max(powers.values(), default=0) - SAME_POWER)
    return next((each for each, power in powers.items() if power >= needed), None)


def _softened(
    problem: OffPolicyProblem, softness: float, rows: slice = slice(None)
) -> np.ndarray | None:
    """Give the best feasible policy for weighted sums, with its logits scaled by `softness`."""

    def evaluated(X: np.ndarray) -> Pool:
        return Pool(X, problem.valuation.estimate(X, rows))

    weights = weight_lattice(problem.n_obj, FRONT_POINTS * (problem.n_obj - 1))
    X = problem.valuation.policy_class.scalarised(softness * weights)
    assert X is not None
    pool = onto_limits(problem, evaluated(X), _front_points(problem), evaluated)
    pool = pool[np.flatnonzero(problem.limits.miss(pool.gains) == 0)]
    return _best(problem, pool) if len(pool) else None


def _front_points(problem: OffPolicyProblem) -> int:
    """One outcome has a single best policy, while several outcomes have a front."""
    return 1 if problem.valuation.sample.gains.shape[1] == 1 else FRONT_POINTS


def _best(problem: OffPolicyProblem, pool: Pool) -> np.ndarray:
    return pool.X[int(Improvement(problem)(pool.gains[:, None]).argmax())]


def _power(problem: OffPolicyProblem, x: np.ndarray, margins: Margins) -> float:
    """Give the chance that the report shows a gain on all outcomes, if the forecasts are right."""
    valuation, rows = problem.valuation, problem.valuation.steady_rows
    sample, forecasts = valuation.sample, problem.forecasts
    table = forecasts.table[..., rows].cpu().numpy()
    own = valuation.choices(valuation.tensor(x[None]).to(sample.dtype), rows).probabilities
    chosen, logged = own[0].cpu().numpy(), (sample.actions[rows], np.arange(table.shape[2]))
    clusters = sample.clusters.take(logged[1])
    credited = CONTEXT_CREDIT * chosen + (1 - CONTEXT_CREDIT) * clusters.means(chosen.T)[:, None]
    gains = clusters.means(((table * credited).sum(1) - table[:, *logged]).T) * forecasts.scale
    residuals = sample.gains[rows] - forecasts.scale * table[:, *logged].T
    noise = clusters.weighted((residuals - clusters.means(residuals)).T).std(1)
    shift = np.sqrt(clusters.mean((chosen[logged] / sample.propensities[rows] - 1) ** 2))
    return float(margins.power(gains, noise * shift).prod())
