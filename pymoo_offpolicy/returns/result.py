"""The result of an evaluation under ESR: expected utilities, dominance and distributions."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pymoo_offpolicy.esr.distribution import ReturnDistribution, Utility, utility_values
from pymoo_offpolicy.evaluation.candidates import LOGGING
from pymoo_offpolicy.evaluation.config import EvaluationConfig
from pymoo_offpolicy.evaluation.objectives import Measures, measures_of
from pymoo_offpolicy.evaluation.outcome_model import OutcomeModel
from pymoo_offpolicy.evaluation.passes import EvaluationPasses
from pymoo_offpolicy.evaluation.probabilities import check_held_out, current_rows
from pymoo_offpolicy.evaluation.result import EvaluationResult
from pymoo_offpolicy.evaluation.tabulation import Tabulation
from pymoo_offpolicy.returns.comparison import shortfall_bounds
from pymoo_offpolicy.returns.distribution import ReturnEstimate, estimate_returns
from pymoo_offpolicy.returns.expected_utility import (
    Utilities,
    WeightedRewards,
    as_objective,
    named_utilities,
)

MEANS_SHARE = 0.5
"""The share of the probability of an error for the intervals on means and expected utilities."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ESRResult(EvaluationResult):
    """An `EvaluationResult` on whole distributions. It holds the logged rewards, but no context.

    All its bounds hold together at its `confidence`. `blind`, `context`, `context_helped` and
    `matched_by_mixture` take in the utilities as well as the objectives.

    Attributes:
        utilities: each utility that was measured, by name.
        utility_table: as `table`, for their expectations, with `utility` in place of `objective`.
        approximate_utilities: those whose intervals rest on a range or propensities from the log.
        shortfalls: upper bounds on what any monotone utility in [0, 1] loses by taking the row's
            policy instead of the column's.
        returns: each candidate's estimated distribution, with its band.
        logged: the distribution of the current logger's rewards. Of several loggers, `shortfalls`
            and `returns` rest on that one's rows too.
    """

    utilities: dict[str, Utility]
    utility_table: pd.DataFrame
    approximate_utilities: tuple[str, ...]
    shortfalls: pd.DataFrame
    returns: dict[str, ReturnEstimate]
    logged: ReturnDistribution
    _weighted: WeightedRewards


def measure_returns(
    policies: dict[str, Any], config: EvaluationConfig, given: Utilities
) -> ESRResult:
    """Evaluate checked `policies` on their means, the `given` utilities and their distributions.

    Each utility is one more objective of the ordinary evaluation. Half the probability of an error
    goes to those intervals, and a sixth each to dominance, to the bands and to one utility that is
    named later. The result keeps an n×A array for each policy.
    """
    logs, error = config.logs, 1 - config.confidence
    utilities, plain = named_utilities(given, logs.names), measures_of(*config.parts)
    rewards = np.concatenate([part.rewards for part in config.parts])
    derived: Measures = {
        as_objective(name, utility, rewards, list(plain)): partial(_values, name, utility)
        for name, utility in utilities.items()
    }
    current = current_rows(logs)
    for name, policy in policies.items():
        check_held_out(f"policy {name!r}", policy, current)
    passes = EvaluationPasses(policies, config, plain | derived)
    tabulation = Tabulation(passes, MEANS_SHARE)
    table = tabulation.table([*policies, LOGGING], list(derived), passes.from_baseline)
    asked: dict[str, Any] = {each.name: each.table(logs) for each in passes.candidates}
    weighted = [(asked[each.name], each.learned) for each in passes.candidates]
    sample = replace(passes.nuisances, outcome_model=OutcomeModel({}, {}, None)).sample(logs)
    each_error = error / 6 if config.joint else error
    band_error = each_error / len(asked) if config.joint else error
    estimated = logs.propensities_estimated
    chances = None if current.weights is None else current.weights / current.weights.sum()
    return ESRResult(
        **vars(tabulation.result()),
        utilities=utilities,
        utility_table=table.rename(columns={"objective": "utility"}),
        approximate_utilities=tuple(u.name for u in derived if u.approximate or estimated),
        shortfalls=shortfall_bounds(asked, logs, confidence=1 - each_error),
        returns={
            name: estimate_returns(each, logs, confidence=1 - band_error)
            for name, each in asked.items()
        },
        logged=ReturnDistribution(current.rewards, chances, maximize=logs.maximize),
        _weighted=WeightedRewards(
            sample,
            logs.rewards,
            logs.actions,
            [*weighted, (None, frozenset())],
            each_error,
            config.joint,
        ),
    )


def _values(name: str, utility: Utility, rewards: np.ndarray) -> np.ndarray:
    return utility_values(utility, rewards, f"the utility {name!r}")
