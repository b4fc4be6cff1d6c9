"""Ridge regression with the penalty chosen by generalised cross-validation."""

import numpy as np
import torch
from torch import Tensor

from pymoo_offpolicy.models.base import RewardModel
from pymoo_offpolicy.models.observations import Observations
from pymoo_offpolicy.serving.model import LinearForecast
from pymoo_offpolicy.stats.scaling import location_and_scale

# The penalties that are tried, in rows, and an intercept's prior deviation over a slope's.
PENALTIES, INTERCEPT_FACTORS = np.logspace(-2, 7, 19), (1, 3, 10, 100)


def ridge(features: Tensor, targets: Tensor) -> Tensor:
    """j×D weights for rows×j targets. The first of the rows×D features is an unpenalised 1."""
    n = len(features)
    centre, mean = features[:, 1:].mean(0), targets.mean(0)
    centred, targets = features[:, 1:] - centre, targets - mean
    variances, axes = torch.linalg.eigh(centred.T @ centred)
    moments = axes.T @ (centred.T @ targets)
    inverse = 1 / (variances + features.new_tensor(PENALTIES)[:, None])
    explained = (inverse * (2 - variances * inverse)) @ moments.square().sum(1)
    freedom = (n - 1 - (variances * inverse).sum(1)).clamp(min=1e-9)
    best = ((targets.square().sum() - explained) / freedom**2).argmin()
    slopes = axes @ (inverse[best, :, None] * moments)
    return torch.cat([(mean - centre @ slopes)[None], slopes]).T.contiguous()


class RidgeModel(RewardModel):
    """A baseline: one ridge regression for each objective and action, with no pessimism.

    Intercepts are shrunk to the mean of all rows, so that a rarely logged action cannot win by
    luck. The actions share the penalties, which maximise the marginal likelihood.
    """

    def fit(self, rows: Observations, seed: int) -> LinearForecast:
        location, scale = location_and_scale(rows.contexts)
        features = np.column_stack([np.ones(len(rows.actions)), (rows.contexts - location) / scale])
        mean = rows.gains.mean(0)
        errors = rows.gains - mean
        own = [rows.actions == action for action in range(rows.n_actions)]
        gram = np.array([features[each].T @ features[each] for each in own])
        cross = np.array([features[each].T @ errors[each] for each in own])
        weights, best = np.zeros((len(mean), *gram.shape[:2])), np.full(len(mean), -np.inf)
        squares = np.square(errors).sum(0)
        for factor in INTERCEPT_FACTORS:
            stretch = np.r_[factor, np.ones(len(scale))]
            variances, axes = np.linalg.eigh(stretch[:, None] * gram * stretch)
            axes, variances = stretch[:, None] * axes, variances.clip(0)[..., None]
            moments = axes.mT @ cross
            for penalty in PENALTIES:
                shrunk = moments / (variances + penalty)
                left = (squares - (shrunk * moments).sum((0, 1))).clip(1e-300)
                likelihood = -len(errors) * np.log(left) - np.log1p(variances / penalty).sum()
                better, best = likelihood > best, np.maximum(best, likelihood)
                weights[better] = np.moveaxis(axes @ shrunk[..., better], 2, 0)
        weights[..., 0] += mean[:, None]
        return LinearForecast(weights, location, scale)
