"""All that held-out logs show about some policies, in numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pymoo_offpolicy._util.arguments import error_chance
from pymoo_offpolicy.inference import blind
from pymoo_offpolicy.inference.candidates import LOGGING, baseline_of, constant_names
from pymoo_offpolicy.inference.design import Design
from pymoo_offpolicy.inference.drivers import feature_importances
from pymoo_offpolicy.inference.intervals import Interval, Summary, error_of_a_bound
from pymoo_offpolicy.inference.objectives import Measures, Objective, measures_of
from pymoo_offpolicy.inference.outcomes import Outcome, outcomes_of
from pymoo_offpolicy.inference.pooling import PooledTest
from pymoo_offpolicy.inference.probabilities import action_probabilities
from pymoo_offpolicy.inference.scores import Contrast, Scorer
from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.trees.explanation import Explanation, explain

INTERVAL = ["estimate", "lower", "upper"]
DIFFERENCE = ["diff", "diff_lower", "diff_upper"]
DIAGNOSTICS = ["ess", "mean_weight", "largest_weight", "unsupported", "matched_by_mixture"]
TABLE_SHARE = 0.9
"""Of the chance of an error, the share of `table`, by which policies are chosen. The constant
actions have more rows, and context has a test of its own, so their intervals do with the rest."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Findings:
    """What policies would achieve, in the user's units and signs. It holds no logged row.

    A bound that the log cannot give is infinite.

    Attributes:
        policies: each candidate, by name.
        objectives: what was measured.
        confidence: the probability that all intervals hold, or if they are not `joint`, that each
            one does.
        baseline: the name of what `table` compares with.
        rows, groups: the size of the log; `groups` is None where the rows are independent.
        table: a row for each objective and policy, "logging" included, with the `estimate` and its
            `lower` and `upper` bounds, the same for the `diff` from the baseline, and `ess`, the
            effective number of rows.
        against_logging: as `table`, with the `diff` from the logging policy whatever the baseline.
        constant_table: as `against_logging`, for always taking one `action`. It rests on
            `constant_rows` rows, which for `learn` include those of training.
        constants: actions × objectives, the estimates of `constant_table`.
        blind: for each candidate and estimated objective, the `diff`, with bounds, from the best
            mixture of constant actions whose known costs are no higher.
        context: the same, from dealing out the candidate's own shares of actions at random.
        context_helped: whether one test, pooled over the candidates, shows a gain over `blind`'s
            rivals. It errs with a chance of its own, 1 − `confidence`.
        pooled: by objective, that test's mean `diff`, a gain that is `plausible`, and the `rows`
            that would show it.
        shares: policies × actions, how often each is taken.
        diagnostics: for each candidate, `ess`, `mean_weight`, `largest_weight`, the `unsupported`
            share of its decisions, and whether its estimates are `matched_by_mixture` of constants.
        drivers: candidates × features, each feature's share in the candidate's decisions.
        explanations: for each candidate, its own rule or the nearest short one.
        weights_unlimited: whether the log leaves some candidate's weights without a useful limit.
    """

    policies: dict[str, Any]
    objectives: tuple[Objective, ...]
    confidence: float
    joint: bool
    baseline: Any
    rows: int
    groups: int | None
    propensities_estimated: bool
    table: pd.DataFrame
    against_logging: pd.DataFrame
    constant_table: pd.DataFrame
    constant_rows: int
    constants: pd.DataFrame
    blind: pd.DataFrame
    context: pd.DataFrame
    context_helped: bool
    pooled: pd.DataFrame
    shares: pd.DataFrame
    diagnostics: pd.DataFrame
    drivers: pd.DataFrame
    explanations: dict[str, Explanation]
    weights_unlimited: bool

    @property
    def options(self) -> pd.DataFrame:
        """All that can be chosen, candidates and then constant actions, as in `against_logging`."""
        candidates = self.against_logging[self.against_logging.policy != LOGGING]
        return pd.concat([candidates, self.constant_table[list(candidates)]], ignore_index=True)

    @property
    def approximate(self) -> tuple[str, ...]:
        """The objectives whose intervals rest on a range or propensities read off the log."""
        return tuple(
            objective.name
            for objective in self.objectives
            if objective.approximate or (self.propensities_estimated and not objective.known)
        )


