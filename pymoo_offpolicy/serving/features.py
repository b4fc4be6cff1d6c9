"""The features that the default reward model derives from a context."""

import math
from dataclasses import dataclass
from functools import cached_property

from pymoo_offpolicy.serving.arrays import Array, namespace

# Standardised values are clipped here, so that the model does not extrapolate from an outlier.
LARGEST_SCORE = 5.0


@dataclass(frozen=True)
class AdditiveBasis:
    """Maps rows×d standardised values to rows×r smooth functions, each of a single value.

    The functions are linear combinations of K one-dimensional Gaussian radial basis functions.
    """

    inputs: Array  # K: the value that each radial function reads
    centres: Array  # K
    projection: Array  # K×r
    means: Array  # r, which are subtracted

    def __call__(self, scores: Array) -> Array:
        return self.radial(scores) @ self.projection - self.means

    def radial(self, scores: Array) -> Array:
        """Evaluate the radial functions, whose length scale is 1 (rows×K)."""
        xp = namespace(scores)
        distances = xp.take(scores, self.inputs, axis=1) - self.centres
        return xp.exp(-0.5 * distances * distances)


@dataclass(frozen=True)
class Basis:
    """Maps rows×d values to rows×D features.

    In order, these are a constant, the d standardised values, r principal components of a Gaussian
    kernel on all values, and the functions of the additive basis, if there is one.
    """

    location: Array  # d
    scale: Array  # d
    centres: Array  # M×d, of the Gaussian kernel
    projection: Array  # (1 + d + M)×r: from the affine and kernel features to the components
    additive: AdditiveBasis | None = None

    def scores(self, values: Array) -> Array:
        """Standardise rows×d values."""
        scores = (values - self.location) / self.scale
        return namespace(values).clip(scores, -LARGEST_SCORE, LARGEST_SCORE)

    def features(self, scores: Array) -> Array:
        """Compute the rows×D features of rows×d standardised values."""
        parts, edge = [self.affine(scores)], 1 + self.scale.shape[0]
        if self.projection.shape[1]:
            components = self.kernel(scores) @ self.projection[edge:, :]
            parts.append(parts[0] @ self.projection[:edge, :] + components)
        if self.additive is not None:
            parts.append(self.additive(scores))
        return namespace(scores).concat(parts, axis=1)

    def affine(self, scores: Array) -> Array:
        """Give a constant, and the scores scaled to a total variance of about 1 (rows×(1 + d))."""
        xp = namespace(scores)
        ones = xp.ones_like(xp.sum(scores[:, :1], axis=1, keepdims=True))
        return xp.concat([ones, scores / max(1, self.scale.shape[0]) ** 0.5], axis=1)

    def kernel(self, scores: Array) -> Array:
        """Evaluate 2^(−3‖score − centre‖²/d) (rows×M). It is 1/64 between two typical rows."""
        xp = namespace(scores)
        squares = xp.sum(scores * scores, axis=1, keepdims=True)
        return xp.exp(xp.concat([scores, squares, xp.ones_like(squares)], axis=1) @ self._exponents)

    @cached_property
    def _exponents(self) -> Array:
        xp, centres = namespace(self.centres), self.centres.T
        squares = xp.sum(centres * centres, axis=0, keepdims=True)
        distances = xp.concat([-2.0 * centres, xp.ones_like(squares), squares], axis=0)
        return distances * (-3 * math.log(2) / self.scale.shape[0])


@dataclass(frozen=True)
class PropensityModel:
    """Forecasts each action's propensity score π₀, on the scale (π₀ − 1/A) / (π₀ + 1/A).

    That is 0 under a uniform logging policy, near −1 for an action that the policy hardly ever
    takes, and near 1 for one that it takes far more often than the others.
    """

    weights: Array  # A×D, on the features
    lowest: float
    highest: float

    def __call__(self, features: Array, actions: slice = slice(None)) -> Array:
        """Forecast the scaled scores (A×rows) from rows×D features."""
        scaled = self.weights[actions, :] @ features.T
        return namespace(features).clip(scaled, self.lowest, self.highest)


@dataclass(frozen=True)
class Inputs:
    """What the terms of a model may read of a batch of rows."""

    contexts: Array  # rows×d
    scores: Array  # rows×d, standardised
    features: Array  # rows×D, of the basis
    propensities: Array  # A×rows, on the scale of `PropensityModel`
    n_actions: int
