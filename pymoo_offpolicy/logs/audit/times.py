"""Finding the columns that hold a decision's time: dates, and those that the table is sorted by."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from pymoo_offpolicy.logs.audit import headings
from pymoo_offpolicy.logs.audit.balance import Covariate
from pymoo_offpolicy.logs.audit.decisions import Decisions
from pymoo_offpolicy.tables.dates import moments

# Dates that are stored as numbers: 20250131, and seconds or milliseconds from 2001 to 2039.
DATE_RANGES = (19_000_101, 21_001_231), (1e9, 2.2e9), (1e12, 2.2e12)
ZEROS = 0.7
"""A column with more than this share of zeros is taken for a rare outcome."""
RUNS = 0.1
"""A table is sorted by action if that changes in under this fraction of the expected rows."""


def times(
    columns: Iterable[pd.Series], decisions: Decisions, outcomes: np.ndarray
) -> Iterator[Covariate]:
    """Yield the `columns` that hold times, in a table that has these n×m `outcomes`."""
    actions, rows = decisions.actions, decisions.rows
    changes = len(actions) - np.square(np.bincount(actions)).sum() / len(actions)
    by_action = np.count_nonzero(np.diff(actions)) < max(RUNS * changes, actions.max() + 1)
    sorted_otherwise = bool(by_action) or any(map(_is_sorted, outcomes.T))
    for cells in columns:
        if headings.says(cells.name, headings.LATER):
            continue
        if (values := moments(sample := cells.iloc[rows])) is None:
            known = np.isfinite(values := _numbers(sample))
            if not _is_time(cells, values[known], actions[rows[known]], sorted_otherwise):
                continue
        if (known := np.isfinite(values)).any():
            # A date such as that of a purchase is missing more often under some actions. Missing
            # times are drawn from the known ones, so that this does not look like a drift.
            drawn = np.random.default_rng(0).choice(values[known], len(values))
            yield Covariate(cells.name, np.where(known, values, drawn))


def _numbers(cells: pd.Series) -> np.ndarray:
    """Give n numbers, with NaN where missing. Labels are numbered in order of appearance."""
    if cells.dtype.kind == "m":
        cells = cells.dt.total_seconds()
    if cells.dtype.kind in "biuf":
        return cells.to_numpy(float, na_value=np.nan)
    codes = pd.factorize(cells)[0]
    return np.where(codes < 0, np.nan, codes)


def _is_time(
    cells: pd.Series, numbers: np.ndarray, actions: np.ndarray, sorted_otherwise: bool
) -> bool:
    """Tell whether a column that is not a date holds times, from its `numbers` in some rows.

    It does if it looks like timestamps, or if the table is sorted by it. If the table is
    `sorted_otherwise`, that is by action or outcome, the order counts only under a time's heading.
    """
    if len(numbers) < 2:
        return False
    stamps = any(low <= numbers.min() and numbers.max() <= high for low, high in DATE_RANGES)
    if not _is_sorted(numbers):
        return stamps
    of_action = np.zeros(actions.max() + 1)
    of_action[actions] = numbers
    if (of_action[actions] == numbers).all():
        return False  # The column is a function of the action.
    if headings.says(cells.name, headings.TIME):
        return True
    steps = abs(np.diff(_numbers(cells.iloc[:1000])))
    row_number = steps.min() == 1 and np.mean(steps == 1) > 0.5
    outcome = headings.says(cells.name, headings.OUTCOME) or np.mean(numbers == 0) > ZEROS
    return not (sorted_otherwise or row_number) and (stamps or not outcome)


def _is_sorted(numbers: np.ndarray) -> bool:
    later, earlier = numbers[1:], numbers[:-1]
    return bool((later >= earlier).all() != (later <= earlier).all())
