"""Intervals and lists as text, and what an interval supports."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from pymoo_offpolicy.evaluation.result import EvaluationResult
from pymoo_offpolicy.reports.rendering import Cell


def with_tones(report: EvaluationResult, differences: pd.DataFrame) -> pd.DataFrame:
    """The differences, with the `tone` that their bounds support.

    `gain`, `least` and `most` are the difference and its bounds, turned so that larger is better.
    """
    maximize = ~differences.objective.isin([e.name for e in report.objectives if not e.maximize])
    gain = differences["diff"].where(maximize, -differences["diff"])
    least = differences.diff_lower.where(maximize, -differences.diff_upper)
    most = differences.diff_upper.where(maximize, -differences.diff_lower)
    tone = np.select([least > 0, most < 0, least == 0], ["better", "worse", "no-worse"], "unclear")
    return differences.assign(tone=tone, gain=gain, least=least, most=most)


def number_style(rows: pd.DataFrame) -> str:
    """A number format that shows two digits of a typical margin of the `rows`' differences."""
    margins = rows[["diff_lower", "diff_upper"]].sub(rows["diff"], axis=0).abs().to_numpy()
    if "estimate" in rows:
        margins = np.append(margins, rows[["lower", "upper"]].sub(rows.estimate, axis=0).abs())
    margins = margins[np.isfinite(margins) & (margins > 1e-6 * rows["diff"].abs().max())]
    return f"z,.{max(0, 1 - math.floor(math.log10(np.median(margins)))) if len(margins) else 2}f"


def value_cell(row: Any, style: str) -> Cell:
    return _cell(row.estimate, row.lower, row.upper, style)


def change_cell(row: Any, style: str) -> Cell:
    """From a row of `with_tones`, as `itertuples` gives it."""
    return _cell(row.diff, row.diff_lower, row.diff_upper, f"+{style}", row.tone)


def _cell(value: float, lower: float, upper: float, style: str, tone: str = "") -> Cell:
    bounds = "exactly" if lower == upper else f"[{lower:{style}}, {upper:{style}}]"
    return Cell("0" if lower == upper == 0 else f"{value:{style}}", bounds, tone)


def listed(items: Iterable[object], conjunction: str = "and") -> str:
    """
    >>> listed("abc")
    'a, b and c'
    """
    words = [str(item) for item in items]
    return f" {conjunction} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
