"""All that held-out logs show about the distributions of some policies, in numbers."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pymoo_offpolicy.esr.distribution import ReturnDistribution, Utility, utility_values
from pymoo_offpolicy.evaluation.config import EvaluationConfig
from pymoo_offpolicy.evaluation.design import Design
from pymoo_offpolicy.evaluation.measurement import measure
from pymoo_offpolicy.evaluation.objectives import Measures, measures_of
from pymoo_offpolicy.evaluation.probabilities import action_probabilities
from pymoo_offpolicy.evaluation.result import EvaluationResult
from pymoo_offpolicy.evaluation.weights import Weighting
from pymoo_offpolicy.returns.comparison import shortfall_bounds
from pymoo_offpolicy.returns.distribution import ReturnEstimate, estimate_returns
from pymoo_offpolicy.returns.expected_utility import (
    Utilities,
    WeightedRewards,
    as_objective,
    named_utilities,
)

MEANS_SHARE = 0.5
"""Of the chance of an error, the share of the intervals on means and expected utilities."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ESRResult(EvaluationResult):
    """`EvaluationResult` on whole distributions. They hold the logged rewards, but no context.

    All its bounds hold together at its `confidence`. `blind`, `context`, `context_helped` and
    `matched_by_mixture` take in the utilities as well as the objectives.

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
    policies: dict[str, Any], question: EvaluationConfig, given: Utilities
) -> ESRResult:
    """The findings on checked `policies`, the `given` utilities and their distributions.

    Half the chance of an error goes to the intervals, and a sixth each to dominance, to the bands
    and to a utility that is named later. Memory is an n×A array for each policy.
    """
    logs, error = question.logs, 1 - question.confidence
    utilities, plain = named_utilities(given, logs.names), measures_of(*question.parts)
    rewards = np.concatenate([part.rewards for part in question.parts])
    derived: Measures = {
        as_objective(name, utility, rewards, list(plain)): partial(_values, name, utility)
        for name, utility in utilities.items()
    }
    asked = {
        name: action_probabilities(policy, logs, name=f"policy {name!r}")
        for name, policy in policies.items()
    }
    findings = measure(policies, question, plain | derived, share=MEANS_SHARE)
    tables = {
        name: table[~table.objective.isin(utilities)].reset_index(drop=True)
        for name, table in vars(findings).items()
        if name in ("table", "against_logging", "constant_table")
    }
    fields: dict[str, Any] = {
        **vars(findings),
        **tables,
        "objectives": tuple(plain),
        "constants": findings.constants[list(logs.names)],
    }
    utility_table = findings.table[findings.table.objective.isin(utilities)]
    design, each_error = Design.of(logs), error / 6 if question.joint else error
    band_error = each_error / len(asked) if question.joint else error
    weightings = [Weighting(each, design) for each in (*asked.values(), None)]
    return ESRResult(
        **fields,
        utilities=utilities,
        utility_table=utility_table.rename(columns={"objective": "utility"}).reset_index(drop=True),
        approximate_utilities=tuple(name for name in findings.approximate if name in utilities),
        shortfalls=shortfall_bounds(asked, logs, confidence=1 - each_error),
        returns={
            name: estimate_returns(each, logs, confidence=1 - band_error)
            for name, each in asked.items()
        },
        logged=ReturnDistribution(logs.rewards, maximize=logs.maximize),
        _weighted=WeightedRewards(logs.rewards, weightings, each_error, question.joint),
    )


def _values(name: str, utility: Utility, rewards: np.ndarray) -> np.ndarray:
    return utility_values(utility, rewards, f"the utility {name!r}")
