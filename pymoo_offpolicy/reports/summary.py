"""The first section of a report: which policy to run, what it gains, and how sure that is."""

import math
from typing import Any

import numpy as np
import pandas as pd

from pymoo_offpolicy.evaluation.candidates import LOGGING
from pymoo_offpolicy.reports.chart import Card, chart_of
from pymoo_offpolicy.reports.choice import admissible
from pymoo_offpolicy.reports.details import behaviour
from pymoo_offpolicy.reports.numbers import decimals_for, figure, rounded
from pymoo_offpolicy.reports.phrases import (
    change_cell,
    changes,
    listed,
    value_cell,
    with_verdicts,
)
from pymoo_offpolicy.reports.recommendation import Decision
from pymoo_offpolicy.reports.rendering import Section, Statement

VERDICTS = {
    "better": "That gain is beyond chance.",
    "worse": "That loss is beyond chance.",
    "no-worse": "A loss is ruled out, but no gain is shown.",
    "unclear": "The log cannot tell whether that is a gain or a loss.",
}


def recommendation(report: Decision, *further: Statement) -> Section:
    """State the decision. Any `further` statements come before the one on confidence."""
    name, goal = report.recommended_name, report.goal
    if name is None:
        answer, lead, statements = _without_a_policy(report)
    else:
        answer, statements = f'Run "{name}".' if " " in str(name) else f"Run {name}.", []
        shown = "meet the limits"
        if not report.limits:
            shown = "beat the logging policy without a loss or extra cost"
        if report.every_subgroup:
            shown += " in every subgroup" if report.limits else ", and to harm no subgroup"
        lead = (
            f"Among the policies that are shown to {shown}, it ranks first on {goal.name} "
            f"({goal.direction})."
        )
        contrasts = report.contrasts(name)
        for rival, rows in contrasts.items():
            effect = _effect(report, rows, pd.concat(contrasts))
            statements.append(Statement(f"Against {rival}", effect))
        statements.append(behaviour(report, name)._replace(subject="What it does"))
        lead += _logger_is_better(report, name)
    if report.limits:
        statements.insert(0, Statement("Limits", _limits(report, name)))
    statements += [*further, Statement("How sure", _confidence(report, name))]
    chart = chart_of(report, lambda each: _card(report, each))
    lead += " The logging policy is the one that made the logged decisions."
    return Section("Recommendation", [lead], statements, answer=answer, chart=chart)


def _without_a_policy(report: Decision) -> tuple[str, str, list[Statement]]:
    """Give the answer, its reason and the next steps, where no policy can be recommended."""
    answer = "Run none of these yet." if report.broken_by_logger else "Keep the logging policy."
    more = "log more decisions, with a fair chance for every action, and evaluate again."
    if miss := report.nearest_miss:
        lead = f"By its bounds, {miss}."
        step = "Relax that limit"
        if not report.limits:
            step = "Let the policies tell the subgroups apart, by having their columns as contexts"
        return answer, lead, [Statement("What to do", f"{step}, or {more}")]
    lead = "None is shown to beat the logging policy without a possible loss or extra cost."
    if len(report.objectives) == 1:
        lead = f"None is shown to beat the logging policy on {report.goal.name}."
    options = with_verdicts(report, report.options)
    on_goal = options[options.objective == report.goal.name]
    nearest = on_goal.loc[on_goal.least.idxmax()]
    own = options[options.policy == nearest.policy]
    step = f"To narrow the intervals, {more}"
    if nearest.verdict == "better":
        others = listed(own.objective[own.objective != report.goal.name], "or")
        step = f"If you can accept a loss on {others}, say how much with a limit, and learn again."
    today = report.table.set_index(["policy", "objective"]).estimate[LOGGING, report.goal.name]
    best = (
        f"The logging policy has {report.goal.name} {figure(today)} per decision. Against that "
        f"policy, {nearest.policy} changes {changes(own)}."
    )
    if nearest.policy in report.policies:
        ess = rounded(report.diagnostics.ess[nearest.policy])
        best += f" In effect, {ess} of the logged decisions show what it would do."
    return (
        answer,
        lead,
        [Statement("The nearest alternative", best), Statement("What to do", step)],
    )


def _effect(report: Decision, rows: pd.DataFrame, every: pd.DataFrame) -> str:
    """Write a policy's effect on the goal and on each other outcome, and then on known costs.

    An outcome's total is for as many decisions as in the rows against `every` other rival.
    """
    known = [each.name for each in report.objectives if each.known and each != report.goal]
    names = dict.fromkeys([report.goal.name, *rows.objective[~rows.objective.isin(known)]])
    sentences = [_change(*(t[t.objective == name] for t in (rows, every))) for name in names]
    if known:
        sentences.append(f"It changes {changes(rows[rows.objective.isin(known)])}.")
    return " ".join(sentences)


