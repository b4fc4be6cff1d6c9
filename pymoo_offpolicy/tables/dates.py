"""Dates, in a column's type or in its text."""

from datetime import date, time, timedelta

import numpy as np
import pandas as pd

from pymoo_offpolicy.tables.cells import as_text

_DAY, _YEAR = "[0-3]?[0-9]", "(?:19|20)[0-9]{2}"
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\\.?"
# With dots, a short year needs padded fields, so that the version 1.2.10 is no date.
_YEAR_LAST = (
    rf"{_DAY}[-/.]{_DAY}[-/.]{_YEAR}|{_DAY}/{_DAY}/[0-9]{{2}}"
    r"|[0-3][0-9][-.][0-3][0-9][-.][0-9]{2}"
)
_DATE = (
    rf"(?:[a-z]{{3,9}},? )?(?:{_YEAR}[-/.][01]?[0-9][-/.]{_DAY}|{_YEAR}[-/](?:0[1-9]|1[0-2])"
    rf"|{_YEAR_LAST}|{_DAY}[a-z.]{{0,2}}[- /]?{_MONTH}[-, /]*[0-9]{{2,4}}"
    rf"|{_MONTH}[- ](?:{_DAY}[a-z]{{0,2}},? )?{_YEAR})(?:[t, ]+[0-9]{{1,2}}:[0-9]{{2}}.*)?"
)
_SAMPLE = 1000


def are_times(cells: pd.Series) -> bool:
    """Tell whether a column holds dates, times of day or durations."""
    first = next(iter(cells.dropna()[:1]), None)
    return isinstance(first, date | time | timedelta | pd.Period) or _are_written_dates(cells)


def _are_written_dates(cells: pd.Series) -> bool:
    if cells.dtype.kind in "biuf":
        return False
    text = as_text(cells.dropna()[:_SAMPLE]).drop_duplicates()
    return bool(len(text) and text.str.fullmatch(_DATE).mean() >= 0.5)


def moments(cells: pd.Series, *, day_first: bool = False) -> np.ndarray | None:
    """Give n seconds since 1970 for a column of dates, NaN where a cell is none; else None.

    `day_first` settles 01/02/2025, where no other cell of the column does.
    """
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = cells.dt.to_timestamp()
    if cells.dtype.kind != "M" and not _are_written_dates(cells):
        return None
    index, values = pd.factorize(cells)
    if cells.dtype.kind != "M":
        values = values.astype(str).str.strip()
        fields = values.str.extract(r"^([0-9]{1,2})[-/.]([0-9]{1,2})[-/.]").astype(float)
        first, second = (fields > 12).any()
        day_first = bool(fields[0].notna().any() and (first or (day_first and not second)))
    parsed = pd.to_datetime(values, errors="coerce", utc=True, format="mixed", dayfirst=day_first)
    seconds = (parsed - pd.Timestamp(0, tz="UTC")).total_seconds()
    return np.append(seconds, np.nan)[index]
