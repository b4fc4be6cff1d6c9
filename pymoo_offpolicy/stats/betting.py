"""The betting lower bound on the mean of non-negative values (Waudby-Smith and Ramdas 2024).

For N independent Z ≥ 0 whose means average μ, and any stake λ > 0, the wealth ∏ (1 + λZ) has an
expectation of at most (1 + λμ)ᴺ. So by Markov's inequality, with probability at least 1 − δ,

    μ ≥ (exp((Σ log(1 + λZ) − log(1/δ)) / N) − 1) / λ.

That holds at any N and for any tails. A union bound covers a fixed grid of stakes. The log wealth
is a sum over the rows, so a cumulative sum evaluates the bound for all orthants at once, and a
minimum cut finds its worst case over all upper sets.
"""

import math

import numpy as np

from pymoo_offpolicy._util.arguments import error_chance
from pymoo_offpolicy.stats.clusters import Clusters

# The best stake is near √(2 log(1/δ) / (N var Z)). These suit variances from 1e-4 to 1,500.
_MULTIPLES = 2.5 ** np.arange(-4, 6)


class Bets:
    """A grid of J `stakes` for bounds on means over n `rows`.

    Z is a row's value or, with `groups` (n codes), a cluster's total over the mean cluster size.
    The bounds of exp(`log_claims`) different means hold together with probability `confidence`.

    Sampling `weights` (n) are divided by their mean, and multiply the values. That mean is itself
    an estimate, so every bound allows for a normal confidence bound on its relative error.
    """

    def __init__(
        self,
        rows: int,
        groups: np.ndarray | None,
        weights: np.ndarray | None = None,
        *,
        confidence: float,
        log_claims: float,
    ) -> None:
        self._clusters = Clusters(rows, groups, weights)
        self._size = rows / len(self._clusters)
        self._penalty = log_claims + math.log(len(_MULTIPLES) / error_chance(confidence))
        self.stakes = math.sqrt(2 * self._penalty / len(self._clusters)) * _MULTIPLES
        excess = self._clusters.excess_weights
        self._scale_error = 1 + math.sqrt(2 * self._penalty * (excess @ excess))

    def lower_bound(self, values: np.ndarray) -> float:
        """Bound the mean of n non-negative `values` from below, at the best of the stakes."""
        return float(self.lower(self.log_wealth(values), self.stakes).max())

    def capped(self, ceilings: np.ndarray) -> np.ndarray:
        """Give J stakes against values of at most `ceilings` (n), at which 1 − λZ stays above 0."""
        return self.stakes / (1 + self.stakes * self._totals(ceilings).max())

    def suited_to(self, values: np.ndarray) -> int:
        """Give the index of the best stake for values with the mean square of these (n)."""
        variance = np.mean(self._totals(values) ** 2)
        return int((_MULTIPLES * variance + 1 / _MULTIPLES).argmin())

    def log_wealth(self, values: np.ndarray) -> np.ndarray:
        """Give Σ log(1 + λZ) for each of the J stakes, from the rows' `values` (n)."""
        totals = self._totals(values)
        totals = totals[totals > 0]
        return np.array([np.log1p(stake * totals).sum() for stake in self.stakes])

    def credits(
        self, values: np.ndarray, stake: float, *, base: np.ndarray | None = None
    ) -> np.ndarray:
        """Give a lower bound (n) on what each row's value adds to the log wealth of `base` (n).

        A cluster's gain is shared among its rows in proportion to their values. The logarithm is
        concave, so the shares of any subset of the rows understate that subset's gain.
        """
        totals = self._totals(values)
        wealth = 1.0 if base is None else 1 + stake * self._totals(base)
        gains = np.log1p(stake * totals / wealth)
        if self._clusters.groups is None:
            return gains
        rates = np.divide(gains, totals, out=np.zeros_like(gains), where=totals > 0)
        return self._clusters.weighted(values) / self._size * rates[self._clusters.groups]

    def lower(
        self, log_wealth: np.ndarray, stake: np.ndarray | float, against: np.ndarray | float = 0.0
    ) -> np.ndarray:
        """Turn each `log_wealth`, won at the `stake` λ, into a lower bound on the mean μ.

        If a second variable Z′ has the mean 1 − μ, the wealth may be ∏ (1 + λZ − κZ′). The stake κ
        `against` Z′ must then be one of the `capped` ones.
        """
        growth = np.expm1((log_wealth - self._penalty) / len(self._clusters))
        growth = np.minimum(growth * self._scale_error, growth / self._scale_error)
        return (growth + against) / (stake + against)

    def _totals(self, values: np.ndarray) -> np.ndarray:
        """Give Z for each of the N clusters, from the rows' `values` (n)."""
        return self._clusters.totals(values) / self._size
