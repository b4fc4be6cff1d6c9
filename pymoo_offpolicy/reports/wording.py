"""A report's findings in plain words. Every claim rests on a bound, never on an estimate alone."""

import math
from collections.abc import Iterable
from functools import partial

import pandas as pd

from pymoo_offpolicy.inference.candidates import LOGGING
from pymoo_offpolicy.inference.findings import Findings
from pymoo_offpolicy.reports.plots import draw_front
from pymoo_offpolicy.reports.rendering import Cell, Section

BEATS = "Beats the logging policy"
FEW_ROWS = 100
"""The effective sample size under which a policy is said to be poorly covered by the log."""


def sections(report: Findings) -> list[Section]:
    parts = _verdicts, _estimates, _context, _behaviour, _basis
    return [part(report) for part in parts]


def _verdicts(report: Findings) -> Section:
    direction = [f"{each.name} ({each.direction})" for each in report.objectives]
    opening = (
        f"Each candidate is compared with the logging policy, which made the {report.rows:,} "
        f"decisions evaluated here, on {listed(direction)}. The intervals, and so the findings, "
        f"hold together with {100 * report.confidence:g}% confidence."
    )
    if report.approximate:
        opening += f" Those for {listed(report.approximate)} are approximate."
    judged = with_tones(report, report.table)
    statements = [(name, _verdict(judged[judged.policy == name])) for name in report.policies]
    winners = listed(name for name, verdict in statements if verdict.startswith(BEATS))
    answer = f"Yes: {winners}." if winners else "None is shown to beat it outright."
    return Section("Does any beat the logging policy?", [answer, opening], statements)


def _verdict(rows: pd.DataFrame) -> str:
    better, worse, unclear = (
        listed(rows.objective[rows.tone == tone]) for tone in ("better", "worse", "unclear")
    )
    if better and worse:
        finding = f"A trade-off: better on {better}, worse on {worse}."
    elif better and unclear:
        finding = f"Better on {better}."
    elif better:
        finding = f"{BEATS}: better on {better}, and worse on nothing."
    elif worse:
        finding = f"Worse on {worse}, with no gain shown."
    else:
        return "No gain shown: these logs cannot tell it from the logging policy."
    return f"{finding} On {unclear} the logs cannot tell." if unclear else finding


def _estimates(report: Findings) -> Section:
    rows = [[Cell("objective"), Cell("policy"), Cell("estimate"), Cell("change from logging")]]
    for name, block in with_tones(report, report.table).groupby("objective", sort=False):
        style = number_style(block.upper - block.lower)
        heading = Cell(name, "(approximate)" if name in report.approximate else "")
        for row in block.itertuples():
            value = interval_cell(row.estimate, row.lower, row.upper, style)
            change = interval_cell(row.diff, row.diff_lower, row.diff_upper, f"+{style}", row.tone)
            rows.append([heading, Cell(str(row.policy)), value, change])
            if row.policy == LOGGING:
                rows[-1][-1] = Cell("")
            heading = Cell("")
    note = "Means per decision, with their intervals. Constant actions have estimates only."
    return Section("What each would achieve", [note], table=rows, draw=partial(draw_front, report))


def _context(report: Findings) -> Section:
    judged = with_tones(report, report.context)
    gaining = judged.policy[judged.tone == "better"].unique()
    helped = [name for name in gaining if not report.diagnostics.matched_by_mixture[name]]
    if helped:
        finding = (
            f"Yes, for {listed(helped)}: better than the same shares of actions dealt out at "
            "random, and no mixture of constant actions is estimated to do as well."
        )
    elif len(gaining):
        finding = (
            f"No gain over constant actions is shown. Context improves {listed(gaining)} on the "
            "same shares of actions dealt out at random, but another mixture of constant actions "
            "is estimated to do as well on every objective."
        )
    else:
        finding = (
            "No gain from context is shown. As far as these logs can tell, a mixture of constant "
            "actions, in a candidate's own shares, would serve as well as the candidate."
        )
    rows = [[Cell("objective"), Cell("policy"), Cell("change from the same shares at random")]]
    for name, block in judged.groupby("objective", sort=False):
        style, heading = f"+{number_style(block.diff_upper - block.diff_lower)}", Cell(name)
        for row in block.itertuples():
            change = interval_cell(row.diff, row.diff_lower, row.diff_upper, style, row.tone)
            rows.append([heading, Cell(str(row.policy)), change])
            heading = Cell("")
    return Section("Did context help?", [finding], table=rows if len(judged) else ())


