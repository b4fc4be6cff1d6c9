"""Type inference for a context column: numbers, categories, or neither, such as ids and dates."""

from typing import Any

import numpy as np
import pandas as pd

from pymoo_offpolicy.tables.cells import NO_NUMBER, NUMBER, as_text, distinct, refuse
from pymoo_offpolicy.tables.dates import are_times

MAX_CATEGORIES = 100_000
# Each pair is a number of labels and a number of rows. A column counts as ids if it has more labels
# than the first, and they have fewer rows on average than the second.
ID_LIKE = (20, 2), (1000, 4)
# A number as it is written for people: "$1,200", "12 %", "(3,5)", "70 kg".
_FORMATTED_NUMBER = r"(?:[a-z]{3} )?[^a-z0-9]*[0-9][0-9.,'’ \xa0]*(?: [a-z]{1,3}|[^a-z0-9]*)"


def categories_of(
    cells: pd.Series, *, categorical: bool, counts: np.ndarray | None = None
) -> list[Any] | None:
    """List the categories of a column, or give None for one of numbers."""
    where = f"context, column {cells.name!r}"
    if not categorical and are_times(cells):
        raise ValueError(
            f"{where}: dates and durations are not features; "
            "derive a number or a category from them, such as the weekday"
        )
    if not categorical and _is_numeric(cells):
        return None
    n, count = len(cells) if counts is None else int(counts.sum()), cells.nunique()
    limit = min(MAX_CATEGORIES, *(max(few, n // rows) for few, rows in ID_LIKE))
    # Merging the spellings of a label is slow, so it is skipped for a column far beyond the limit.
    if count > 10 * limit or (count := len(labels := distinct(cells, counts))) > limit:
        raise ValueError(
            f"{where}: {count} categories in {n} rows look like ids or free text (the limit here "
            f"is {limit}); leave the column out, or merge its rare values"
        )
    return labels


def _is_numeric(cells: pd.Series) -> bool:
    """Tell numbers from labels. A column that is mostly numbers must be all numbers."""
    if cells.dtype.kind in "iuf":
        return True
    if cells.dtype.kind == "b" or isinstance(cells.dtype, pd.CategoricalDtype):
        return False
    index, values = pd.factorize(cells, use_na_sentinel=False)
    text, counts = as_text(pd.Series(values)), np.bincount(index)
    if (text == "").all():
        return True
    decimals = text[text.str.fullmatch(r"[0-9]*\.[0-9]+")]
    if (decimals if len(decimals) else text).str.fullmatch(r"0[0-9]+(?:\.[0-9]+)?").any():
        return False  # codes, such as 02134 or 038.9
    filled = ~text.isin(NO_NUMBER).to_numpy(dtype=bool)
    is_number = text.str.fullmatch(NUMBER).to_numpy(dtype=bool)
    alike = is_number | text.str.fullmatch(_FORMATTED_NUMBER).to_numpy(dtype=bool)
    # "1st" and "2a" may be labels, but "70kg" among many like it is a measurement.
    suffixed = text.str.fullmatch(f"{NUMBER}[a-z]{{1,3}}").to_numpy(dtype=bool)
    if text[suffixed].nunique() > 20:
        alike |= suffixed
    # Many different numbers among one frequent word, such as "never", are numbers too.
    few = counts @ alike <= counts @ filled / 2
    if few and text[alike].nunique() <= text[~alike].nunique() + 5:
        return False
    cause = (
        "is not a plain number, such as 1234.5, in a column of numbers; "
        "correct it, or list the column in categorical"
    )
    refuse((filled & ~is_number)[index], cells, "context", cause)
    return True
