"""What the audit looks at, and the bets by which it weighs evidence.

If p is the logged action's true probability, then for any policy π the weight w = π(a | x) / p
has a mean of at most 1. So 1 + λ(w − 1) has a mean of at most 1 for every bet λ in [0, 1],
however heavy the weights, and by Markov's inequality its product over the rows exceeds 1/δ with
a probability of at most δ.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pymoo_offpolicy.logs.propensities import Propensities
from pymoo_offpolicy.stats.clusters import Clusters

LEVEL = 2e-5  # The chance that one of the audit's five tests refuses an honest log.
ROUNDING = 1.011  # 0.33 may stand for 1/3.
BETS = np.r_[2.0 ** np.arange(-16, 0), 0.75, 0.9]
MAX_ROWS, MAX_CELLS = 200_000, 2**24  # The columns are tested on a sample of rows × actions.


@dataclass(frozen=True)
class Decisions:
    """n logged `actions`, and the propensities that are claimed for them."""

    actions: np.ndarray
    action_names: list[Any]
    propensities: Propensities
    groups: np.ndarray | None = None
    times: np.ndarray | None = None

    @cached_property
    def units(self) -> Clusters:
        return Clusters(len(self.actions), self.groups)

    @cached_property
    def rows(self) -> np.ndarray:
        """A sample whose actions were chosen apart: one row of a group that keeps its action."""
        rows = np.random.default_rng(0).permutation(len(self.actions))
        if self.groups is not None:
            before, after = repeats(self.groups)
            copied = (self.actions[before] == self.actions[after]) / self.propensities.logged[after]
            if evidence(copied - 1) > 0:
                rows = rows[np.sort(np.unique(self.groups[rows], return_index=True)[1])]
        return np.sort(rows[: min(MAX_ROWS, MAX_CELLS // len(self.action_names))])


def evidence(gains: np.ndarray, units: Clusters | None = None) -> float:
    """Give the log evidence, at the best bet, that gains of at least −1 have a positive mean."""
    totals = gains if units is None else units.totals(gains) / units.largest
    if totals.sum() <= 0:
        return -np.inf  # Every bet loses.
    return max(np.log1p(bet * totals).sum() for bet in BETS) - np.log(len(BETS))


def significant(log_evidence: float, tests: int = 1) -> bool:
    """Tell whether the best of so many `tests` is beyond chance."""
    return bool(log_evidence > np.log(tests / LEVEL))


def repeats(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pair each row with another of its code (n, or −1 for none), taking the rows at random."""
    order = np.random.default_rng(0).permutation(np.flatnonzero(codes >= 0))
    order = order[np.argsort(codes[order], kind="stable")]
    same = codes[order[:-1]] == codes[order[1:]]
    return order[:-1][same], order[1:][same]
