"""Simultaneous confidence bounds on the probabilities of all orthants of a policy's rewards."""

import math

import numpy as np
from numpy.typing import ArrayLike

from pymoo_offpolicy.esr.atoms import merge, orthant_mass
from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.stats.betting import Bets

# The CDF, the survival function and the attainment function, each from below and from above.
_CLAIMS_PER_CORNER = 6


class OrthantBounds:
    """Betting confidence bounds on the probability of every orthant, from importance `weights` (n).

    The lower bound comes from the weights inside the orthant. The upper bound is 1 less the lower
    bound of its complement, so mass on actions that the logger never took widens the band. A union
    bound covers all the orthants that the logged values tell apart.

    `ceilings` (n) are the largest weight that each row could have had, or None if that is unknown.
    With them the weights are known to have a mean of 1. The lower bound may then also bet against
    the complement, which removes the variance of the weights themselves.
    """

    def __init__(
        self, logs: Logs, weights: np.ndarray, ceilings: np.ndarray | None, confidence: float
    ) -> None:
        log_corners = sum(math.log(len(np.unique(column)) + 1) for column in logs.rewards.T)
        log_claims = log_corners + math.log(_CLAIMS_PER_CORNER * (1 if ceilings is None else 3))
        self._bets = Bets(
            len(logs), logs.groups, logs.weights, confidence=confidence, log_claims=log_claims
        )
        self._against = np.empty(0) if ceilings is None else self._bets.capped(ceilings)
        stakes, seen = [*self._bets.stakes, *-self._against], weights > 0
        credits = [self._bets.credits(weights, stake)[seen] for stake in stakes]
        self._outcomes, self._credits = merge(logs.rewards[seen], np.transpose(credits))
        self._total = self._credits.sum(axis=0)

    def __call__(
        self, corners: ArrayLike, *, signs: np.ndarray | float, strict: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Bound from both sides (…) the orthants at …×m `corners`, as in `orthant_mass`."""
        inside = orthant_mass(self._outcomes, self._credits, corners, signs=signs, strict=strict)
        outside = self._total - inside
        return self._lower(inside, outside), 1 - self._lower(outside, inside)

    def _lower(self, event: np.ndarray, complement: np.ndarray) -> np.ndarray:
        stakes, against = self._bets.stakes, self._against
        won, lost = event[..., : len(stakes)], complement[..., len(stakes) :]
        bounds = [self._bets.lower(won, stakes)]
        if len(against):
            bounds.append(self._bets.lower(lost, 0.0, against))
            bounds.append(self._bets.lower(won + lost, stakes, against))
        return np.max(bounds, axis=(0, -1))
