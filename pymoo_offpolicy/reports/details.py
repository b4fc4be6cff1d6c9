"""The sections behind a report's answers: full tables, what each policy does, and diagnostics."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pymoo_offpolicy.evaluation.candidates import LOGGING
from pymoo_offpolicy.evaluation.result import EvaluationResult
from pymoo_offpolicy.reports.numbers import decimals_for, figure, percent, rounded
from pymoo_offpolicy.reports.phrases import (
    action_shares,
    change_cell,
    listed,
    some,
    value_cell,
    with_verdicts,
)
from pymoo_offpolicy.reports.plots import draw_front, leading_constants
from pymoo_offpolicy.reports.recommendation import Decision
from pymoo_offpolicy.reports.rendering import Cell, Section, Statement

FEW_ROWS = 100
"""The effective sample size under which a policy is said to be poorly covered by the log."""

LEAST_KAPPA = 0.5
"""A sketch is shown only if it closes this share of the gap from chance to full agreement."""

NEGLIGIBLE = 0.005
"""A smaller share of a policy's decisions goes unmentioned."""

MOST_FAVOURED, LEAST_SHIFT = 3, 0.1
"""A ranking is described by so many features, of those that it shifts by this many deviations."""


def estimates(report: Decision) -> Section:
    """Tabulate every estimate and its difference from the baseline."""
    constants = leading_constants(report)
    table = pd.concat([report.table, constants], ignore_index=True)
    rows = [[*map(Cell, ["objective", "policy", "estimate", f"change from {report.baseline}"])]]
    for name, block in with_verdicts(report, table).groupby("objective", sort=False):
        decimals = decimals_for(block)
        heading = Cell(name, "(approximate)" if name in report.approximate else "")
        for row in block.itertuples():
            change = Cell("") if row.policy == report.baseline else change_cell(row, decimals)
            rows.append([heading, Cell(str(row.policy)), value_cell(row, decimals), change])
            heading = Cell("")
    directions = listed(f"{each.name} ({each.direction})" for each in report.objectives)
    note = f"Means per decision of {directions}, from {report.rows:,} logged decisions."
    if len(constants) and report.constant_rows > report.rows and not report.slots:
        note += f" Constant actions need no training, and draw on all {report.constant_rows:,}."
    if len(constants) < len(report.constant_table):
        note += f" Of {len(report.constants)} constant actions, only the leading ones are listed."
    if report.fitted_rows != report.training_rows:
        note += (
            f" The policies were fitted on a sample of {report.fitted_rows:,} of the "
            f"{report.training_rows:,} training rows."
        )
    # The main chart shows only two of the objectives.
    draw = partial(draw_front, report) if len(report.objectives) > 2 else None
    return Section("What each would achieve", [note], table=rows, draw=draw, folded=True)


def gains_from_context(report: EvaluationResult) -> Section:
    """Tabulate both measures of what context adds, for the candidates that use it."""
    personalised = report.diagnostics.index[report.diagnostics.personalised >= NEGLIGIBLE]
    rivals = report.marginal, f"the best {report.rival}"
    rows = [[*map(Cell, ["objective", "policy", *(f"change from {each}" for each in rivals)])]]
    for name in (each.name for each in report.objectives if not each.known):
        own, best = (
            with_verdicts(
                report, table[(table.objective == name) & table.policy.isin(personalised)]
            )
            for table in (report.context, report.blind)
        )
        # That rival is the best on one outcome alone, so trailing it may be a deliberate trade-off.
        best = best.assign(verdict=best.verdict.replace("worse", "unclear"))
        decimals, heading = decimals_for(best), Cell(name)
        for pair in zip(own.itertuples(), best.itertuples(), strict=True):
            cells = (change_cell(row, decimals) for row in pair)
            rows.append([heading, Cell(str(pair[0].policy)), *cells])
            heading = Cell("")
    return Section("What context adds", table=rows if rows[1:] else (), folded=True)


def behaviour(report: Decision, name: Any) -> Statement:
    """Describe a policy by its shares of the actions, and by its rule or a faithful sketch."""
    if report.slots:
        return Statement(str(name), " ".join(_ranking_behaviour(report, name)))
    if name not in report.shares.index:
        return Statement(str(name), f"It always takes {report.constant_action(name)}.")
    shares, rule = report.shares.loc[name], report.explanations.get(name)
    sentence = f"It takes {action_shares(shares)}."
    if rule is None:
        return Statement(str(name), sentence)
    if not rule.exact and report.diagnostics.personalised[name] < NEGLIGIBLE:
        return Statement(str(name), f"{sentence} It ignores the context.")
    # Always taking the policy's most frequent action would agree with it this often.
    if not rule.exact and rule.agreement - shares.max() < LEAST_KAPPA * (1 - shares.max()):
        random = "It draws partly at random, and no" if rule.random else "No"
        sentence += f" {random} short rule describes it well."
        if drivers := sorted(filter(rule.drivers.get, rule.drivers), key=rule.drivers.__getitem__):
            sentence += f" Its decisions depend in part on {some(reversed(drivers))}."
        return Statement(str(name), sentence)
    return Statement(str(name), f"{sentence} {rule.caption}", rule)


