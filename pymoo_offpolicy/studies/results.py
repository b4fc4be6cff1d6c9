"""A study's runs as data frames, tables and plots."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pymoo_offpolicy._util.arguments import strict_methods
from pymoo_offpolicy._util.files import local_path, replacing
from pymoo_offpolicy.studies import statistics
from pymoo_offpolicy.studies.design import (
    CONTEXT_FREE,
    KEY,
    LOGGING,
    REFERENCES,
    Run,
    Study,
    checkpoints,
)
from pymoo_offpolicy.studies.markup import TextTable
from pymoo_offpolicy.studies.measures import (
    DIAGNOSTICS,
    HYPERVOLUMES,
    INDICATORS,
    Indicator,
    with_indicators,
)
from pymoo_offpolicy.studies.plots import draw_convergence, draw_grid
from pymoo_offpolicy.studies.tables import GridTables
from pymoo_offpolicy.tables.output import write_table

DESCRIBED = *KEY, "title", "estimator", "policy", "algorithm", "log_seed", "budget"
REFERENCE_SHARES = {"logging_share": LOGGING, "context_free_share": CONTEXT_FREE}
ARRAYS = "X", "F", "true_values", "feasible"
LEGEND = (
    "Cells are means ± standard errors. Differences are paired by log, and p is that of a Wilcoxon"
    "\nsigned-rank test, with Holm's correction over all pairs of methods."
)


@strict_methods
class Results:
    """The runs that a study has finished, and their statistics.

    Args:
        rows: The stored row of each finished run, by its key.
        indicators: Further measures by name, as in `load_results`.

    Attributes:
        study: The design.
        measures: The names that the methods below accept as `measure`.
        table: A row for each finished run, in the study's order: the settings, the method, the
            measures, and the `error` of a run that failed.
    """

    def __init__(
        self,
        study: Study,
        rows: Mapping[tuple[Any, ...], dict[str, Any]],
        indicators: Mapping[str, Indicator] | None = None,
    ) -> None:
        self.study = study
        self._titles = {label: method.title for label, method in study.methods.items()}
        self._indicators = INDICATORS | _checked_indicators(indicators)
        volumes = [name for name in HYPERVOLUMES if study.paper_divisor or name != "paper_share"]
        self._scores = [*volumes, *self._indicators]
        self.measures = [*self._scores, *REFERENCE_SHARES, *DIAGNOSTICS]
        self._runs = [(run, rows[run.key]) for run in study.runs() if run.key in rows]
        self._fronts = {
            run.scenario: np.array(row["front"]) for run, row in self._runs if "front" in row
        }
        self.table = self._frame([self._record(run, row) for run, row in self._runs])
        references = {
            (*run.key[:-1], name): (run, scores)
            for run, row in self._runs
            for name, scores in row.get("references", {}).items()
        }
        records = [self._scored(*each) | {"method": key[-1]} for key, each in references.items()]
        self._with_references = self._frame([*self.table.to_dict("records"), *records])

    def __str__(self) -> str:
        return self.to_text()

    @property
    def failures(self) -> pd.DataFrame:
        """The runs that failed, with their `error`. No mean includes them."""
        return self.table.loc[self.table["error"].notna(), [*KEY, "error"]]

    @property
    def over_budget(self) -> pd.DataFrame:
        """The runs that exceeded their budget by K evaluations or more."""
        table = self.table
        return table[(table["evaluations"] >= table["budget"] + table["K"]).fillna(False)]

    @property
    def arrays(self) -> pd.DataFrame:
        """For each row of `table`, the arrays of the k scored policies, or None if none is stored.

        `X` is k×n_var, `F` holds their k×m estimates, `true_values` their k×m true mean rewards,
        `feasible` whether each truly meets the limits, and `front` N×m points of the true front.
        Larger is better in `true_values` and `front`.
        """
        records = [
            [np.array(row[name]) if name in row else None for name in ARRAYS]
            + [self._fronts.get(run.scenario)]
            for run, row in self._runs
        ]
        return pd.DataFrame(records, columns=[*ARRAYS, "front"], dtype=object)

    def summary(self, measure: str = "share") -> pd.DataFrame:
        """Return the `mean`, its standard error `se` and the `runs` by grid, setting and method.

        The problem "all" is the mean over the grid's problems. The logging policy and the true
        context-free front appear as two more methods, in parentheses.
        """
        return self._stack(statistics.summarise, measure)

    def differences(self, measure: str = "share") -> pd.DataFrame:
        """As `summary`, for `method` minus `baseline` on the same logs, for every such pair."""
        return self._stack(statistics.compare, measure)

    def ranks(self, measure: str = "share") -> pd.DataFrame:
        """As `summary`, for a method's rank on each log that all methods finished. 1 is best."""
        ascending = measure not in HYPERVOLUMES
        return self._stack(partial(statistics.mean_ranks, ascending=ascending), measure)

    def tests(self, measure: str = "share") -> pd.DataFrame:
        """Return two-sided Wilcoxon signed-rank tests of `method` against `baseline`, by log.

        `p` is the p-value, and `p_holm` has Holm's correction over all pairs of methods within one
        grid, setting and problem. The problem "all" pools the logs of the grid's problems.
        """
        return self._stack(statistics.wilcoxon_tests, measure)

    def convergence(self, measure: str = "share") -> pd.DataFrame:
        """As `summary`, for the policies after K, 2K, 4K, … `evaluations` and at the budget."""
        return self._stack(_curve_means, measure, self._curves(measure))

    def to_text(self, measure: str = "share") -> str:
        """Return an overview of the methods for each grid and setting, as `print` shows it."""
        overviews = (table for grid in self._tables(measure) for table in grid.overviews())
        return "\n\n".join([LEGEND, *map(TextTable.to_text, overviews)])

    def to_markdown(self, measure: str = "share") -> str:
        """Return the overviews, and tables of the measure by problem and method, in Markdown."""
        return _document(TextTable.to_markdown, self._tables(measure))

    def to_latex(self, measure: str = "share") -> str:
        """Return the tables of `to_markdown` in LaTeX. They need booktabs and graphicx."""
        return _document(TextTable.to_latex, self._tables(measure))

    def plots(self, measure: str = "share") -> dict[str, Figure]:
        """Return figures by name: for each grid, the means and the convergence curves."""
        figures = {}
        for number, runs in self._grids(measure):
            for name, figure in draw_grid(runs, measure, self._titles):
                figures[f"{number}-{name}"] = figure
        if measure in self._scores:
            for number, curves in self._grids(measure, self._curves(measure)):
                if len(points := _curve_means(curves, measure)):
                    figure = draw_convergence(points, measure, self._titles)
                    figures[f"{number}-{measure}-convergence"] = figure
        return figures

    def save(self, folder: str | PathLike[str], measure: str = "share") -> None:
        """Write the data frames as CSV files, tables.md, tables.tex and plots/NAME.png."""
        folder, tables = local_path(folder), self._tables(measure)
        (folder / "plots").mkdir(parents=True, exist_ok=True)
        write_table(self.table, folder / "results.csv")
        frames = [self.summary, self.differences, self.ranks, self.tests]
        for frame in frames + [self.convergence] * (measure in self._scores):
            write_table(frame(measure), folder / f"{frame.__name__}.csv")
        for name, render in (
            ("tables.md", TextTable.to_markdown),
            ("tables.tex", TextTable.to_latex),
        ):
            with replacing(folder / name) as draft:
                draft.write_text(_document(render, tables), encoding="utf-8")
        for plotted in {measure, "paper_share"}.intersection(self.measures):
            for name, figure in self.plots(plotted).items():
                with replacing(folder / "plots" / f"{name}.png") as draft:
                    figure.savefig(draft)

    def _scored(self, run: Run, scores: Mapping[str, Any]) -> dict[str, Any]:
        """Return the run's key columns with `scores` and their indicators."""
        scores = with_indicators(scores, self._fronts.get(run.scenario), self._indicators)
        return scores | dict(zip(KEY, run.key, strict=True))

    def _record(self, run: Run, row: Mapping[str, Any]) -> dict[str, Any]:
        references = row.get("references", {})
        return {
            **self._scored(run, row),
            **run.method.described()._asdict(),
            **{c: references.get(name, {}).get("share") for c, name in REFERENCE_SHARES.items()},
            "title": self._titles[run.method.label],
            "log_seed": run.scenario.log_seed,
            "budget": self.study.generations * run.K,
        }

    def _frame(self, records: list[dict[str, Any]]) -> pd.DataFrame:
        types: dict[str, Any] = dict.fromkeys([*self.measures, "sigma"], float)
        types |= dict.fromkeys(["policies", "evaluations", "n_actions"], "Int64")
        return pd.DataFrame(records, columns=[*DESCRIBED, *self.measures, "error"]).astype(types)

    def _curves(self, measure: str) -> pd.DataFrame:
        """Return a row for each run and checkpoint, with the scores last reached by then."""
        if measure not in self._scores:
            raise ValueError(f"a convergence curve needs one of {self._scores}, not {measure!r}")
        indicators = {name: each for name, each in self._indicators.items() if name == measure}
        records = []
        for run, row in self._runs:
            *earlier, budget = checkpoints(run.K, self.study.generations)
            reached = {
                checkpoint: scores
                for checkpoint in earlier
                for scores in row.get("curve", [])
                if scores["evaluations"] <= checkpoint
            }
            for checkpoint, scores in (reached | {budget: row} if "curve" in row else {}).items():
                scores = with_indicators(scores, self._fronts.get(run.scenario), indicators)
                records.append([*run.key, checkpoint, scores.get(measure)])
        curves = pd.DataFrame(records, columns=[*KEY, "evaluations", measure])
        return curves.astype({measure: float, "sigma": float, "n_actions": "Int64"})

    def _grids(
        self, measure: str, rows: pd.DataFrame | None = None
    ) -> Iterator[tuple[int, pd.DataFrame]]:
        """Yield each grid's number and rows. Only within a grid do methods share all logs."""
        check_measure(measure, self.measures)
        rows = self._with_references if rows is None else rows
        for number, grid in enumerate(self.study.grids, start=1):
            own = [run.key for run in grid.runs()]
            own += dict.fromkeys((*key[:-1], name) for name in REFERENCES for key in own)
            yield number, pd.DataFrame(own, columns=KEY).astype(rows.dtypes[[*KEY]]).merge(rows)

    def _stack(
        self,
        tabulate: Callable[[pd.DataFrame, str], pd.DataFrame],
        measure: str,
        rows: pd.DataFrame | None = None,
    ) -> pd.DataFrame:
        """Apply a statistic to each grid, and concatenate the results with a column `grid`."""
        tables = {number: tabulate(runs, measure) for number, runs in self._grids(measure, rows)}
        table = pd.concat(tables, names=["grid"]).reset_index("grid").reset_index(drop=True)
        return table.assign(title=[self._titles.get(label, label) for label in table["method"]])

    def _tables(self, measure: str) -> list[GridTables]:
        measures = list(dict.fromkeys([measure, "share", *self._indicators]))
        grids = (runs for _, runs in self._grids(measure) if runs[measure].notna().any())
        return [GridTables(runs, measures, self._titles) for runs in grids]


