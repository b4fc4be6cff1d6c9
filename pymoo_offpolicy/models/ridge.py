"""Ridge regression with the penalty chosen by generalised cross-validation."""

import numpy as np
import torch
from torch import Tensor

from pymoo_offpolicy.models.base import RewardModel
from pymoo_offpolicy.models.observations import Observations
from pymoo_offpolicy.models.scaling import location_and_scale
from pymoo_offpolicy.serving.model import LinearForecast


def ridge(features: Tensor, targets: Tensor) -> Tensor:
    """j×D weights for rows×j targets. The first of the rows×D features is an unpenalised 1."""
    n = len(features)
    centre, mean = features[:, 1:].mean(0), targets.mean(0)
    centred, targets = features[:, 1:] - centre, targets - mean
    variances, axes = torch.linalg.eigh(centred.T @ centred)
    moments = axes.T @ (centred.T @ targets)
    inverse = 1 / (variances + torch.logspace(-2, 7, 19, dtype=features.dtype)[:, None])
    explained = (inverse * (2 - variances * inverse)) @ moments.square().sum(1)
    freedom = (n - 1 - (variances * inverse).sum(1)).clamp(min=1e-9)
    best = ((targets.square().sum() - explained) / freedom**2).argmin()
    slopes = axes @ (inverse[best, :, None] * moments)
    return torch.cat([(mean - centre @ slopes)[None], slopes]).T.contiguous()


class RidgeModel(RewardModel):
    """A baseline: one ridge regression for each objective and action, with no pessimism."""

    def fit(self, rows: Observations, seed: int) -> LinearForecast:
        location, scale = location_and_scale(rows.contexts)
        features = np.column_stack([np.ones(len(rows.actions)), (rows.contexts - location) / scale])
        weights = np.zeros((rows.gains.shape[1], rows.n_actions, features.shape[1]))
        weights[..., 0] = rows.gains.mean(0)[:, None]  # for an action that was never logged
        for action in np.unique(rows.actions):
            own = rows.actions == action
            for j, column in enumerate(torch.from_numpy(rows.gains[own]).T):
                weights[j, action] = ridge(torch.from_numpy(features[own]), column[:, None]).numpy()
        return LinearForecast(weights, location, scale)
