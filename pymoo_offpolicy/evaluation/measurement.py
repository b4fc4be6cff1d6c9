"""From the evidence on some policies to a report's tables, whose intervals hold together."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pymoo_offpolicy.evaluation.blind import matched_by_mixture
from pymoo_offpolicy.evaluation.blocks import Key, Tally
from pymoo_offpolicy.evaluation.candidates import LOGGING
from pymoo_offpolicy.evaluation.config import EvaluationConfig
from pymoo_offpolicy.evaluation.evidence import Evidence
from pymoo_offpolicy.evaluation.intervals import Interval, error_of_a_bound
from pymoo_offpolicy.evaluation.objectives import Measures, Objective
from pymoo_offpolicy.evaluation.pooling import pooled_test
from pymoo_offpolicy.evaluation.result import TABLE_SHARE, EvaluationResult
from pymoo_offpolicy.evaluation.weights import effective_rows

INTERVAL = ["estimate", "lower", "upper"]
DIFFERENCE = ["diff", "diff_lower", "diff_upper"]
DIAGNOSTICS = ["ess", "mean_weight", "largest_weight", "unsupported", "matched_by_mixture"]
UNSTEADY = ["policy", "objective", "kind", "overall", "latest", "rows"]


def measure(
    policies: dict[str, Any],
    question: EvaluationConfig,
    measures: Measures | None = None,
    *,
    share: float = 1.0,
) -> EvaluationResult:
    """The findings on `policies`, for the logs' objectives or for other `measures`.

    Joint intervals spend this `share` of the chance of an error.
    """
    logs, evidence = question.logs, Evidence(policies, question, measures)
    objectives, tallies, constants = list(evidence.measures), evidence.tallies, evidence.constants
    estimated = [each for each in objectives if not each.known]
    intervals = _intervals(evidence, question, share)

    def frame(names: Iterable[Any], kinds: list[str], among: list[Objective]) -> pd.DataFrame:
        cells = [
            (name, each.name, *(x for kind in kinds for x in intervals[Key(kind, name, each)]))
            for name in names
            for each in among
        ]
        columns = [*INTERVAL, *DIFFERENCE][-3 * len(kinds) :]
        table = pd.DataFrame(cells, columns=["policy", "objective", *columns])
        return table.astype(dict.fromkeys(columns, float))

    def table(names: Sequence[Any], difference: str) -> pd.DataFrame:
        ess = np.repeat([_ess(tallies[name]) for name in names], len(objectives)).astype(float)
        return frame(names, ["value", difference], objectives).assign(ess=ess)

    names, constant_table = [*policies, LOGGING], table(list(constants), "change")
    actions = pd.Series([constants[name] for name in constant_table.policy], dtype=object)
    constant_table.insert(1, "action", actions)
    rows_used = _rows_used(evidence)
    rows = int(rows_used.max().sum())
    personal = [name for name in policies if tallies[name].use > 1e-9 * tallies[name].rows]
    helped, pooled = pooled_test(
        {each: evidence.summaries[Key("pool", None, each)] for each in estimated if personal},
        [evidence.summaries[Key("blind", name, each)] for name in personal for each in estimated],
        rows,
        1 - question.confidence,
    )
    shares = {name: tallies[name].shares / tallies[name].rows for name in names}
    drivers = {name: each for name, (each, _) in evidence.descriptions.items()}
    return EvaluationResult(
        policies=policies,
        objectives=tuple(objectives),
        confidence=question.confidence,
        joint=question.joint,
        baseline=evidence.baseline,
        rows=rows,
        groups=evidence.first_pass.groups,
        rows_used=rows_used,
        propensities_estimated=logs.propensities_estimated,
        table=table(names, "change" if evidence.baseline == LOGGING else "diff"),
        against_logging=table(names, "change"),
        constant_table=constant_table,
        constant_rows=sum(map(len, question.parts)),
        constants=pd.DataFrame(
            constant_table.estimate.to_numpy(float).reshape(-1, len(objectives)),
            pd.Index(list(constants.values()), name="action"),
            [objective.name for objective in objectives],
        ),
        blind=frame(policies, ["blind"], estimated),
        context=frame(policies, ["context"], estimated),
        context_helped=helped,
        pooled=pooled,
        shares=_by_policy(shares, logs.action_names),
        diagnostics=_diagnostics(evidence),
        drivers=_by_policy(drivers, logs.encoding.feature_names),
        explanations={name: each for name, (_, each) in evidence.descriptions.items()},
        weights_unlimited=any(tallies[n].doubted > 0.01 * tallies[n].judged for n in policies),
        latest=evidence.latest,
        unsteady=pd.DataFrame(evidence.unsteady, columns=UNSTEADY).astype(
            {"overall": float, "latest": float}
        ),
        moved=evidence.moved,
    )


def _intervals(evidence: Evidence, question: EvaluationConfig, share: float) -> dict[Key, Interval]:
    """Every interval, in the user's signs. Those of the main table get most of the error."""
    error, intervals = 1 - question.confidence, {}
    summaries = {key: each for key, each in evidence.summaries.items() if key.kind != "pool"}
    minor = {
        k for k in summaries if k.kind in ("context", "blind") or k.policy in evidence.constants
    }
    # Constant actions that were picked by their outcomes pay for all that were tried.
    kept = max(len(evidence.constants), 1) / max(evidence.first_pass.tried, 1)
    for is_minor, part in (False, TABLE_SHARE), (True, (1 - TABLE_SHARE) * kept):
        family = {key: each for key, each in summaries.items() if (key in minor) == is_minor}
        alpha = error / 2
        if question.joint:
            alpha = error_of_a_bound(list(family.values()), share * part * error)
        for key, summary in family.items():
            value, low, high = intervals[key] = summary.interval(alpha)
            if key.kind == "blind" and not key.objective.maximize:
                intervals[key] = Interval(0 - value, 0 - high, 0 - low)
    return intervals


def _rows_used(evidence: Evidence) -> pd.DataFrame:
    writers = evidence.rows_by_logger
    rows = {
        name: [0 if logger in subject.learned else each for logger, each in writers.items()]
        for name, subject in evidence.subjects.items()
    }
    rows[LOGGING] = [each * (name == evidence.first_pass.current) for name, each in writers.items()]
    return _by_policy(rows, writers).rename_axis(columns="logger")


def _diagnostics(evidence: Evidence) -> pd.DataFrame:
    def gains(name: Any, summaries: dict[Key, Any]) -> list[float]:
        return [o.sign * summaries[Key("value", name, o)].value for o in evidence.measures]

    corners = np.reshape(
        [gains(name, evidence.held_out) for name in evidence.constants],
        (-1, len(evidence.measures)),
    )
    rows = {}
    for name in evidence.subjects:
        own = evidence.tallies[name]
        matched = matched_by_mixture(np.array(gains(name, evidence.summaries)), corners)
        mean, unsupported = own.weights / own.judged, own.unsupported / own.judged
        rows[name] = _ess(own), mean, own.largest, unsupported, matched
    return _by_policy(rows, DIAGNOSTICS)


def _ess(tally: Tally) -> float:
    return effective_rows(tally.weights, tally.squares)


def _by_policy(rows: dict[str, Any], columns: Any) -> pd.DataFrame:
    index = pd.Index(list(rows), name="policy")
    return pd.DataFrame(list(rows.values()), index=index, columns=list(columns))
