"""What a report says of time and of several loggers."""

from collections.abc import Iterable

import pandas as pd

from pymoo_offpolicy.evaluation.candidates import LOGGING
from pymoo_offpolicy.evaluation.result import EvaluationResult
from pymoo_offpolicy.reports.phrases import listed
from pymoo_offpolicy.reports.rendering import Section

MOST_NAMED = 6


def steadiness(report: EvaluationResult) -> Section:
    """Whether the latest rows are like the rest. It is empty for one logger without times."""
    title = "Is the gain steady over time?"
    if report.latest is None:
        return Section(title)
    gains_first = report.unsteady.sort_values("kind", key=lambda k: k == "value", kind="stable")
    clearest = gains_first.groupby("objective", sort=False).head(1)
    findings = [_difference(report, row) for _, row in clearest.iterrows()]
    if report.steady:
        findings.insert(
            0, f"In {report.latest}, no gain differs from the overall one beyond chance."
        )
    if len(clearest):
        findings.append(
            f"So the estimates of {listed(clearest.objective)} that this concerns rest on the "
            "latest rows, and a change's interval holds both for those and for all."
        )
    if report.moved:
        findings.append(f"The contexts have moved, in {_some(report.moved)}.")
    else:
        findings.append("The contexts are not seen to have moved.")
    return Section(title, [" ".join(findings)], answer="It seems so." if report.steady else "No.")


def rows_by_logger(report: EvaluationResult) -> Section:
    """Which rows judged which policy. It is empty for one logger."""
    title, used = "Which rows were used", report.rows_used
    if len(used.columns) < 2:
        return Section(title)
    current, candidates = used.columns[-1], used.drop(LOGGING)
    note = (
        f"The log has {len(used.columns)} loggers, whose rows count by how much they can say about "
        f"each policy. The logging policy is the current one, {current}. A value assumes that "
        "outcomes were at one level under all loggers; a difference does not."
    )
    statements = []
    for _, alike in candidates.groupby(list(candidates.to_numpy().T), sort=False):
        rows = alike.iloc[0]
        parts = [f"{count:,} of {logger}" for logger, count in rows[rows > 0].items()]
        sentence = f"Judged on {rows.sum():,} rows: {_some(parts)}."
        if unused := _some(rows.index[rows == 0]):
            sentence += f" The rows of {unused} served for learning, and are left out."
        every = len(alike) == len(candidates) > 1
        statements.append(("every candidate" if every else listed(alike.index), sentence))
    return Section(title, [note], statements)


def _difference(report: EvaluationResult, row: pd.Series) -> str:
    rivals = {"change": "the logging policy", "diff": report.baseline, "context": "its own shares"}
    name = "the logging policy" if row.policy == LOGGING else row.policy
    if row.kind == "value":
        claim = f"Under {name}, {row.objective} is {row.overall:.3g} overall, but {row.latest:.3g}"
    else:
        claim = (
            f"Against {rivals[row.kind]}, {name} changes {row.objective} by {row.overall:+.2g} "
            f"overall, but by {row.latest:+.2g}"
        )
    return f"{claim} in {row.rows}."


def _some(items: Iterable[object]) -> str:
    words = list(items)
    return listed(words if len(words) <= MOST_NAMED else [*words[: MOST_NAMED - 1], "others"])
