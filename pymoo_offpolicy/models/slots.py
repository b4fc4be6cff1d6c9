"""Any reward model for requests that bring their own candidates, where the actions are slots."""

from dataclasses import replace

import numpy as np

from pymoo_offpolicy.models.base import RewardModel
from pymoo_offpolicy.models.default.basis import PROBED_ROWS
from pymoo_offpolicy.models.observations import Observations
from pymoo_offpolicy.serving.model import SlotForecast


class SlotModel(RewardModel):
    """Wraps a `model`, which sees one action, and each row's slot as its last feature.

    So all slots teach it about the candidates. Its forecasts for a later slot are replaced by their
    least-squares line in those for the first. That is the position-based model of clicks, and it
    lets a candidate be forecast once, however many slots there are.
    """

    def __init__(self, model: RewardModel) -> None:
        self.model = model

    def fit(self, rows: Observations, seed: int) -> SlotForecast:
        pooled = replace(
            rows,
            contexts=np.column_stack([rows.contexts, rows.actions]),
            actions=np.zeros_like(rows.actions),
            action_features=None,
            labels=None,
            distribution=np.ones((len(rows.blocked), 1)),
            blocked=np.zeros((len(rows.blocked), 1), bool),
        )
        model, probed = self.model.fit(pooled, seed), rows.contexts[:PROBED_ROWS]
        each = [model.mean(np.c_[probed, np.full(len(probed), a)]) for a in range(rows.n_actions)]
        means = (forecasts := np.concatenate(each, axis=1)).mean(2, keepdims=True)
        products = (forecasts - means) @ (forecasts - means)[:, :1].mT + 1e-300
        slopes = products / products[:, :1]
        return SlotForecast(model, means - slopes * means[:, :1], slopes)
