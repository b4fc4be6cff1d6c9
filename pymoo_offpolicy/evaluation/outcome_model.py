"""The outcome model q(x, a) of the doubly robust scores.

It is fitted once, on a subsample of the training rows, or cross-fitted on one of the held-out rows.
Within each block, its level is then adjusted for categories, loggers and time by cross-fitted
means. So no row's forecast depends on an outcome in its own cluster.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pymoo_offpolicy._util.cores import borrowed_threads, mapped
from pymoo_offpolicy.evaluation.first_pass import Subsample
from pymoo_offpolicy.evaluation.layout import Layout
from pymoo_offpolicy.evaluation.objectives import Measures, Objective
from pymoo_offpolicy.evaluation.outcomes import EstimatedOutcome, KnownCost, OutcomeData
from pymoo_offpolicy.evaluation.probabilities import action_columns
from pymoo_offpolicy.evaluation.rankings import table_of
from pymoo_offpolicy.evaluation.regression import Forecast, NuisanceModel
from pymoo_offpolicy.evaluation.thinning import kept_events, unseen_shares
from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.stats.categories import cross_fitted_means
from pymoo_offpolicy.stats.clusters import FOLDS, Clusters
from pymoo_offpolicy.tables.encoding import Encoding
from pymoo_offpolicy.tables.requests import RequestEncoding

TREE_VISITS, FEWEST_TREES = 10_000_000, 10
"""The budget for the log's rows times the number of boosted trees, and the least such number."""
CHUNK = 2**13
"""Rows per prediction, chosen so that their features fit in the processor's cache."""
SEASONS = 12
"""The number of periods into which a log with times is cut, each with a level of its own."""


