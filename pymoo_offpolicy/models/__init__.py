"""Reward models: forecasts of each action's rewards in each context, with lower bounds."""

from pymoo_offpolicy.models.base import RewardModel
from pymoo_offpolicy.models.default.model import StackedModel
from pymoo_offpolicy.models.observations import Observations
from pymoo_offpolicy.models.regressor import ModelLike, as_model
from pymoo_offpolicy.serving.model import FittedModel

__all__ = ["FittedModel", "ModelLike", "Observations", "RewardModel", "StackedModel", "as_model"]
