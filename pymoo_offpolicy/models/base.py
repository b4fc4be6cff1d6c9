"""The protocol of a reward model."""

from abc import ABC, abstractmethod

from pymoo_offpolicy.models.observations import Observations
from pymoo_offpolicy.serving.model import FittedModel


class RewardModel(ABC):
    """An unfitted model that forecasts every action's gains from a context."""

    @abstractmethod
    def fit(self, rows: Observations, seed: int) -> FittedModel:
        """Return a new object with `mean` and `lower`. Cross-fitting calls this for each fold."""