@dataclass(frozen=True)
class Question:
    """What to judge policies on and against, and how surely.

    The `training` logs, on which they were fitted, supply the forecasts. If both were `split` from
    one log, constant actions are judged on the two together.
    """

    logs: Logs
    confidence: float = 0.95
    baseline: Any = LOGGING
    joint: bool = True
    training: Logs | None = None
    split: bool = False

    def __post_init__(self) -> None:
        error_chance(self.confidence)
        if not isinstance(self.joint, bool | np.bool_):
            raise ValueError(f"joint must be True or False, not {self.joint!r}")

    @property
    def parts(self) -> list[Logs]:
        """The logs on which constant actions are judged, the held-out ones first."""
        return [self.logs, self.training] if self.split and self.training else [self.logs]


class _Row(NamedTuple):
    """A row of a table, before the error is shared out."""

    policy: Any
    objective: Objective
    summaries: tuple[Summary, ...]
    ess: tuple[float, ...] = ()


def measure(
    policies: dict[str, Any],
    question: Question,
    measures: Measures | None = None,
    *,
    share: float = 1.0,
) -> Findings:
    """The findings on checked `policies`, for the logs' objectives or for other `measures`.

    Joint intervals spend this `share` of the chance of an error. The policies are taken one at a
    time, so memory is that of a few n×A arrays.
    """
    logs, error = question.logs, 1 - question.confidence
    measures = measures or measures_of(*question.parts)
    design = Design.of(logs)
    parts = [outcomes_of(logs, design, measures, question.training)]
    parts += [outcomes_of(each, Design.of(each), measures, logs) for each in question.parts[1:]]
    outcomes, units = parts[0], design.units
    baseline, asked = baseline_of(question.baseline, policies, logs)
    references = [Scorer(None, design), *([] if asked is None else [Scorer(asked, design)])]

    def rows_of(name: Any, policy: Scorer) -> list[_Row]:
        scorers = [policy, *(Contrast(policy, each) for each in references)]
        ess = (policy.weighting.ess,)
        return [
            _Row(name, o.objective, tuple(Summary.of((s(o), units)) for s in scorers), ess)
            for o in outcomes
        ]

    constants, held_out = _constant_actions(parts, constant_names(logs.action_names, policies))
    rivals, test = blind.BlindRivals(held_out), PooledTest(units, error)
    signs = np.array([objective.sign for objective in measures])
    corners = signs * np.transpose([[each.value for each in held_out[o]] for o in outcomes])
    table, context, gains, unlimited = [], [], [], False
    shares, diagnostics, drivers, explanations = {}, {}, {}, {}
    for name, given in policies.items():
        if asked is not None and name == baseline:
            probabilities = asked
        else:
            probabilities = action_probabilities(given, logs, name=f"policy {name!r}")
        policy, dealt = (
            Scorer(probabilities, design),
            blind.same_shares(probabilities, design.supported),
        )
        shuffled, own = Contrast(policy, Scorer(dealt, design)), policy.weighting
        use = sum(np.abs(probabilities[:, a] - dealt[:, a]).mean() for a in own.used) / 2
        table += (rows := rows_of(name, policy))
        for outcome, row in zip(outcomes, rows, strict=True):
            if not outcome.objective.known:
                context.append(_Row(name, row.objective, (Summary.of((shuffled(outcome), units)),)))
                scores = rivals.gains(shuffled, outcome, row.summaries[0])
                each = [Summary.of((gain, units)) for gain in scores]
                test.add(row.objective, scores, each, use)
                least = Summary.least_of(each, rivals.count)
                gains.append(_Row(name, row.objective, (least,)))
        matched = blind.matched_by_mixture(signs * [r.summaries[0].value for r in rows], corners)
        unsupported = own.unsupported.mean() + own.shortfall
        diagnostics[name] = own.ess, own.weights.mean(), own.weights.max(), unsupported, matched
        shares[name], drivers[name] = own.shares, feature_importances(probabilities, logs)
        explanations[name] = explain(given, probabilities, logs)
        unlimited |= own.doubt is not None and own.doubt.mass.mean() > own.unsupported.mean() + 0.01
        del probabilities, policy, dealt, shuffled, own
    table += rows_of(LOGGING, references[0])
    shares[LOGGING] = references[0].weighting.shares

    first, second = (
        error_of_a_bound([each for row in rows for each in row.summaries], share * part * error)
        if question.joint
        else error / 2
        for rows, part in [(table, TABLE_SHARE), (constants + context + gains, 1 - TABLE_SHARE)]
    )
    columns = [*INTERVAL, *DIFFERENCE, "ess"]
    against_logging = _frame([r._replace(summaries=r.summaries[:2]) for r in table], first, columns)
    table = [r._replace(summaries=r.summaries[::2]) for r in table]
    constant_table = _frame(constants, second, columns)
    actions = [action for action, _ in constant_table.policy]
    constant_table["policy"] = [name for _, name in constant_table.policy]
    constant_table.insert(1, "action", pd.Series(actions, dtype=object))
    helped, pooled = test.result()
    return Findings(
        policies=policies,
        objectives=tuple(measures),
        confidence=question.confidence,
        joint=question.joint,
        baseline=baseline,
        rows=len(logs),
        groups=None if logs.groups is None else len(units),
        propensities_estimated=logs.propensities_estimated,
        table=against_logging if asked is None else _frame(table, first, columns),
        against_logging=against_logging,
        constant_table=constant_table,
        constant_rows=sum(map(len, question.parts)),
        constants=pd.DataFrame(
            constant_table.estimate.to_numpy(float).reshape(-1, len(measures)),
            pd.Index(actions[:: len(measures)], name="action"),
            [objective.name for objective in measures],
        ),
        blind=_frame(gains, second, DIFFERENCE, gains=True),
        context=_frame(context, second, DIFFERENCE),
        context_helped=helped,
        pooled=pooled,
        shares=_by_policy(shares, logs.action_names),
        diagnostics=_by_policy(diagnostics, DIAGNOSTICS),
        drivers=_by_policy(drivers, logs.encoding.feature_names),
        explanations=explanations,
        weights_unlimited=bool(unlimited),
    )


