"""The policy class for requests with their own candidates: a ranking by weighted forecasts."""

import numpy as np
import torch
from torch import Tensor

from pymoo_offpolicy.policies.choices import Choices
from pymoo_offpolicy.policies.forecast import PROBED_ROWS, ForecastSoftmax, objective_scales
from pymoo_offpolicy.sample import Sample
from pymoo_offpolicy.serving.rules import WeightedForecasts
from pymoo_offpolicy.shortlists import LOWEST

# For the gradient, candidates compete for a slot if they are within about this many typical gaps.
BANDWIDTH = 0.1


class ForecastRanking(ForecastSoftmax):
    """Fills the slots in the order of Σⱼ exp(θⱼ) · fⱼ(x, candidate) / sⱼ, and a row of X is θ.

    The terms are those of `ForecastSoftmax`. The action axis holds the `Shortlists`' places.
    """

    def fit(self, sample: Sample) -> None:
        self.known, self.n_features = sample.known, sample.contexts.shape[1]
        self.known_weights, e = self.known.weights, len(self.forecasts.scale)
        self.units = objective_scales(
            self.forecasts.shortlists.scores[..., :PROBED_ROWS].cpu().numpy()
        )
        self.spread = self.units * np.r_[np.ones(e), sample.spread[e:]]
        self.n_var, self.slots = len(self.spread), sample.tensor(sample.actions)

    def logged_features(self, sample: Sample, rows: slice) -> Tensor:
        return self.forecasts.shortlists.scores[..., rows]

    def logits(self, X: Tensor, features: Tensor) -> Tensor:
        weights = X.softmax(1) / X.new_tensor(self.units)
        return (weights @ features.flatten(1)).unflatten(1, features.shape[1:])

    def choices(self, logits: Tensor, rows: slice, weights: Tensor | None) -> "RankedChoices":
        """Give the chances of each shortlisted candidate in the slots of some decisions."""
        own = self.forecasts.shortlists
        logits = logits.masked_fill(~own.filled[:, rows], LOWEST)
        return RankedChoices(logits, self.slots[rows], own.shown[:, rows], weights)

    def rule(self, x: np.ndarray) -> WeightedForecasts:
        return super().rule(np.r_[x, np.zeros(self.known_weights.shape[1])])


class RankedChoices(Choices):
    """The exact chances of K rankings, in which tied candidates share their slots evenly.

    A ranking has no gradient. It borrows that of a softmax of the candidates' distances from the
    one in the slot (a straight-through estimator).

    Args:
        logits: K×A×rows.
        slots: The slot of each row, from 0.
        shown: A×rows booleans, which mark the logged candidate.
    """

    def __init__(
        self, logits: Tensor, slots: Tensor, shown: Tensor, weights: Tensor | None
    ) -> None:
        self._shown, self._weights = shown, weights
        scores = logits.detach()
        pivot = scores.amax(1, keepdim=True)
        for _ in range(int(slots.max())):
            passed = scores >= pivot
            following = scores.masked_fill(passed, -torch.inf).amax(1, keepdim=True)
            pivot = torch.where(passed.sum(1, keepdim=True) <= slots, following, pivot)
        chances = (scores == pivot).to(scores.dtype)
        self.probabilities = chances = chances.div_(chances.sum(1, keepdim=True))
        if logits.requires_grad:
            distances = (logits - (logits * chances).sum(1, keepdim=True)).abs()
            soft = Choices(distances / -BANDWIDTH).probabilities
            self.probabilities = chances + (soft - soft.detach())

    def of(self, actions: Tensor) -> Tensor:
        """Give the K×rows chances of the logged candidates in their slots, which are `actions`."""
        return (self.probabilities * self._shown).sum(1)