def _change(rows: pd.DataFrame, every: pd.DataFrame) -> str:
    """Write the change in one row, per decision and in total, with its verdict."""
    (row,) = rows.itertuples()
    sentence = f"It changes {changes(rows)} per decision"
    if size := np.abs([every["diff"], (every.most - every.least) / 2]).clip(max=1).max():
        count = 10 ** int(np.clip(2 - math.floor(math.log10(size)), 3, 9))
        per_decision = row.diff, row.diff_lower, row.diff_upper
        total, low, high = (rounded(count * value, signed=True) for value in per_decision)
        sentence += f", which is {total} [{low}, {high}] in {count:,} decisions"
    return f"{sentence}. {VERDICTS[row.verdict]}"


def _logger_is_better(report: Decision, name: Any) -> str:
    """Warn where the logging policy is shown to be better on the goal."""
    options = with_verdicts(report, report.options)
    own = options[(options.policy == name) & (options.objective == report.goal.name)]
    if own.verdict.item() != "worse":
        return ""
    if report.broken_by_logger:
        return f" Leaving the logging policy, which breaks the limits, changes {changes(own)}."
    return " But the logging policy is better still, and its own estimates meet the limits too."


def _limits(report: Decision, name: Any) -> str:
    """Write the limits, and where the recommended policy and the logging policy stand on them."""
    asked = listed(
        f"{each.objective} {'at most' if each.side > 0 else 'at least'} {each.value:,g}"
        for each in report.limits
    )
    limited = report.figures[report.figures.objective.isin([e.objective for e in report.limits])]
    where = " in every subgroup" * report.every_subgroup
    sentences = [f"You asked for {asked} per decision, on average{where}."]
    if name is not None:
        own = limited[limited.policy == name]
        values = (
            f"{row.objective} {value_cell(row, decimals_for(own[k : k + 1]))}"
            for k, row in enumerate(own.itertuples())
        )
        sentences.append(f"This policy has {listed(values)}{' overall' * report.every_subgroup}.")
        if unproven := _better_but_unproven(report, name):
            sentences.append(
                f"By its estimates, {unproven} also meets the limits and is better on "
                f"{report.goal.name}, but the log is too short to show that it keeps to them."
            )
    if report.broken_by_logger:
        today = limited[limited.policy == LOGGING].set_index("objective").estimate
        # A value that only just breaks its limit gets the digits that show it.
        gaps = {e.objective: rounded(today[e.objective] - e.value) for e in report.broken_by_logger}
        values = (
            f"{each} {figure(today[each], len(gap.partition('.')[2]) - 1)}"
            for each, gap in gaps.items()
        )
        sentences.append(f"The logging policy has {listed(values)}, so it is not an option.")
    return " ".join(sentences)


def _better_but_unproven(report: Decision, name: Any) -> Any:
    """Name the option that would be chosen if limits went by estimates, if it looks much better."""
    options, parts = (
        table.assign(lower=table.estimate, upper=table.estimate)
        for table in (report.options, report.subgroup_options)
    )
    subgroups = parts if report.every_subgroup else None
    names = admissible(options, report.objectives, report.limits, subgroups=subgroups)
    best = report.best(names, report.goal.name, maximize=report.goal.maximize)
    on_goal = with_verdicts(report, report.options).set_index(["objective", "policy"])
    own, other = (on_goal.loc[report.goal.name, each] for each in (name, best))
    return best if other.gain > own.most else None


def _confidence(report: Decision, name: Any) -> str:
    hold = "All intervals hold together" if report.joint else "Each interval holds by itself"
    sentence = (
        f"Brackets give intervals. {hold} with {100 * report.confidence:g}% confidence, on "
        f"{report.rows:,} logged decisions that the policies did not learn from."
    )
    constant = name in report.constant_table.policy.array and not report.slots
    if constant and report.constant_rows > report.rows:
        sentence += f" Always taking one action is judged on all {report.constant_rows:,}."
    if report.weighted:
        sentence += " Rows count by their sampling weights, so all means are the population's."
    if report.slots:
        sentence += (
            " A decision is one shown slot. Its outcome is assumed not to depend on what the other "
            "slots show (the item-position model)."
        )
    if report.approximate:
        sentence += f" The intervals on {listed(report.approximate)} are approximate."
    if report.steady is False:
        sentence += " Some gains have changed over time, as described below."
    return sentence


def _card(report: Decision, name: Any) -> Card:
    """Give what the chart shows of a policy when its point is selected."""
    figures = report.figures
    own = figures[figures.policy == name]
    rival, rows = next(iter(report.contrasts(name).items()), ("", own[:0]))
    differences = {row.objective: row for row in rows.itertuples()}
    table = []
    for row in own.itertuples():
        decimals = decimals_for(figures[figures.objective == row.objective])
        change = [change_cell(differences[row.objective], decimals)] if differences else []
        table.append((row.objective, [value_cell(row, decimals), *change]))
    return Card(behaviour(report, name), rival, table)
