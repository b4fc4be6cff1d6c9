"""A report's sections: its answers, then the figures behind them."""

from functools import partial

import numpy as np
import pandas as pd

from pymoo_offpolicy.evaluation.candidates import LOGGING
from pymoo_offpolicy.evaluation.result import EvaluationResult
from pymoo_offpolicy.reports import answers, periods
from pymoo_offpolicy.reports.phrases import (
    change_cell,
    listed,
    number_style,
    value_cell,
    with_tones,
)
from pymoo_offpolicy.reports.plots import draw_front, leading_constants
from pymoo_offpolicy.reports.rendering import Cell, Section

FEW_ROWS = 100
"""The effective sample size under which a policy is said to be poorly covered by the log."""


def sections(report: EvaluationResult) -> list[Section]:
    questions = answers.better_than_today, answers.worth_personalising, answers.against_the_baseline
    figures = _estimates, _context, _behaviour, periods.rows_by_logger, _basis
    return [part(report) for part in (*questions, periods.steadiness, *figures)]


def _estimates(report: EvaluationResult) -> Section:
    constants = leading_constants(report)
    table = pd.concat([report.table, constants], ignore_index=True)
    rows = [[*map(Cell, ["objective", "policy", "estimate", f"change from {report.baseline}"])]]
    for name, block in with_tones(report, table).groupby("objective", sort=False):
        style = number_style(block)
        heading = Cell(name, "(approximate)" if name in report.approximate else "")
        for row in block.itertuples():
            unpaired = row.Index >= len(report.table) and report.baseline != LOGGING
            change = (
                Cell("") if unpaired or row.policy == report.baseline else change_cell(row, style)
            )
            rows.append([heading, Cell(str(row.policy)), value_cell(row, style), change])
            heading = Cell("")
    directions = listed(f"{each.name} ({each.direction})" for each in report.objectives)
    together = "All intervals hold together" if report.joint else "Each interval holds by itself"
    note = (
        f"Means per decision of {directions}, from {report.rows:,} logged decisions. "
        f"{together} with {100 * report.confidence:g}% confidence."
    )
    if len(constants) and report.constant_rows > report.rows:
        note += f" Constant actions need no training, and draw on all {report.constant_rows:,}."
    if len(constants) < len(report.constant_table):
        note += (
            f" Of the {len(report.constants)} constant actions, only the leading ones are listed."
        )
    if report.fitted_rows != report.training_rows:
        note += (
            f" The policies were fitted on a sample of {report.fitted_rows:,} of the "
            f"{report.training_rows:,} training rows."
        )
    return Section("What each would achieve", [note], table=rows, draw=partial(draw_front, report))


def _context(report: EvaluationResult) -> Section:
    rows = [[Cell("objective"), Cell("policy"), Cell("change from the best blind policy")]]
    for name, block in with_tones(report, report.blind).groupby("objective", sort=False):
        style, heading = number_style(block), Cell(name)
        for row in block.itertuples():
            rows.append([heading, Cell(str(row.policy)), change_cell(row, style)])
            heading = Cell("")
    return Section("What context adds", table=() if report.pooled.empty else rows)


def _behaviour(report: EvaluationResult) -> Section:
    statements, rules = [], report.explanations
    for name, shares in report.shares.iterrows():
        caption = f" {rules[name].caption}" if name in rules else ""
        statements.append((name, f"Actions: {_largest(shares, 6, at_least=0.005)}.{caption}"))
    notes = ["Each policy's shares of the actions, and whom it gives them to."]
    if not all(rule.exact for rule in rules.values()):
        notes.append(
            "A sketch is the short rule that comes nearest to a policy. The intervals hold for the "
            "policy and not for its sketch. To get rules that are evaluated, learn trees."
        )
    notes += dict.fromkeys(n for rule in rules.values() for n in rule.tree.notes(rule.action_names))
    return Section("What each does", [" ".join(notes)], statements, rules=rules)


def _basis(report: EvaluationResult) -> Section:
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
    if unbounded := listed(e.name for e in report.objectives if np.isinf(e.ends).any()):
        notes.append(
            f"The log has too few or too wild values of {unbounded} to say how far they can go, so "
            "some bounds are left open (inf). Give bounds, or cap the values, to close them."
        )
    if report.weights_unlimited:
        notes.append(
            "The log leaves room for decisions that the logger hardly ever took, and the intervals "
            "allow for any outcome there. Logging every action's probability narrows that room."
        )
    if report.propensities_estimated:
        notes.append(
            "The propensities were estimated, by cross-fitting, so the intervals are approximate. "
            "They also assume that the context holds everything on which the logger decided."
        )
    if known := listed(each.name for each in report.objectives if each.known):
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


def _largest(shares: pd.Series, count: int, *, at_least: float) -> str:
    """The `count` largest shares, and how much is left for the others."""
    shown = shares[shares >= min(at_least, shares.max() or at_least)].nlargest(count)
    parts = [f"{label} ({share:.0%})" for label, share in shown.items()]
    if parts and (rest := 1 - shown.sum()) >= 0.005:
        parts.append(f"others ({rest:.0%})")
    return listed(parts)
