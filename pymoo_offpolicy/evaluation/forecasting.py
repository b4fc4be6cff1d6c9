"""Forecasts of a log's outcomes, fitted once and made for each block. None saw its row's unit."""

from dataclasses import dataclass

import numpy as np

from pymoo_offpolicy._util.cores import borrowed_threads
from pymoo_offpolicy.evaluation.first_pass import Subsample
from pymoo_offpolicy.evaluation.objectives import Measures, Objective
from pymoo_offpolicy.evaluation.outcomes import Outcome
from pymoo_offpolicy.evaluation.probabilities import action_columns
from pymoo_offpolicy.evaluation.regression import Forecast, Regression
from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.stats.categories import cross_fitted_means
from pymoo_offpolicy.stats.clusters import FOLDS, Clusters
from pymoo_offpolicy.tables.encoding import Encoding

TREE_VISITS, FEWEST_TREES = 10_000_000, 10
"""Rows times trees stay under the first, so that a million rows take half a second."""
CHUNK = 2**14
"""So many rows are forecast at a time, and stay in the processor's cache."""
SEASONS = 12
"""A log with times is cut into so many stretches, each with a level of its own."""


@dataclass(frozen=True)
class Forecaster:
    """For each estimated one of the `measures`, a regression for each fold, or one for all.

    Their `encoding` is None if it is that of the rows to forecast.
    """

    measures: Measures
    models: dict[Objective, list[Regression]]
    encoding: Encoding | None

    @classmethod
    @borrowed_threads()
    def fit(
        cls,
        logs: Logs,
        measures: Measures,
        source: Logs,
        subsample: Subsample,
        *,
        curved: bool = True,
    ) -> "Forecaster":
        """For `logs`, from the `subsample` of a `source`, which is cross-fitted if it is `logs`.

        Forecasts that are not `curved` are linear, and quicker.
        """
        actions = np.array(action_columns("logs", source.action_names, logs))[subsample.actions]
        subsets = [np.full(len(actions), True)]
        if source is logs:
            subsets = [subsample.folds != fold for fold in range(FOLDS)]
        trees = max(TREE_VISITS // len(logs), FEWEST_TREES) * curved

        def fitted(objective: Objective, rows: np.ndarray) -> Regression:
            return Regression.fit(
                subsample.contexts[rows],
                actions[rows],
                measures[objective](subsample.rewards[rows]),
                subsample.units_of(rows),
                n_actions=logs.n_actions,
                coded=source.encoding.coded,
                # Utilities are many, and get no trees.
                trees=trees * (objective.name in logs.names),
            )

        models = {
            objective: [fitted(objective, rows) for rows in subsets]
            for objective in measures
            if not objective.known and all(rows.any() for rows in subsets)
        }
        return cls(measures, models, None if source.encoding is logs.encoding else source.encoding)

    def outcomes(self, block: Logs, units: Clusters) -> list[Outcome]:
        forecasts, outcomes = self._forecasts(block, units), []
        seasons = _seasons(block)
        for objective, measure in self.measures.items():
            values, costs, season = measure(block.rewards), None, None
            if (forecast := forecasts.get(objective)) is None:
                forecast = Forecast(values.mean(keepdims=True), np.zeros((1, block.n_actions)))
            else:
                _add_categories(forecast, values, block, units)
                if seasons.any():
                    residuals = _residuals(forecast, values, block)
                    season = cross_fitted_means(seasons, seasons.max() + 1, residuals, units)
                    forecast = Forecast(forecast.level + season, forecast.effects)
            if objective.known:
                costs = np.asfortranarray(np.atleast_2d(block.costs[objective.name]))
            outcomes.append(
                Outcome(objective, values, block.actions, units, forecast, costs, season)
            )
        return outcomes

    @borrowed_threads()
    def _forecasts(self, block: Logs, units: Clusters) -> dict[Objective, Forecast]:
        contexts = block.contexts
        if self.encoding is not None:
            contexts = self.encoding.transform(block.given_contexts)
        forecasts = {each: Forecast.empty(len(block), block.n_actions) for each in self.models}
        by_fold = list(zip(*self.models.values(), strict=True))
        folds = units.folds() % max(len(by_fold), 1)
        for fold, models in enumerate(by_fold):
            held = np.flatnonzero(folds == fold)
            for start in range(0, len(held), CHUNK):
                own = contexts.take(rows := held[start : start + CHUNK], axis=0)
                for (level, effects), model in zip(forecasts.values(), models, strict=True):
                    level[rows], found = model(own)
                    for column, values in zip(effects.T, found.T, strict=True):
                        column[rows] = values
        return forecasts


def _add_categories(forecast: Forecast, values: np.ndarray, block: Logs, units: Clusters) -> None:
    """Raise the level by each category's mean in other units, of which a subsample has too few."""
    level = forecast.level
    for feature, size in block.encoding.coded.items():
        residuals = _residuals(forecast, values, block)
        codes = block.contexts[:, feature].astype(int)
        level += cross_fitted_means(codes, size, residuals, units) - residuals.mean()


def _residuals(forecast: Forecast, values: np.ndarray, block: Logs) -> np.ndarray:
    return values - forecast.level - forecast.effects[np.arange(len(values)), block.actions]


def _seasons(block: Logs) -> np.ndarray:
    """n codes from 0, one for each logger and stretch of time."""
    sizes = [len(own) for own in block.loggers.values()]
    loggers = np.repeat(np.arange(len(sizes)), sizes)
    if block.times is None:
        return loggers
    cuts = np.quantile(block.times, np.arange(1, SEASONS) / SEASONS)
    return SEASONS * loggers + cuts.searchsorted(block.times)
