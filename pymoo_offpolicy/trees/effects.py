"""Tests of average and heterogeneous effects, which decide how far a tree is pruned."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import chdtri

from pymoo_offpolicy.trees.search import TIE_WEIGHT

# Effects count as heterogeneous if targeting would gain this many standard errors. In simulated
# trials without an effect, the default model stays below that.
LEAST_HETEROGENEITY = 0.6
# Where the actions differ on average, their effect is seldom quite constant, so this gain suffices.
WEAK_HETEROGENEITY = 0.3
# The level of the chi-squared test that the actions are equal on average.
LEVEL = 0.05


@dataclass(frozen=True)
class EffectTests:
    """What the logs show of the actions' effects, for each of e estimated objectives.

    Attributes:
        effect: Whether the actions differ on average.
        heterogeneity: Whether their differences clearly depend on the context.
        targetable: Whether they do so clearly, or weakly beside an average effect.
    """

    effect: np.ndarray
    heterogeneity: np.ndarray
    targetable: np.ndarray

    @classmethod
    def of(cls, means: np.ndarray, residuals: np.ndarray, counts: np.ndarray) -> Self:
        """Test rows×A×e forecasts, given their rows×e residuals and the A counts of the actions."""
        means, counts, noise = means[:, counts > 0], counts[counts > 0], residuals.var(0)
        # The standard errors are those of the mean difference between two actions.
        errors, gains = np.sqrt(2 * noise * np.median(1 / counts)), targeting_gains(means)
        departures = means.mean(0) - np.average(means.mean(0), axis=0, weights=counts)
        effect = counts @ departures**2 > noise * chdtri(max(1, len(counts) - 1), LEVEL)
        shown = gains > LEAST_HETEROGENEITY * errors
        return cls(effect, shown, shown | (effect & (gains > WEAK_HETEROGENEITY * errors)))

    def supported(self, forecasts: np.ndarray) -> np.ndarray:
        """Shrink those effects in rows×A×e forecasts that failed their test to tie-breakers."""
        means, level = forecasts.mean(0), forecasts.mean((0, 1))
        between = np.where(self.effect | self.heterogeneity, 1, TIE_WEIGHT) * (means - level)
        return level + between + np.where(self.targetable, 1, TIE_WEIGHT) * (forecasts - means)


def targeting_gains(scores: np.ndarray) -> np.ndarray:
    """Give the m gains of taking each row's best action, after centring each of rows×A×m scores."""
    return (scores - scores.mean(0)).max(1).mean(0)
