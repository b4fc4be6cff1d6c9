"""The link function of an outcome, chosen from its values alone, whatever their units and sign."""

from dataclasses import dataclass
from typing import Self

import numpy as np

# An outcome counts as bounded if its mean is within this many standard deviations of an extreme.
# A binary one is within 1 and an exponential one at 1, whereas a uniform one is at 1.73.
NEAR_A_BOUND = 1.6
# A two-part model needs this many values beyond the bound.
LEAST_AMOUNTS = 30


@dataclass(frozen=True)
class Factor:
    """n values, of which only the `known` rows count. Those of a logistic factor lie in [0, 1]."""

    values: np.ndarray
    known: np.ndarray
    logistic: bool


@dataclass(frozen=True)
class OutcomeLink:
    """An objective's mean is `floor` + `span` × the product of its factors' means."""

    floor: float
    span: float
    factors: tuple[Factor, ...]

    @classmethod
    def of(cls, targets: np.ndarray) -> Self:
        """Choose the identity link, or for a bounded outcome the logit between its extremes.

        Far from the other extreme, the logit acts as a logarithm. An amount that is mostly at its
        bound gets a two-part model (Cragg 1971), of whether it leaves the bound and by how much, so
        that the noise of the amounts does not hide an effect on the chance.
        """
        every, mean = np.ones(len(targets), dtype=bool), targets.mean()
        floor, ceiling = sorted([targets.min(), targets.max()], key=lambda end: abs(end - mean))
        if abs(floor - mean) >= NEAR_A_BOUND * targets.std():
            return cls(0.0, 1.0, (Factor(targets, every, logistic=False),))
        values = (targets - floor) / (ceiling - floor)
        some = values > 0
        if LEAST_AMOUNTS <= some.sum() < len(some) / 2 and values[some].min() < 1:
            factors = Factor(1.0 * some, every, logistic=True), Factor(values, some, logistic=True)
            return cls(floor, ceiling - floor, factors)
        return cls(floor, ceiling - floor, (Factor(values, every, logistic=True),))
