"""Confidence bounds on the chances of all orthants of a policy's rewards at once."""

import math

import numpy as np
from numpy.typing import ArrayLike

from pymoo_offpolicy.esr.atoms import merge, orthant_mass
from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.stats.betting import Bets

# The CDF, the survival function and the attainment function, each from below and from above.
_CLAIMS_PER_CORNER = 6


class OrthantBounds:
    """Bets on the importance `weights` (n) inside an orthant, and on those outside it.

    An event's chance is at most 1 less its complement's, so lower bounds serve for both ends, and
    mass that the log cannot see widens the band by itself. The chance of error is shared among all
    the orthants that the logged values tell apart.

    `ceilings` (n) are the largest weight that each row could have had. They are known where the
    logging distribution is, and mean that no mass is hidden. Then one can also bet against the
    complement, alone or as well, which takes the weights' own noise out of the bound.
    """

    def __init__(
        self, logs: Logs, weights: np.ndarray, ceilings: np.ndarray | None, confidence: float
    ) -> None:
        log_corners = sum(math.log(len(np.unique(column)) + 1) for column in logs.rewards.T)
        log_claims = log_corners + math.log(_CLAIMS_PER_CORNER * (1 if ceilings is None else 3))
        self._bets = Bets(len(logs), logs.groups, confidence=confidence, log_claims=log_claims)
        self._against = np.empty(0) if ceilings is None else self._bets.capped(ceilings)
        stakes, seen = [*self._bets.stakes, *-self._against], weights > 0
        credits = [self._bets.credits(weights, stake)[seen] for stake in stakes]
        self._outcomes, self._credits = merge(logs.rewards[seen], np.transpose(credits))
        self._total = self._credits.sum(axis=0)

    def __call__(
        self, corners: ArrayLike, *, signs: np.ndarray | float, strict: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Lower and upper bounds (…) for the orthants at …×m `corners`, as in `orthant_mass`."""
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
