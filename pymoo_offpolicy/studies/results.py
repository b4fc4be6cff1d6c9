"""A study's runs as tables and plots."""

from collections.abc import Callable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from pymoo_offpolicy._util.arguments import strict_keywords
from pymoo_offpolicy._util.files import replacing
from pymoo_offpolicy.studies.design import KEY, SETTINGS, Study
from pymoo_offpolicy.studies.plots import draw_grid
from pymoo_offpolicy.studies.statistics import ALL, CONDITIONS, compare, summarise
from pymoo_offpolicy.tables.output import write_table

MEASURES = (
    *("share", "paper_share", "logging_share", "hypervolume"),
    *("policies", "optimistic", "evaluations", "seconds"),
)


class Results:
    """What a study has measured so far.

    Attributes:
        study: Its design.
        table: A row for each finished run, in the study's order: the settings, the method, the
            measures, and the `error` of a run that failed.
    """

    @strict_keywords
    def __init__(self, study: Study, rows: dict[tuple[Any, ...], dict[str, Any]]) -> None:
        self.study = study
        self.measures = [name for name in MEASURES if study.paper_divisor or name != "paper_share"]
        records = [
            run.method._asdict()
            | {"log_seed": run.scenario.log_seed, "budget": study.generations * run.K}
            | rows[run.key]
            for run in study.runs()
            if run.key in rows
        ]
        described = [*KEY, "estimator", "policy", "algorithm", "log_seed", "budget"]
        table = pd.DataFrame(records, columns=[*described, *self.measures, "error"])
        self.table = table.astype(
            dict.fromkeys(self.measures, float) | {"policies": "Int64", "evaluations": "Int64"}
        )

    def __str__(self) -> str:
        """For each grid, the methods' mean shares, and the first method's lead over the others."""
        blocks = ["Shares of the best K policies' hypervolume: mean ± standard error"]
        for number, runs in self._grids("share"):
            if runs["share"].notna().any():
                first, leads = runs["method"].iloc[0], compare(runs, "share")
                own = [c for c in CONDITIONS if runs[c].nunique() == 1 < self.table[c].nunique()]
                title = ", ".join([f"Grid {number}", *(f"{c}={runs[c].iloc[0]}" for c in own)])
                blocks.append(f"{title}\n{_overview(summarise(runs, 'share'), 'method')}")
                if len(leads := leads[leads["method"] == first]):
                    blocks.append(f"{first} less each, log by log\n{_overview(leads, 'baseline')}")
        return "\n\n".join(blocks)

    @property
    def failures(self) -> pd.DataFrame:
        """The runs that failed, with their `error`. No mean includes them."""
        return self.table.loc[self.table["error"].notna(), [*KEY, "error"]]

    @property
    def over_budget(self) -> pd.DataFrame:
        """The runs that passed their budget by more than it takes to finish a generation."""
        table = self.table
        return table[(table["evaluations"] >= table["budget"] + table["K"]).fillna(False)]

    @strict_keywords
    def summary(self, measure: str = "share") -> pd.DataFrame:
        """The `mean`, its standard error `se` and the `runs` of each grid, setting and method.

        The problem "all" is the mean over the grid's problems.
        """
        return self._stack(summarise, measure)

    @strict_keywords
    def differences(self, measure: str = "share") -> pd.DataFrame:
        """As `summary`, for `method` less `baseline` on the same logs, for every such pair."""
        return self._stack(compare, measure)

    @strict_keywords
    def plots(self, measure: str = "share") -> dict[str, Figure]:
        """Figures of the mean and its standard error, by name: one or more for each grid."""
        return {
            f"{number}-{name}": figure
            for number, runs in self._grids(measure)
            for name, figure in draw_grid(runs, measure, list(self.study.methods))
        }

    @strict_keywords
    def save(self, folder: str | PathLike[str]) -> None:
        """Write results.csv, summary.csv, differences.csv and plots/NAME.png."""
        folder = Path(folder)
        (folder / "plots").mkdir(parents=True, exist_ok=True)
        tables = {
            "results": self.table,
            "summary": self.summary(),
            "differences": self.differences(),
        }
        for name, table in tables.items():
            write_table(table, folder / f"{name}.csv")
        for measure in {"share", "paper_share"}.intersection(self.measures):
            for name, figure in self.plots(measure).items():
                with replacing(folder / "plots" / f"{name}.png") as draft:
                    figure.savefig(draft)

    def _grids(self, measure: str) -> Iterator[tuple[int, pd.DataFrame]]:
        """Each grid's number and runs. Only within a grid do all methods meet the same logs."""
        if measure not in self.measures:
            raise ValueError(f"measure must be one of {self.measures}, not {measure!r}")
        keys = pd.MultiIndex.from_frame(self.table[list(KEY)])
        for number, grid in enumerate(self.study.grids, start=1):
            places = keys.get_indexer([run.key for run in grid.runs()])
            yield number, self.table.iloc[places[places >= 0]]

    def _stack(self, tabulate: Callable[..., pd.DataFrame], measure: str) -> pd.DataFrame:
        tables = {number: tabulate(runs, measure) for number, runs in self._grids(measure)}
        return pd.concat(tables, names=["grid"]).reset_index("grid").reset_index(drop=True)


def _overview(table: pd.DataFrame, across: str) -> str:
    """A line for each setting, with the mean over the problems if there are several."""
    if (pooled := table["problem"] == ALL).any():
        table = table[pooled]
    varying = [name for name in SETTINGS if name in ("problem", "n") or table[name].nunique() > 1]
    cells = table["mean"].map("{:.3f}".format) + table["se"].map(" ± {:.3f}".format)
    wide = table.assign(cell=cells.str.removesuffix(" ± nan")).pivot_table(
        "cell", varying, across, aggfunc="first", fill_value="", sort=False
    )
    return wide.sort_index().reset_index().rename_axis(columns=None).to_string(index=False)
