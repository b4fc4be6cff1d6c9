"""Decision rules: the arithmetic of one policy, from encoded contexts to probabilities."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from pymoo_offpolicy.serving.arrays import Array, namespace
from pymoo_offpolicy.serving.model import FittedModel, LinearForecast, StackedForecast

# Probabilities stop at 2^-40 of the largest: smaller ones would lead to slow denormal floats.
LOWEST_POWER = -40.0


class Rule(ABC):
    """Scores the actions, and takes their softmax, or their first argmax if `deterministic`."""

    deterministic: ClassVar[bool] = False

    @abstractmethod
    def scores(self, contexts: Array) -> Array:
        """Give the A×rows scores of rows×d encoded contexts."""

    def probabilities(self, contexts: Array, available: Array | None = None) -> Array:
        """Give A×rows probabilities, which are exactly 0 where the A×rows `available` is false."""
        xp, scores = namespace(contexts), self.scores(contexts)
        if available is not None:
            scores = xp.where(available, scores, -math.inf)
        if self.deterministic:
            best = xp.astype((scores == xp.max(scores, axis=0)) & (scores > -math.inf), xp.float64)
            return best * xp.astype(xp.cumulative_sum(best, axis=0) == 1.0, xp.float64)
        odds = xp.exp(xp.maximum(scores - xp.max(scores, axis=0), LOWEST_POWER * math.log(2)))
        if available is not None:
            odds = xp.where(available, odds, 0.0)
        return odds / xp.sum(odds, axis=0)


@dataclass(frozen=True)
class Constant(Rule):
    """A context-free rule, which takes the available action with the highest of A preferences."""

    preferences: Array

    deterministic = True

    def scores(self, contexts: Array) -> Array:
        xp = namespace(contexts)
        return self.preferences[:, None] + xp.zeros_like(xp.sum(contexts, axis=1))


@dataclass(frozen=True)
class Linear(Rule):
    """Scores that are linear in the standardised context."""

    weights: Array  # A×(1 + d), the intercepts first
    location: Array  # d
    scale: Array  # d

    def scores(self, contexts: Array) -> Array:
        return LinearForecast(self.weights, self.location, self.scale).mean(contexts)


@dataclass(frozen=True)
class WeightedForecasts(Rule):
    """A weighted sum of a model's lower forecasts, plus an intercept for each action.

    Costs that differ by row are among the contexts, and enter through `slopes`.
    """

    model: FittedModel
    centre: Array  # m, taken off the forecasts
    weights: Array  # m
    intercepts: Array  # A
    slopes: Array | None = None  # A×d

    def scores(self, contexts: Array) -> Array:
        if self._weighted is not None:
            weighted = self._weighted.lower(contexts)[0, ...]
        else:
            gains = self.model.lower(contexts) - self.centre[:, None, None]
            weighted = namespace(contexts).sum(self.weights[:, None, None] * gains, axis=0)
        if self.slopes is not None:
            weighted = weighted + self.slopes @ contexts.mT
        return weighted + self.intercepts[:, None]

    @cached_property
    def _weighted(self) -> FittedModel | None:
        model = self.model
        return model.weighted(self.weights) if isinstance(model, StackedForecast) else None


@dataclass(frozen=True)
class External:
    """What a file holds of a policy class that brings its own code."""

    name: str | None  # of its entry point
    state: dict[str, np.ndarray]
