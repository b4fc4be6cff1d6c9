"""Cross-fitting: each row is forecast by a model that saw neither it nor its group."""

import numpy as np

from pymoo_offpolicy.models.base import RewardModel
from pymoo_offpolicy.models.observations import Observations


class CrossFitted:
    """One model for each fold of the rows, fitted to all the others."""

    def __init__(self, model: RewardModel, rows: Observations, n_folds: int, seed: int) -> None:
        self.rows, self.folds = rows, rows.folds(n_folds)
        if (units := self.folds.max() + 1) < n_folds:
            kind = "rows" if units == len(self.folds) else "groups"
            raise ValueError(f"n_folds is {n_folds}, but the logs have only {units} {kind}")
        self.models = [model.fit(rows.take(self.folds != k), seed) for k in range(n_folds)]

    def mean(self, rows: slice) -> np.ndarray:
        """Forecast the m×A×rows gains of some rows, each by the model that did not see it."""
        contexts, folds = self.rows.contexts[rows], self.folds[rows]
        forecasts = np.empty((self.rows.gains.shape[1], self.rows.n_actions, len(contexts)))
        for fold in np.unique(folds):
            forecasts[..., folds == fold] = self.models[fold].mean(contexts[folds == fold])
        return forecasts
