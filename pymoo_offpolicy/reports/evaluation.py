"""From policies and held-out logs to a report."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pymoo_offpolicy._util.arguments import error_chance
from pymoo_offpolicy.inference import candidates
from pymoo_offpolicy.inference.findings import measure
from pymoo_offpolicy.inference.objectives import outcomes_of
from pymoo_offpolicy.inference.probabilities import check_held_out
from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.reports.report import Report


def evaluate(
    policies: Any,
    logs: Logs,
    *,
    confidence: float = 0.95,
    utilities: Sequence[Callable] | Mapping[str, Callable] | None = None,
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
        return Report(**vars(measure(policies, logs, outcomes_of(logs), confidence)))
    from pymoo_offpolicy.reports.esr.report import ESRReport
    from pymoo_offpolicy.returns.findings import measure_returns

    return ESRReport(**vars(measure_returns(policies, logs, utilities, confidence)))


def check_logs(argument: str, logs: Logs) -> None:
    """Refuse what cannot tell one policy from another."""
    if not isinstance(logs, Logs):
        raise ValueError(f"{argument} must be a Logs, not a {type(logs).__name__}")
    logs.check_propensities()