def _constant_actions(
    parts: Sequence[list[Outcome]], names: Sequence[tuple[Any, str]]
) -> tuple[list[_Row], dict[Outcome, list[Summary]]]:
    """Rows for the constant actions, from all `parts`, and their summaries on the first alone."""
    designs = [outcomes[0].design for outcomes in parts]
    loggers, units = [Scorer(None, each) for each in designs], [each.units for each in designs]
    rows, held_out = [], {outcome: list[Summary]() for outcome in parts[0]}
    for action in designs[0].constants:
        table = np.eye(1, len(names), action)
        policies = [Scorer(table, design) for design in designs]
        changes = list(map(Contrast, policies, loggers))
        ess = (sum(each.weighting.ess for each in policies),)
        for outcomes in zip(*parts, strict=True):
            value, change = (
                Summary.of(*[(s(o), u) for s, o, u in zip(scorers, outcomes, units, strict=True)])
                for scorers in (policies, changes)
            )
            rows.append(_Row(names[action], outcomes[0].objective, (value, change), ess))
            alone = value if len(parts) == 1 else Summary.of((policies[0](outcomes[0]), units[0]))
            held_out[outcomes[0]].append(alone)
    return rows, held_out


def _frame(
    rows: Sequence[_Row], alpha: float, columns: list[str], *, gains: bool = False
) -> pd.DataFrame:
    """The intervals of the `rows`. Those of `gains` are turned back into the user's signs."""
    cells = []
    for policy, objective, summaries, ess in rows:
        intervals = [each.interval(alpha) for each in summaries]
        if gains and not objective.maximize:
            intervals = [Interval(0 - value, 0 - high, 0 - low) for value, low, high in intervals]
        cells.append((policy, objective.name, *np.ravel(intervals), *ess))
    return pd.DataFrame(cells, columns=["policy", "objective", *columns])


def _by_policy(rows: dict[str, Any], columns: Any) -> pd.DataFrame:
    index = pd.Index(list(rows), name="policy")
    return pd.DataFrame(list(rows.values()), index=index, columns=list(columns))
