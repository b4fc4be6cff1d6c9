"""Any scikit-learn regressor as a reward model."""

from typing import Any, TypeAlias

import numpy as np
import torch
from sklearn.base import BaseEstimator, clone, is_regressor

from pymoo_offpolicy._util import registry
from pymoo_offpolicy._util.arguments import strict_keywords
from pymoo_offpolicy.models.base import RewardModel
from pymoo_offpolicy.models.default.model import StackedModel, default_stages
from pymoo_offpolicy.models.default.stack import Fit, Stack, Stage
from pymoo_offpolicy.serving.features import Inputs

ModelLike: TypeAlias = str | RewardModel | BaseEstimator
# Fewer rows are too few for a regression of their own: common regressors need 5 to 40.
LEAST_ROWS_OF_AN_ACTION = 50


@strict_keywords
def as_model(model: ModelLike | None) -> RewardModel:
    """The reward model for anything that `model=` accepts."""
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
    # The margin and the support stay, so that the policy keeps to what the log covers.
    return StackedModel(default_stages(RegressorStage(model)))


class RegressorStage(Stage):
    """Forecasts by clones of a regressor, which predict the rewards in the user's units.

    Args:
        regressor: Any of scikit-learn's.
        per_action: Whether an action with enough rows gets clones of its own, on the context.
            The others share clones that also see the action's one-hot code and its features.
    """

    name, learns = "regressor", True

    def __init__(self, regressor: Any, *, per_action: bool = True) -> None:
        if not _is_regressor(regressor):
            raise ValueError(
                f"regressor must be a scikit-learn regressor, such as Ridge(), not {regressor!r}"
            )
        self.regressor, self.per_action = regressor, per_action

    def __call__(self, stack: Stack) -> None:
        rows = stack.rows
        counts = np.bincount(rows.actions, minlength=rows.n_actions)
        alone = self.per_action & (counts >= LEAST_ROWS_OF_AN_ACTION)
        # Errors are taken about each action's mean, which needs no further fits and errs wide.
        sums = np.array([np.bincount(rows.actions, y) for y in stack.targets.T.numpy()])
        means = torch.from_numpy(sums.T[rows.actions] / counts[rows.actions, None])
        stack.fit = Fit.of(Regressor(self.regressor, stack, alone), means[stack.judged])


class Regressor:
    """The fitted clones, as a term of a stack. `alone` marks the actions that have their own."""

    def __init__(self, regressor: Any, stack: Stack, alone: np.ndarray) -> None:
        rows, self.centre, self.scale = stack.rows, stack.centre, stack.scale
        # Left at None, a `random_state` would draw from NumPy's global generator.
        unset = [k for k, v in regressor.get_params().items() if v is None]
        seeds = {name: stack.seed for name in unset if name.endswith("random_state")}

        def fitted(features: np.ndarray, gains: np.ndarray) -> list[Any]:
            rewards = gains * rows.signs
            return [clone(regressor).set_params(**seeds).fit(features, y) for y in rewards.T]

        codes, self.signs = np.eye(rows.n_actions), rows.signs
        if rows.action_features is not None:
            codes = np.hstack([codes, rows.action_features])
        alone = alone & (rows.contexts.shape[1] > 0)
        if not alone.all():
            shared = fitted(np.hstack([rows.contexts, codes[rows.actions]]), rows.gains)
        self.members = [
            (fitted(rows.contexts[rows.actions == a], rows.gains[rows.actions == a]), code[:0])
            if alone[a]
            else (shared, code)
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
