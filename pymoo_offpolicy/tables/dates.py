"""Dates, in a column's type or in its text."""

import re
import warnings
from datetime import date, time, timedelta
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from pymoo_offpolicy.tables.labels import folded, storable

_DAY, _YEAR = "[0-3]?[0-9]", "(?:19|20)[0-9]{2}"
_MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
# With dots, a short year needs padded fields, so that the version 1.2.10 is no date.
_YEAR_LAST = (
    rf"{_DAY}[-/.]{_DAY}[-/.]{_YEAR}|{_DAY}/{_DAY}/[0-9]{{2}}"
    r"|[0-3][0-9][-.][0-3][0-9][-.][0-9]{2}"
)
_DAYS = (
    rf"{_YEAR}[-/.][01]?[0-9][-/.]{_DAY}|{_YEAR_LAST}|{_YEAR}[01][0-9][0-3][0-9]t[0-9]{{4}}.*"
    rf"|{_DAY}[a-z.]{{0,2}}[- /]?{_MONTH}[a-z]*[-, /]*[0-9]{{2,4}}|{_YEAR}[-/ ]{_MONTH}[-/ ]{_DAY}"
    rf"|{_MONTH}[- ]+{_DAY}[a-z]{{0,2}}[-, ]+(?:[0-9:]{{5,8}} [^ ]* ?)?{_YEAR}"
    rf"|{_YEAR}[年년] ?[01]?[0-9][月월].*"
)
_PERIODS = (
    rf"{_YEAR}[-/](?:0[1-9]|1[0-2])|(?:0?[1-9]|1[0-2])[-/]{_YEAR}"
    rf"|{_MONTH}(?:[- ]{_YEAR}|-[0-9]{{2}})"
    rf"|{_YEAR}(?:-?w[0-5][0-9](?:-?[1-7])?|[- ]?q[1-4])|q[1-4][- ]{_YEAR}"
)
_DATE = rf"(?:[a-z]{{3,9}},? )?(?:{_DAYS}|{_PERIODS})(?:[t_:, ]+[0-9]{{1,2}}:[0-9]{{2}}.*)?"
# What pandas does not parse, and what stands for it. A zone's name is dropped.
_RESPELT = {
    r"\[.*\]$": "",
    r"(:[0-9]{2}(?:\.[0-9]+)?(?: ?[AP]M)?) [A-Z]{1,4}T\b": r"\1",
    r"([-/A-Z][0-9]{4}|-[0-9]{2}-[0-9]{2})[:_]([0-9]{2}:)": r"\1 \2",
    r"[年년] ?([0-9]+)[月월] ?([0-9]*)[日일]?": r"-\1-\2",
    r"^(Q[1-4])[- ]([0-9]{4})$": r"\2\1",
    **{rf"[- ]?Q{k + 1}$": f"-{3 * k + 1}-1" for k in range(4)},
    r"^([0-9]{4})-?W([0-9]{2})-?([1-7]?)$": r"\1-W\2-\3",
    r"(W[0-9]{2}|^[0-9]{4}-[0-9]+)-$": r"\1-1",
}
_YEARLESS = "[A-Z]+-[0-9]{2}"  # Jan-25 may be a month or a day.
_SAMPLE = 1000


def are_times(cells: pd.Series) -> bool:
    """Tell whether a column holds dates, times of day or durations."""
    if cells.dtype.kind in "biuf":
        return False
    first = next(iter(cells.dropna().iloc[:1]), None)
    return isinstance(first, date | time | timedelta | pd.Period) or _are_written_dates(cells)


def _are_written_dates(cells: pd.Series) -> bool:
    if cells.dtype.kind in "biufm":
        return False
    texts = {folded(storable(cell)) for cell in cells.dropna().iloc[:_SAMPLE].unique()}
    return 2 * sum(bool(re.fullmatch(_DATE, text)) for text in texts) >= len(texts) > 0


def moments(cells: pd.Series, *, day_first: bool = False) -> np.ndarray | None:
    """Give n seconds since 1970 for a column of dates, NaN where a cell is none; else None.

    `day_first` settles 01/02/2025, where no other cell of the column does.
    """
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = cells.dt.to_timestamp()
    if cells.dtype.kind != "M" and not _are_written_dates(cells):
        return None
    index, values = pd.factorize(cells)
    seconds = _seconds(values) if cells.dtype.kind == "M" else _parsed(values, day_first)
    return np.append(seconds, np.nan)[index]


def _parsed(values: pd.Index, day_first: bool) -> np.ndarray:
    """Parse by the first value's format, which is fast, and the others one by one."""
    text = values.astype(str).astype("string[pyarrow]").str.strip().str.upper()
    for pattern, plain in _RESPELT.items():
        if any(map(re.compile(pattern).search, text[:_SAMPLE])):
            text = text.str.replace(pattern, plain, regex=True)
    small, large = "(?:0?[1-9]|1[0-2])[-/.]", "(?:1[3-9]|[23][0-9])[-/.]"
    day_first = text.str.match(large + small).any() or (
        day_first
        and text.str.match(small + small).any()
        and not text.str.match(small + large).any()
    )
    with warnings.catch_warnings(action="ignore"):
        form = "%G-W%V-%u" if "-W" in text[0] else guess_datetime_format(text[0], bool(day_first))
    seconds = _seconds(text, format=form or "ISO8601")
    rest = np.isnan(seconds)
    seconds[rest] = _seconds(text[rest], format="mixed", dayfirst=day_first)
    return np.where(text.str.fullmatch(_YEARLESS), np.nan, seconds)


def _seconds(values: pd.Index, **options: Any) -> np.ndarray:
    parsed = pd.to_datetime(values, errors="coerce", utc=True, **options)
    return np.array((parsed - pd.Timestamp(0, tz="UTC").as_unit("s")).total_seconds())
