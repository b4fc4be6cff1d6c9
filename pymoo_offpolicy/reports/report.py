"""The report: the choice of a policy, and its forms for people to read."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any

import pandas as pd

from pymoo_offpolicy._util.arguments import strict_keywords
from pymoo_offpolicy._util.files import replacing
from pymoo_offpolicy.evaluation.result import EvaluationResult
from pymoo_offpolicy.logs.outliers import AbsurdReward
from pymoo_offpolicy.reports import rendering, wording
from pymoo_offpolicy.reports.absurd import warning
from pymoo_offpolicy.reports.choice import admissible, known_objective
from pymoo_offpolicy.reports.plots import draw_front
from pymoo_offpolicy.serving.policy import Policy
from pymoo_offpolicy.tables.output import write_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Report(EvaluationResult):
    """`EvaluationResult`, with the choice of a policy and the forms in which people read them.

    Attributes:
        constant_policies: a `Policy` for each row of `constants`, by its name in `constant_table`.
        absurd: the rewards that look like codes or errors: `objective`, `row`, `place`, `value`.
        ranking: if there are any, the `options` without them. `select` ranks by these, though its
            limits are met on the log as it stands.
    """

    constant_policies: dict[str, Policy]
    absurd: tuple[AbsurdReward, ...] = ()
    ranking: pd.DataFrame | None = None

    @strict_keywords
    def select(
        self,
        *,
        maximize: str | None = None,
        minimize: str | None = None,
        at_least: Mapping[str, float] | None = None,
        at_most: Mapping[str, float] | None = None,
        no_worse_than_logging: str | Sequence[str] = (),
    ) -> Any:
        """Of the policies whose bounds meet the limits, the one with the best pessimistic bound.

        Always taking one action counts among them, as a `Policy`. Where the intervals are joint,
        the choice keeps its limits at the report's confidence.

        Args:
            maximize, minimize: the objective to choose by; give one.
            at_least, at_most: limits by objective, which lower and upper bounds must meet.
            no_worse_than_logging: objectives on which the paired difference rules out a loss.

        Raises:
            ValueError: naming the nearest miss, where no policy meets the limits.
        """
        if (maximize is None) == (minimize is None):
            raise ValueError("select needs exactly one of maximize and minimize")
        argument, name = ("maximize", maximize) if minimize is None else ("minimize", minimize)
        known_objective(self.objectives, argument, name)
        ranking = self.options if self.ranking is None else self.ranking
        rows = ranking[ranking.objective == name].set_index("policy")
        names = admissible(self.options, self.objectives, at_least, at_most, no_worse_than_logging)
        return self._best(rows.reindex(names), maximize=minimize is None)

    def _best(self, intervals: pd.DataFrame, *, maximize: bool) -> Any:
        """The policy with the best pessimistic bound; the estimate settles a tie of open ones.

        A constant action gives way to a candidate that does the same.
        """
        order = ["lower" if maximize else "upper", "estimate"]
        name = intervals.sort_values(order, ascending=not maximize, kind="stable").index[0]
        if name in self.policies:
            return self.policies[name]
        policy = self.constant_policies[name]
        action = self.constants.index[list(self.constant_policies).index(name)]
        shares = self.shares[action]
        alike = (n for n in self.policies if n in intervals.index and shares.loc[n] > 1 - 1e-9)
        return next((self.policies[n] for n in alike), policy)

    @strict_keywords
    def plot(self, figure: Figure | None = None) -> Figure:
        """Draw the candidates with their intervals, the logging policy, and the blind front.

        It draws on `figure`, or on a new one of pyplot's, which `plt.show()` displays.
        """
        return draw_front(self, figure)

    def sections(self) -> list[rendering.Section]:
        """All that the terminal, the notebook and the page show; a subclass may add to it."""
        return [*warning(self.absurd), *wording.sections(self)]

    @strict_keywords
    def to_csv(self, path: str | PathLike[str]) -> None:
        """Write `table`, with no label that a spreadsheet would run as a formula."""
        write_table(self.table, path)

    @strict_keywords
    def to_html(self, path: str | PathLike[str]) -> None:
        """Write one page, which needs no other file and no network."""
        with replacing(path) as draft:
            draft.write_text(rendering.html(self.sections(), page=True), encoding="utf-8")

    def __repr__(self) -> str:
        return rendering.text(self.sections())

    def _repr_html_(self) -> str:
        return rendering.html(self.sections(), page=False)
