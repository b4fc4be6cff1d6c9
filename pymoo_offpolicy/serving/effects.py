"""A baseline on the outcome's own scale, and each action's effect on it.

An objective is a floor plus a span times the product of P factors. Revenue that is mostly zero has
two, the chance of a sale and its size. A factor's mean is a linear or a logistic function.
"""

from dataclasses import dataclass
from functools import cached_property

from pymoo_offpolicy.serving.arrays import Array, namespace


@dataclass(frozen=True)
class Ramps:
    """C columns, each the product of two ramps: a value cut to a range, less its zero.

    A wide ramp is a line, a narrow one a step, and one without width a constant.
    """

    features: Array  # 2×C
    lows: Array  # 2×C×1
    highs: Array  # 2×C×1
    zeros: Array  # 2×C×1

    def __call__(self, values: Array) -> Array:
        """C×rows, from d×rows values."""
        C, sides = self.features.shape[1], _ramps(values, *self._flat)
        return sides[:C, :] * sides[C:, :]

    def side(self, which: int, values: Array) -> Array:
        """The first or the second ramp of each column."""
        own = self.features, self.lows, self.highs, self.zeros
        return _ramps(values, *(each[which, ...] for each in own))

    @cached_property
    def _flat(self) -> tuple[Array, ...]:
        xp, bounds = namespace(self.lows), (self.lows, self.highs, self.zeros)
        return xp.reshape(self.features, (-1,)), *(xp.reshape(each, (-1, 1)) for each in bounds)


def _ramps(values: Array, features: Array, lows: Array, highs: Array, zeros: Array) -> Array:
    xp = namespace(values)
    return xp.minimum(xp.maximum(xp.take(values, features, axis=0), lows), highs) - zeros


@dataclass(frozen=True)
class Baseline:
    """What a context gains on average over the actions."""

    ramps: Ramps
    weights: Array  # P×m×C
    logistic: Array  # P×m×1 booleans
    floors: Array  # m
    spans: Array  # m

    def links(self, scores: Array) -> Array:
        """P×m×rows linear predictors, from rows×d standardised contexts."""
        return self.weights @ self.ramps(scores.T)

    def means(self, links: Array) -> Array:
        """P×m×rows."""
        xp = namespace(links)
        return xp.where(self.logistic, 1.0 / (1.0 + xp.exp(-links)), links)

    def gains(self, means: Array) -> Array:
        """m×A×rows standardised gains, from the factors' P×m×A×rows means."""
        product = means[0, ...] if self.weights.shape[0] == 1 else means[0, ...] * means[1, ...]
        return self.floors[:, None, None] + self.spans[:, None, None] * product


@dataclass(frozen=True)
class Effects:
    """Each action's effect on each factor's mean μ: μ(1 − μ) times one sum of ramps, plus another.

    The ramps are of the context and of the baseline's links. These effects take a share of the
    differences between the actions, and the terms of the model keep the rest.
    """

    ramps: Ramps
    weights: Array  # 2×P×m×A×C
    shares: Array  # m
    frequencies: Array  # 1×A: the effects average to 0 under these

    def __call__(self, forecasts: Array, baseline: Baseline, scores: Array) -> Array:
        """m×A×rows gains, from the terms' forecasts of what the baseline leaves."""
        xp, (P, m, _) = namespace(scores), baseline.weights.shape
        links = baseline.links(scores)
        means = baseline.means(links)[:, :, None, :]
        sums = self.weights @ self.ramps(xp.concat([scores.T, xp.reshape(links, (P * m, -1))]))
        effects = means * (1.0 - means) * sums[0, ...] + sums[1, ...]
        own = baseline.gains(means + effects) + self.frequencies @ forecasts
        theirs = baseline.gains(means) + forecasts
        return theirs + self.shares[:, None, None] * (own - theirs)
