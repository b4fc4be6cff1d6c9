"""Rankings that ignore the user, which take the place of the constant actions for requests.

Each ranks by a weighted sum of the known costs, and of forecasts from the item and from those
features that never change within an item. The forecasts are fitted as the outcome model is: on the
training rows, or else cross-fitted. So no decision is ranked by its own outcome.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pymoo_offpolicy.evaluation.candidates import Candidate
from pymoo_offpolicy.evaluation.first_pass import Subsample
from pymoo_offpolicy.evaluation.objectives import Measures
from pymoo_offpolicy.evaluation.outcome_model import OutcomeModel
from pymoo_offpolicy.evaluation.rankings import table_of
from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.logs.candidates import Candidates
from pymoo_offpolicy.serving.ranking import slot_chances
from pymoo_offpolicy.stats.simplex import weight_lattice

MOST_RANKINGS = 6
"""The most weighted sums, unless there are more objectives than that."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Unpersonalised(Candidate):
    """The ranking by these `weights` (m) on a `model`'s objectives, among the allowed `items`."""

    model: OutcomeModel
    weights: np.ndarray
    items: list | None

    def table(self, logs: Logs) -> np.ndarray:
        assert logs.candidates is not None
        own = logs.candidates.compact()
        return own.cached(self.weights, lambda: self._table(own, logs))

    def _table(self, own: Candidates, logs: Logs) -> np.ndarray:
        forecasts = own.cached(self.model, lambda: self.model.of_candidates(logs))
        scores = np.zeros(len(own.rows))
        for objective, weight in zip(self.model.measures, self.weights, strict=True):
            values = forecasts[objective][:, 0] if objective in forecasts else 0 * scores
            if objective.known:
                values = own.column(logs.cost_terms[objective.name].slopes[0].argmax())
            scores += objective.sign * weight * (values - values.mean()) / (values.std() or 1)
        scores[~own.showable(self.items)] = -np.inf
        return table_of(slot_chances(own.requests, scores, logs.n_actions), logs)

    def reassigned(self, logs: Logs) -> np.ndarray:
        return self.table(logs)


def unpersonalised_rankings(
    logs: Logs,
    measures: Measures,
    source: Logs,
    sample: Subsample,
    items: list | None,
    taken: Collection[object],
) -> list[Candidate]:
    """Fit the rankings as `OutcomeModel.fit` would, and give them names that are not `taken`."""
    inputs, known = sample.contexts, sample.contexts[:, -1] == 0
    by_item = pd.DataFrame(inputs[known]).groupby(inputs[known, -2]).transform("first")
    of_item = (by_item.to_numpy() == inputs[known]).all(axis=0)
    of_item[: source.encoding.context.width] = False
    model = OutcomeModel.fit(logs, measures, source, sample._replace(contexts=inputs * of_item))
    rankings: list[Candidate] = []
    for weights in weight_lattice(len(measures), MOST_RANKINGS):
        parts = zip(measures, weights, strict=True)
        name = "unpersonalised: " + ", ".join(f"{o.name} {w:.0%}" for o, w in parts if w)
        while name in taken:
            name += " (rival)"
        rankings.append(Unpersonalised(name, None, model=model, weights=weights, items=items))
    return rankings
