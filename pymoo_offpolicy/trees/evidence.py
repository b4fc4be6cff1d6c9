"""How much of a table of forecasts the logs support, and so how far a tree is pruned."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import chdtri

# The context counts where it would add so many standard errors to a choice among equal actions.
# In simulated trials without an effect the default model stays below that. Where the actions differ
# on average, their effect is seldom quite even, so a hint is followed too.
LEAST_HETEROGENEITY, HINT = 0.6, 0.3
# The chance of finding that equal actions differ on average.
FALSE_ALARMS = 0.05
# A split must add so many standard errors, and such a share of what the context could add.
SPLIT_ERRORS, SPLIT_SHARE = 0.02, 0.01
# Unsupported variation keeps this weight: too little to pay for a split, enough to break ties.
TIE_WEIGHT = 1e-3


@dataclass(frozen=True)
class Evidence:
    """For each of e estimated objectives.

    Attributes:
        errors: The standard error of the mean difference between two actions.
        effect: Whether the actions differ on average.
        heterogeneity: Whether their differences depend on the context.
        hinted: Whether they seem to, enough to go by.
    """

    errors: np.ndarray
    effect: np.ndarray
    heterogeneity: np.ndarray
    hinted: np.ndarray

    @classmethod
    def of(cls, means: np.ndarray, residuals: np.ndarray, counts: np.ndarray) -> Self:
        """From rows×A×e forecasts, their rows×e errors, and how often each action was logged."""
        means, counts, noise = means[:, counts > 0], counts[counts > 0], residuals.var(0)
        errors, gains = np.sqrt(2 * noise * np.median(1 / counts)), context_gains(means)
        departures = means.mean(0) - np.average(means.mean(0), axis=0, weights=counts)
        effect = counts @ departures**2 > noise * chdtri(max(1, len(counts) - 1), FALSE_ALARMS)
        shown = gains > LEAST_HETEROGENEITY * errors
        return cls(errors, effect, shown, shown | (effect & (gains > HINT * errors)))

    def supported(self, forecasts: np.ndarray) -> np.ndarray:
        """rows×A×e forecasts, with next to nothing left of the differences that are not shown."""
        means, level = forecasts.mean(0), forecasts.mean((0, 1))
        between = np.where(self.effect | self.heterogeneity, 1, TIE_WEIGHT) * (means - level)
        return level + between + np.where(self.hinted, 1, TIE_WEIGHT) * (forecasts - means)

    def penalties(self, scores: np.ndarray) -> np.ndarray:
        """m: what a split must add to each of rows×A×m scores. Those after e are known."""
        errors = np.pad(self.errors, (0, scores.shape[2] - len(self.errors)))
        return np.maximum(SPLIT_ERRORS * errors, SPLIT_SHARE * context_gains(scores))


def context_gains(scores: np.ndarray) -> np.ndarray:
    """m: what the best action in each row would add, if all of rows×A×m were equal on average."""
    return (scores - scores.mean(0)).max(1).mean(0)
