"""The default estimator."""

import numpy as np
import torch
from torch import Tensor

from pymoo_offpolicy.estimators.base import Estimator
from pymoo_offpolicy.forecasts import ModelBased
from pymoo_offpolicy.policies import Choices
from pymoo_offpolicy.sample import Sample


class PessimisticModel(ModelBased, Estimator):
    """The policy's expectation of the reward model's lower forecasts.

    It needs only the logged action's propensity. An action that the logger could not take is
    credited with the worst reward in the log.
    """

    # Forecasts are free of the rewards' noise, so a step needs few rows.
    batch_size = 2**11
    takes_weights = True

    def fit(self, sample: Sample) -> None:
        centre, scale = self.forecasts.centre, self.forecasts.scale
        self.table, self.supported = self.forecasts.table, sample.supported
        self.centre, self.scale = torch.tensor(np.array([centre, scale]), device=sample.device)
        self.worst = sample.tensor((sample.gains.min(0) - centre) / scale)[:, None, None]

    def statistics(self, choices: Choices, rows: slice) -> Tensor:
        forecasts = self.table[..., rows]
        if self.supported is not None:
            forecasts = torch.where(self.supported[:, rows], forecasts, self.worst)
        return choices.total(forecasts)

    def values(self, means: Tensor) -> Tensor:
        return self.centre + self.scale * means


def ridge_estimator() -> PessimisticModel:
    """Make the default estimator with the model "ridge", as an entry point."""
    return PessimisticModel("ridge")
