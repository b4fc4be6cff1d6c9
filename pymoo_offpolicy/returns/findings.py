"""All that held-out logs show about the distributions of some policies, in numbers."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from pymoo_offpolicy.esr.distribution import ReturnDistribution, Utility
from pymoo_offpolicy.inference.bounds import Units
from pymoo_offpolicy.inference.findings import Findings, measure
from pymoo_offpolicy.inference.objectives import outcomes_of
from pymoo_offpolicy.inference.probabilities import action_probabilities
from pymoo_offpolicy.inference.scores import Weighting
from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.returns.comparison import shortfall_bounds
from pymoo_offpolicy.returns.distribution import ReturnEstimate, estimate_returns
from pymoo_offpolicy.returns.expected_utility import (
    Utilities,
    WeightedRewards,
    as_outcome,
    named_utilities,
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ReturnFindings(Findings):
    """`Findings` on whole distributions. They hold the logged rewards, but no context.

    All its bounds hold together at its `confidence`. `context` and `matched_by_mixture` take in
    the utilities as well as the objectives.

    Attributes:
        utilities: each utility that was measured, by name.
        utility_table: as `table`, for their expectations, with `utility` in place of `objective`.
        approximate_utilities: those whose intervals rest on a range or propensities from the log.
        shortfalls: upper bounds on what any monotone utility in [0, 1] loses by taking the row's
            policy instead of the column's.
        returns: each candidate's estimated distribution, with its band.
        logged: the distribution of the logged rewards.
    """

    utilities: dict[str, Utility]
    utility_table: pd.DataFrame
    approximate_utilities: tuple[str, ...]
    shortfalls: pd.DataFrame
    returns: dict[str, ReturnEstimate]
    logged: ReturnDistribution
    _weighted: WeightedRewards


def measure_returns(
    policies: dict[str, Any], logs: Logs, given: Utilities, confidence: float
) -> ReturnFindings:
    """The findings on checked `policies`, the `given` utilities and their distributions.

    Half the chance of an error goes to the intervals, and a sixth each to dominance, to the bands
    and to a utility that is named later. Memory is an n×A array for each policy.
    """
    utilities = named_utilities(given, logs.names)
    plain, units, sixth = outcomes_of(logs), Units(len(logs), logs.groups), (1 - confidence) / 6
    derived = dict(as_outcome(*each, logs.rewards, list(plain)) for each in utilities.items())
    asked = {
        name: action_probabilities(policy, logs, name=f"policy {name!r}")
        for name, policy in policies.items()
    }
    report = measure(asked, logs, plain | derived, 1 - 3 * sixth)
    is_utility = report.table.objective.isin(utilities)
    utility_table = report.table[is_utility].rename(columns={"objective": "utility"})
    fields: dict[str, Any] = {
        **vars(report),
        "policies": policies,
        "objectives": tuple(plain),
        "confidence": confidence,
        "table": report.table[~is_utility].reset_index(drop=True),
        "constants": report.constants[list(logs.names)],
    }
    weightings = {name: Weighting(each, logs, units) for name, each in asked.items()}
    return ReturnFindings(
        **fields,
        utilities=utilities,
        utility_table=utility_table.reset_index(drop=True),
        approximate_utilities=tuple(name for name in report.approximate if name in utilities),
        shortfalls=shortfall_bounds(asked, logs, confidence=1 - sixth),
        returns={
            name: estimate_returns(each, logs, confidence=1 - sixth / len(asked))
            for name, each in asked.items()
        },
        logged=ReturnDistribution(logs.rewards, maximize=logs.maximize),
        _weighted=WeightedRewards(logs.rewards, weightings, units, sixth),
    )
