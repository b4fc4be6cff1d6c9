"""An objective's data in a block of a log: a known cost, or an outcome with its forecast."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from pymoo_offpolicy.evaluation.design import rows_of
from pymoo_offpolicy.evaluation.objectives import Objective
from pymoo_offpolicy.evaluation.regression import Forecast
from pymoo_offpolicy.stats.clusters import Clusters
from pymoo_offpolicy.stats.tails import Tails, extremes, tail_indices

Selection = np.ndarray | slice

PRONE = 10
"""The rows in which a policy has large weights may be so many times as prone to extreme values."""


@dataclass(frozen=True, eq=False)
class KnownCost:
    """A cost with the logged `values` (n), and with known `costs` (n×A or 1×A) of all actions."""

    objective: Objective
    values: np.ndarray
    costs: np.ndarray

    def within(self, rows: Selection, entries: Selection, clusters: Clusters) -> Self:
        """Keep only some `rows`, which have these `entries` in a table."""
        return replace(self, values=self.values[rows], costs=rows_of(self.costs, entries))

    @cached_property
    def step(self) -> float:
        """How far the second cheapest action's median cost lies above the cheapest one's."""
        costs = np.median(self.costs, axis=0) if self.costs.shape[1] > 1 else self.costs
        return float(np.ptp(np.unique(costs)[:2]))


@dataclass(frozen=True, eq=False)
class EstimatedOutcome:
    """An outcome that was observed only for the logged action, with a forecast for every action.

    The forecast is q(x, a) = level(x) + effect(x, a). It was fitted without the row's own cluster.

    Attributes:
        values: n, as logged.
        level: n or 1, the forecast of the outcome under the logging policy.
        common_level: n or 1, the level without the terms for the row's logger and time. It is the
            same function of the context in every logger's rows.
        effects: n×A or 1×A, what each action adds to the level.
        logged_effects: n, the effect of each row's logged action.
        mean_range: two arrays (n or 1), the assumed bounds on E[y | x, a] for every action. They
            give the Manski bounds where the log says nothing about an action.
        residual_range: how far below and above 0 (2) a new row's residual y − q could lie: from
            the highest forecast down to the objective's lower end, and from the lowest up to its
            upper end. For an undeclared end, the residuals' own tail serves if it is nearer.
        residual_spread: the standard deviation of the residuals from which that range comes.
        tail_indices: Hill's index (2) of each extrapolated tail, and 0 for a declared end.
        unseen_shares: how heavy a new row at each end (2) could be, as in `thinning`.
    """

    objective: Objective
    clusters: Clusters
    values: np.ndarray
    level: np.ndarray
    common_level: np.ndarray
    effects: np.ndarray
    logged_effects: np.ndarray
    mean_range: tuple[np.ndarray, ...]
    residual_range: np.ndarray
    residual_spread: float
    tail_indices: np.ndarray
    unseen_shares: np.ndarray | float = 1.0

    @classmethod
    def of(
        cls,
        objective: Objective,
        values: np.ndarray,
        actions: np.ndarray,
        clusters: Clusters,
        forecast: Forecast | None = None,
        season: np.ndarray | float = 0.0,
    ) -> Self:
        """Combine the logged `values` and `actions` (n) with a `forecast`, by default their mean.

        The `season` (n) is what each row's logger and time add to the forecast's level.
        """
        common_level, effects = forecast or (np.array([clusters.mean(values)]), np.zeros((1, 1)))
        logged = np.zeros(len(values))
        if forecast is not None:
            logged[:] = effects[np.arange(len(values)), actions]
        level, ends = common_level + season, objective.ends
        residuals = values - level - logged
        highest, lowest = (level + effects.max(axis=1)).max(), (level + effects.min(axis=1)).min()
        distances = np.array([highest - ends[0], ends[1] - lowest]).clip(0)
        indices = np.zeros(2)
        if objective.approximate:
            extrapolated = np.isfinite(ends) & ~np.array(objective.declared)
            own = np.minimum(distances, np.abs(extremes(tails := Tails.of(residuals))))
            indices = extrapolated * np.minimum(*map(tail_indices, [tails, Tails.of(values)]))
            distances = np.where(extrapolated, own, distances)
        mean_range = _mean_range(objective, values, level)
        ranges = mean_range, distances, clusters.variance(residuals) ** 0.5, indices
        return cls(objective, clusters, values, level, common_level, effects, logged, *ranges)

    def within(self, rows: Selection, entries: Selection, clusters: Clusters) -> Self:
        """Keep only some `rows`, which form these `clusters`. The ranges stay those of all rows."""
        fields = "values", "level", "common_level", "logged_effects"
        kept: dict = {name: rows_of(getattr(self, name), rows) for name in fields}
        mean_range = tuple(rows_of(end, rows) for end in self.mean_range)
        effects = rows_of(self.effects, entries)
        return replace(self, clusters=clusters, mean_range=mean_range, effects=effects, **kept)

    @cached_property
    def residuals(self) -> np.ndarray:
        """The values less their forecasts (n)."""
        return self.values - self.level - self.logged_effects

    @cached_property
    def worst_case_variance(self) -> float:
        """The values' mean squared distance from the ends of `mean_range`, in residual variances.

        It is the factor by which weights under weak overlap are noisier than the others.
        """
        squares = np.mean([self.clusters.mean((self.values - end) ** 2) for end in self.mean_range])
        return float(np.clip(squares / (self.clusters.variance(self.residuals) or 1), 1, 1000))

    @cached_property
    def supports(self) -> list[np.ndarray]:
        """The supports (2 each) that Gaffke's bound assumes for a new row's y − q and y − mean(y).

        A declared bound counts in full. An extrapolated one is shortened by the distance that the
        extreme of N normal values reaches, √(2 log N) standard deviations, since the variance
        already accounts for that. At least one standard deviation remains.
        """
        normal, supports = np.sqrt(2 * np.log(len(self.clusters))), []
        value_range = np.abs(self.objective.ends - self.clusters.mean(self.values))
        spreads = self.residual_spread, self.clusters.variance(self.values) ** 0.5
        for distances, spread in zip((self.residual_range, value_range), spreads, strict=True):
            shortened = np.maximum(distances - normal * spread, np.minimum(distances, spread))
            supports.append(np.where(self.objective.declared, distances, shortened) * [-1, 1])
        return [self.unseen_shares * each for each in supports]

    def weighted_support(self, weight: float) -> np.ndarray:
        """Give the support (2) of a new row's y − q, times this importance `weight`.

        At most one row in w can have the weight w. In a Pareto tail of index ξ, the record among
        so few rows is w^ξ times smaller than the record among all, from which an undeclared end is
        extrapolated. Those rows are counted `PRONE` times, so small weights keep the whole range.
        """
        rarity = max(abs(weight) / PRONE, 1)
        return weight * self.supports[0] / rarity**self.tail_indices if weight else np.zeros(2)


OutcomeData = KnownCost | EstimatedOutcome


def _mean_range(
    objective: Objective, values: np.ndarray, level: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Give the objective's range, with the outermost logged value in place of an infinite end.

    If no end was declared, the range of the values about their `level` serves where it is narrower.
    """
    ends = np.where(np.isfinite(objective.ends), objective.ends, [values.min(), values.max()])
    if not any(objective.declared):
        low, high = extremes(Tails.of(values - level))
        if high - low < np.ptp(ends):
            return level + low, level + high
    return ends[:1], ends[1:]
