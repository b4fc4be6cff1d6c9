"""Choosing among a report's policies: limits go by the bounds, and ranks by a pessimistic value."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pymoo_offpolicy._util.limits import Limit
from pymoo_offpolicy.evaluation.objectives import Objective
from pymoo_offpolicy.tables.labels import several


def admissible(
    options: pd.DataFrame,
    objectives: Sequence[Objective],
    limits: Sequence[Limit],
    no_worse_than_logging: str | Sequence[str] = (),
    subgroups: pd.DataFrame | None = None,
) -> pd.Index:
    """Give the policies among the `options` whose bounds meet the limits.

    With `subgroups`, which holds the same figures for each, they must meet them there too.

    Raises:
        ValueError: naming the nearest miss, where no policy meets them.
    """
    kept = [
        known_objective(objectives, "no_worse_than_logging", name)
        for name in several(no_worse_than_logging)
    ]
    # No loss against the logger is a limit of 0 on the difference from it.
    conditions = [(limit, "") for limit in limits]
    conditions += [(Limit(each.name, -each.sign, 0.0), "diff_") for each in kept]

    asked = "meets the limits" if limits or subgroups is None else "rules out a loss"
    names, parts = options.policy.unique(), [options.assign(place="")]
    if subgroups is not None and not conditions:
        warnings.warn(
            "every_subgroup has no effect without limits; to rule out harm to any subgroup, name "
            "the outcomes in no_worse_than_logging",
            stacklevel=1,
        )
    elif subgroups is not None:
        places = [f"where {row.column} is {row.subgroup}, " for row in subgroups.itertuples()]
        parts.append(subgroups.assign(place=places)[list(parts[0])])
        if small := "".join(parts[1].place[parts[1].estimate.isna()].unique()):
            raise ValueError(
                f"no policy {asked} in every subgroup: {small}too few rows or groups were held "
                "out to show anything; merge the small subgroups, or evaluate on more rows"
            )
    figures = pd.concat(parts).pivot(index=["policy", "place"], columns="objective")
    # Misses are measured against the span of an objective's intervals, so that units cancel.
    finite = options.set_index("objective")[["estimate", "lower", "upper"]].stack()
    spans = finite[np.isfinite(finite)].groupby("objective").agg(np.ptp)
    misses = pd.DataFrame(index=figures.index)
    for index, (limit, prefix) in enumerate(conditions):
        bound = figures[prefix + _bound(limit), limit.objective]
        excess = (limit.side * (bound - limit.value)).clip(lower=0).fillna(0)
        misses[index] = excess / (spans[limit.objective] or 1.0)
    distance = misses.sum(axis=1).groupby("policy", sort=False).max().reindex(names)
    if distance.min() > 0:
        nearest = distance.idxmin()
        own = misses.xs(nearest)
        reasons = [
            place + _reason(*condition, figures.xs(nearest).loc[place])
            for condition, place, miss in zip(conditions, own.idxmax(), own.max(), strict=True)
            if miss > 0
        ]
        raise ValueError(
            f"no policy {asked}{' in every subgroup' * (len(parts) > 1)}; "
            f"the nearest miss is {nearest!r}: {'; '.join(reasons)}"
        )
    return distance.index[distance == 0]


def surest(intervals: pd.DataFrame, *, maximize: bool) -> Any:
    """Give the index of the row with the best pessimistic bound; estimates settle a tie."""
    sign, bound = (1, intervals.lower) if maximize else (-1, intervals.upper)
    return intervals.index[np.lexsort([-sign * intervals.estimate, -sign * bound])[0]]


def known_objective(objectives: Sequence[Objective], argument: str, name: object) -> Objective:
    """Give the objective of this `name`, or blame the `argument` that held it."""
    by_name = {objective.name: objective for objective in objectives}
    if not isinstance(name, str) or name not in by_name:
        raise ValueError(f"{argument}: {name!r} is not among the objectives {list(by_name)}")
    return by_name[name]


def _bound(limit: Limit) -> str:
    return "upper" if limit.side > 0 else "lower"


def _reason(limit: Limit, prefix: str, figures: pd.Series) -> str:
    """Say why a policy fails a limit, from the policy's `figures` by column and objective."""
    bound = figures[prefix + _bound(limit), limit.objective]
    estimate = figures["diff" if prefix else "estimate", limit.objective]
    what = f"{_bound(limit)} bound {'against logging ' * bool(prefix)}on"
    reason = limit.missed(limit.side * (bound - limit.value), what)
    if (margin := abs(bound - estimate)) == np.inf:
        return f"{reason} (the log cannot bound it: give bounds for {limit.objective})"
    if not margin or limit.side * (estimate - limit.value) > margin / 100:
        return reason
    return (
        f"{reason} (the estimate is {estimate:.3g}, but a bound must allow for chance: "
        "leave the limit some room, or evaluate on more rows)"
    )
