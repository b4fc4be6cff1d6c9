"""A linear reward model, which serves as a baseline for the default."""

import numpy as np

from pymoo_offpolicy.models.base import RewardModel
from pymoo_offpolicy.models.default.regression import check_size, posteriors
from pymoo_offpolicy.models.default.stack import Stack
from pymoo_offpolicy.models.observations import Observations
from pymoo_offpolicy.serving.model import LinearForecast


class RidgeModel(RewardModel):
    """A Bayesian ridge regression for each objective and action, with no pessimism.

    Each action's intercept and slopes are shrunk towards those that all actions share, so that a
    rarely logged action cannot win by luck. The penalties maximise the marginal likelihood.
    """

    def fit(self, rows: Observations, seed: int) -> LinearForecast:
        check_size(rows)
        stack = Stack(rows, (), seed)
        basis, d = stack.expansion.basis, rows.contexts.shape[1]
        # The last weight is that of the propensity score, which is 0 here.
        weights = np.array([fit.weights[:, :-1] for fit in posteriors(stack)])
        weights *= stack.scale[:, None, None] * basis.affine(np.ones((1, d)))
        weights[..., 0] += stack.centre[:, None]
        return LinearForecast(weights, basis.location, basis.scale)
