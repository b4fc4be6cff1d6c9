"""The report: the choice of a policy, and its forms for people to read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any

from pymoo_offpolicy._util.arguments import strict_methods
from pymoo_offpolicy._util.files import replacing
from pymoo_offpolicy._util.limits import ByObjective, as_limits
from pymoo_offpolicy.logs.outliers import Outlier
from pymoo_offpolicy.reports import (
    answers,
    details,
    outliers,
    periods,
    rendering,
    subgroups,
    summary,
)
from pymoo_offpolicy.reports.choice import admissible, known_objective
from pymoo_offpolicy.reports.plots import draw_front
from pymoo_offpolicy.reports.recommendation import Decision
from pymoo_offpolicy.serving.policy import Policy
from pymoo_offpolicy.tables.output import write_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@strict_methods
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Report(Decision):
    """What policies would achieve, with the choice among them and the forms that people read.

    Attributes:
        constant_policies: a `Policy` for each row of `constants`, by its name in `constant_table`.
            For requests these are the unpersonalised rankings, which only `learn` can give.
        absurd: the outliers, which look like codes or errors: `objective`, `row`, `place`, `value`.
    """

    constant_policies: dict[str, Policy]
    absurd: tuple[Outlier, ...] = ()

    @property
    def recommended(self) -> Any:
        """The policy to run, or None if there is none.

        Under the limits that `learn` was given, it is what `select` gives for the first objective
        that has no limit itself. Without limits, it is the best on the first objective of those
        that are shown to beat the logging policy, with no rise in a cost and no loss on an outcome.
        """
        return (self.policies | self.constant_policies).get(self.recommended_name)

    def select(
        self,
        *,
        maximize: str | None = None,
        minimize: str | None = None,
        at_least: ByObjective | None = None,
        at_most: ByObjective | None = None,
        no_worse_than_logging: str | Sequence[str] = (),
        every_subgroup: bool = False,
    ) -> Any:
        """Of the policies whose bounds meet the limits, give the best by its pessimistic bound.

        Always taking one action counts among them, as a `Policy`, and is ranked on an equal footing
        with the candidates, by `standings`. Where the intervals are joint, the choice keeps
        its limits at the report's confidence.

        Args:
            maximize, minimize: the objective to choose by; give one.
            at_least, at_most: limits by objective, which lower and upper bounds must meet.
            no_worse_than_logging: objectives on which the paired difference rules out a loss.
            every_subgroup: whether the limits, and that, must also hold in each of `subgroups`.

        Raises:
            ValueError: naming the nearest miss, where no policy meets the limits.
        """
        if (maximize is None) == (minimize is None):
            raise ValueError("select needs exactly one of maximize and minimize")
        argument, name = ("maximize", maximize) if minimize is None else ("minimize", minimize)
        objective = known_objective(self.objectives, argument, name).name
        limits = as_limits([each.name for each in self.objectives], at_most, at_least)
        parts = self._in_subgroups(every_subgroup)
        names = admissible(self.options, self.objectives, limits, no_worse_than_logging, parts)
        best = self.best(names, objective, maximize=minimize is None)
        return (self.policies | self.constant_policies)[best]

    def plot(self, figure: Figure | None = None) -> Figure:
        """Draw the candidates with their intervals, the logging policy, and the context-free front.

        It draws on `figure`, or on a new one of pyplot's, which `plt.show()` displays.
        """
        return draw_front(self, figure)

    def plot_subgroups(self, figure: Figure | None = None) -> Figure:
        """Draw a forest plot of each policy's difference from the baseline in every subgroup."""
        return subgroups.draw_forest(self, figure)

    def sections(self) -> list[rendering.Section]:
        """Give all that the terminal, the notebook and the page show; a subclass may add to it."""
        return [
            outliers.warning(self.absurd),
            summary.recommendation(self, *self._caveats()),
            subgroups.section(self),
            answers.worth_personalising(self),
            periods.steadiness(self),
            *self._further_sections(),
            answers.against_the_baseline(self),
            details.estimates(self),
            details.gains_from_context(self),
            details.behaviours(self),
            periods.rows_by_logger(self),
            details.diagnostics(self),
        ]

    def _caveats(self) -> list[rendering.Statement]:
        """Give what a reader of the recommendation must also know."""
        return subgroups.warnings(self)

    def _further_sections(self) -> list[rendering.Section]:
        return []

    def to_csv(self, path: str | PathLike[str]) -> None:
        """Write `table` and then the constant actions, with no label that runs as a formula."""
        write_table(self.figures, path)

    def to_html(self, path: str | PathLike[str]) -> None:
        """Write one page, which needs no other file and no network."""
        with replacing(path) as draft:
            draft.write_text(rendering.html(self.sections(), page=True), encoding="utf-8")

    def __repr__(self) -> str:
        return rendering.text(self.sections())

    def _repr_html_(self) -> str:
        return rendering.html(self.sections(), page=False)
