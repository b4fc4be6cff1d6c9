"""The warning that leads a report on a log with outliers among its rewards."""

from collections.abc import Sequence
from itertools import groupby

from pymoo_offpolicy.logs.outliers import Outlier
from pymoo_offpolicy.reports.phrases import listed
from pymoo_offpolicy.reports.rendering import Section, Statement

MOST_ROWS = 20


def warning(found: Sequence[Outlier]) -> Section:
    """Give the section that names the outliers. It is empty if none were `found`."""
    statements = []
    for name, group in groupby(found, lambda each: each.objective):
        rows = [f"{each.value:.12g} in {each.place}" for each in group]
        if len(rows) > MOST_ROWS:
            rows[MOST_ROWS:] = [f"{len(rows) - MOST_ROWS:,} more, which report.absurd lists"]
        statements.append(Statement(name, f"{listed(rows)}."))
    note = (
        "These outcomes lie so far from all others that they look like codes or errors. Policies "
        "are learned and ranked without them, but the estimates below count them as they stand. "
        "Correct or remove their rows; or, if they are real, give bounds that include them."
    )
    return Section("Outliers in the log", [note] if found else [], statements)
