"""What a report says of subgroups: who is shown to be worse off, and a forest plot."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pymoo_offpolicy.evaluation.subgroups import check_subgroups
from pymoo_offpolicy.reports.chart import Axis
from pymoo_offpolicy.reports.labels import for_plot
from pymoo_offpolicy.reports.numbers import decimals_for
from pymoo_offpolicy.reports.phrases import change_cell, changes, policy_name, some, with_verdicts
from pymoo_offpolicy.reports.plots import CONSTANT, canvas, mark, styles, tidy
from pymoo_offpolicy.reports.recommendation import Decision
from pymoo_offpolicy.reports.rendering import Cell, Section, Statement

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DIFFERENCES = ["diff", "diff_lower", "diff_upper"]


def harm(report: Decision, name: Any) -> str:
    """Name the subgroups in which a policy is shown to worsen an outcome, or give "" if none."""
    rows = _figures(report, name)
    known = [each.name for each in report.objectives if each.known]
    worse = rows[(rows.verdict == "worse") & ~rows.objective.isin(known)]
    return " ".join(
        f"Where {column} is {label}, it changes {changes(own)}."
        for (column, label), own in worse.groupby(["column", "subgroup"], sort=False)
    )


def warnings(report: Decision) -> list[Statement]:
    """Give the statement on whom the recommended policy harms, unless it is shown to harm none."""
    subject = f"Who is worse off than under {policy_name(report.baseline)}"
    found = harm(report, report.recommended_name)
    return [Statement(subject, found)] if found else []


def section(report: Decision) -> Section:
    """Say whom any candidate harms, and tabulate the leading one. Without subgroups it is empty."""
    title = "Is any subgroup worse off?"
    if report.subgroups.empty:
        return Section(title)
    names = _shown(report)
    statements = [Statement(str(name), found) for name in names if (found := harm(report, name))]
    hold = "hold together" if report.joint else "each hold"
    note = (
        f"The table compares {names[0]} with {policy_name(report.baseline)}. The subgroups' "
        f"intervals {hold} with {100 * report.confidence:g}% confidence, apart from the report's "
        "others. An interval that includes 0 does not rule out harm."
    )
    rows, units = _figures(report, names[0]), "groups" if report.groups else "rows"
    columns = [[Cell("subgroup"), *map(Cell, _labels(rows))]]
    for each in report.objectives:
        # A known cost harms no subgroup, so its cells are not coloured.
        cells = _forest(rows.assign(verdict="") if each.known else rows, each.name, units)
        columns.append([Cell(each.name, f"({each.direction})"), *cells])
    harmful = some(each.subject for each in statements)
    answer = f"Yes, under {harmful}." if statements else "None is shown to be."
    return Section(title, [note], statements, list(zip(*columns, strict=True)), answer=answer)


def draw_forest(report: Decision, figure: Figure | None) -> Figure:
    """Draw a panel for each objective, with each policy's difference in every subgroup."""
    check_subgroups("plot_subgroups", len(report.subgroups))
    figure, names, looks = canvas(figure), _shown(report), styles(report)
    labels, count = _labels(report.subgroups), len(report.objectives)
    figure.set_size_inches(4 + 3 * count, 1.3 + len(labels) * (0.2 + 0.1 * len(names)))
    panels = figure.subplots(1, count, sharey=True, squeeze=False)[0]
    offsets, marks = np.linspace(-0.5, 0.5, len(names) + 4)[2:-2], {}
    for name, offset in zip(names, offsets, strict=True):
        rows, look = _figures(report, name), looks.get(name, CONSTANT | {"fmt": "s"})
        for axes, objective in zip(panels, report.objectives, strict=True):
            for height, x in enumerate(rows[rows.objective == objective.name][DIFFERENCES].values):
                if not np.isnan(x[0]):
                    marks[name] = mark(axes, x, np.full(3, height + offset), look | {"capsize": 0})
    for axes, objective in zip(panels, report.objectives, strict=True):
        axes.axvline(0, color="black", lw=0.8)
        axes.set_xlabel(f"change in {for_plot(objective.name, 28)}\n({objective.direction})")
        tidy(axes)
    panels[0].set_yticks(range(len(labels)), list(map(for_plot, labels)))
    panels[0].set_ylim(len(labels) - 0.5, -0.5)
    figure.legend(marks.values(), map(for_plot, marks), loc="outside right center", frameon=False)
    level = f"{'joint ' * report.joint}{100 * report.confidence:g}% intervals"
    figure.suptitle(f"Against {for_plot(policy_name(report.baseline))}, with {level}")
    return figure


def _shown(report: Decision) -> list[Any]:
    """List the recommended policy, if any, and then the candidates. The baseline comes last."""
    names = dict.fromkeys([report.recommended_name, *report.policies])
    return sorted((n for n in names if n is not None), key=lambda name: name == report.baseline)


def _figures(report: Decision, name: Any) -> pd.DataFrame:
    table = report.subgroups if name in report.policies else report.constant_subgroups
    return with_verdicts(report, table[table.policy == name])


def _labels(rows: pd.DataFrame) -> list[str]:
    pairs = rows[["column", "subgroup"]].drop_duplicates().itertuples(index=False)
    return [f"{column}: {label}" for column, label in pairs]


def _forest(rows: pd.DataFrame, objective: str, units: str) -> list[Cell]:
    """Give a cell for each subgroup's difference on one objective, all on the same axis."""
    rows = rows[rows.objective == objective]
    known = rows.dropna(subset="diff")
    # A few very wide intervals run off the axis, so that they do not squash all the others.
    reach = np.nan_to_num((known.diff_upper - known.diff_lower).median(), posinf=0)
    shown = known[DIFFERENCES].clip(known["diff"] - reach, known["diff"] + reach, axis=0)
    axis, decimals = Axis.spanning("", np.append(shown, 0.0)), decimals_for(known)
    return [
        Cell(f"too few {units}")
        if np.isnan(row.diff)
        else change_cell(row, decimals)._replace(
            span=tuple(axis.position([0, row.diff, row.diff_lower, row.diff_upper]))
        )
        for row in rows.itertuples()
    ]