def check_measure(measure: str, measures: list[str]) -> None:
    """Refuse a measure that is not among a study's `measures`."""
    if measure not in measures:
        raise ValueError(f"measure must be one of {measures}, not {measure!r}")


def _checked_indicators(indicators: Mapping[str, Indicator] | None) -> dict[str, Indicator]:
    """Return the user's indicators as a dict. Their names become columns and names of files."""
    if not isinstance(indicators, Mapping | None):
        raise ValueError(f"indicators must be a dict from names to functions, not {indicators!r}")
    taken = {*DESCRIBED, *HYPERVOLUMES, *INDICATORS, *REFERENCE_SHARES, *DIAGNOSTICS, "error"}
    for name, indicator in (indicators or {}).items():
        if not isinstance(name, str) or not name.isidentifier() or name in taken:
            raise ValueError(f"an indicator needs an identifier that no column has, not {name!r}")
        if not callable(indicator):
            raise ValueError(f"indicators[{name!r}] must be a function, not {indicator!r}")
    return dict(indicators or {})


def _curve_means(curves: pd.DataFrame, measure: str) -> pd.DataFrame:
    """Average the curves, from the first checkpoint at which all runs of a method have scores."""
    runs = curves.groupby(list(KEY), dropna=False)["evaluations"].transform("min")
    by = [curves[name] for name in (*statistics.conditions(curves), "method")]
    complete = curves["evaluations"] >= runs.groupby(by).transform("max")
    return statistics.means(curves[complete], measure, ["method", "evaluations"])


def _document(render: Callable[[TextTable], str], grids: list[GridTables]) -> str:
    tables = (table for grid in grids for table in (*grid.overviews(), *grid.by_problem()))
    return "".join(f"{render(table)}\n\n" for table in tables)
