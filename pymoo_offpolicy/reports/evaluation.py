"""From policies and held-out logs to a report."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pymoo.core.result import Result

from pymoo_offpolicy._util.arguments import strict_keywords
from pymoo_offpolicy.evaluation import candidates
from pymoo_offpolicy.evaluation.config import EvaluationConfig
from pymoo_offpolicy.evaluation.passes import EvaluationPasses
from pymoo_offpolicy.evaluation.probabilities import Predictor
from pymoo_offpolicy.evaluation.result import EvaluationResult
from pymoo_offpolicy.evaluation.tabulation import Tabulation
from pymoo_offpolicy.logs import Logs, Provenance
from pymoo_offpolicy.logs.candidates import NO_UTILITIES
from pymoo_offpolicy.logs.disk.scanned import ScannedLogs
from pymoo_offpolicy.logs.outliers import outlying_rewards, without_outliers
from pymoo_offpolicy.reports.report import Report
from pymoo_offpolicy.serving.policy import Policy
from pymoo_offpolicy.serving.rules import Constant


@strict_keywords
def evaluate(
    policies: Mapping[Any, Predictor] | Sequence[Predictor] | Predictor | Result,
    logs: Logs,
    *,
    confidence: float = 0.95,
    baseline: Hashable | Predictor = candidates.LOGGING,
    joint: bool = True,
    utilities: Sequence[Callable] | Mapping[str, Callable] | None = None,
) -> Report:
    """Estimate what policies would achieve, from logs that they were not fitted on.

    Args:
        policies: a dict of name to policy, a list of policies, or a pymoo result. A policy is any
            object with `predict_proba`. It gets the contexts as they were given to `logs`. A frame
            that it returns goes by its columns; an array's are matched by the policy's
            `action_names` or `classes_`, else taken in the order of `logs.action_names`.
        logs: held-out logs. Their groups, if any, are the independent units.
        confidence: the probability that all of the report's intervals hold together.
        baseline: what `diff` is against: the logging policy, an action's label, the name of one of
            the `policies`, or any other policy.
        joint: if False, each interval has the `confidence` by itself, which suits one question
            that was fixed in advance.
        utilities: monotone functions of the reward vector, in a list or by name. With them, the
            result is an `ESRReport`.

    Raises:
        ValueError: for a policy that was fitted on rows of `logs`, and for propensities that
            contradict the logged actions.
    """
    check_logs("logs", logs, esr=utilities is not None)
    config = EvaluationConfig(logs, confidence, baseline, joint)
    return report_on(candidates.named(policies), config, utilities)


def report_on(policies: dict[str, Any], config: EvaluationConfig, utilities: Any = None) -> Report:
    """Make the report on checked `policies`.

    If the log has outliers, they are evaluated again without those, for `select` to rank by.
    """
    report = _report(policies, config, utilities)
    if not report.absurd:
        return report
    training = config.training and without_outliers(config.training)
    config = replace(config, logs=without_outliers(config.logs), training=training)
    return replace(report, _without_outliers=_report(policies, config, utilities))


def _report(policies: dict[str, Any], config: EvaluationConfig, utilities: Any) -> Report:
    if utilities is None:
        passes = EvaluationPasses(policies, config)
        fields = _fields(Tabulation(passes).result(), config)
        rankings = {c.name: c.policy for c in passes.constants if isinstance(c.policy, Policy)}
        fields["constant_policies"] |= rankings
        return Report(**fields)
    from pymoo_offpolicy.reports.esr.report import ESRReport
    from pymoo_offpolicy.returns.result import measure_returns

    return ESRReport(**_fields(measure_returns(policies, config, utilities), config))


def _fields(result: EvaluationResult, config: EvaluationConfig) -> dict[str, Any]:
    """Give a report's fields: the `result`'s, a policy for each constant action, and outliers."""
    logs = config.logs
    blocks = [found for part in config.parts for found in part.map_blocks(outlying_rewards)]
    absurd = tuple(sorted(each for found in blocks for each in found))
    labels, table = logs.action_names, result.constant_table
    rules = {
        name: Constant(np.eye(1, len(labels), labels.index(action))[0])
        for name, action in zip(table.policy, table.action, strict=True)
        if not logs.n_slots
    }
    policies = {
        name: Policy(
            name,
            labels,
            rule,
            logs.encoding,
            Provenance(),
            available_columns=logs.available_columns,
            allowed=config.allowed,
        )
        for name, rule in rules.items()
    }
    return {**vars(result), "constant_policies": policies, "absurd": absurd}


def check_logs(argument: str, logs: Any, *, esr: bool = False) -> None:
    """Refuse logs on which no policy can be evaluated, by its means or under `esr`."""
    if not isinstance(logs, Logs | ScannedLogs):
        raise ValueError(f"{argument} must be a Logs, not a {type(logs).__name__}")
    if esr and logs.n_slots:
        raise ValueError(NO_UTILITIES)
    if esr and logs.on_disk:
        raise ValueError(
            f"{argument}: a report on ESR needs all rows in memory, and scanned logs stay on disk; "
            f"give {argument}.sample(), or use Logs.read"
        )
    logs.check_propensities()
