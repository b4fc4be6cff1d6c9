"""From policies and held-out logs to a report."""

from typing import Any

import numpy as np
import pandas as pd

from pymoo_offpolicy._util.arguments import error_chance
from pymoo_offpolicy.esr import ReturnDistribution
from pymoo_offpolicy.esr.distribution import Utility
from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.reports import candidates, context
from pymoo_offpolicy.reports.bounds import Units
from pymoo_offpolicy.reports.esr import ESRReport
from pymoo_offpolicy.reports.esr.utilities import (
    Utilities,
    WeightedRewards,
    as_outcome,
    named_utilities,
)
from pymoo_offpolicy.reports.estimates import Weighting, logging_estimate
from pymoo_offpolicy.reports.objectives import Outcomes, outcomes_of
from pymoo_offpolicy.reports.report import Report
from pymoo_offpolicy.returns import estimate_returns, shortfall_bounds
from pymoo_offpolicy.returns.behaviour import action_probabilities, check_held_out

INTERVAL = ["estimate", "lower", "upper"]
DIFFERENCE = ["diff", "diff_lower", "diff_upper"]
DIAGNOSTICS = ["ess", "mean_weight", "largest_weight", "unsupported", "matched_by_mixture"]


def evaluate(
    policies: Any, logs: Logs, *, confidence: float = 0.95, utilities: Utilities | None = None
) -> Report:
    """Estimate what policies would achieve, from logs that they were not fitted on.

    Args:
        policies: a dict of name to policy, a list of policies, or a pymoo result. A policy is any
            object with `predict_proba`. It gets the contexts as they were given to `logs`, and its
            columns are matched by its `action_names` or `classes_`, else taken in the order of
            `logs.action_names`.
        logs: held-out logs. Their groups, if any, are the independent units.
        confidence: the probability that all of the report's intervals hold together.
        utilities: monotone functions of the reward vector, in a list or by name. With them, the
            result is an `ESRReport`.

    Raises:
        ValueError: for a policy that was fitted on rows of `logs`, and for propensities that
            contradict the logged actions.
    """
    error_chance(confidence)
    check_logs("logs", logs)
    policies = candidates.named(policies)
    for name, policy in policies.items():
        check_held_out(f"policy {name!r}", policy, logs)
    if utilities is None:
        return measure(policies, logs, outcomes_of(logs), confidence)
    return measure_returns(policies, logs, named_utilities(utilities, logs.names), confidence)


def check_logs(argument: str, logs: Logs) -> None:
    """Refuse what cannot tell one policy from another."""
    if not isinstance(logs, Logs):
        raise ValueError(f"{argument} must be a Logs, not a {type(logs).__name__}")
    logs.check_propensities()


def measure(policies: dict[str, Any], logs: Logs, outcomes: Outcomes, confidence: float) -> Report:
    """The report on checked `policies`, for any `outcomes` of the logged rows.

    The policies are taken one at a time, so memory is that of a few n×A arrays.
    """
    units, objectives = Units(len(logs), logs.groups), tuple(outcomes)
    estimated = sum(objective.costs is None for objective in objectives)
    intervals = (2 * len(policies) + 1) * len(objectives) + len(policies) * estimated
    alpha = (1 - confidence) / (2 * intervals)
    today = {each: logging_estimate(logs, each, values) for each, values in outcomes.items()}
    constants = context.constant_actions(logs, outcomes)

    rows, gains, shares, diagnostics, importances = [], [], {}, {}, {}
    for name, policy in policies.items():
        probabilities = action_probabilities(policy, logs, name=f"policy {name!r}")
        own = Weighting(probabilities, logs, units)
        blind = Weighting(context.blind_twin(probabilities, logs.supported), logs, units)
        point = []
        for objective, values in outcomes.items():
            estimate = own.estimate(objective, values)
            change = (estimate - today[objective]).interval(units, alpha)
            rows.append((name, objective.name, *estimate.interval(units, alpha), *change, own.ess))
            point.append(estimate.value)
            if objective.costs is None:
                gain = estimate - blind.estimate(objective, values)
                gains.append((name, objective.name, *gain.interval(units, alpha)))
        matched = context.matched_by_mixture(np.array(point), constants.to_numpy(), objectives)
        unsupported = own.unsupported.mean() + own.shortfall
        diagnostics[name] = own.ess, own.weights.mean(), own.weights.max(), unsupported, matched
        shares[name] = probabilities.mean(axis=0)
        importances[name] = context.feature_importances(probabilities, logs)
        del probabilities, own, blind

    for objective, estimate in today.items():
        interval = estimate.interval(units, alpha)
        rows.append((candidates.LOGGING, objective.name, *interval, 0.0, 0.0, 0.0, len(logs)))
    shares[candidates.LOGGING] = np.bincount(logs.actions, minlength=logs.n_actions) / len(logs)
    return Report(
        policies=policies,
        objectives=objectives,
        confidence=confidence,
        rows=len(logs),
        groups=None if logs.groups is None else len(units),
        propensities_estimated=logs.propensities_estimated,
        table=pd.DataFrame(rows, columns=["policy", "objective", *INTERVAL, *DIFFERENCE, "ess"]),
        context=pd.DataFrame(gains, columns=["policy", "objective", *DIFFERENCE]),
        constants=constants,
        shares=_by_policy(shares, logs.action_names),
        diagnostics=_by_policy(diagnostics, DIAGNOSTICS),
        drivers=_by_policy(importances, logs.encoding.feature_names),
    )


def measure_returns(
    policies: dict[str, Any], logs: Logs, utilities: dict[str, Utility], confidence: float
) -> ESRReport:
    """The report on checked `policies`, their expected `utilities` and their distributions.

    Half the chance of an error goes to the intervals, and a sixth each to dominance, to the bands
    and to a utility that is named later. Memory is an n×A array for each policy.
    """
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
    return ESRReport(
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


def _by_policy(rows: dict[str, Any], columns: Any) -> pd.DataFrame:
    index = pd.Index(list(rows), name="policy")
    return pd.DataFrame(list(rows.values()), index=index, columns=list(columns))
