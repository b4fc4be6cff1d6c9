"""Rankings that ignore the user, which take the place of the constant actions for requests.

Each ranks by a weighted sum of the known costs, and of linear forecasts from the item and from
those features that never change within an item. The forecasts are fitted on the training rows, or
else cross-fitted, so no decision is ranked by its own outcome. Only the first kind can be served.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pymoo_offpolicy.evaluation.candidates import Candidate
from pymoo_offpolicy.evaluation.first_pass import Subsample
from pymoo_offpolicy.evaluation.rankings import ranking_scores, table_of
from pymoo_offpolicy.evaluation.regression import NuisanceModel
from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.logs.candidates import Candidates
from pymoo_offpolicy.serving.categories import Lookup, MixedForecast
from pymoo_offpolicy.serving.model import LinearForecast
from pymoo_offpolicy.serving.ranking import RankingPolicy, listed_items, slot_chances
from pymoo_offpolicy.serving.rules import WeightedForecasts
from pymoo_offpolicy.stats.clusters import FOLDS, Clusters
from pymoo_offpolicy.stats.simplex import weight_lattice
from pymoo_offpolicy.tables.requests import RequestEncoding

MOST_RANKINGS = 6
"""The most weighted sums, unless there are more objectives than that."""


class ItemRankings:
    """The unpersonalised rankings of the allowed `items`, fitted on some `rows` of a `sample`.

    The `sample` is of the `source`, and `rows` are booleans.
    """

    def __init__(
        self, source: Logs, sample: Subsample, rows: np.ndarray, items: list | None
    ) -> None:
        encoding = source.encoding
        assert isinstance(encoding, RequestEncoding)
        self._model, self._signs = _item_model(source, sample, rows), source.signs
        costs = [cost.slopes[0] for cost in source.cost_terms.values()]
        self._costs = np.reshape(costs, (-1, encoding.width))
        values = self.values(sample.contexts[rows])
        self._centre, self._spread = values.mean(1), np.where(np.ptp(values, 1), values.std(1), 1)
        self._encoding, self._provenance = encoding, source.provenance
        self._items, self._slots = listed_items(encoding, items), source.n_actions

    def values(self, inputs: np.ndarray) -> np.ndarray:
        """Give the m×rows forecasts and costs of some candidates, in the user's signs."""
        return np.vstack([self._model.mean(inputs)[:, 0], self._costs @ inputs.T])

    def policy(self, name: str, weights: np.ndarray) -> RankingPolicy:
        """Give the ranking by these `weights` (m) on the standardised objectives."""
        weights, e = weights * self._signs / self._spread, len(self._model.worst)
        slopes, (labels, allowed) = (weights[e:] @ self._costs)[None], self._items
        rule = WeightedForecasts(self._model, self._centre[:e], weights[:e], np.zeros(1), slopes)
        parts = name, labels, rule, self._encoding, self._provenance
        return RankingPolicy(*parts, allowed=allowed, n_slots=self._slots)


def _item_model(source: Logs, sample: Subsample, rows: np.ndarray) -> MixedForecast:
    """Regress each outcome on what describes the item, and forecast it for the average slot."""
    inputs, known = sample.contexts, sample.contexts[:, -1] == 0
    by_item = pd.DataFrame(inputs[known]).groupby(inputs[known, -2]).transform("first")
    of_item = (by_item.to_numpy() == inputs[known]).all(axis=0)
    of_item[: source.encoding.context.width] = False
    kept, slots = np.flatnonzero(of_item), sample.actions[rows]
    x = np.c_[inputs[np.ix_(rows, kept)], np.eye(source.n_actions)[slots]]
    coded = {j: size for j, k in enumerate(kept) if (size := source.encoding.coded.get(int(k)))}
    outcomes = sample.rewards[rows, : len(source.names) - len(source.cost_terms)].T
    weights = np.zeros((len(outcomes), 1, 1 + len(kept)))
    tables = {j: np.zeros((len(outcomes), 1, size)) for j, size in coded.items()}
    for k, y in enumerate(outcomes):
        fit = NuisanceModel.fit(
            x, slots, y, sample.units_of(rows), n_actions=0, coded=coded, trees=0
        )
        weights[k] = np.roll(fit.coefficients[:, 0] / fit.scale, 1)[: 1 + len(kept)]
        for j, table in tables.items():
            table[k] = fit.categories[j]
    linear = LinearForecast(weights, x.mean(axis=0)[: len(kept)], np.ones(len(kept)))
    effects = tuple(Lookup(int(kept[j]), table) for j, table in tables.items())
    return MixedForecast(linear, kept, (), effects, (), np.zeros(len(outcomes)))


@dataclass(frozen=True, eq=False, kw_only=True)
class Unpersonalised(Candidate):
    """A ranking with one version for each fold of a log, or with one for all, its `policy`."""

    by_fold: Sequence[RankingPolicy]

    def table(self, logs: Logs) -> np.ndarray:
        assert logs.candidates is not None
        own = logs.candidates.compact()
        return own.cached(self, lambda: self._table(own, logs))

    def _table(self, own: Candidates, logs: Logs) -> np.ndarray:
        folds, encoding = np.empty(len(own.requests), int), self.by_fold[0].encoding
        folds[own.owners] = Clusters(len(logs), logs.groups).folds() % len(self.by_fold)
        own = own if encoding == logs.encoding else own.under(encoding)
        scores = np.choose(
            folds[own.requests.owners], [ranking_scores(p, own) for p in self.by_fold]
        )
        return table_of(slot_chances(own.requests, scores, logs.n_actions), logs)

    def reassigned(self, logs: Logs) -> np.ndarray:
        return self.table(logs)


def unpersonalised_rankings(
    logs: Logs, source: Logs, sample: Subsample, items: list | None, taken: Collection[object]
) -> list[Candidate]:
    """Fit on a `sample` of the `source`, by folds if that is `logs`, under names not `taken`."""
    subsets = [sample.folds != fold for fold in (range(FOLDS) if source is logs else [-1])]
    fits = [ItemRankings(source, sample, rows | ~rows.any(), items) for rows in subsets]
    rankings: list[Candidate] = []
    for weights in weight_lattice(len(source.names), MOST_RANKINGS):
        parts = zip(source.names, weights, strict=True)
        name = "unpersonalised: " + ", ".join(f"{each} {w:.0%}" for each, w in parts if w)
        while name in taken:
            name += " (rival)"
        by_fold = [each.policy(name, weights) for each in fits]
        rankings.append(
            Unpersonalised(name, None if source is logs else by_fold[0], by_fold=by_fold)
        )
    return rankings
