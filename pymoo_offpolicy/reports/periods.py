"""What a report says of time and of several loggers."""

import pandas as pd

from pymoo_offpolicy.evaluation.candidates import LOGGING
from pymoo_offpolicy.evaluation.result import EvaluationResult
from pymoo_offpolicy.reports.phrases import listed, policy_name, some
from pymoo_offpolicy.reports.rendering import Section, Statement


def steadiness(report: EvaluationResult) -> Section:
    """Say whether the latest rows are like the rest. It is empty for one logger without times."""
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
        findings.append(f"The contexts have moved, in {some(report.moved)}.")
        if len(report.rows_used.columns) > 1:
            findings.append(
                "So an earlier logger's rows count less for a policy that acts differently in "
                "them, and its interval is wide if it needs an action that only they had."
            )
    else:
        findings.append("The contexts are not seen to have moved.")
    return Section(title, [" ".join(findings)], answer="It seems so." if report.steady else "No.")


def rows_by_logger(report: EvaluationResult) -> Section:
    """Say on which rows each policy was evaluated. The section is empty for one logger."""
    title, used = "Which rows were used", report.rows_used
    if len(used.columns) < 2:
        return Section(title)
    current, candidates = used.columns[-1], used.drop(LOGGING)
    note = (
        f"The log has {len(used.columns)} loggers, whose rows count by how much they can say about "
        f"each policy. The logging policy is the current one, {current}. An estimate is what the "
        "policy would achieve now: the current logger's mean plus the policy's difference from it."
    )
    statements = []
    for _, alike in candidates.groupby(list(candidates.to_numpy().T), sort=False):
        rows = alike.iloc[0]
        parts = [f"{count:,} of {logger}" for logger, count in rows[rows > 0].items()]
        sentence = f"Evaluated on {rows.sum():,} rows: {some(parts)}."
        if unused := some(rows.index[rows == 0]):
            sentence += f" The rows of {unused} served for learning, and are left out."
        every = len(alike) == len(candidates) > 1
        statements.append(Statement("every candidate" if every else listed(alike.index), sentence))
    return Section(title, [note], statements, folded=True)


def _difference(report: EvaluationResult, row: pd.Series) -> str:
    own = report.marginal if report.slots else "its own shares"
    rivals = {"change": "the logging policy", "diff": report.baseline, "context": own}
    name = policy_name(row.policy)
    if row.kind == "value":
        claim = f"Under {name}, {row.objective} is {row.overall:.3g} overall, but {row.latest:.3g}"
    else:
        claim = (
            f"Against {rivals[row.kind]}, {name} changes {row.objective} by {row.overall:+.2g} "
            f"overall, but by {row.latest:+.2g}"
        )
    return f"{claim} in {row.rows}."
