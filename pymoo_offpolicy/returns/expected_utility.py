"""Utilities as a report measures them: their names, their ranges and their bounds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pymoo_offpolicy.esr.distribution import Utility, utility_values
from pymoo_offpolicy.inference.bounds import Units
from pymoo_offpolicy.inference.objectives import Objective
from pymoo_offpolicy.inference.scores import Interval, Scores, Weighting

Utilities = Sequence[Utility] | Mapping[str, Utility]


def named_utilities(utilities: Any, objectives: Sequence[str]) -> dict[str, Utility]:
    """A dict of name to utility, from such a dict, or from a list of functions."""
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


def as_outcome(
    name: str, utility: Utility, rewards: np.ndarray, objectives: Sequence[Objective]
) -> tuple[Objective, np.ndarray]:
    """A utility as one more objective, and its values (n) for the n×m logged `rewards`.

    It is monotone, so it has known bounds wherever the `objectives` all do.
    """
    values = utility_values(utility, rewards, f"the utility {name!r}")
    if not np.isfinite(values).all():
        raise ValueError(f"the utility {name!r} is infinite at {rewards[np.isinf(values)][0]}")
    bounds = None
    if not any(each.approximate for each in objectives):
        corners = np.transpose([[each.low, each.high][:: each.sign] for each in objectives])
        with np.errstate(all="ignore"):
            ends = np.ravel(utility(corners))
        ranged = np.append(values, ends)
        if np.isfinite(ends).all() and np.allclose([ranged.min(), ranged.max()], ends, atol=0):
            bounds = float(ranged.min()), float(ranged.max())
    return Objective.observed(name, True, values, bounds), values


@dataclass(frozen=True, eq=False)
class WeightedRewards:
    """What it takes to bound a utility later: n×m `rewards`, and each policy's weights on them."""

    rewards: np.ndarray
    weightings: dict[str, Weighting]
    units: Units
    error: float
    """The chance that any of one utility's intervals fails."""

    def expected(self, utility: Utility, objectives: Sequence[Objective]) -> list[Interval]:
        """E u(Y) for each policy, and last for the logger."""
        objective, values = as_outcome("utility", utility, self.rewards, objectives)
        estimates = [each.scores(objective, values) for each in self.weightings.values()]
        estimates.append(Scores.mean_of(values, objective))
        return [each.interval(self.units, self.error / (2 * len(estimates))) for each in estimates]


def of_means(utility: Utility, means: pd.DataFrame, objectives: Sequence[Objective]) -> Interval:
    """u(E Y), from one policy's rows of a report's table: u at the worst and the best corner."""
    maximize = [each.maximize for each in objectives]
    worst = np.where(maximize, means.lower, means.upper)
    best = np.where(maximize, means.upper, means.lower)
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
    return Interval(estimate, lower, upper)