def _behaviour(report: Findings) -> Section:
    statements = []
    for name, shares in report.shares.iterrows():
        sentence = f"Actions: {_largest(shares, 6, at_least=0.005)}."
        if name != LOGGING:
            drivers = _largest(report.drivers.loc[name], 3, at_least=0.05)
            sentence += f" Driven by {drivers}." if drivers else " No feature stands out."
        statements.append((name, sentence))
    note = "Each policy's shares of the actions, and the features that most shape its decisions."
    return Section("What each does", [note], statements)


def _basis(report: Findings) -> Section:
    notes = [
        "The effective sample size is the number of logged decisions, in effect, behind a "
        "candidate's estimates. A mean weight far from 1 shows that the log covers it poorly."
    ]
    if report.groups is not None:
        notes.append(f"The {report.groups:,} groups, not the rows, count as independent.")
    if unbounded := listed(each.name for each in report.objectives if each.approximate):
        notes.append(
            f"No bounds were given for {unbounded}, so the intervals are approximate: they take "
            "the possible range from the values in the log."
        )
    if report.propensities_estimated:
        notes.append(
            "The propensities were estimated, by cross-fitting, so the intervals are approximate. "
            "They also assume that the context holds everything on which the logger decided."
        )
    if known := listed(each.name for each in report.objectives if each.costs is not None):
        notes.append(f"Known for each action, and uncertain only through the contexts: {known}.")

    headings = "policy", "effective sample size", "mean weight", "largest weight"
    rows, warnings = [[Cell(heading) for heading in headings]], []
    for row in report.diagnostics.itertuples():
        figures = f"{row.ess:,.0f}", f"{row.mean_weight:.2f}", f"{row.largest_weight:,.1f}"
        rows.append([Cell(str(row.Index)), *map(Cell, figures)])
        if row.unsupported >= 0.0005:
            sentence = "of its decisions seem beyond what the logger could do, and earn no credit."
            warnings.append((row.Index, f"{row.unsupported:.1%} {sentence}"))
        if row.ess < FEW_ROWS:
            warnings.append((row.Index, "Too few logged decisions resemble its own to say much."))
    return Section("What this rests on", notes, warnings, rows)


def with_tones(report: Findings, differences: pd.DataFrame) -> pd.DataFrame:
    """The differences, with the `tone` that their bounds support."""
    maximize = ~differences.objective.isin([e.name for e in report.objectives if not e.maximize])
    least = differences.diff_lower.where(maximize, -differences.diff_upper)
    most = differences.diff_upper.where(maximize, -differences.diff_lower)
    tones = [(least > 0, "better"), (most < 0, "worse"), (least == 0, "no-worse")]
    return differences.assign(tone=pd.Series("unclear", differences.index).case_when(tones))


def number_style(widths: pd.Series) -> str:
    """A number format that shows two digits of a typical interval's margin."""
    width = widths.median() / 2
    return f"z,.{max(0, 1 - math.floor(math.log10(width))) if width > 0 else 2}f"


def interval_cell(value: float, lower: float, upper: float, style: str, tone: str = "") -> Cell:
    return Cell(f"{value:{style}}", f"[{lower:{style}}, {upper:{style}}]", tone)


def _largest(shares: pd.Series, count: int, *, at_least: float) -> str:
    """The `count` largest shares, and how much is left for the others."""
    shown = shares[shares >= min(at_least, shares.max() or at_least)].nlargest(count)
    parts = [f"{label} ({share:.0%})" for label, share in shown.items()]
    if parts and (rest := 1 - shown.sum()) >= 0.005:
        parts.append(f"others ({rest:.0%})")
    return listed(parts)


def listed(items: Iterable[object], conjunction: str = "and") -> str:
    """
    >>> listed("abc")
    'a, b and c'
    """
    words = [str(item) for item in items]
    return f" {conjunction} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
