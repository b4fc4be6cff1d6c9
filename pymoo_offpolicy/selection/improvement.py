"""The candidate that aims to be shown better than the logging policy, at no more cost."""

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

# So many points along a front put one near enough to its best.
FRONT_POINTS = 8
# Shares of a greedy policy's logits, from nearly deterministic to nearly uniform.
SOFTER = 0.1, 0.05, 0.025, 0.0125
# Drawing at random gives up some of the gain, so it must raise the chance of showing one by the
# first of these, and is not taken further for less than the second.
WORTH_SOFTENING, AS_LIKELY = 0.25, 0.03
# A policy follows its forecasts' errors too, so only this share of their gain from context counts.
CONTEXT_CREDIT = 0.5


class Improvement(Score):
    """The best policy's log-volume above the logger, in the objectives that are estimated.

    Gains count in standard errors. Below one the logarithm turns into a straight line, so that
    policies are still ranked where none gains on everything.
    """

    def __init__(self, problem: OffPolicyProblem, formula: str = "auto") -> None:
        super().__init__(problem, formula)
        sample = problem.valuation.sample
        self.logged = torch.tensor(sample.gains.mean(0))
        self.errors = torch.tensor(sample.spread[: len(self.logged)] / np.sqrt(sample.n))

    def __call__(self, gains: Tensor) -> Tensor:
        z = (gains[..., : len(self.logged)] - self.logged) / self.errors
        return (z.clamp(min=1).log() + z.clamp(max=1)).sum(-1).amax(-1)


class Improver(GradientAscent):
    """The search for the best `Improvement`. K only sets how finely its start covers the front."""

    parts = Parts(WarmStart, Refinement, Improvement)


def better_than_today(
    problem: OffPolicyProblem, margins: Margins, seed: int | None
) -> np.ndarray | None:
    """A row of X whose known costs the report should find no higher than the logger's, if any.

    That is the best such policy, unless a softer one is much likelier to be shown better: the
    nearer a policy stays to the logger, the narrower is the interval of their difference. There is
    none to add where the best policy under the problem's own limits is that one.
    """
    limits = [Limit(name, 1, cost) for name, cost in margins.logging_costs().items()]
    if _points(problem) == 1 and all(map(problem.limits.implies, limits)):
        return None
    as_today = problem.under([*problem.limits, *limits])
    search = partial(_greedy, seed=seed)
    if (x := search(as_today)) is None:
        return None
    if softer := _softer(as_today, x, margins):
        search = partial(_softened, share=softer)
        x = search(as_today)
    if x is None or not limits:
        return x
    room = margins.against_logging(problem.valuation.probabilities(x))
    # In a long log, the search has seen only some of the rows.
    parts = slice(problem.valuation.sample.n), slice(None)
    whole, seen = (as_today.limits(problem.valuation.estimate(x[None], rows))[0] for rows in parts)
    unseen = (whole - seen)[-len(limits) :].tolist()
    limits = [
        own.tightened(room[own.objective] + by) for own, by in zip(limits, unseen, strict=True)
    ]
    return search(problem.under([*problem.limits, *limits]))


def _greedy(problem: OffPolicyProblem, seed: int | None) -> np.ndarray | None:
    result = minimize(problem, Improver(_points(problem)), ("n_gen", 1), seed=seed)
    if result.X is None:
        return None
    return _best(problem, Pool(np.atleast_2d(result.X), -torch.tensor(np.atleast_2d(result.F))))


def _softer(problem: OffPolicyProblem, greedy: np.ndarray, margins: Margins) -> float | None:
    """The largest of `SOFTER` that is about as likely as any to be shown better, if worth it."""
    if not isinstance(problem.valuation.policy_class, ForecastSoftmax):
        return None
    if (needed := _power(problem, greedy, margins) + WORTH_SOFTENING) >= 1:
        return None
    found = {share: _softened(problem, share, problem.valuation.steady_rows) for share in SOFTER}
    powers = {share: _power(problem, x, margins) for share, x in found.items() if x is not None}
    needed = max(needed, max(powers.values(), default=0) - AS_LIKELY)
    return next((share for share, power in powers.items() if power >= needed), None)


def _softened(
    problem: OffPolicyProblem, share: float, rows: slice = slice(None)
) -> np.ndarray | None:
    """The best policy for weighted sums, of those with this `share` of the usual logits."""

    def evaluated(X: np.ndarray) -> Pool:
        return Pool(X, problem.valuation.estimate(X, rows))

    weights = weight_lattice(problem.n_obj, FRONT_POINTS * (problem.n_obj - 1))
    X = problem.valuation.policy_class.scalarised(share * weights)
    assert X is not None
    pool = onto_limits(problem, evaluated(X), _points(problem), evaluated)
    pool = pool[np.flatnonzero(problem.limits.miss(pool.gains) == 0)]
    return _best(problem, pool) if len(pool) else None


def _points(problem: OffPolicyProblem) -> int:
    """One estimated objective has one best policy; between several there is a front."""
    return 1 if problem.valuation.sample.gains.shape[1] == 1 else FRONT_POINTS


def _best(problem: OffPolicyProblem, pool: Pool) -> np.ndarray:
    return pool.X[int(Improvement(problem)(pool.gains[:, None]).argmax())]


def _power(problem: OffPolicyProblem, x: np.ndarray, margins: Margins) -> float:
    """The chance that the report shows a gain on all estimated objectives, by the forecasts."""
    valuation, rows = problem.valuation, problem.valuation.steady_rows
    sample, forecasts = valuation.sample, problem.forecasts
    table = forecasts.table[..., rows].cpu().numpy()
    own = valuation.choices(valuation.tensor(x[None]).to(sample.dtype), rows).probabilities
    chosen, logged = own[0].cpu().numpy(), (sample.actions[rows], np.arange(table.shape[2]))
    credited = CONTEXT_CREDIT * chosen + (1 - CONTEXT_CREDIT) * chosen.mean(1, keepdims=True)
    gains = ((table * credited).sum(1) - table[:, *logged]).mean(1) * forecasts.scale
    noise = (sample.gains[rows].T - forecasts.scale[:, None] * table[:, *logged]).std(1)
    shift = np.sqrt(np.mean((chosen[logged] / sample.propensities[rows] - 1) ** 2))
    return float(margins.power(gains, noise * shift).prod())
