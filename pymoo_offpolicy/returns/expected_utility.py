"""Utilities as a report measures them: their names, their ranges and their bounds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pymoo_offpolicy.esr.distribution import Utility, utility_values
from pymoo_offpolicy.evaluation.estimator import PolicyEstimator
from pymoo_offpolicy.evaluation.objectives import Objective
from pymoo_offpolicy.evaluation.outcomes import EstimatedOutcome
from pymoo_offpolicy.evaluation.strata import StratifiedSample
from pymoo_offpolicy.stats.intervals import Interval, joint_level
from pymoo_offpolicy.stats.tails import Tails, extremes

Utilities = Sequence[Utility] | Mapping[str, Utility]
FAR = 1e100
"""What a utility is given in place of an infinite bound, since 0 times infinity is undefined."""


def named_utilities(utilities: Any, objectives: Sequence[str]) -> dict[str, Utility]:
    """Make a dict of name to utility, from such a dict, or from a list of functions."""
    if isinstance(utilities, list | tuple):
        names: list[Any] = [getattr(u, "name", getattr(u, "__name__", None)) for u in utilities]
        taken = [None, "<lambda>", *objectives]
        utilities = {
            f"utility-{j}" if name in taken or names.count(name) > 1 else name: utility
            for j, (name, utility) in enumerate(zip(names, utilities, strict=True), start=1)
        }
    if not (
        isinstance(utilities, Mapping) and utilities and all(map(callable, utilities.values()))
    ):
        raise ValueError(
            "utilities must be a list of functions of the reward vector, or a dict of name to "
            "function, and not empty"
        )
    for name in utilities:
        if not isinstance(name, str) or name in objectives:
            raise ValueError(f"utilities: a name must be text, and no objective's, not {name!r}")
    return dict(utilities)


def as_objective(
    name: str, utility: Utility, rewards: np.ndarray, objectives: Sequence[Objective]
) -> Objective:
    """Describe a utility as one more objective, whose mean is the expected utility.

    A monotone utility has its extremes at the worst and best corners of the `objectives`' ranges.
    Those are its bounds if all the ranges are declared. Otherwise its range is extrapolated from
    its values on the n×m logged `rewards`, and is infinite on a side where its corner value is.
    """
    values = utility_values(utility, rewards, f"the utility {name!r}")
    if not np.isfinite(values).all():
        raise ValueError(f"the utility {name!r} is infinite at {rewards[np.isinf(values)][0]}")
    corners = np.transpose([each.ends[:: each.sign] for each in objectives])
    with np.errstate(all="ignore"):
        ends = np.ravel(utility(np.nan_to_num(corners, posinf=FAR, neginf=-FAR)))
    ranged = np.append(values, ends)
    within = np.isfinite(ends).all() and np.allclose([ranged.min(), ranged.max()], ends, atol=0)
    if within and not any(each.approximate for each in objectives):
        return Objective(name, True, float(ranged.min()), float(ranged.max()))
    observed = Objective.observed(name, True, extremes(Tails.of(values)), None)
    low, high = np.where(np.abs(ends) > np.sqrt(FAR), [-np.inf, np.inf], observed.ends)
    return replace(observed, low=float(low), high=float(high))


@dataclass(frozen=True, eq=False)
class WeightedRewards:
    """The part of a log that is needed to estimate a utility that is named after the report.

    The estimator is that of every other value. No context is kept, so the outcome model is a mean.

    Attributes:
        sample: the loggers' strata, without outcomes.
        rewards, actions: n×m and n, as logged.
        policies: each one's table and the loggers that it learned from, with the logger last.
        error: the probability that any interval of one utility fails, or unless `joint`, each.
    """

    sample: StratifiedSample
    rewards: np.ndarray
    actions: np.ndarray
    policies: list[tuple[np.ndarray | None, frozenset[str]]]
    error: float
    joint: bool

    def expected(self, utility: Utility, objectives: Sequence[Objective]) -> list[Interval]:
        """Estimate E u(Y) for each policy."""
        objective = as_objective("utility", utility, self.rewards, objectives)
        values = utility_values(utility, self.rewards, "utility")
        outcome = EstimatedOutcome.of(objective, values, self.actions, self.sample.clusters)
        sample = replace(self.sample, outcomes=[outcome])
        summaries = [
            sample.summary(PolicyEstimator(table, sample, learned).value(outcome))
            for table, learned in self.policies
        ]
        alpha = joint_level(summaries, self.error) if self.joint else self.error / 2
        return [each.interval(alpha) for each in summaries]


def of_means(utility: Utility, means: pd.DataFrame, objectives: Sequence[Objective]) -> Interval:
    """Estimate u(E Y) from one policy's rows of a report's table.

    The bounds are u at the worst and at the best corner of the box of intervals on the `means`.
    """
    maximize = [each.maximize for each in objectives]
    low, high = means.lower.clip(lower=-FAR), means.upper.clip(upper=FAR)
    worst, best = np.where(maximize, low, high), np.where(maximize, high, low)
    improved = np.where(np.eye(len(objectives), dtype=bool), best, worst)
    estimate, lower, upper, *steps = utility_values(
        utility, np.vstack([means.estimate, worst, best, improved]), "utility"
    )
    rounding = 1e-9 * abs(lower)
    for objective, step in zip(objectives, steps, strict=True):
        if step < lower - rounding:
            raise ValueError(
                f"utility must be monotone, but falls as {objective.name!r} improves "
                f"({objective.direction}); it gets the objectives in your own signs"
            )
    if not lower - rounding <= estimate <= upper + rounding:
        raise ValueError(f"utility must be monotone, but is not near {means.estimate.tolist()}")
    far = np.sqrt(FAR)
    return Interval(estimate, lower if lower > -far else -np.inf, upper if upper < far else np.inf)
