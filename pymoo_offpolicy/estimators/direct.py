"""The direct method and the doubly robust estimator (Dudík et al. 2014), both cross-fitted."""

import numpy as np
import torch
from sklearn.base import RegressorMixin
from torch import Tensor

from pymoo_offpolicy._util.arguments import strict_keywords, whole
from pymoo_offpolicy.estimators.base import Estimator
from pymoo_offpolicy.estimators.pessimistic_model import PessimisticModel
from pymoo_offpolicy.forecasts import ModelBased
from pymoo_offpolicy.models import StackedModel
from pymoo_offpolicy.models.crossfit import CrossFitted
from pymoo_offpolicy.models.regressor import RegressorStage
from pymoo_offpolicy.policies import Choices
from pymoo_offpolicy.sample import Sample


class DirectMethod(ModelBased, Estimator):
    """The policy's expectation of forecast rewards.

    Each row is forecast by a model that saw neither it nor its group. An action that the logger
    could not take is credited with the worst reward in the log.

    Args:
        regressor: A scikit-learn regressor in place of the problem's reward model. A clone for
            each objective and fold predicts the reward, in the user's units, from the context, the
            action's one-hot code and any action features. A linear one needs products of those
            added, or its best action is the same in every context.
        n_folds: Each model is fitted on all folds but one.
    """

    batch_size = PessimisticModel.batch_size
    takes_weights = True

    @strict_keywords
    def __init__(self, regressor: RegressorMixin | None = None, *, n_folds: int = 3) -> None:
        stages = None if regressor is None else [RegressorStage(regressor, per_action=False)]
        super().__init__(None if stages is None else StackedModel(stages))
        self.n_folds = whole("n_folds", n_folds, at_least=2)

    def fit(self, sample: Sample) -> None:
        sample.check_size("the reward forecasts", sample.gains.shape[1] * sample.n_actions)
        models = CrossFitted(self.forecasts.model, sample.observations, self.n_folds, sample.seed)
        centre, worst = sample.gains.mean(0), sample.gains.min(0)

        def centred(rows: slice) -> Tensor:
            forecasts = models.mean(rows)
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
