"""Intervals, shares and lists as text, and the verdict that an interval supports."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from pymoo_offpolicy.evaluation.candidates import LOGGING
from pymoo_offpolicy.evaluation.result import EvaluationResult
from pymoo_offpolicy.reports.numbers import decimals_for, figure, percent
from pymoo_offpolicy.reports.rendering import Cell

NO_LOSS = ["better", "no-worse"]
"""The verdicts that rule out a loss."""

MOST_NAMED = 6
"""A longer list of names ends in "others"."""


def with_verdicts(report: EvaluationResult, differences: pd.DataFrame) -> pd.DataFrame:
    """Add to some differences the `verdict` that their bounds support.

    It is "better", "worse", "no-worse" or "unclear". The new columns `gain`, `least` and `most` are
    the difference and its bounds, with their signs turned so that larger is better.
    """
    maximize = ~differences.objective.isin([e.name for e in report.objectives if not e.maximize])
    gain = differences["diff"].where(maximize, -differences["diff"])
    least = differences.diff_lower.where(maximize, -differences.diff_upper)
    most = differences.diff_upper.where(maximize, -differences.diff_lower)
    shown = [least > 0, most < 0, least == 0]
    verdict = np.select(shown, ["better", "worse", "no-worse"], "unclear")
    return differences.assign(verdict=verdict, gain=gain, least=least, most=most)


def value_cell(row: Any, decimals: int) -> Cell:
    """Write the estimate and the interval in one row of a report's table."""
    return _cell(row.estimate, row.lower, row.upper, decimals, signed=False)


def change_cell(row: Any, decimals: int) -> Cell:
    """Write the difference and its interval in one row of `with_verdicts`, from `itertuples`."""
    cell = _cell(row.diff, row.diff_lower, row.diff_upper, decimals, signed=True)
    return cell._replace(verdict=row.verdict)


def changes(rows: pd.DataFrame) -> str:
    """Write rows of `with_verdicts` to follow the word "changes": "visit by +0.03 [+0.02, …]"."""
    cells = (
        change_cell(row, decimals_for(rows[k : k + 1])) for k, row in enumerate(rows.itertuples())
    )
    return listed(f"{name} by {cell}" for name, cell in zip(rows.objective, cells, strict=True))


def _cell(value: float, lower: float, upper: float, decimals: int, *, signed: bool) -> Cell:
    # A softmax leaves a trace of every action, which is far below the width of any interval.
    trace = 1e-6 * np.nan_to_num(upper - lower, posinf=0)
    value, lower, upper = (each * (abs(each) >= trace) for each in (value, lower, upper))
    middle, low, high = (figure(each, decimals, signed=signed) for each in (value, lower, upper))
    return Cell(middle, "exactly" if lower == upper else f"[{low}, {high}]")


def action_shares(shares: pd.Series, most: int = MOST_NAMED) -> str:
    """Write the largest shares of the actions, and how much is left for the others."""
    shown = shares[shares >= min(0.005, shares.max())].nlargest(most)
    parts = [f"{label} ({percent(share)})" for label, share in shown.items()]
    if (rest := 1 - shown.sum()) >= 0.005:
        parts.append(f"others ({percent(rest)})")
    return listed(parts)


def policy_name(name: object) -> str:
    """Write the name of a policy as it reads within a sentence."""
    return "the logging policy" if name == LOGGING else str(name)


def some(items: Iterable[object]) -> str:
    """As `listed`, but a long list is cut short."""
    words = list(items)
    return listed(words if len(words) <= MOST_NAMED else [*words[: MOST_NAMED - 1], "others"])


def listed(items: Iterable[object], conjunction: str = "and") -> str:
    """Join some items as a sentence does.

    >>> listed("abc")
    'a, b and c'
    """
    words = [str(item) for item in items]
    return f" {conjunction} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
