"""Which policy a report recommends, and what it should be compared with."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import pandas as pd

from pymoo_offpolicy._util.arguments import strict_methods
from pymoo_offpolicy._util.limits import Limit
from pymoo_offpolicy.evaluation.candidates import LOGGING
from pymoo_offpolicy.evaluation.objectives import Objective
from pymoo_offpolicy.evaluation.result import EvaluationResult
from pymoo_offpolicy.evaluation.standings import CONSTANT_SHARE
from pymoo_offpolicy.evaluation.subgroups import check_subgroups
from pymoo_offpolicy.reports.choice import admissible, surest
from pymoo_offpolicy.reports.phrases import NO_LOSS, policy_name, with_verdicts


@strict_methods
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Decision(EvaluationResult):
    """An evaluation, with the limits under which a policy is to be chosen from it.

    Attributes:
        limits: those that `learn` was given.
        every_subgroup: whether the recommended policy must meet them in each subgroup, or if there
            are none, must be shown to lose on no outcome in any.
    """

    limits: tuple[Limit, ...] = ()
    every_subgroup: bool = False
    _without_outliers: Self | None = None

    @property
    def ranked_by(self) -> Self:
        """The same evaluation without the log's outliers, or this one if the log has none.

        Policies are ranked by it, although limits are met on the log as it stands.
        """
        return self._without_outliers or self

    @property
    def goal(self) -> Objective:
        """The objective by which a policy is recommended: the first that has no limit, if any."""
        limited = [limit.objective for limit in self.limits]
        return min(self.objectives, key=lambda each: each.name in limited)

    @cached_property
    def recommended_name(self) -> Any:
        """The name of the recommended candidate or constant action, or None."""
        if self.nearest_miss:
            return None
        names = self._feasible()
        names = names if self.limits else names[names.isin(self.improvements)]
        return self.best(names, self.goal.name, maximize=self.goal.maximize) if len(names) else None

    @cached_property
    def nearest_miss(self) -> str | None:
        """Why no policy meets the `limits`, or None if one does."""
        try:
            self._feasible()
        except ValueError as error:
            return str(error)
        return None

    def _feasible(self) -> pd.Index:
        protected = self.every_subgroup and not self.limits
        outcomes = [each.name for each in self.objectives if protected and not each.known]
        subgroups = self._in_subgroups(self.every_subgroup)
        return admissible(self.options, self.objectives, self.limits, outcomes, subgroups)

    def _in_subgroups(self, every_subgroup: bool) -> pd.DataFrame | None:
        """Give the further figures that must meet the limits, if any."""
        if every_subgroup:
            check_subgroups("every_subgroup", len(self.subgroups))
        return self.subgroup_options if every_subgroup else None

    @property
    def improvements(self) -> pd.Index:
        """The policies that are shown to beat the logger on some objective, and to lose on none."""
        verdicts = with_verdicts(self, self.options).groupby("policy", sort=False).verdict
        better = verdicts.agg(lambda own: own.isin(NO_LOSS).all() and (own == "better").any())
        return better.index[better]

    def best(self, names: pd.Index, objective: str, *, maximize: bool) -> Any:
        """Give the one of these `names` that has the best pessimistic value on an `objective`.

        That is the bound in `standings`. A constant gives way to a candidate that does the same.
        A candidate's model includes all that an unpersonalised ranking knows, so such a ranking
        gives way unless its bound is better than the best candidate's estimate.
        """
        ranking = self.ranked_by.standings
        rows = ranking[ranking.objective == objective].set_index("policy").reindex(names)
        name = surest(rows, maximize=maximize)
        if name in self.policies:
            return name
        if self.slots:
            learned = rows[rows.index.isin(list(self.policies))]
            ours = surest(learned, maximize=maximize) if len(learned) else name
            beaten = rows.lower[name] > rows.estimate[ours]
            return (
                name if (beaten if maximize else rows.upper[name] < rows.estimate[ours]) else ours
            )
        same = self.shares[self.constant_action(name)] > CONSTANT_SHARE
        return next((n for n in self.policies if n in names and same.loc[n]), name)

    def constant_action(self, name: Any) -> Any:
        """Give the label of the action that the constant policy of this `name` takes."""
        return self.constant_table.action[self.constant_table.policy == name].iloc[0]

    @property
    def broken_by_logger(self) -> list[Limit]:
        """The limits that the logging policy's own estimates break."""
        today = self.table[self.table.policy == LOGGING].set_index("objective").estimate
        return [
            each for each in self.limits if each.side * (today[each.objective] - each.value) > 0
        ]

    @property
    def figures(self) -> pd.DataFrame:
        """`table`, followed by the same columns for the constant actions."""
        constants = self.constant_table[list(self.table)]
        return pd.concat([self.table, constants], ignore_index=True)

    def contrasts(self, name: Any) -> dict[str, pd.DataFrame]:
        """Give a policy's differences, with verdicts, from each alternative that fits the question.

        That is the user's baseline if there is one. Otherwise it is the logging policy, unless that
        breaks the limits and so is no option: then the alternatives are the context-free references
        in `comparisons`. For requests the logging policy follows those, since the log knows it far
        better than any ranking. An alternative that does just what the policy does is left out.
        """
        if self.baseline not in (LOGGING, name):
            tables = {policy_name(self.baseline): self.figures}
        elif self.broken_by_logger and len(self.comparisons):
            tables = dict(list(self.comparisons.groupby("reference", sort=False)))
            tables |= {policy_name(LOGGING): self.options} if self.slots else {}
        else:
            tables = {policy_name(LOGGING): self.options}
        names = [each.name for each in self.objectives]
        own = {
            rival: with_verdicts(self, table[(table.policy == name) & table.objective.isin(names)])
            for rival, table in tables.items()
        }
        return {
            rival: rows for rival, rows in own.items() if rows[["least", "most"]].any(axis=None)
        }
