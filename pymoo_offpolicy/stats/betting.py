"""A lower confidence bound on the mean of non-negative rows, for every subset of them at once.

For N independent Z ≥ 0 whose means average μ, and any stake λ > 0, the wealth ∏ (1 + λZ) has an
expectation of at most (1 + λμ)ᴺ. So by Markov's inequality, but for a chance of δ,

    μ ≥ (exp((Σ log(1 + λZ) − log(1/δ)) / N) − 1) / λ.

That holds at any N and for any tails. Its sum is additive in the rows, which lets a cumulative sum
evaluate it for all orthants, and a minimum cut find its worst case over all upper sets.
"""

import math

import numpy as np

from pymoo_offpolicy._util.arguments import error_chance
from pymoo_offpolicy.stats.clusters import Clusters

# The best stake is near √(2 log(1/δ) / (N var Z)). These suit variances from 1e-4 to 1,500.
_MULTIPLES = 2.5 ** np.arange(-4, 6)


class Bets:
    """J stakes on the units of a log, which are its `groups` (n codes) or else its n `rows`.

    The chance of error is shared out over the stakes and over exp(`log_claims`) claims.
    """

    def __init__(
        self, rows: int, groups: np.ndarray | None, *, confidence: float, log_claims: float
    ) -> None:
        self._units = Clusters(rows, groups)
        self._size = rows / len(self._units)
        self._penalty = log_claims + math.log(len(_MULTIPLES) / error_chance(confidence))
        self.stakes = math.sqrt(2 * self._penalty / len(self._units)) * _MULTIPLES

    def capped(self, ceilings: np.ndarray) -> np.ndarray:
        """J: the stakes, shrunk so that no unit loses everything if rows lose their `ceilings`."""
        return self.stakes / (1 + self.stakes * self._totals(ceilings).max())

    def suited_to(self, values: np.ndarray) -> int:
        """The index of the best stake for noise the size of `values` (n)."""
        variance = np.mean(self._totals(values) ** 2)
        return int((_MULTIPLES * variance + 1 / _MULTIPLES).argmin())

    def log_wealth(self, values: np.ndarray) -> np.ndarray:
        """J: Σ log(1 + λZ) for each stake, where Z sums a unit's `values` (n)."""
        totals = self._totals(values)
        totals = totals[totals > 0]
        return np.array([np.log1p(stake * totals).sum() for stake in self.stakes])

    def credits(
        self, values: np.ndarray, stake: float, *, base: np.ndarray | None = None
    ) -> np.ndarray:
        """n: what adding each row's value to `base` (n) adds to the log wealth, at the least.

        A group's gain is shared among its rows in proportion. The logarithm is concave, so the
        shares of any subset of them understate that subset's gain.
        """
        totals = self._totals(values)
        wealth = 1.0 if base is None else 1 + stake * self._totals(base)
        gains = np.log1p(stake * totals / wealth)
        if self._units.groups is None:
            return gains
        rates = np.divide(gains, totals, out=np.zeros_like(gains), where=totals > 0)
        return values / self._size * rates[self._units.groups]

    def lower(
        self, log_wealth: np.ndarray, stake: np.ndarray | float, against: np.ndarray | float = 0.0
    ) -> np.ndarray:
        """Bound the mean over rows, from the `log_wealth` of bets with each `stake` λ.

        Where a second variable Z′ has the mean 1 − μ, the wealth may be ∏ (1 + λZ − κZ′), with a
        stake κ `against` it that can never lose everything.
        """
        growth = np.expm1((log_wealth - self._penalty) / len(self._units))
        return (growth + against) / (stake + against)

    def _totals(self, values: np.ndarray) -> np.ndarray:
        """N: the sums of each unit's `values` (n), over the mean size of a unit."""
        return self._units.totals(values) / self._size
