"""The direct method and the doubly robust estimator (Dudík et al. 2014), both cross-fitted."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from sklearn.base import BaseEstimator, clone, is_regressor
from torch import Tensor

from pymoo_offpolicy._util.arguments import whole
from pymoo_offpolicy.estimators.base import Estimator
from pymoo_offpolicy.models import Observations, fit_reward_model
from pymoo_offpolicy.policies import Choices
from pymoo_offpolicy.sample import Sample

Forecaster = Callable[[np.ndarray], np.ndarray]
"""Maps rows×d contexts to e×A×rows gains."""


class DirectMethod(Estimator):
    """The policy's expectation of forecast rewards.

    Each row is forecast by a model that saw neither it nor its group. An action that the logger
    could not take is credited with the worst reward in the log.

    Args:
        regressor: A scikit-learn regressor in place of the default reward model. A clone for each
            objective and fold predicts the reward, in the user's units, from the context, the
            action's one-hot code and any action features. A linear one needs products of those
            added, or its best action is the same in every context.
        n_folds: Each model is fitted on all folds but one.
    """

    batch_size = 2**11

    def __init__(self, regressor: Any = None, *, n_folds: int = 3) -> None:
        if regressor is not None:
            _check_regressor(regressor)
        self.regressor, self.n_folds = regressor, whole("n_folds", n_folds, at_least=2)

    def fit(self, sample: Sample) -> None:
        e, A = sample.gains.shape[1], sample.n_actions
        sample.check_size("the reward forecasts", e * A)
        observations = sample.observations
        folds = observations.folds(self.n_folds)
        if folds.max() + 1 < self.n_folds:
            raise ValueError(
                f"n_folds is {self.n_folds}, but the logs have only {folds.max() + 1} "
                f"{'rows' if sample.groups is None else 'groups'}"
            )
        models = [self._model(observations.take(folds != k), sample) for k in range(self.n_folds)]
        centre, worst = sample.gains.mean(0), sample.gains.min(0)

        def centred(rows: slice) -> Tensor:
            contexts = sample.contexts[rows]
            forecasts = np.empty((e, A, len(contexts)))
            for fold in np.unique(folds[rows]):
                held_out = folds[rows] == fold
                forecasts[..., held_out] = models[fold](contexts[held_out])
            if sample.supported is not None:
                forecasts[:, ~sample.supported[:, rows].cpu().numpy()] = worst[:, None]
            self._correct(forecasts, sample, rows)
            # Centred gains keep their differences in single precision.
            return sample.tensor(forecasts - centre[:, None, None])

        self.table = sample.table("the reward forecasts", centred)
        self.centre = torch.tensor(centre, device=sample.device)

    def statistics(self, choices: Choices, rows: slice) -> Tensor:
        return choices.total(self.table[..., rows])

    def values(self, means: Tensor) -> Tensor:
        return self.centre + means

    def _model(self, rows: Observations, sample: Sample) -> Forecaster:
        if self.regressor is not None:
            return _fit_regressor(self.regressor, rows, sample.signs, sample.seed)
        model = fit_reward_model(rows, seed=sample.seed)
        centre, scale = model.centre[:, None, None], model.scale[:, None, None]
        return lambda contexts: (centre + scale * model.mean(contexts)).numpy()

    def _correct(self, forecasts: np.ndarray, sample: Sample, rows: slice) -> None:
        """Change the e×A×rows forecasts in place. The direct method takes them as they are."""


class DoublyRobust(DirectMethod):
    """The direct method, plus the IPS estimate of its errors. It takes the same arguments.

    With the right propensities it is unbiased, however wrong the model is.
    """

    batch_size = Estimator.batch_size

    def _correct(self, forecasts: np.ndarray, sample: Sample, rows: slice) -> None:
        # With error / π₀ added to the logged action's forecast, the expectation gains w · error.
        logged = slice(None), sample.actions[rows], np.arange(forecasts.shape[2])
        errors = sample.gains[rows].T - forecasts[logged]
        forecasts[logged] += errors / sample.propensities[rows]


def _check_regressor(regressor: Any) -> None:
    if not (isinstance(regressor, BaseEstimator) and is_regressor(regressor)):
        raise ValueError(
            f"regressor must be a scikit-learn regressor, such as Ridge(), not {regressor!r}"
        )


def _fit_regressor(regressor: Any, rows: Observations, signs: np.ndarray, seed: int) -> Forecaster:
    codes = np.eye(rows.n_actions)
    if rows.action_features is not None:
        codes = np.hstack([codes, rows.action_features])
    # Left at None, a `random_state` would draw from NumPy's global generator.
    seeds = {
        name: seed
        for name, value in regressor.get_params().items()
        if name.endswith("random_state") and value is None
    }
    logged, signs = np.hstack([rows.contexts, codes[rows.actions]]), signs[: rows.gains.shape[1]]
    models = [clone(regressor).set_params(**seeds).fit(logged, y) for y in (rows.gains * signs).T]

    def forecast(contexts: np.ndarray) -> np.ndarray:
        rewards = np.empty((len(models), len(codes), len(contexts)))
        for action, code in enumerate(codes):
            features = np.hstack([contexts, np.tile(code, (len(contexts), 1))])
            rewards[:, action] = [np.ravel(model.predict(features)) for model in models]
        if not np.isfinite(rewards).all():
            raise ValueError(f"regressor {regressor!r} predicted NaN or infinity")
        return rewards * signs[:, None, None]

    return forecast
