"""The report: the choice of a policy, and its forms for people to read."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pymoo_offpolicy.inference.findings import Findings
from pymoo_offpolicy.reports import rendering, wording
from pymoo_offpolicy.reports.choice import choose
from pymoo_offpolicy.reports.plots import draw_front
from pymoo_offpolicy.tables.output import write_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Report(Findings):
    """`Findings`, with the choice of a policy and the forms in which people read them."""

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

        The intervals hold together, so the choice keeps its limits at the report's confidence.

        Args:
            maximize, minimize: the objective to choose by; give one.
            at_least, at_most: limits by objective, which lower and upper bounds must meet.
            no_worse_than_logging: objectives on which the paired difference rules out a loss.

        Raises:
            ValueError: naming the nearest miss, where no policy meets the limits.
        """
        name = choose(
            self.table,
            self.objectives,
            maximize=maximize,
            minimize=minimize,
            at_least=at_least,
            at_most=at_most,
            no_worse_than_logging=no_worse_than_logging,
        )
        return self.policies[name]

    def plot(self, figure: Figure | None = None) -> Figure:
        """Draw the candidates with their intervals, the logging policy and the constant actions.

        It draws on `figure`, or on a new one of pyplot's, which `plt.show()` displays.
        """
        return draw_front(self, figure)

    def sections(self) -> list[rendering.Section]:
        """All that the terminal, the notebook and the page show; a subclass may add to it."""
        return wording.sections(self)

    def to_csv(self, path: str | PathLike[str]) -> None:
        """Write `table`, with no label that a spreadsheet would run as a formula."""
        write_table(self.table, path)

    def to_html(self, path: str | PathLike[str]) -> None:
        """Write one page, which needs no other file and no network."""
        Path(path).write_text(rendering.html(self.sections(), page=True), encoding="utf-8")

    def __repr__(self) -> str:
        return rendering.text(self.sections())

    def _repr_html_(self) -> str:
        return rendering.html(self.sections(), page=False)
