"""The terms of the default reward model. Each maps `Inputs` to m×A×rows standardised forecasts."""

import math
from dataclasses import dataclass
from functools import cached_property

from pymoo_offpolicy.serving.arrays import Array, in_chunks, namespace
from pymoo_offpolicy.serving.features import Inputs

# So many units of a network's first layer are sines, which find fine detail quickly.
WAVES = 16
# Few enough to stay in a processor's cache.
LEAVES_AT_ONCE = 2**17


@dataclass(frozen=True)
class Regression:
    """Linear in the features of the basis, and in the action's propensity score."""

    weights: Array  # m×A×(D + 1)

    def __call__(self, inputs: Inputs) -> Array:
        on_features, on_propensity = self.weights[..., :-1], self.weights[..., -1:]
        return on_features @ inputs.features.T + on_propensity * inputs.propensities


@dataclass(frozen=True)
class Networks:
    """The sum of E networks, with two hidden layers of H units and an output for each action."""

    gates: Array  # E×1×d: a factor on each input. Training shuts those that are irrelevant.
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
        """E×rows×H: the last hidden layer, from rows×d or E×rows×d standardised contexts."""
        xp = namespace(scores)
        layer = (scores * self.gates) @ self.first + self.first_bias
        waves, ramps = xp.sin(layer[..., :WAVES]), xp.maximum(layer[..., WAVES:], 0.0)
        layer = xp.concat([waves, ramps], axis=2) @ self.second + self.second_bias
        return xp.maximum(layer, 0.0)

    @cached_property
    def _outputs(self) -> tuple[Array, Array]:
        xp, (E, A, m, _) = namespace(self.heads), self.heads.shape
        heads = xp.reshape(xp.permute_dims(self.heads + self.common, (0, 2, 1, 3)), (E, m * A, -1))
        return heads[..., :-1], xp.sum(heads[..., -1:], axis=0)


@dataclass(frozen=True)
class Trees:
    """T oblivious trees for each objective and action: a tree asks one question on each level.

    There are Q questions, each whether a standardised feature is above a threshold.
    """

    features: Array  # Q
    thresholds: Array  # Q
    questions: Array  # m×A×T×depth
    leaves: Array  # m×A×T×2^depth

    def __call__(self, inputs: Inputs) -> Array:
        return self.sums(inputs.scores)

    def sums(self, scores: Array) -> Array:
        """m×A×rows, from rows×d standardised contexts."""
        step = max(64, LEAVES_AT_ONCE // math.prod(self.leaves.shape[:3]))
        return in_chunks(self._sums, scores, step)

    def _sums(self, scores: Array) -> Array:
        xp, (m, A, T, size) = namespace(scores), self.leaves.shape
        above = xp.take(scores.T, self.features, axis=0) > self.thresholds[:, None]
        answers, levels = xp.astype(above, xp.uint8), xp.reshape(self.questions, (m * A * T, -1))
        leaf = xp.take(answers, levels[:, 0], axis=0)
        for level in range(1, self.questions.shape[3]):
            leaf = leaf + leaf + xp.take(answers, levels[:, level], axis=0)
        index = xp.astype(leaf, xp.int64) + xp.arange(0, m * A * T * size, size)[:, None]
        values = xp.take(xp.reshape(self.leaves, (-1,)), xp.reshape(index, (-1,)), axis=0)
        return xp.sum(xp.reshape(values, (m, A, T, -1)), axis=2)