@dataclass(frozen=True)
class OutcomeModel:
    """Regressions for the estimated ones among the `measures`.

    Attributes:
        models: by objective, one regression for each fold, or a single one for all rows.
        encoding: that of the rows on which they were fitted, or None if it is the log's own.
    """

    measures: Measures
    models: dict[Objective, list[NuisanceModel]]
    encoding: Encoding | None

    @classmethod
    @borrowed_threads()
    def fit(
        cls,
        logs: Logs,
        measures: Measures,
        source: Logs,
        sample: Subsample,
        *,
        linear: bool = False,
    ) -> "OutcomeModel":
        """Fit a model for `logs` on a `sample` of the `source`, cross-fitted if that is `logs`."""
        actions = np.array(action_columns("logs", source.action_names, logs))[sample.actions]
        subsets = [np.full(len(actions), True)]
        if source is logs:
            subsets = [sample.folds != fold for fold in range(FOLDS)]
        trees = 0 if linear else max(TREE_VISITS // (len(logs) * logs._schema.size), FEWEST_TREES)

        def fitted(objective: Objective, rows: np.ndarray) -> NuisanceModel:
            return NuisanceModel.fit(
                sample.contexts if rows.all() else sample.contexts[rows],
                actions[rows],
                measures[objective](sample.rewards[rows]),
                sample.units_of(rows),
                n_actions=logs.n_actions,
                coded=source.encoding.coded,
                # There may be dozens of utilities, so their models are linear.
                trees=trees * (objective.name in logs.names),
            )

        models = {
            objective: [fitted(objective, rows) for rows in subsets]
            for objective in measures
            if not objective.known and all(rows.any() for rows in subsets)
        }
        return cls(measures, models, None if source.encoding is logs.encoding else source.encoding)

    def outcomes(self, block: Logs, clusters: Clusters) -> list[OutcomeData]:
        """Give the data of each objective in a `block`."""
        outcomes, actions, tables = (
            list[OutcomeData](),
            block.actions,
            dict[Objective, np.ndarray](),
        )
        if not self.models:
            forecasts = dict[Objective, Forecast]()
        elif block.n_slots:
            forecasts, tables = self._forecasts_of_requests(block)
            actions = np.zeros_like(actions)
        else:
            forecasts = self._forecasts(block, clusters)
        events = kept_events(block.rewards, clusters)
        for objective, measure in self.measures.items():
            values, forecast = measure(block.rewards), forecasts.get(objective)
            if objective.known:
                costs = np.asfortranarray(np.atleast_2d(block.costs[objective.name]))
                outcomes.append(KnownCost(objective, values, costs))
                continue
            season = (
                0.0
                if forecast is None
                else _adjust_level(forecast, values, actions, block, clusters)
            )
            data = EstimatedOutcome.of(objective, values, actions, clusters, forecast, season)
            data = replace(data, effects=tables.get(objective, data.effects))
            outcomes.append(replace(data, unseen_shares=unseen_shares(data, events)))
        return outcomes

    def _of_candidates(self, block: Logs) -> dict[Objective, np.ndarray]:
        """Forecast each of a block's compact candidates in each slot (R×slots)."""
        assert block.candidates is not None
        own = block.candidates.compact()
        if isinstance(self.encoding, RequestEncoding):
            own = own.under(self.encoding)
        folds = np.empty(len(own.requests), int)
        folds[own.owners] = Clusters(len(block), block.groups).folds()
        found = self._predicted(own.requests.inputs, folds[own.requests.owners], block.n_actions)
        return {each: level[:, None] + effects for each, (level, effects) in found.items()}

    def _forecasts_of_requests(
        self, block: Logs
    ) -> tuple[dict[Objective, Forecast], dict[Objective, np.ndarray]]:
        """Take a decision's mean forecast as its level, and give the effects as a table too.

        The `Forecast` has three effects: that of the shown candidate, the least and the largest.
        """
        assert block.candidates is not None
        layout, forecasts, tables = Layout.of(block), {}, {}
        by_slot = block.candidates.compact().cached(self, lambda: self._of_candidates(block))
        for objective, values in by_slot.items():
            table = table_of(values, block)[:, 0]
            level = layout.summed(table) / layout.sizes
            tables[objective] = (effects := table - layout.spread(level))[:, None]
            ends = (each.reduceat(effects, layout.starts) for each in (np.minimum, np.maximum))
            forecasts[objective] = Forecast(level, np.column_stack([effects[layout.shown], *ends]))
        return forecasts, tables

    def _forecasts(self, block: Logs, clusters: Clusters) -> dict[Objective, Forecast]:
        contexts: Any = block.select_contexts(np.arange(len(block)))
        if self.encoding is not None:
            contexts = self.encoding.transform(block.given_contexts)
        return self._predicted(contexts.__getitem__, clusters.folds(), block.n_actions)

    @borrowed_threads()
    def _predicted(
        self, contexts: Callable[[np.ndarray], np.ndarray], folds: np.ndarray, n_actions: int
    ) -> dict[Objective, Forecast]:
        """Forecast rows that lie in these `folds`. `contexts` gives those of some rows."""
        forecasts = {each: Forecast.empty(len(folds), n_actions) for each in self.models}
        by_fold = list(zip(*self.models.values(), strict=True))

        def fill(models: tuple[NuisanceModel, ...], rows: np.ndarray) -> None:
            own = contexts(rows)
            for (level, effects), model in zip(forecasts.values(), models, strict=True):
                level[rows], found = model(own)
                for column, values in zip(effects.T, found.T, strict=True):
                    column[rows] = values

        for fold, models in enumerate(by_fold):
            held = np.flatnonzero(folds % len(by_fold) == fold)
            chunks = [held[start : start + CHUNK] for start in range(0, len(held), CHUNK)]
            mapped(partial(fill, models), chunks)
        return forecasts


def _adjust_level(
    forecast: Forecast, values: np.ndarray, actions: np.ndarray, block: Logs, clusters: Clusters
) -> np.ndarray | float:
    """Add each category's mean residual to the level in place, and return each season's (n).

    A season is one logger's rows in one period. A subsample has too few rows of each category, and
    the training rows may lack the held-out seasons, so these means come from the block itself.
    """
    level, effects = forecast
    unexplained = values - effects[np.arange(len(values)), actions]
    for feature, size in block.encoding.context.coded.items():
        codes, residuals = block.contexts[:, feature].astype(int), unexplained - level
        level += cross_fitted_means(codes, size, residuals, clusters) - clusters.mean(residuals)
    sizes = [len(own) for own in block.loggers.values()]
    seasons = np.repeat(np.arange(len(sizes)), sizes)
    if block.times is not None:
        cuts = np.quantile(block.times, np.arange(1, SEASONS) / SEASONS)
        seasons = SEASONS * seasons + cuts.searchsorted(block.times)
    if not seasons.any():
        return 0.0
    return cross_fitted_means(seasons, seasons.max() + 1, unexplained - level, clusters)
