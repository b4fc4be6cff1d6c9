"""The report under expected scalarised returns (ESR), where each single outcome counts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from pymoo_offpolicy._util.arguments import strict_methods
from pymoo_offpolicy._util.limits import ByObjective, as_limits
from pymoo_offpolicy.esr.distribution import Utility
from pymoo_offpolicy.evaluation.candidates import LOGGING
from pymoo_offpolicy.reports.choice import admissible, surest
from pymoo_offpolicy.reports.esr import plots, wording
from pymoo_offpolicy.reports.rendering import Section, Statement
from pymoo_offpolicy.reports.report import Report
from pymoo_offpolicy.returns.expected_utility import of_means
from pymoo_offpolicy.returns.pruning import Pruning, prune_by
from pymoo_offpolicy.returns.result import ESRResult
from pymoo_offpolicy.stats.intervals import Interval

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def check_criterion(criterion: str) -> None:
    if criterion not in ("ser", "esr"):
        raise ValueError(f"criterion must be 'ser' or 'esr', not {criterion!r}")


@strict_methods
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ESRReport(Report, ESRResult):
    """A `Report` on whole distributions, with the attributes of `ESRResult`."""

    def worth(self, utility: str | Utility, *, criterion: str = "esr") -> pd.DataFrame:
        """Each policy's E u(Y), or under "ser" its u(E Y): `estimate`, `lower` and `upper`.

        `utility` is a name in `utilities`, or any monotone function of the reward vector. Under
        "ser" the bounds hold for all such functions at once. Under "esr" the report's confidence
        has room for one new one, chosen without regard to these figures; each further one adds a
        sixth to the chance of an error.
        """
        check_criterion(criterion)
        name = next((name for name, u in self.utilities.items() if utility in (name, u)), None)
        function = utility if name is None else self.utilities[name]
        if not callable(function):
            raise ValueError(
                f"utility must be a function or one of {list(self.utilities)}, not {utility!r}"
            )
        if criterion == "ser":
            by_policy = self.table.groupby("policy", sort=False)
            rows = [of_means(function, means, self.objectives) for _, means in by_policy]
        elif name is None:
            rows = self._weighted.expected(function, self.objectives)
        else:
            measured = self.utility_table[self.utility_table.utility == name]
            rows = measured[list(Interval._fields)].to_numpy()
        index = pd.Index([*self.policies, LOGGING], name="policy")
        return pd.DataFrame(rows, index=index, columns=Interval._fields)

    def select(
        self,
        *,
        utility: str | Utility | None = None,
        criterion: str = "esr",
        maximize: str | None = None,
        minimize: str | None = None,
        at_least: ByObjective | None = None,
        at_most: ByObjective | None = None,
        no_worse_than_logging: str | Sequence[str] = (),
        every_subgroup: bool = False,
    ) -> Any:
        """As `Report.select`, or with a `utility`: the candidate with the best bound on it."""
        if [utility, maximize, minimize].count(None) != 2:
            raise ValueError("select needs exactly one of utility, maximize and minimize")
        if utility is None:
            return super().select(
                maximize=maximize,
                minimize=minimize,
                at_least=at_least,
                at_most=at_most,
                no_worse_than_logging=no_worse_than_logging,
                every_subgroup=every_subgroup,
            )
        limits = as_limits([each.name for each in self.objectives], at_most, at_least)
        options = self.options[self.options.policy.isin(self.policies)]
        parts = self._in_subgroups(every_subgroup)
        names = admissible(options, self.objectives, limits, no_worse_than_logging, parts)
        worth = self.ranked_by.worth(utility, criterion=criterion).loc[names]
        return self.policies[surest(worth, maximize=True)]

    def prune(self, epsilon: float) -> Pruning:
        """As `returns.prune`, on `shortfalls`. You may try any number of `epsilon`."""
        return prune_by(self.shortfalls, epsilon)

    def plot_distributions(self, figure: Figure | None = None) -> Figure:
        """Draw, for each objective, every policy's chance of each value or a better one."""
        return plots.draw_marginals(self, figure)

    def plot_joint(
        self, figure: Figure | None = None, *, objectives: Sequence[str] | None = None
    ) -> Figure:
        """Draw each policy's joint distribution of two `objectives`, by default the first two."""
        names = [each.name for each in self.objectives]
        pair = names[:2] if objectives is None else objectives
        if len(pair) != 2 or not set(pair) <= set(names):
            raise ValueError(f"objectives must be two of {names}, not {pair!r}")
        return plots.draw_joint(self, figure, [names.index(name) for name in pair])

    def _caveats(self) -> list[Statement]:
        return [*super()._caveats(), wording.by_utility(self.ranked_by)]

    def _further_sections(self) -> list[Section]:
        return [*super()._further_sections(), *wording.sections(self, self.ranked_by)]
