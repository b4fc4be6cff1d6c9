"""The natural scale of an outcome, read from its values alone, whatever their units and sign."""

from dataclasses import dataclass
from typing import Self

import numpy as np

# A mean this few standard deviations from the least or greatest value shows a floor or a ceiling.
# A yes or no is within 1 and an exponential amount at 1, but an even spread at 1.73.
NEAR_AN_END = 1.6
# With fewer rows off the floor, their sizes say nothing of the context.
LEAST_AMOUNTS = 30


@dataclass(frozen=True)
class Factor:
    """n values, of which only the `known` rows count. Logistic ones lie in [0, 1]."""

    values: np.ndarray
    known: np.ndarray
    logistic: bool


@dataclass(frozen=True)
class Outcome:
    """An objective's mean is `floor` + `span` × the product of its factors' means."""

    floor: float
    span: float
    factors: tuple[Factor, ...]

    @classmethod
    def of(cls, targets: np.ndarray) -> Self:
        """Linear, or logistic between the extremes, which far from the ceiling is logarithmic.

        An amount that is mostly at its floor is split into whether and how much (Cragg 1971), so
        that the noise of the sizes does not hide an effect on the chance.
        """
        every, mean = np.ones(len(targets), dtype=bool), targets.mean()
        floor, ceiling = sorted([targets.min(), targets.max()], key=lambda end: abs(end - mean))
        if abs(floor - mean) >= NEAR_AN_END * targets.std():
            return cls(0.0, 1.0, (Factor(targets, every, logistic=False),))
        values = (targets - floor) / (ceiling - floor)
        some = values > 0
        if LEAST_AMOUNTS <= some.sum() < len(some) / 2 and values[some].min() < 1:
            factors = Factor(1.0 * some, every, logistic=True), Factor(values, some, logistic=True)
            return cls(floor, ceiling - floor, factors)
        return cls(floor, ceiling - floor, (Factor(values, every, logistic=True),))
