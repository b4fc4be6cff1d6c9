"""An objective's values in a log, with their forecasts and the reach of what is left over."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pymoo_offpolicy.evaluation.design import Design, rows_of
from pymoo_offpolicy.evaluation.objectives import Objective
from pymoo_offpolicy.evaluation.regression import Forecast
from pymoo_offpolicy.stats.clusters import Clusters
from pymoo_offpolicy.stats.tails import Tails, extremes

SETTLED = 30
"""The effective number of units at which a normal tail is half trusted to need no allowance."""
MOST_STAKES = 1000.0
"""Where outcomes are forecast exactly, `stakes` would have no limit."""


@dataclass(frozen=True, eq=False)
class Outcome:
    """An `objective`'s `values` (n), for the logged `actions` (n) in these `units`.

    A known one has `costs` (n×A or 1×A). Any other has a `forecast` that saw no row's own unit.
    Of its level, the `season` (n) is what the row's logger and time add, if there are any.
    """

    objective: Objective
    values: np.ndarray
    actions: np.ndarray
    units: Clusters
    forecast: Forecast
    costs: np.ndarray | None = None
    season: np.ndarray | None = None

    @classmethod
    def plain(cls, objective: Objective, values: np.ndarray, design: Design) -> "Outcome":
        """With its mean as the forecast."""
        effects = np.zeros((1, design.n_actions))
        forecast = Forecast(values.mean(keepdims=True), effects)
        return cls(objective, values, design.actions, design.units, forecast)

    def within(self, rows: np.ndarray | slice, design: Design) -> "Outcome":
        """In some `rows`, which have this `design`. How far values go is still read off all."""
        forecast = Forecast(*(rows_of(each, rows) for each in self.forecast))
        costs, season = (
            None if each is None else rows_of(each, rows) for each in (self.costs, self.season)
        )
        part = Outcome(
            self.objective, self.values[rows], design.actions, design.units, forecast, costs, season
        )
        if costs is None:
            vars(part).update(band=[rows_of(end, rows) for end in self.band], _tails=self._tails)
        return part

    @property
    def common_level(self) -> np.ndarray:
        """n: the level as one function for all loggers, so that it can cancel between them."""
        return self.forecast.level - (0 if self.season is None else self.season)

    @cached_property
    def surprises(self) -> np.ndarray:
        """n: the values less their level."""
        return self.values - self.forecast.level

    @cached_property
    def logged_effects(self) -> np.ndarray:
        effects = self.forecast.effects
        return effects[np.arange(len(effects)), self.actions].astype(float)

    @cached_property
    def residuals(self) -> np.ndarray:
        return self.surprises - self.logged_effects

    @cached_property
    def band(self) -> tuple[np.ndarray, np.ndarray]:
        """n or 1: the least and the most that any action's mean is taken to be in each row.

        An open side has its outermost value, as a stand-in.
        """
        ends = self.objective.ends
        ends = np.where(np.isfinite(ends), ends, [self.values.min(), self.values.max()])
        if not any(self.objective.declared):
            low, high = extremes(Tails.of(self.surprises))
            if high - low < np.ptp(ends):
                return self.forecast.level + low, self.forecast.level + high
        return ends[:1], ends[1:]

    @cached_property
    def stakes(self) -> float:
        """How many times as noisy a score is if it is measured from the `band`, as in doubt."""
        if self.costs is not None:
            return 1.0
        squares = np.mean([np.mean((self.values - end) ** 2) for end in self.band])
        return float(np.clip(squares / (self.residuals.var() or 1), 1, MOST_STAKES))

    def reach(self, ess: float) -> tuple[np.ndarray, np.ndarray]:
        """How far below and above (2) an unseen value may lie from its forecast and the mean.

        Beyond a declared bound nothing lies. Elsewhere, what a normal tail would reach is taken
        off as the effective number of rows grows, since the variance already pays for it.
        """
        units = len(self.units)
        settled = ess * units / len(self.values)
        normal = np.sqrt(2 * np.log(units)) * settled / (settled + SETTLED)
        own, overall = (
            np.where(
                self.objective.declared,
                distances,
                np.maximum(distances - normal * spread, np.minimum(distances, spread)),
            )
            * [-1, 1]
            for distances, spread in self._tails
        )
        return own, overall

    @cached_property
    def _tails(self) -> list[tuple[np.ndarray, float]]:
        (level, effects), ends = self.forecast, self.objective.ends
        highest, lowest = (level + effects.max(axis=1)).max(), (level + effects.min(axis=1)).min()
        own, residuals = ends - [highest, lowest], self.residuals
        own = (own * [-1, 1]).clip(0)
        if self.objective.approximate:
            loose = np.isfinite(ends) & ~np.array(self.objective.declared)
            own = np.where(loose, np.minimum(own, np.abs(extremes(Tails.of(residuals)))), own)
        return [(own, residuals.std()), (np.abs(ends - self.values.mean()), self.values.std())]
