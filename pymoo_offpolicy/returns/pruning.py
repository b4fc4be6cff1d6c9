"""Dropping each policy that another is shown to dominate to within ε, for any monotone utility."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pymoo_offpolicy._util.arguments import number, strict_keywords
from pymoo_offpolicy.evaluation.probabilities import PolicyOrProbabilities
from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.returns.comparison import shortfall_bounds


@dataclass(frozen=True, eq=False)
class Pruning:
    """The result of `prune`.

    Attributes:
        kept: The names of the policies that remain, in the order given.
        covered_by: For each dropped policy, a kept one that covers it within ε.
        bounds: The table of `shortfall_bounds` on which this rests.
    """

    kept: list[str]
    covered_by: dict[str, str]
    bounds: pd.DataFrame


@strict_keywords
def prune(
    policies: Mapping[str, PolicyOrProbabilities],
    logs: Logs,
    *,
    epsilon: float,
    confidence: float = 0.95,
) -> Pruning:
    """Drop each policy that a kept one is shown to cover within `epsilon`.

    With probability `confidence`, no monotone utility with values in [0, 1] expects more than
    `epsilon` less from the best kept policy than from the best of all. A policy about which the log
    says little is kept. `epsilon` has no default, because it must be small beside the chance of
    the rarest outcome that matters.
    """
    _check_epsilon(epsilon)
    return prune_by(shortfall_bounds(policies, logs, confidence=confidence), epsilon)


def prune_by(bounds: pd.DataFrame, epsilon: float) -> Pruning:
    """Do as `prune`, from a table of `shortfall_bounds`. One table is valid for every `epsilon`."""
    _check_epsilon(epsilon)
    names, table = list(bounds.index), bounds.to_numpy()
    kept: list[int] = []
    covered_by = {}
    # In this order, a policy comes before those that it dominates.
    for b in np.argsort((table - table.T).sum(axis=1), kind="stable"):
        if kept and table[kept, b].min() <= epsilon:
            covered_by[names[b]] = names[kept[table[kept, b].argmin()]]
        else:
            kept.append(b)
    return Pruning([names[a] for a in sorted(kept)], covered_by, bounds)


def _check_epsilon(epsilon: float) -> None:
    if not 0 < number("epsilon", epsilon, at_most=1) < 1:
        raise ValueError(f"epsilon must lie strictly between 0 and 1, not {epsilon}")
