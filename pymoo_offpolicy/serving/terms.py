"""The terms of the default reward model. Each maps `Inputs` to m×A×rows standardised forecasts."""

import math
from dataclasses import dataclass
from functools import cached_property

from pymoo_offpolicy.serving.arrays import Array, in_chunks, namespace
from pymoo_offpolicy.serving.features import Inputs

# This many units of a network's first layer are sines, which learn high frequencies quickly.
SINE_UNITS = 16
# Leaves looked up in one pass, chosen so that the indices fit in cache.
LEAVES_AT_ONCE = 2**17


@dataclass(frozen=True)
class Regression:
    """A linear function of the basis's features and of the action's propensity score."""

    weights: Array  # m×A×(D + 1)

    def __call__(self, inputs: Inputs) -> Array:
        on_features, on_propensity = self.weights[..., :-1], self.weights[..., -1:]
        return on_features @ inputs.features.T + on_propensity * inputs.propensities


@dataclass(frozen=True)
class RidgeFunction:
    """A piecewise linear function of one linear combination of context and action features.

    The combination, called the index, is scaled so that the G knots lie at 0, 1, …, G − 1.
    """

    on_context: Array  # d
    on_action: Array  # q
    offset: float
    descriptions: Array  # A×q standardised features of the actions
    values: Array  # m×G, at the knots

    def __call__(self, inputs: Inputs) -> Array:
        return self.at(inputs.scores, self.descriptions[:, None, :])

    def at(self, scores: Array, descriptions: Array) -> Array:
        """Evaluate it (m×…) for …×d standardised contexts and …×q descriptions, which broadcast."""
        xp, (m, G) = namespace(scores), self.values.shape
        index = scores @ self.on_context + (descriptions @ self.on_action + self.offset)
        shape, index = (m, *index.shape[:-1], -1), xp.clip(xp.reshape(index, (-1,)), 0.0, G - 1.0)
        knot = xp.minimum(xp.floor(index), G - 2.0)
        left = xp.astype(knot, xp.int64)
        low, high = xp.take(self.values, left, axis=1), xp.take(self.values, left + 1, axis=1)
        return xp.reshape(low + (index - knot) * (high - low), shape)


@dataclass(frozen=True)
class Networks:
    """The sum of E networks, with two hidden layers of H units and an output for each action."""

    gates: Array  # E×1×d: a factor on each input, which training shrinks to 0 if it is irrelevant
    first: Array  # E×d×H
    first_bias: Array  # E×1×H
    second: Array  # E×H×H
    second_bias: Array  # E×1×H
    common: Array  # E×1×m×(H + 1): the output weights that all actions share, the bias last
    heads: Array  # E×A×m×(H + 1)

    def __call__(self, inputs: Inputs) -> Array:
        xp, (weights, biases) = namespace(inputs.scores), self._outputs
        hidden = self.hidden(inputs.scores)
        forecasts = xp.sum(weights @ hidden.mT, axis=0) + biases
        return xp.reshape(forecasts, (self.heads.shape[2], self.heads.shape[1], -1))

    def hidden(self, scores: Array) -> Array:
        """Give the last hidden layer (E×rows×H), of rows×d or E×rows×d standardised contexts."""
        xp = namespace(scores)
        layer = (scores * self.gates) @ self.first + self.first_bias
        sines, rectified = xp.sin(layer[..., :SINE_UNITS]), xp.maximum(layer[..., SINE_UNITS:], 0.0)
        layer = xp.concat([sines, rectified], axis=2) @ self.second + self.second_bias
        return xp.maximum(layer, 0.0)

    @cached_property
    def _outputs(self) -> tuple[Array, Array]:
        xp, (E, A, m, _) = namespace(self.heads), self.heads.shape
        heads = xp.reshape(xp.permute_dims(self.heads + self.common, (0, 2, 1, 3)), (E, m * A, -1))
        return heads[..., :-1], xp.sum(heads[..., -1:], axis=0)


@dataclass(frozen=True)
class Trees:
    """The sum of T oblivious trees for each objective and action.

    All nodes on one level of an oblivious tree use the same split. There are Q candidate splits,
    each of which tests whether a standardised feature is above a threshold.
    """

    features: Array  # Q
    thresholds: Array  # Q
    splits: Array  # m×A×T×depth
    leaves: Array  # m×A×T×2^depth

    def __call__(self, inputs: Inputs) -> Array:
        return self.sums(inputs.scores)

    def sums(self, scores: Array) -> Array:
        """Sum the trees (m×A×rows) for rows×d standardised contexts."""
        step = max(64, LEAVES_AT_ONCE // math.prod(self.leaves.shape[:3]))
        return in_chunks(self._sums, scores, step)

    def _sums(self, scores: Array) -> Array:
        xp, (m, A, T, size) = namespace(scores), self.leaves.shape
        above = xp.take(scores.T, self.features, axis=0) > self.thresholds[:, None]
        bits, levels = xp.astype(above, xp.uint8), xp.reshape(self.splits, (m * A * T, -1))
        leaf = xp.take(bits, levels[:, 0], axis=0)
        for level in range(1, self.splits.shape[3]):
            leaf = leaf + leaf + xp.take(bits, levels[:, level], axis=0)
        index = xp.astype(leaf, xp.int64) + xp.arange(0, m * A * T * size, size)[:, None]
        values = xp.take(xp.reshape(self.leaves, (-1,)), xp.reshape(index, (-1,)), axis=0)
        return xp.sum(xp.reshape(values, (m, A, T, -1)), axis=2)