def _ranking_behaviour(report: Decision, name: Any) -> Iterator[str]:
    """Say how far a ranking follows the user, and which features and items it favours."""
    if name in report.policies and (share := report.diagnostics.personalised[name]) >= NEGLIGIBLE:
        yield (
            f"It ranks each request's candidates, and {percent(share)} of its picks depend on "
            "the user."
        )
    elif name != LOGGING:
        yield "It ranks each request's candidates, and ignores the user."
        if name not in report.options.policy.array:
            yield "It serves only for comparison."
    own = report.favoured[report.favoured.policy == name]
    sizes = own["shift"].where(own.indicator, own["shift"].abs()).astype(float)
    own = own.loc[sizes[sizes >= LEAST_SHIFT].sort_values(ascending=False).index]
    parts = []
    for row in own.drop_duplicates("column")[:MOST_FAVOURED].itertuples():
        more, means = "more of", [percent(row.mean), percent(row.logging)]
        if not row.indicator:
            decimals = len(rounded(row.mean - row.logging).partition(".")[2])
            more = "a higher" if row.shift > 0 else "a lower"
            means = [f"{each:z,.{decimals}f}" for each in (row.mean, row.logging)]
        parts.append(f"{more} {row.feature} ({' against '.join(means)})")
    if parts:
        yield f"Compared with the logging policy's, its picks have {listed(parts)}."
    if name in report.shares.index:
        yield f"It shows the items {action_shares(report.shares.loc[name], MOST_FAVOURED)}."


def behaviours(report: Decision) -> Section:
    """Describe every candidate and the logging policy."""
    statements = [behaviour(report, name) for name in report.shares.index]
    rules = [each.rule for each in statements if each.rule]
    notes = ["Each policy's shares of the actions, and whom it gives them to."]
    notes = ["What each policy shows, over all slots."] if report.slots else notes
    if not all(rule.exact for rule in rules):
        notes.append(
            "A sketch is the short rule that comes nearest to a policy. The intervals hold for the "
            "policy and not for its sketch. To get rules that are evaluated, learn trees."
        )
    notes += dict.fromkeys(note for rule in rules for note in rule.tree.notes(rule.action_names))
    return Section("What each does", [" ".join(notes)], statements, folded=True)


def diagnostics(report: EvaluationResult) -> Section:
    """State the assumptions, and tabulate how well the log covers each candidate."""
    notes = [
        "The effective sample size is the number of logged decisions, in effect, behind a "
        "candidate's estimates. A mean weight far from 1 shows that the log covers it poorly."
    ]
    if report.slots:
        notes.append(
            f"The {report.groups:,} requests, or their groups, count as independent. The log does "
            "not give the chances of the candidates that were not shown. The intervals assume that "
            "none had a smaller share of an even chance than the least likely one that was shown, "
            "unless a policy's weights contradict that. An empty slot counts as an outcome of 0."
        )
    elif report.groups is not None:
        notes.append(f"The {report.groups:,} groups, not the rows, count as independent.")
    if unbounded := listed(each.name for each in report.objectives if each.approximate):
        notes.append(
            f"No bounds were given for {unbounded}, so the intervals are approximate: they take "
            "the possible range from the values in the log."
        )
    if unbounded := listed(e.name for e in report.objectives if np.isinf(e.ends).any()):
        notes.append(
            f"The values of {unbounded} are too few or too heavy-tailed to say how far they can "
            "go, so some bounds are left open (inf). Give bounds, or cap the values, to close them."
        )
    if report.weights_unlimited:
        notes.append(
            "The log leaves room for decisions that the logger hardly ever took, and the intervals "
            "allow for any outcome there. "
            + ("More exploration" if report.slots else "Logging every action's probability")
            + " narrows that room."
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
        figures = figure(row.ess), figure(row.mean_weight, 2), figure(row.largest_weight, 1)
        rows.append([Cell(name := str(row.Index)), *map(Cell, figures)])
        if row.unsupported >= NEGLIGIBLE / 10:
            sentence = "of its decisions seem beyond what the logger could do, and earn no credit."
            warnings.append(Statement(name, f"{percent(row.unsupported)} {sentence}"))
        if row.ess < FEW_ROWS:
            sentence = "Too few logged decisions resemble its own to say much."
            warnings.append(Statement(name, sentence))
    return Section("What this rests on", notes, warnings, rows, folded=True)
