"""All that held-out logs show about some policies, in numbers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pymoo_offpolicy.inference import candidates, context
from pymoo_offpolicy.inference.bounds import Units
from pymoo_offpolicy.inference.objectives import Objective, Outcomes
from pymoo_offpolicy.inference.probabilities import action_probabilities
from pymoo_offpolicy.inference.scores import Weighting, logging_scores
from pymoo_offpolicy.logs import Logs

INTERVAL = ["estimate", "lower", "upper"]
DIFFERENCE = ["diff", "diff_lower", "diff_upper"]
DIAGNOSTICS = ["ess", "mean_weight", "largest_weight", "unsupported", "matched_by_mixture"]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Findings:
    """What policies would achieve, in the user's units and signs. It holds no logged row.

    Attributes:
        policies: each candidate, by name.
        objectives: what was measured.
        confidence: the probability that the intervals of `table` and `context` all hold.
        rows, groups: the size of the log; `groups` is None where the rows are independent.
        table: a row for each objective and policy, "logging" included, with the `estimate` and its
            `lower` and `upper` bounds, the same for the `diff` from the logging policy, and `ess`,
            the effective number of rows.
        context: for each candidate and estimated objective, the `diff`, with bounds, from dealing
            out the candidate's own shares of actions at random.
        constants: actions × objectives, the estimates for always taking one action.
        shares: policies × actions, how often each is taken.
        diagnostics: for each candidate, `ess`, `mean_weight`, `largest_weight`, the `unsupported`
            share of its decisions, and whether its estimates are `matched_by_mixture` of constants.
        drivers: candidates × features, each feature's share in the candidate's decisions.
    """

    policies: dict[str, Any]
    objectives: tuple[Objective, ...]
    confidence: float
    rows: int
    groups: int | None
    propensities_estimated: bool
    table: pd.DataFrame
    context: pd.DataFrame
    constants: pd.DataFrame
    shares: pd.DataFrame
    diagnostics: pd.DataFrame
    drivers: pd.DataFrame

    @property
    def approximate(self) -> tuple[str, ...]:
        """The objectives whose intervals rest on a range or propensities read off the log."""
        return tuple(
            objective.name
            for objective in self.objectives
            if objective.approximate or (self.propensities_estimated and objective.costs is None)
        )


def measure(
    policies: dict[str, Any], logs: Logs, outcomes: Outcomes, confidence: float
) -> Findings:
    """The findings on checked `policies`, for any `outcomes` of the logged rows.

    The policies are taken one at a time, so memory is that of a few n×A arrays.
    """
    units, objectives = Units(len(logs), logs.groups), tuple(outcomes)
    estimated = sum(objective.costs is None for objective in objectives)
    intervals = (2 * len(policies) + 1) * len(objectives) + len(policies) * estimated
    alpha = (1 - confidence) / (2 * intervals)
    today = {each: logging_scores(logs, each, values) for each, values in outcomes.items()}
    constants = context.constant_actions(logs, outcomes)

    rows, gains, shares, diagnostics, importances = [], [], {}, {}, {}
    for name, policy in policies.items():
        probabilities = action_probabilities(policy, logs, name=f"policy {name!r}")
        own = Weighting(probabilities, logs, units)
        blind = Weighting(context.same_shares(probabilities, logs.supported), logs, units)
        point = []
        for objective, values in outcomes.items():
            estimate = own.scores(objective, values)
            change = (estimate - today[objective]).interval(units, alpha)
            rows.append((name, objective.name, *estimate.interval(units, alpha), *change, own.ess))
            point.append(estimate.value)
            if objective.costs is None:
                gain = estimate - blind.scores(objective, values)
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
    return Findings(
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


def _by_policy(rows: dict[str, Any], columns: Any) -> pd.DataFrame:
    index = pd.Index(list(rows), name="policy")
    return pd.DataFrame(list(rows.values()), index=index, columns=list(columns))
