"""Upper bounds on what a monotone utility can lose by taking one policy instead of another.

The largest loss from taking a instead of b, over the monotone utilities with values in [0, 1], is
the maximum of P_b(U) − P_a(U) over the upper sets U of outcomes. It is bounded by a betting
confidence bound (see `stats.betting`), which only needs to hold for the one U that is truly worst.
That U is unknown, so the bound uses the least log wealth over all U. This minimum is a minimum cut,
and is computed as a maximum flow from a's rows to those of b's rows that have no better outcome.

The bets are on d, the difference of the two importance weights. Rows in which the policies agree
therefore add no variance.
"""

import math
from collections.abc import Mapping
from itertools import combinations

import numpy as np
import pandas as pd

from pymoo_offpolicy._util.arguments import strict_keywords
from pymoo_offpolicy.evaluation.probabilities import (
    PolicyOrProbabilities,
    current_probabilities,
    current_rows,
    weight_ceilings,
)
from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.returns.lattice import Lattice
from pymoo_offpolicy.stats.betting import Bets
from pymoo_offpolicy.stats.importance import truncated


@strict_keywords
def shortfall_bounds(
    policies: Mapping[str, PolicyOrProbabilities], logs: Logs, *, confidence: float = 0.95
) -> pd.DataFrame:
    """K×K upper bounds on `esr.shortfall`, for taking the row's policy instead of the column's.

    All hold together with probability `confidence`. `policies` maps names to what
    `estimate_returns` takes, and as there, only the current logger's rows are used.
    """
    if not isinstance(policies, Mapping) or not policies:
        raise ValueError("policies must be a dict of name to policy, and not empty")
    logs.check_propensities()
    probabilities = [
        current_probabilities(policy, logs, name=f"policies[{name!r}]").astype(np.float32)
        for name, policy in policies.items()
    ]
    K, logs = len(policies), current_rows(logs)
    # Each ordered pair has one `_open_bounds` bet, and two more if the distribution is known.
    claims = max(1, K * (K - 1)) * (1 if logs.distribution is None else 3)
    bets = Bets(
        len(logs), logs.groups, logs.weights, confidence=confidence, log_claims=math.log(claims)
    )
    lattice = Lattice(logs.rewards * logs.signs)
    table = np.zeros((K, K))
    for a, b in combinations(range(K), 2):
        difference = probabilities[a] - probabilities[b]
        d = difference[np.arange(len(logs)), logs.actions] / logs.logged_propensities
        gaps = np.abs(difference)
        distance = gaps.sum(axis=1, dtype=float) / 2
        if logs.propensities_estimated:
            total = np.sum(distance * (1 if logs.weights is None else logs.weights))
            d = np.subtract(*(truncated(side.clip(0), total, logs.weights) for side in (d, -d)))
        bounds = _open_bounds(d, distance, bets, lattice)
        if (ceilings := weight_ceilings(gaps, logs)) is not None:
            bounds = np.minimum(bounds, _pivoted_bounds(d, ceilings, bets, lattice))
        table[a, b], table[b, a] = np.clip(bounds, 0, 1)
    return pd.DataFrame(
        table,
        index=pd.Index(list(policies), name="taking"),
        columns=pd.Index(list(policies), name="instead of"),
    )


def _open_bounds(d: np.ndarray, distance: np.ndarray, bets: Bets, lattice: Lattice) -> np.ndarray:
    """Bound the losses of a instead of b, and of b instead of a, for any weights.

    With `distance` (n) the total variation between their actions,
    1 − (P_b(U) − P_a(U)) ≥ E[1 − distance + d⁺ 1{y ∈ U} + d⁻ 1{y ∉ U}],
    with equality unless they differ on actions that the logger never takes.
    """
    agreement = np.maximum(0, 1 - distance)
    # Use the stake that does best on the two trivial upper sets: all outcomes, and none.
    trivial = [bets.log_wealth(agreement + np.maximum(side, 0)) for side in (d, -d)]
    j = bets.lower(np.minimum(*trivial), bets.stakes).argmax()
    credits = bets.credits(np.abs(d), bets.stakes[j], base=agreement)
    ours, theirs = credits * (d > 0), credits * (d < 0)
    flows = np.array([lattice.matched(ours, theirs), lattice.matched(theirs, ours)])
    return 1 - bets.lower(bets.log_wealth(agreement)[j] + flows, bets.stakes[j])


def _pivoted_bounds(
    d: np.ndarray, ceilings: np.ndarray, bets: Bets, lattice: Lattice
) -> np.ndarray:
    """Bound both where |d| ≤ `ceilings` (n) and nothing is unsupported, so that E d = 0.

    Then P_a(U) − P_b(U) is the mean of both d 1{y ∈ U} and −d 1{y ∉ U}. The first has little noise
    for small sets and the second for large ones. So sets that leave out the median outcome get the
    first, and the others the second. This matters most for rare rewards and for clear winners.
    """
    size = np.abs(d)
    pivot, elsewhere = lattice.median(size)
    stake = bets.capped(ceilings)[bets.suited_to(size * elsewhere)]
    won, lost = bets.credits(size, stake), -bets.credits(size, -stake)
    log_wealth = [
        min(
            lattice.matched(won * ours, lost * theirs, source=pivot) - lost @ theirs,
            lattice.matched(lost * ours, won * theirs, sink=pivot) - lost @ ours,
        )
        for ours, theirs in [(d > 0, d < 0), (d < 0, d > 0)]
    ]
    return -bets.lower(np.array(log_wealth), stake)
