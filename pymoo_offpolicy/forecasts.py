"""A reward model's forecasts for a sample, which its estimator and policy class share."""

from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from pymoo_offpolicy._util.arguments import strict_keywords
from pymoo_offpolicy._util.cores import mapped
from pymoo_offpolicy._util.torch_modes import standard_modes
from pymoo_offpolicy.logs.selection import unloaded_contexts
from pymoo_offpolicy.models import FittedModel, ModelLike, RewardModel, as_model
from pymoo_offpolicy.models.mixed.model import MixedModel
from pymoo_offpolicy.models.slots import SlotModel
from pymoo_offpolicy.sample import Sample
from pymoo_offpolicy.serving.model import ROWS_AT_ONCE
from pymoo_offpolicy.shortlists import Shortlists

Part = TypeVar("Part", bound=Any)


class Forecasts:
    """A sample's reward model and its forecasts, which are computed on first use.

    The forecasts are standardised, so that single precision preserves their differences.

    Attributes:
        centre, scale: One for each of the e estimated objectives.
            A gain is `centre + scale * forecast`.
    """

    def __init__(self, sample: Sample, model: RewardModel) -> None:
        self.sample, self.model = sample, MixedModel(model) if sample.encoding.coded else model
        if sample.candidates is not None:
            self.model = SlotModel(self.model)
        e = sample.gains.shape[1]
        self.centre, self.scale = sample.centre[:e], sample.spread[:e]

    def __deepcopy__(self, memo: dict) -> Self:
        return self

    def prepare(self, part: Part) -> Part:
        """Fit an estimator or a policy class, with these forecasts if it is `ModelBased`."""
        if isinstance(part, ModelBased):
            part.forecasts = self if part.model is None else Forecasts(self.sample, part.model)
        part.fit(self.sample)
        return part

    @cached_property
    @standard_modes()
    def fitted(self) -> FittedModel:
        """The model, fitted to all rows."""
        sample = self.sample
        sample.check_size("the reward forecasts", len(self.centre) * sample.n_actions)
        return self.model.fit(sample.observations, sample.seed)

    def standardised(self, contexts: np.ndarray) -> Tensor:
        """Give the lower forecasts (e×A×rows) of rows×d contexts, in double precision."""
        gains = self.fitted.lower(contexts)
        return torch.from_numpy((gains - self.centre[:, None, None]) / self.scale[:, None, None])

    @cached_property
    @standard_modes()
    def shortlists(self) -> Shortlists:
        """The candidates that take the place of the A actions, in a sample of requests."""
        return Shortlists.of(self.sample, self.standardised)

    @cached_property
    @standard_modes()
    def table(self) -> Tensor:
        """The lower forecasts of the sample's rows (e×A×n)."""
        if self.sample.candidates is not None:
            return self.shortlists.forecasts
        sample, contexts = self.sample, unloaded_contexts(self.sample)
        first = self.standardised(contexts[:1])
        table = first.new_empty(*first.shape[:2], sample.n, dtype=sample.dtype)

        def fill(start: int) -> None:
            rows = slice(start, start + ROWS_AT_ONCE)
            table.numpy()[..., rows] = self.standardised(contexts[rows]).numpy()

        mapped(fill, range(0, sample.n, ROWS_AT_ONCE), sample.n)
        return table.to(sample.device)


class ModelBased:
    """An estimator or a policy class that is given `self.forecasts` before it is fitted.

    Args:
        model: A reward model for this part alone. By default, it uses the problem's.
    """

    forecasts: Forecasts

    @strict_keywords
    def __init__(self, model: ModelLike | None = None) -> None:
        self.model = None if model is None else as_model(model)
