"""The tables of a paper for one grid: an overview of the methods, and their scores by problem."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from pymoo_offpolicy.studies.design import ALL, REFERENCES
from pymoo_offpolicy.studies.markup import TextTable
from pymoo_offpolicy.studies.measures import DESCRIPTIONS, HEADINGS, HYPERVOLUMES
from pymoo_offpolicy.studies.statistics import (
    compare,
    conditions,
    groups,
    mean_ranks,
    summarise,
    wilcoxon_tests,
)

SIGNIFICANCE = 0.05


class GridTables:
    """The statistics of one grid's runs, laid out as tables for each of its settings.

    Args:
        runs: The grid's runs and references.
        measures: The columns of the overview. The methods are ranked and tested by the first.
        titles: The text that is shown for each method's label.
    """

    def __init__(
        self, runs: pd.DataFrame, measures: Sequence[str], titles: Mapping[str, str]
    ) -> None:
        self.measure, self.titles = measures[0], titles
        self.lower_is_better = self.measure not in HYPERVOLUMES
        self.conditions = conditions(runs)
        self.methods = list(runs["method"].unique())
        self.problems = list(runs["problem"].unique())
        self.summaries = {measure: summarise(runs, measure) for measure in measures}
        self.ranks = mean_ranks(runs, self.measure, ascending=self.lower_is_better)
        self.differences = compare(runs, self.measure)
        self.tests = wilcoxon_tests(runs, self.measure)

    def overviews(self) -> Iterator[TextTable]:
        """Yield tables with a row for each method, pooled over the problems."""
        first, problem = self.methods[0], ALL if len(self.problems) > 1 else self.problems[0]
        name = HEADINGS.get(self.measure, self.measure)
        for setting, _ in groups(self.summaries[self.measure], self.conditions):
            where = setting | {"problem": problem}
            versus = where | {"method": first}
            columns = {
                HEADINGS.get(measure, measure): _estimates(_select(summary, where, "method"))
                for measure, summary in self.summaries.items()
            }
            columns |= {
                "mean rank": _select(self.ranks, where, "method")["mean"].map("{:.2f}".format),
                f"{first} minus it": _estimates(_select(self.differences, versus, "baseline")),
                "p": _select(self.tests, versus, "baseline")["p_holm"].map("{:.2g}".format),
            }
            columns = {heading: cells for heading, cells in columns.items() if len(cells)}
            rows = [
                [self.titles.get(method, method), *(c.get(method, "") for c in columns.values())]
                for method in self.methods
            ]
            if columns:
                logs = _select(self.summaries[self.measure], where, "method")["runs"].max()
                scope = f"{len(self.problems)} problems" if problem == ALL else problem
                caption = f"{scope}, {_settings(setting)}: {name} on {logs} logs"
                yield TextTable(caption, [["method", *columns], *rows])

    def by_problem(self) -> Iterator[TextTable]:
        """Yield tables with a row for each problem and a column for each method."""
        if len(self.problems) < 2:
            return
        for setting, summary in groups(self.summaries[self.measure], self.conditions):
            rows = [["problem", *(self.titles.get(method, method) for method in self.methods)]]
            bold = set()
            for where, part in groups(summary, ["problem"]):
                scores = part.set_index("method")
                cells = _estimates(scores)
                if len(ranked := scores["mean"].drop(list(REFERENCES), errors="ignore")):
                    best = ranked.idxmin() if self.lower_is_better else ranked.idxmax()
                    tests = _select(self.tests, setting | where | {"method": best}, "baseline")
                    cells[tests.index[tests["p_holm"] < SIGNIFICANCE]] += "†"
                    bold.add((len(rows), 1 + self.methods.index(best)))
                rows.append([where["problem"], *cells.reindex(self.methods, fill_value="")])
            caption = (
                f"{_settings(setting)}: {DESCRIPTIONS.get(self.measure, self.measure)}. The best "
                "method is bold, and † marks those that differ from it by a Wilcoxon signed-rank "
                f"test with Holm's correction at the {SIGNIFICANCE:.0%} level."
            )
            yield TextTable(caption, rows, frozenset(bold))


def _select(table: pd.DataFrame, where: Mapping[str, Any], index: str) -> pd.DataFrame:
    """Return the rows that have the given values, indexed by the column `index`."""
    return table[(table[list(where)] == pd.Series(where)).all(axis=1)].set_index(index)


def _estimates(table: pd.DataFrame) -> pd.Series:
    """Format each row as mean ± standard error. A single run has no standard error."""
    cells = [f"{row.mean:.3f} ± {row.se:.3f}".removesuffix(" ± nan") for row in table.itertuples()]
    return pd.Series(cells, index=table.index, dtype=object)


def _settings(setting: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in setting.items())
