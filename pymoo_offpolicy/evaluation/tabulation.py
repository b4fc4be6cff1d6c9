"""From the summaries of the estimands to intervals that hold together, and to a result's tables.

The probability of an error is divided between two families of intervals, and a max-t correction
shares it within each. The main family is the candidates' and the logger's values and their
differences from the logger and the baseline. All other intervals form the secondary family.

The subgroups' intervals are a third family, with a probability of error of their own. So asking for
subgroups changes no other figure.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from pymoo_offpolicy.evaluation.candidates import LOGGING
from pymoo_offpolicy.evaluation.diagnostics import favoured_features
from pymoo_offpolicy.evaluation.drift import Shift
from pymoo_offpolicy.evaluation.estimands import (
    Estimand,
    FromLogger,
    FromMarginal,
    FromReference,
    GainOverRival,
    PolicyEstimand,
    PooledGain,
    SubgroupEstimand,
    Summaries,
    Value,
    subgroup_of,
)
from pymoo_offpolicy.evaluation.heterogeneity import heterogeneity_test
from pymoo_offpolicy.evaluation.objectives import Objective
from pymoo_offpolicy.evaluation.passes import EvaluationPasses
from pymoo_offpolicy.evaluation.result import EvaluationResult
from pymoo_offpolicy.evaluation.standings import constant_candidates, standings
from pymoo_offpolicy.evaluation.subgroups import subgroups_of
from pymoo_offpolicy.stats.intervals import Interval, joint_level
from pymoo_offpolicy.stats.mixtures import matched_by_mixture
from pymoo_offpolicy.tables.requests import RequestEncoding

TABLE_SHARE = 0.9
"""The main family's share of the error. It is large because policies are chosen by these bounds."""

EstimandOf = Callable[[Hashable, Objective], PolicyEstimand]
"""Gives an estimand from a policy's name and an objective."""


