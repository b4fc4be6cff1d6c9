"""Finding the columns that tell a decision's time: dates, and numbers that are sorted."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from pymoo_offpolicy.logs.audit.balance import Covariate
from pymoo_offpolicy.tables.dates import moments

# Dates that are stored as numbers: 20250131, and seconds or milliseconds from 2001 to 2039.
DATE_RANGES = (19_000_101, 21_001_231), (1e9, 2.2e9), (1e12, 2.2e12)


def times(
    columns: Iterable[pd.Series], actions: np.ndarray, outcomes: np.ndarray
) -> Iterator[Covariate]:
    """Give each such column, of a table with n `actions` and n×m `outcomes`."""
    by_action = np.count_nonzero(np.diff(actions)) < len(np.unique(actions))
    by_chance = bool(by_action) or any(map(_is_sorted, outcomes.T))
    for cells in columns:
        values = moments(cells)
        if values is None and cells.dtype.kind in "iuf":
            numbers = cells.to_numpy(float, na_value=np.nan)
            values = numbers if _counts_time(numbers[np.isfinite(numbers)], by_chance) else None
        if values is not None and (known := np.isfinite(values)).any():
            # A date such as a purchase's is there for some actions more than others. Times drawn
            # from the known ones keep that from looking like a change.
            drawn = np.random.default_rng(0).choice(values[known], len(values))
            yield Covariate(cells.name, np.where(known, values, drawn))


def _counts_time(numbers: np.ndarray, by_chance: bool) -> bool:
    """In a table that is sorted by action or outcome, other columns are so only `by_chance`."""
    if len(numbers) < 2 or set(np.diff(numbers)[:1000]) in ({1}, {-1}):
        return False  # a row number
    if any(low <= numbers.min() and numbers.max() <= high for low, high in DATE_RANGES):
        return not (by_chance and _is_sorted(numbers))
    outcome = np.mean(numbers == 0) > 0.5 or np.isin(numbers, (0, 1)).all()
    return not by_chance and not outcome and _is_sorted(numbers)


def _is_sorted(numbers: np.ndarray) -> bool:
    steps = np.diff(numbers)
    return bool((steps >= 0).all() != (steps <= 0).all())
