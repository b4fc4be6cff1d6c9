"""The policies of a report whose bounds meet some limits."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from pymoo_offpolicy._util.arguments import number
from pymoo_offpolicy.evaluation.objectives import Objective

BOUNDS = {
    "lower": "lower bound",
    "upper": "upper bound",
    "diff_lower": "lower bound against logging",
    "diff_upper": "upper bound against logging",
}


class Limit(NamedTuple):
    """A floor under a lower bound, or a ceiling over an upper one; `column` is of the table."""

    objective: str
    column: str
    value: float

    @property
    def sign(self) -> int:
        return 1 if self.column.endswith("lower") else -1

    def missed(self, figures: pd.Series) -> str:
        """Why a policy fails it, from the policy's `figures` by column and objective."""
        reason = (
            f"its {BOUNDS[self.column]} on {self.objective} is "
            f"{figures[self.column, self.objective]:.6g}, "
            f"{'below' if self.sign > 0 else 'above'} {self.value:.6g}"
        )
        estimate = figures["diff" if "diff" in self.column else "estimate", self.objective]
        margin = abs(figures[self.column, self.objective] - estimate)
        if margin == np.inf:
            return f"{reason} (the log cannot bound it: give bounds for {self.objective})"
        if not margin or self.sign * (self.value - estimate) > margin / 100:
            return reason
        return (
            f"{reason} (the estimate is {estimate:.3g}, but a bound must allow for chance: "
            "leave the limit some room, or evaluate on more rows)"
        )


def admissible(
    table: pd.DataFrame,
    objectives: Sequence[Objective],
    at_least: Mapping[str, float] | None = None,
    at_most: Mapping[str, float] | None = None,
    no_worse_than_logging: str | Sequence[str] = (),
) -> pd.Index:
    """The policies whose bounds meet the limits; a ValueError names the nearest miss if none."""
    known = partial(known_objective, objectives)
    if isinstance(no_worse_than_logging, str):
        no_worse_than_logging = [no_worse_than_logging]
    limits = []
    for argument, column, given in ("at_least", "lower", at_least), ("at_most", "upper", at_most):
        if not isinstance(given, Mapping | None):
            raise ValueError(f"{argument} must be a dict of objective to limit, not {given!r}")
        for name, value in (given or {}).items():
            value = number(f"{argument}[{name!r}]", value, at_least=-np.inf)
            limits.append(Limit(known(argument, name).name, column, value))
    for name in no_worse_than_logging:
        column = "diff_lower" if known("no_worse_than_logging", name).maximize else "diff_upper"
        limits.append(Limit(name, column, 0.0))

    bounds = table.pivot(index="policy", columns="objective").loc[table.policy.unique()]
    # Misses are measured against the span of an objective's intervals, so that units cancel.
    finite = table.set_index("objective")[["estimate", "lower", "upper"]].stack()
    spans = finite[np.isfinite(finite)].groupby("objective").agg(np.ptp)
    misses = pd.DataFrame(index=bounds.index)
    for index, limit in enumerate(limits):
        gap = limit.sign * (limit.value - bounds[limit.column, limit.objective])
        misses[index] = gap.clip(lower=0).fillna(0) / (spans[limit.objective] or 1.0)
    distance = misses.sum(axis=1)
    if distance.min() > 0:
        nearest = distance.idxmin()
        reasons = [
            limit.missed(bounds.loc[nearest])
            for limit, miss in zip(limits, misses.loc[nearest], strict=True)
            if miss > 0
        ]
        raise ValueError(
            f"no policy meets the limits; the nearest miss is {nearest!r}: {'; '.join(reasons)}"
        )
    return bounds.index[distance == 0]


def known_objective(objectives: Sequence[Objective], argument: str, name: object) -> Objective:
    by_name = {objective.name: objective for objective in objectives}
    if not isinstance(name, str) or name not in by_name:
        raise ValueError(f"{argument}: {name!r} is not among the objectives {list(by_name)}")
    return by_name[name]
