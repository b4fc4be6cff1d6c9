"""Plots of a grid's means with their standard errors, and of its convergence curves."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pymoo_offpolicy.reports.labels import for_plot
from pymoo_offpolicy.reports.plots import COLOURS
from pymoo_offpolicy.studies.design import ALL, CONTEXT_FREE, LOGGING, SETTINGS
from pymoo_offpolicy.studies.measures import DESCRIPTIONS
from pymoo_offpolicy.studies.statistics import conditions, groups, summarise

NUMERIC_SETTINGS = "n", "K", "epsilon", "sigma", "n_actions", "m", "n_var"
PALETTE = *COLOURS, "#8c564b", "#999900", "#000000"
MARKERS = "osD^vPX*<>h"
REFERENCE_STYLES: dict[str, Literal["--", ":"]] = {LOGGING: "--", CONTEXT_FREE: ":"}


def draw_grid(
    runs: pd.DataFrame, measure: str, titles: Mapping[str, str]
) -> Iterator[tuple[str, Figure]]:
    """Yield named figures for one grid. A method's position in `titles` sets its colour.

    The x axis is the numeric setting with the most values, or the problem if no setting has enough
    of them. There is a panel for each problem, or else for each combination of the other settings.
    """
    points = summarise(runs, measure)
    if points.empty:
        return
    counts, n_problems = runs[conditions(runs)].nunique(), runs["problem"].nunique()
    x = counts.filter(NUMERIC_SETTINGS).idxmax()
    if counts[x] < (3 if n_problems > 6 else 2):
        x = "problem"
    others = [name for name, count in counts.items() if count > 1 and name != x]
    if x == "problem" or n_problems == 1:
        yield f"{measure}-by-{x}", _figure(points, x, others, measure, titles)
        return
    for setting, part in groups(points, others):
        name = "-".join([f"{measure}-by-{x}", *(f"{key}={setting[key]}" for key in setting)])
        yield name, _figure(part, x, ["problem"], measure, titles)


def draw_convergence(points: pd.DataFrame, measure: str, titles: Mapping[str, str]) -> Figure:
    """Draw mean scores against evaluations, pooled over the problems, a panel for each setting."""
    if (pooled := points["problem"] == ALL).any():
        points = points[pooled]
    varying = [name for name in SETTINGS if name in points and points[name].nunique() > 1]
    return _figure(points, "evaluations", varying, measure, titles)


def _figure(
    points: pd.DataFrame, x: str, panels_by: list[str], measure: str, titles: Mapping[str, str]
) -> Figure:
    panels = groups(points, panels_by)
    if x == "problem":
        columns, width = 1, max(7, 0.6 * points["problem"].nunique())
    else:
        columns = min(len(panels), 3 if len(panels) in (5, 6, 9) else 4)
        width = max(7, 3 * columns)
    n_rows = -(-len(panels) // columns)
    figure = Figure(figsize=(width, max(5, 2.7 * n_rows + 1.5)), layout="constrained")
    legend: dict[str, Any] = {}
    for index, (setting, part) in enumerate(panels, start=1):
        axes = figure.add_subplot(n_rows, columns, index)
        legend |= _panel(axes, part, x, list(titles))
        axes.set_title(_title(setting), size="medium")
    fixed = [name for name in SETTINGS if name in points and points[name].nunique() == 1]
    setting = {name: points[name].iloc[0] for name in fixed}
    figure.suptitle(f"Mean ± standard error\n{_title(setting)}", size="medium")
    figure.supylabel(DESCRIPTIONS.get(measure, measure), size="medium")
    labels = [for_plot(titles.get(method, method), width=70) for method in legend]
    across = int(width * 12 // (max(map(len, labels)) + 5))
    figure.legend(
        legend.values(), labels, loc="outside lower center", ncols=max(1, across), frameon=False
    )
    return figure


def _panel(axes: Axes, points: pd.DataFrame, x: str, methods: list[str]) -> dict[str, Any]:
    """Draw each method's points, and return its artist for the legend."""
    by_problem = x == "problem"
    ticks = list(points[x].unique()) if by_problem else sorted(points[x].unique())
    at = np.arange(len(ticks)) if by_problem else np.array(ticks)
    shown = [method for method in methods if method in set(points["method"])]
    artists: dict[str, Any] = {}
    for method, line in points.groupby("method", sort=False):
        line, dashes = line.set_index(x).reindex(ticks), REFERENCE_STYLES.get(method)
        if dashes and by_problem:
            artists[method] = axes.hlines(line["mean"], at - 0.45, at + 0.45, "0.3", dashes, lw=1.2)
        elif dashes:
            (artists[method],) = axes.plot(at, line["mean"], dashes, color="0.3", lw=1.2)
        else:
            place = methods.index(method)
            shift = 0.7 * ((shown.index(method) + 0.5) / len(shown) - 0.5) if by_problem else 0
            style = MARKERS[place % len(MARKERS)] + ("" if by_problem else "-")
            colour = PALETTE[place % len(PALETTE)]
            artists[method] = axes.errorbar(
                at + shift, line["mean"], line["se"], fmt=style, color=colour, ms=3.5, lw=1.2
            )
    if by_problem:
        axes.set_xticks(range(len(ticks)), map(for_plot, ticks), size="small")
        axes.set_xlim(-0.6, len(ticks) - 0.4)
    else:
        axes.set(xscale="log" if ticks[-1] >= 10 * ticks[0] > 0 else "linear", xlabel=x)
        if x != "evaluations":
            labels = [f"{tick / 1000:g}k" if tick >= 1000 else f"{tick:g}" for tick in ticks]
            axes.set_xticks(ticks, labels, size="small")
        axes.minorticks_off()
    axes.grid(axis="y", color="0.9")
    axes.spines[["top", "right"]].set_visible(False)
    return artists


def _title(setting: dict[str, Any]) -> str:
    words = [value if name == "problem" else f"{name}={value}" for name, value in setting.items()]
    return ", ".join("all problems" if word == ALL else for_plot(word) for word in words)
