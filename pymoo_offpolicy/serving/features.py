"""What the default reward model derives from a context, before it forecasts anything."""

import math
from dataclasses import dataclass
from functools import cached_property

from pymoo_offpolicy.serving.arrays import Array, namespace

# Standardised values are cut here, so that an outlier cannot be extrapolated from.
LARGEST_SCORE = 5.0


@dataclass(frozen=True)
class Basis:
    """Maps rows×d values to rows×(1 + d + r) features: a constant, linear and curved ones."""

    location: Array  # d
    scale: Array  # d
    centres: Array  # M×d, of a Gaussian kernel
    projection: Array  # (1 + d + M)×r: from the constant, linear and kernel features to the curved

    @cached_property
    def linear(self) -> range:
        """The columns of the linear features."""
        return range(1, 1 + self.scale.shape[0])

    @cached_property
    def curved(self) -> range:
        """The columns of the curved features, the smoothest first."""
        return range(self.linear.stop, self.linear.stop + self.projection.shape[1])

    def scores(self, values: Array) -> Array:
        """rows×d standardised values."""
        scores = (values - self.location) / self.scale
        return namespace(values).clip(scores, -LARGEST_SCORE, LARGEST_SCORE)

    def features(self, scores: Array) -> Array:
        """rows×(1 + d + r), from the `scores`."""
        straight, edge = self.affine(scores), self.linear.stop
        if not self.curved:
            return straight
        curved = straight @ self.projection[:edge, :]
        curved = curved + self.kernel(scores) @ self.projection[edge:, :]
        return namespace(scores).concat([straight, curved], axis=1)

    def affine(self, scores: Array) -> Array:
        """rows×(1 + d): a constant, and the scores with a total variance of about 1."""
        xp = namespace(scores)
        ones = xp.ones_like(xp.sum(scores[:, :1], axis=1, keepdims=True))
        return xp.concat([ones, scores / max(1, len(self.linear)) ** 0.5], axis=1)

    def kernel(self, scores: Array) -> Array:
        """rows×M: 2^(−3‖score − centre‖²/d), or 1/64 at the typical distance between two rows."""
        xp = namespace(scores)
        squares = xp.sum(scores * scores, axis=1, keepdims=True)
        return xp.exp(xp.concat([scores, squares, xp.ones_like(squares)], axis=1) @ self._exponents)

    @cached_property
    def _exponents(self) -> Array:
        xp, centres = namespace(self.centres), self.centres.T
        squares = xp.sum(centres * centres, axis=0, keepdims=True)
        distances = xp.concat([-2.0 * centres, xp.ones_like(squares), squares], axis=0)
        return distances * (-3 * math.log(2) / len(self.linear))


@dataclass(frozen=True)
class PropensityModel:
    """Forecasts each action's propensity score π₀, on the scale (π₀ − 1/A) / (π₀ + 1/A).

    That is 0 under a uniform logger, and near −1 or 1 for an action that it shuns or favours.
    """

    weights: Array  # A×D, on the features
    lowest: float
    highest: float

    def __call__(self, features: Array, actions: slice = slice(None)) -> Array:
        """A×rows."""
        scaled = self.weights[actions, :] @ features.T
        return namespace(features).clip(scaled, self.lowest, self.highest)


@dataclass(frozen=True)
class Inputs:
    """What the terms of a model may use of some rows."""

    contexts: Array  # rows×d
    scores: Array  # rows×d, standardised
    features: Array  # rows×D, of the basis
    propensities: Array  # A×rows, on the scale of `PropensityModel`
    n_actions: int
