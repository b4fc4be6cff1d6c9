"""The baseline of a reward model under its link function, and each action's effect on it.

An objective is a floor plus a span times the product of P factors. Revenue that is mostly zero has
two: the chance of a sale, and its size. A factor's mean is a linear or a logistic function.
"""

from dataclasses import dataclass
from functools import cached_property

from pymoo_offpolicy.serving.arrays import Array, combined, namespace


@dataclass(frozen=True)
class HingeProducts:
    """C columns, each the product of two hinge functions.

    A hinge is a value that is clipped to a range, less an offset. It is a line if the range is
    wide, a step if it is narrow, and a constant if it is a single point.
    """

    features: Array  # 2×C
    lows: Array  # 2×C×1
    highs: Array  # 2×C×1
    offsets: Array  # 2×C×1

    def __call__(self, values: Array) -> Array:
        """Evaluate the columns (C×rows) at d×rows values."""
        C, sides = self.features.shape[1], _hinges(values, *self._flat)
        return sides[:C, :] * sides[C:, :]

    def side(self, which: int, values: Array) -> Array:
        """Evaluate the first or the second hinge of each column (C×rows)."""
        own = self.features, self.lows, self.highs, self.offsets
        return _hinges(values, *(each[which, ...] for each in own))

    @cached_property
    def _flat(self) -> tuple[Array, ...]:
        xp, bounds = namespace(self.lows), (self.lows, self.highs, self.offsets)
        return xp.reshape(self.features, (-1,)), *(xp.reshape(each, (-1, 1)) for each in bounds)


def _hinges(values: Array, features: Array, lows: Array, highs: Array, offsets: Array) -> Array:
    xp = namespace(values)
    return xp.minimum(xp.maximum(xp.take(values, features, axis=0), lows), highs) - offsets


@dataclass(frozen=True)
class Baseline:
    """A context's mean gain over the actions."""

    hinges: HingeProducts
    weights: Array  # P×m×C
    logistic: Array  # P×m×1 booleans
    floors: Array  # m
    spans: Array  # m

    def links(self, scores: Array) -> Array:
        """Give the P×m×rows linear predictors of rows×d standardised contexts."""
        return combined(self.weights, self.hinges(scores.T))

    def means(self, links: Array) -> Array:
        """Apply the inverse link functions (P×m×rows)."""
        xp = namespace(links)
        return xp.where(self.logistic, 1.0 / (1.0 + xp.exp(-links)), links)

    def gains(self, means: Array) -> Array:
        """Turn the factors' P×m×A×rows means into m×A×rows standardised gains."""
        product = means[0, ...] if self.weights.shape[0] == 1 else means[0, ...] * means[1, ...]
        return self.floors[:, None, None] + self.spans[:, None, None] * product


@dataclass(frozen=True)
class Effects:
    """Each action's effect on each factor's mean μ: μ(1 − μ) times one spline, plus another.

    The splines are functions of the context and of the baseline's linear predictors. These effects
    take a share of the differences between the actions, and the model's terms keep the rest.
    """

    hinges: HingeProducts
    weights: Array  # 2×P×m×A×C
    shares: Array  # m
    frequencies: Array  # 1×A: the effects average to 0 under these

    def __call__(self, forecasts: Array, baseline: Baseline, scores: Array) -> Array:
        """Give the m×A×rows gains, from the terms' forecasts of the baseline's residuals."""
        xp, (P, m, _) = namespace(scores), baseline.weights.shape
        links = baseline.links(scores)
        means = baseline.means(links)[:, :, None, :]
        values = xp.concat([scores.T, xp.reshape(links, (P * m, -1))])
        sums = combined(self.weights, self.hinges(values))
        effects = means * (1.0 - means) * sums[0, ...] + sums[1, ...]
        own = baseline.gains(means + effects) + self.frequencies @ forecasts
        theirs = baseline.gains(means) + forecasts
        return theirs + self.shares[:, None, None] * (own - theirs)
