"""Any scikit-learn regressor as a reward model."""

from typing import TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, clone, is_regressor
from sklearn.utils.validation import has_fit_parameter

from pymoo_offpolicy._util import registry
from pymoo_offpolicy._util.arguments import strict_keywords
from pymoo_offpolicy.models.base import RewardModel
from pymoo_offpolicy.models.default.model import StackedModel, default_stages
from pymoo_offpolicy.models.default.stack import Fit, Stack, Stage
from pymoo_offpolicy.serving.features import Inputs

ModelLike: TypeAlias = str | RewardModel | BaseEstimator
# An action gets regressors of its own from this many rows. Common regressors need 5 to 40.
LEAST_ROWS_OF_AN_ACTION = 50


@strict_keywords
def as_model(model: ModelLike | None) -> RewardModel:
    """Turn a registered name, a scikit-learn regressor or None into a `RewardModel`."""
    if isinstance(model, str):
        model = registry.load("models", model)()
    if model is None:
        return StackedModel()
    if isinstance(model, RewardModel):
        return model
    if not _is_regressor(model):
        raise ValueError(
            f"model must be a name, a RewardModel or a scikit-learn regressor, such as Ridge(), "
            f"not {model!r}"
        )
    # The stages for pessimism and overlap remain, so that policies keep to what the log covers.
    return StackedModel(default_stages(RegressorStage(model)))


class RegressorStage(Stage):
    """Forecasts by clones of a regressor, which predict the rewards in the user's units.

    Args:
        regressor: A scikit-learn regressor. For a weighted log, it must take `sample_weight`.
        per_action: Whether an action with enough rows gets clones of its own, on the context.
            The others share clones that also see the action's one-hot code and its features.
    """

    name, learns = "regressor", True

    def __init__(self, regressor: BaseEstimator, *, per_action: bool = True) -> None:
        if not _is_regressor(regressor):
            raise ValueError(
                f"regressor must be a scikit-learn regressor, such as Ridge(), not {regressor!r}"
            )
        self.regressor, self.per_action = regressor, per_action

    def __call__(self, stack: Stack) -> None:
        rows = stack.rows
        if rows.weights is not None and not has_fit_parameter(self.regressor, "sample_weight"):
            raise ValueError(
                f"the logs have sampling weights, but {self.regressor!r} takes no sample_weight; "
                "use a regressor that does, or the default model"
            )
        counts = np.bincount(rows.actions, minlength=rows.n_actions)
        alone = self.per_action & (counts >= LEAST_ROWS_OF_AN_ACTION)
        # The margin uses the errors of each action's mean, which are conservative and need no fit.
        sums = np.array([np.bincount(rows.actions, y) for y in stack.targets.T])
        actions = rows.actions[stack.validated]
        means = sums.T[actions] / counts[actions, None]
        stack.fit = Fit.of(Regressor(self.regressor, stack, alone), means, 0 * means)


class Regressor:
    """The fitted clones, as a term of a stack. `alone` marks the actions that have their own."""

    def __init__(self, regressor: BaseEstimator, stack: Stack, alone: np.ndarray) -> None:
        rows, self.centre, self.scale = stack.rows, stack.centre, stack.scale
        # Left at None, a `random_state` would draw from NumPy's global generator.
        unset = [k for k, v in regressor.get_params().items() if v is None]
        seeds = {name: stack.seed for name in unset if name.endswith("random_state")}

        def fitted(features: np.ndarray, kept: np.ndarray | slice) -> list[BaseEstimator]:
            weights = {} if rows.weights is None else {"sample_weight": stack.weights[kept]}
            return [
                clone(regressor).set_params(**seeds).fit(features[kept], y, **weights)
                for y in (rows.gains[kept] * rows.signs).T
            ]

        codes, self.signs = np.eye(rows.n_actions), rows.signs
        if rows.action_features is not None:
            codes = np.hstack([codes, rows.action_features])
        alone = alone & (rows.contexts.shape[1] > 0)
        if not alone.all():
            shared = fitted(np.hstack([rows.contexts, codes[rows.actions]]), slice(None))
        self.members = [
            (fitted(rows.contexts, rows.actions == a), code[:0]) if alone[a] else (shared, code)
            for a, code in enumerate(codes)
        ]

    def __call__(self, inputs: Inputs) -> np.ndarray:
        contexts = inputs.contexts
        rewards = np.empty((len(contexts), len(self.members), len(self.signs)))
        for action, (models, code) in enumerate(self.members if len(contexts) else ()):
            features = np.hstack([contexts, np.tile(code, (len(contexts), 1))])
            rewards[:, action] = np.column_stack([model.predict(features) for model in models])
        if not np.isfinite(rewards).all():
            raise ValueError(f"regressor {self.members[0][0][0]!r} predicted NaN or infinity")
        return ((rewards * self.signs - self.centre) / self.scale).T


def _is_regressor(regressor: object) -> bool:
    return isinstance(regressor, BaseEstimator) and is_regressor(regressor)
