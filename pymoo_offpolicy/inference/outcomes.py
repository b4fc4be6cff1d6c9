"""An objective's values in a log, with their forecasts and the reach of what is left over."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pymoo_offpolicy.inference.design import Design
from pymoo_offpolicy.inference.objectives import Measures, Objective, extremes
from pymoo_offpolicy.inference.probabilities import action_columns
from pymoo_offpolicy.inference.regression import (
    TREE_VISITS,
    Forecast,
    Regression,
    cross_fitted,
    shuffled,
)
from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.logs.units import Units

SETTLED = 30
"""The effective number of units at which a normal tail is half trusted to need no allowance."""


@dataclass(frozen=True, eq=False)
class Outcome:
    """An `objective`'s `values` (n) under a `design`.

    A known one has `costs` (n×A or 1×A). Any other has a `forecast` that saw no row's own unit.
    """

    objective: Objective
    values: np.ndarray
    design: Design
    forecast: Forecast
    costs: np.ndarray | None = None

    @classmethod
    def plain(cls, objective: Objective, values: np.ndarray, design: Design) -> "Outcome":
        """With its mean as the forecast."""
        effects = np.zeros((1, design.n_actions))
        return cls(objective, values, design, Forecast(values.mean(keepdims=True), effects))

    @cached_property
    def surprises(self) -> np.ndarray:
        """n: the values less their level."""
        return self.values - self.forecast.level

    @cached_property
    def logged_effects(self) -> np.ndarray:
        return self.design.logged(self.forecast.effects).astype(float)

    @cached_property
    def band(self) -> tuple[np.ndarray, np.ndarray]:
        """n or 1: the least and the most that any action's mean is taken to be in each row.

        An open side has its outermost value, as a stand-in.
        """
        ends = self.objective.ends
        ends = np.where(np.isfinite(ends), ends, [self.values.min(), self.values.max()])
        if not any(self.objective.declared):
            low, high = extremes(self.surprises)
            if high - low < np.ptp(ends):
                return self.forecast.level + low, self.forecast.level + high
        return ends[:1], ends[1:]

    def reach(self, ess: float) -> tuple[np.ndarray, np.ndarray]:
        """How far below and above (2) an unseen value may lie from its forecast and the mean.

        Beyond a declared bound nothing lies. Elsewhere, what a normal tail would reach is taken
        off as the effective number of rows grows, since the variance already pays for it.
        """
        units = len(self.design.units)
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
        own, residuals = ends - [highest, lowest], self.surprises - self.logged_effects
        own = (own * [-1, 1]).clip(0)
        if self.objective.approximate:
            loose = np.isfinite(ends) & ~np.array(self.objective.declared)
            own = np.where(loose, np.minimum(own, np.abs(extremes(residuals))), own)
        return [(own, residuals.std()), (np.abs(ends - self.values.mean()), self.values.std())]


def outcomes_of(
    logs: Logs,
    design: Design,
    measures: Measures,
    training: Logs | None = None,
    *,
    curved: bool = True,
) -> list[Outcome]:
    """Each of the `measures` in `logs`, forecast from separate `training` logs or cross-fitted.

    Forecasts that are not `curved` are linear, and quicker.
    """
    outcomes = []
    for objective, measure in measures.items():
        values = measure(logs)
        if objective.known:
            costs = np.asfortranarray(np.atleast_2d(logs.costs[objective.name]))
            forecast = Outcome.plain(objective, values, design).forecast
            outcomes.append(Outcome(objective, values, design, forecast, costs))
            continue
        # Utilities are many, and get no trees.
        trees = TREE_VISITS // len(logs) if curved and objective.name in logs.names else 0
        if training is None or training.names != logs.names:
            size = len(logs) / len(design.units)
            forecast = cross_fitted(
                logs.contexts,
                logs.actions,
                values,
                design.units,
                n_actions=logs.n_actions,
                unit_size=size,
                trees=trees,
            )
        else:
            forecast = _trained(logs, training, measure(training), trees)
        outcomes.append(Outcome(objective, values, design, forecast))
    return outcomes


def _trained(logs: Logs, training: Logs, values: np.ndarray, trees: int) -> Forecast:
    units = Units(len(training), training.groups)
    model = Regression.fit(
        training.contexts,
        np.array(action_columns("logs", training.action_names, logs))[training.actions],
        values,
        shuffled(units),
        n_actions=logs.n_actions,
        unit_size=len(training) / len(units),
        trees=trees,
    )
    if training.encoding is logs.encoding:
        return model(logs.contexts)
    return model(training.encoding.transform(logs.given_contexts))