class Tabulation:
    """The intervals of some `passes`. If they are joint, they use this `share` of the error."""

    def __init__(self, passes: EvaluationPasses, share: float = 1.0) -> None:
        self.passes, config = passes, passes.config
        self.names = [each.name for each in passes.candidates]
        # The gains over a candidate's rivals get one interval, on their minimum, under index 0.
        summaries = {
            estimand: summary
            for estimand, summary in passes.summaries.items()
            if not isinstance(estimand, GainOverRival | PooledGain) and not subgroup_of(estimand)
        }
        for name, objective in product(self.names, passes.estimated):
            gain = GainOverRival(name, objective, 0)
            summaries[gain] = passes.least(gain)
        main = {
            of(name, objective)
            for of in (Value, FromLogger, passes.from_baseline)
            for name in (*self.names, LOGGING)
            for objective in passes.measures
        }
        # Screening picks constant actions by their outcomes, so the error covers all those tried.
        screened = max(len(passes.constants), 1) / passes.tried
        error, self._intervals = 1 - config.confidence, dict[Estimand, Interval]()
        families: list[tuple[dict, float]] = [
            ({e: s for e, s in summaries.items() if e in main}, share * TABLE_SHARE),
            (
                {e: s for e, s in summaries.items() if e not in main},
                share * (1 - TABLE_SHARE) * screened,
            ),
            ({e: s for e, s in passes.summaries.items() if subgroup_of(e) and s.weight}, screened),
        ]
        self._levels = [
            joint_level(family.values(), part * error) if config.joint else error / 2
            for family, part in families
        ]
        for (family, _), alpha in zip(families, self._levels, strict=True):
            self._intervals |= {key: each.interval(alpha) for key, each in family.items()}
        # Where the constant actions also have the training rows, their figures are the better ones.
        self._same = constant_candidates(passes) if config.split and not config.logs.n_slots else {}
        for estimand in self._intervals:
            # Utilities rank the candidates by their own bounds, which must rest on the same rows.
            own = estimand.objective.name in config.logs.names
            if own and isinstance(estimand, SubgroupEstimand) and estimand.policy in self._same:
                constant = replace(estimand, policy=self._same[estimand.policy])
                self._intervals[estimand] = self._intervals[constant]

    def table(
        self, names: Sequence[Hashable], objectives: Sequence[Objective], difference: EstimandOf
    ) -> pd.DataFrame:
        """Tabulate each policy's value, its `difference` and its effective sample size."""
        table = self._differences(names, objectives, difference)
        values = self._figures(names, objectives, Value)
        for position, column in enumerate(Interval._fields):
            table.insert(2 + position, column, values[:, position])
        ess = np.array(
            [self.passes.totals[self._same.get(name, name)].ess for name in names], float
        )
        return table.assign(ess=ess.repeat(len(objectives)))

    def by_subgroup(
        self,
        names: Sequence[Hashable],
        objectives: Sequence[Objective],
        difference: Callable[[Hashable, Objective], SubgroupEstimand],
    ) -> pd.DataFrame:
        """Give a `table` for every subgroup. One that is too small has no estimate and no bound."""
        rows, unknown = [], Interval(np.nan, -np.inf, np.inf)
        for name, subgroup in product(names, subgroups_of(self.passes.config.logs)):
            totals = self.passes.totals.get((self._same.get(name, name), subgroup))
            for objective in objectives:
                labels = name, objective.name, subgroup.column, subgroup.label
                value, change = (
                    self._intervals.get(replace(of(name, objective), subgroup=subgroup), unknown)
                    for of in (Value, difference)
                )
                rows.append((*labels, *value, *change, totals.ess if totals else 0.0))
        figures = [*Interval._fields, "diff", "diff_lower", "diff_upper", "ess"]
        columns = ["policy", "objective", "column", "subgroup", *figures]
        table = pd.DataFrame(rows, columns=columns, dtype=object)
        return table.astype(dict.fromkeys(figures, float))

    def result(self) -> EvaluationResult:
        """Make the tables. Those of values are for the log's own objectives, and no utilities."""
        passes, config, logs = self.passes, self.passes.config, self.passes.config.logs
        objectives = [each for each in passes.measures if each.name in logs.names]
        names, constants = [*self.names, LOGGING], [each.name for each in passes.constants]
        actions, choices = passes.actions, logs.action_names
        if isinstance(logs.encoding, RequestEncoding):
            choices = [*(logs.encoding.item.categories or ()), "(new items)"]
        constant_table = self.table(constants, objectives, passes.from_baseline)
        labels = pd.Series([action for action in actions for _ in objectives], dtype=object)
        constant_table.insert(1, "action", labels)
        options = self.names + [each.name for each in passes.constants if each.policy is not None]
        rows_used = self._rows_used()
        rows = int(rows_used.max().sum())
        test = heterogeneity_test(passes, rows)
        totals = [passes.totals[name] for name in self.names]
        shares = {name: (own := passes.totals[name].actions) / own.sum() for name in names}
        return EvaluationResult(
            policies={each.name: each.policy for each in passes.candidates},
            objectives=tuple(objectives),
            confidence=config.confidence,
            joint=config.joint,
            baseline=passes.baseline,
            rows=rows,
            slots=logs.n_slots,
            groups=passes.first_pass.groups or None,
            rows_used=rows_used,
            propensities_estimated=logs.propensities_estimated,
            weighted=bool(np.ptp(passes.first_pass.subsample.weights)),
            table=self.table(names, objectives, passes.from_baseline),
            against_logging=self.table(names, objectives, FromLogger),
            constant_table=constant_table,
            options=self.table(options, objectives, FromLogger),
            standings=standings(passes, objectives, self._levels[0]),
            subgroups=self.by_subgroup(names, objectives, passes.from_baseline),
            constant_subgroups=self.by_subgroup(constants, objectives, passes.from_baseline),
            subgroup_options=self.by_subgroup(options, objectives, FromLogger),
            comparisons=self._comparisons(options, objectives),
            constant_rows=sum(map(len, config.parts)),
            constants=pd.DataFrame(
                constant_table.estimate.to_numpy().reshape(-1, len(objectives)),
                pd.Index(actions, name="action"),
                [each.name for each in objectives],
            ),
            blind=self._differences(self.names, passes.estimated, partial(GainOverRival, rival=0)),
            context=self._differences(self.names, passes.estimated, FromMarginal),
            context_helped=test.shown,
            context_rows=rows + test.training_rows,
            pooled=test.table,
            shares=_by_policy(shares, choices),
            favoured=favoured_features(logs, passes.totals, self.names + constants),
            diagnostics=self._diagnostics(),
            explanations=passes.explanations,
            weights_unlimited=any(each.weak > 0.01 * each.judged for each in totals),
            latest=passes.latest,
            unsteady=pd.DataFrame(passes.shifts, columns=Shift._fields).astype(
                {"overall": float, "latest": float}
            ),
            moved=passes.moved,
        )

    def _figures(
        self, names: Sequence[Hashable], objectives: Sequence[Objective], of: EstimandOf
    ) -> np.ndarray:
        """Give an estimate and two bounds, in the user's sign, for each policy and objective."""
        rows = []
        for estimand in (of(name, objective) for name in names for objective in objectives):
            value, low, high = self._intervals[estimand]
            negated = isinstance(estimand, GainOverRival) and not estimand.objective.maximize
            rows.append((0 - value, 0 - high, 0 - low) if negated else (value, low, high))
        return np.array(rows, float).reshape(-1, 3)

    def _differences(
        self, names: Sequence[Hashable], objectives: Sequence[Objective], of: EstimandOf
    ) -> pd.DataFrame:
        labels = [(name, objective.name) for name in names for objective in objectives]
        table = pd.DataFrame(labels, columns=["policy", "objective"])
        table[["diff", "diff_lower", "diff_upper"]] = self._figures(names, objectives, of)
        return table

    def _comparisons(self, names: list[Hashable], objectives: list[Objective]) -> pd.DataFrame:
        references = list(self.passes.config.references)
        tables = [
            self._differences(names, objectives, partial(FromReference, reference=index))
            for index in range(len(references))
        ]
        table = pd.concat(tables or [self._differences([], [], FromLogger)], ignore_index=True)
        labels = [reference for reference in references for _ in product(names, objectives)]
        table.insert(0, "reference", pd.Series(labels, dtype=object))
        return table

    def _rows_used(self) -> pd.DataFrame:
        """Count each logger's rows that judge each policy: none of one that was only trained on."""
        passes, first = self.passes, self.passes.first_pass
        trained_on = passes.training_pass.loggers if passes.training_pass else {}
        counts = {name: 0 for name in trained_on if name not in first.loggers}
        counts |= {name: each.rows for name, each in first.loggers.items()}
        rows = {
            each.name: [count * (logger not in each.learned) for logger, count in counts.items()]
            for each in passes.candidates
        }
        rows[LOGGING] = [count * (logger == first.current) for logger, count in counts.items()]
        return _by_policy(rows, counts).rename_axis(columns="logger")

    def _diagnostics(self) -> pd.DataFrame:
        passes = self.passes

        def gains(name: Hashable, summaries: Summaries) -> np.ndarray:
            return np.array([o.sign * summaries[Value(name, o)].value for o in passes.measures])

        constants = [gains(each.name, passes.held_out) for each in passes.constants]
        options, rows = np.reshape(constants, (-1, len(passes.measures))), {}
        for name in self.names:
            own = passes.totals[self._same.get(name, name)]
            rows[name] = {
                "ess": own.ess,
                "mean_weight": own.weights / own.judged,
                "largest_weight": own.largest,
                "unsupported": own.unsupported / own.judged,
                "matched_by_mixture": matched_by_mixture(gains(name, passes.summaries), options),
                "personalised": own.context_use / own.rows,
            }
        return _by_policy(rows, None)


def _by_policy(rows: Mapping[Any, Any], columns: Iterable[Any] | None) -> pd.DataFrame:
    index = pd.Index(list(rows), name="policy")
    return pd.DataFrame(list(rows.values()), index, None if columns is None else list(columns))
