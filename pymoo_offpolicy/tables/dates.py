"""Recognising and parsing dates, by a column's type or by its text.

Some spellings can be read only in the light of the whole column: 01/02/2025 needs another cell to
show whether the day comes first, and a time zone's name matters only beside a different one.
`DateFormat` collects that evidence, so that all blocks of a column are read in the same way.
"""

import re
import warnings
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, time, timedelta
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from pymoo_offpolicy.tables.cells import floats, refuse
from pymoo_offpolicy.tables.labels import folded, listed, storable

_DAY, _YEAR = "[0-3]?[0-9]", "(?:19|20)[0-9]{2}"
_DD, _MM = "(?:0[1-9]|[12][0-9]|3[01])", "(?:0[1-9]|1[0-2])"
_MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
# With dots, a two-digit year needs padded fields, so that the version number 1.2.10 is not a date.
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
    rf"{_YEAR}[-/]{_MM}|(?:0?[1-9]|1[0-2])[-/]{_YEAR}|{_MM}\.{_YEAR}"
    rf"|{_MONTH}(?:[- ]{_YEAR}|-[0-9]{{2}})"
    rf"|{_YEAR}(?:-?w[0-5][0-9](?:-?[1-7])?|[- ]?q[1-4])|q[1-4][- ]{_YEAR}"
)
_DATE = rf"(?:[a-z]{{3,9}},? )?(?:{_DAYS}|{_PERIODS})(?:[t_:, ]+[0-9]{{1,2}}:[0-9]{{2}}.*)?"
_YEARLESS = "[A-Z]+-[0-9]{2}"  # Jan-25 may be a month of 2025 or a day of any year.
_NUMERIC_DATE = "[0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{1,4}"
# Numbers that are dates, and would not sort by time. A number has lost any leading zero.
_DATES_AS_NUMBERS = {
    rf"([1-9]|1[0-2])\.({_YEAR})": r"\1/\2",
    rf"([1-9]|1[0-2])({_YEAR})\.0000": r"\1/\2",
    rf"({_DAY})({_DD})({_YEAR})\.0000": r"\1/\2/\3",
    rf"({_DAY})({_DD})({_YEAR})([0-2][0-9])([0-5][0-9])\.0000": r"\1/\2/\3 \4:\5",
}
# Numbers that may be dates with a short or absent year, and so are refused: 06.24, 30.06, 010624,
# 52.2024, or 2024.9 beside 2024.11. Each value matches the key, and their list matches its pattern.
_DOUBTFUL_NUMBERS = {
    rf"{_MM}\.?{_DD}": "(?:^| )0",
    rf"{_DD}\.?{_MM}": "(?:^| )0",
    rf"{_DAY}{_DD}[0-9]{{2}}": r"(?:^| )0|^(?=.*\b[0-9]{5}\b)(?=.*[0-9]{6})",
    rf"[0-5]?[0-9]\.(?:{_YEAR}|20[0-9])": r"\.20[0-9]",
    rf"{_YEAR}\.[1-9][0-9]?": r"^(?!.*\.[6-9][0-9])(?=.*\.[6-9]\b)(?=.*\.1[0-2])",
}
_CLOCK = r":[0-9]{2}(?:[.,][0-9]+)?(?: ?[AP]\.?M\b\.?)?"
_ZONE = "(?:[A-Z]{3,}|[A-Z]T|US|Z)(?:[-_/ ][A-Z]+)*"
# Spellings that pandas does not parse, or parses wrongly, with their replacements.
_REPLACEMENTS = {
    r"^(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*,? ": "",
    r"(?:GMT|UTC) ?([+-][0-9])": r"\1",
    r"([+-][0-9:]+|Z) ?(?:[\[(].*[\])]|[A-Z]{3,5})$": r"\1",
    r"([-/A-Z][0-9]{4}|-[0-9]{2}-[0-9]{2})[:_]([0-9]{2}:)": r"\1 \2",
    r"[年년] ?([0-9]+)[月월] ?([0-9]*)[日일]?": r"-\1-\2",
    r"^([0-9]{1,2})[-/.]([0-9]{4})$": r"\2-\1-1",
    r"^(Q[1-4])[- ]([0-9]{4})$": r"\2\1",
    **{rf"[- ]?Q{k + 1}$": f"-{3 * k + 1}-1" for k in range(4)},
    r"^([0-9]{4})-?W([0-9]{2})-?([1-7]?)$": r"\1-W\2-\3",
    r"(W[0-9]{2}|^[0-9]{4}-[0-9]+)-$": r"\1-1",
}
# Hours ahead of UTC. CST and BST have several meanings, and need their other season beside them.
_OFFSETS = {
    **{"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3},
    **{"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7},
    **{"JST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13},
}
_SEASONAL_OFFSETS = {"CST": ("CDT", -6), "BST": ("GMT", 1)}
_SAMPLE = 1000  # the number of cells by which a column is recognised


@dataclass(frozen=True)
class DateFormat:
    """What the cells of a time column show about its format. Blocks are combined with `|`.

    Attributes:
        days: the distinct dates that are written in digits alone, without their times of day.
        zones: the distinct names of time zones: "UTC" for a numeric offset, and "" for none.
        numbers: whether the column holds plain numbers, and so no dates.
    """

    days: frozenset[str] = frozenset()
    zones: frozenset[str] = frozenset()
    numbers: bool = False

    @classmethod
    def of(cls, cells: pd.Series) -> "DateFormat":
        """Collect the evidence in a column, or in one block of it."""
        if cells.dtype.kind == "M" or isinstance(cells.dtype, pd.PeriodDtype) or cells.empty:
            return cls()
        written = _written(cells)
        return cls(numbers=True) if written is None else written.format()

    def __or__(self, other: "DateFormat") -> "DateFormat":
        days, zones = self.days | other.days, self.zones | other.zones
        return DateFormat(days, zones, self.numbers or other.numbers)

    def readings(self) -> list[dict[str, str]]:
        """Map `days` to ISO dates, once for each order of fields that reads the most of them."""
        found = [_reading(self.days, order) for order in ("mdy", "dmy", "ymd")]
        most = max(map(len, found))
        return [each for k, each in enumerate(found) if len(each) == most and each not in found[:k]]

    def offsets(self) -> dict[str, int]:
        """Map the zones that can be compared with each other to their hours ahead of UTC."""
        alone = dict.fromkeys(self.zones, 0) if len(self.zones) == 1 else {}
        seasonal = {name: h for name, (pair, h) in _SEASONAL_OFFSETS.items() if pair in self.zones}
        return alone | seasonal | _OFFSETS


def are_times(cells: pd.Series) -> bool:
    """Tell whether a column holds dates, times of day or durations."""
    if cells.dtype.kind in "biuf":
        return False
    first = next(iter(cells.dropna().iloc[:1]), None)
    return isinstance(first, date | time | timedelta | pd.Period) or _are_written_dates(cells)


def times(cells: pd.Series, what: str, whole: DateFormat | None = None) -> tuple[np.ndarray, bool]:
    """Return n numbers in the order of time, and whether they are dates (seconds since 1970).

    A missing or ambiguous time is refused. If `cells` is one block of a column, `whole` is the
    `DateFormat` of all its blocks.
    """
    missing = "is missing or no date: every row needs a time"
    if (seconds := _typed_seconds(cells)) is not None:
        refuse(np.isnan(seconds), cells, what, missing)
        return seconds, True
    if (whole and whole.numbers) or (written := _written(cells)) is None:
        return _plain_numbers(cells, what), False
    whole = whole or written.format()
    seconds, *others = (written.seconds(reading) for reading in whole.readings())
    refuse(np.isnan(seconds), cells, what, missing)
    cause = "may have the day or the month first, or the year; write it as 2025-01-31"
    for other in others:
        refuse(seconds != other, cells, what, cause)
    hours = written.zones.map(whole.offsets()).to_numpy(float)[written.index]
    cause = (
        f"cannot be ordered among the time zones {listed(sorted(whole.zones))}; "
        "write every time with its offset, as in 2025-01-31 12:00+01:00"
    )
    refuse(np.isnan(hours), cells, what, cause)
    return seconds - 3600 * hours, True


def moments(cells: pd.Series) -> np.ndarray | None:
    """Return n approximate seconds since 1970 for a column of dates, and None for any other.

    Unlike `times`, this refuses nothing: it gives NaN for a cell that is not a date, takes the
    first possible order of fields, and ignores the names of time zones.
    """
    if (seconds := _typed_seconds(cells)) is not None or not _are_written_dates(cells):
        return seconds
    written = _WrittenDates(*pd.factorize(cells))
    return written.seconds(written.format().readings()[0])


class _WrittenDates:
    """A column of dates as text: its distinct `values`, and each cell's `index` among them."""

    def __init__(self, index: np.ndarray, values: pd.Index) -> None:
        text = pd.Series(values.astype(str), dtype="string[pyarrow]").str.strip().str.upper()
        if pc.any(pc.match_substring_regex(pa.array(text), "|".join(_REPLACEMENTS))).as_py():
            for pattern, replacement in _REPLACEMENTS.items():
                text = _replaced(text, pattern, replacement)
        zones = _extracted(text, rf"{_CLOCK} ?[\[(]?(?P<zone>{_ZONE}|[+-])")
        if zones.str.match("[A-Z]").any():
            text = _replaced(text, rf"({_CLOCK}) ?[\[(]?{_ZONE}[\])]?", r"\1")
        self.index, self.zones = index, zones.replace(["+", "-"], "UTC")
        self._days = _extracted(text, f"^(?P<day>{_NUMERIC_DATE})")
        self._rest = _replaced(text, f"^{_NUMERIC_DATE}", "")

    def format(self) -> DateFormat:
        return DateFormat(frozenset(self._days.unique()) - {""}, frozenset(self.zones.unique()))

    def seconds(self, reading: dict[str, str]) -> np.ndarray:
        """Return n seconds or NaN, by the first value's format and then for the rest one by one."""
        text = self._days.map(reading | {"": ""}).astype("string[pyarrow]") + self._rest
        text = text.mask(text.str.fullmatch(_YEARLESS, na=True), "NaT")
        with warnings.catch_warnings(action="ignore"):
            form = "%G-W%V-%u" if "-W" in text[0] else guess_datetime_format(text[0])
            seconds = _seconds(text, format=form or "ISO8601")
            rest = np.isnan(seconds)
            seconds[rest] = _seconds(text[rest], format="mixed")
        return np.append(seconds, np.nan)[self.index]


def _written(cells: pd.Series) -> _WrittenDates | None:
    """Return a column's dates, also if they look like numbers: 6.2024, 62024 or 30062024."""
    if _are_written_dates(cells):
        return _WrittenDates(*pd.factorize(cells))
    if cells.dtype.kind == "m":
        return None
    index, values = pd.factorize(cells)
    numbers = pd.to_numeric(np.asarray(values), errors="coerce")
    for pattern, template in _DATES_AS_NUMBERS.items():
        matches = list(takewhile(bool, (re.fullmatch(pattern, f"{n:.4f}") for n in numbers)))
        if len(matches) == len(numbers) > 0:
            return _WrittenDates(index, pd.Index([m.expand(template) for m in matches if m]))
    return None


def _plain_numbers(cells: pd.Series, what: str) -> np.ndarray:
    """Read n numbers, unless they may be dates that would be misordered, such as 06.24."""
    numbers, values = floats(cells, what), cells.unique()
    for every, some in _DOUBTFUL_NUMBERS.items():
        if all(re.fullmatch(every, str(value)) for value in values):
            doubtful = re.search(some, " ".join(map(str, values)))
            cause = "may be a number or a date; write it as 2025-01 or 2025-01-31"
            refuse(np.full(len(cells), bool(doubtful)), cells, what, cause)
    return numbers


def _reading(days: frozenset[str], order: str) -> dict[str, str]:
    """Map to ISO dates the `days` that are valid with their fields in an `order` like "dmy"."""
    fields = {}
    for day in days:
        digits = re.split("[-/.]", day)
        fields[day] = dict(zip("ymd" if len(digits[0]) == 4 else order, digits, strict=True))
    # A field that takes 28 values from 1 to 31 holds the days of a month, and not 28 years.
    if len({int(each["y"]) for each in fields.values()} & set(range(1, 32))) >= 28:
        return {}
    found = {}
    for day, each in fields.items():
        year, padded = int(each["y"]), len(each["m"]) == len(each["d"]) == 2
        if len(each["y"]) == 2 and (padded or order != "ymd"):
            year += 1900 if year >= 69 else 2000  # the POSIX rule for two-digit years
        if year >= 1000:
            with suppress(ValueError):
                found[day] = date(year, int(each["m"]), int(each["d"])).isoformat()
    return found


def _are_written_dates(cells: pd.Series) -> bool:
    if cells.dtype.kind in "biufm":
        return False
    texts = {folded(storable(cell)) for cell in cells.dropna().iloc[:_SAMPLE].unique()}
    return 2 * sum(bool(re.fullmatch(_DATE, text)) for text in texts) >= len(texts) > 0


def _extracted(text: pd.Series, pattern: str) -> pd.Series:
    """Return what the pattern's named group matches in each cell, or an empty string."""
    [found] = pc.extract_regex(pa.array(text), pattern).flatten()
    return pd.Series(pd.arrays.ArrowStringArray(found.fill_null("")))


def _replaced(text: pd.Series, pattern: str, replacement: str) -> pd.Series:
    replaced = pc.replace_substring_regex(pa.array(text), pattern, replacement)
    return pd.Series(pd.arrays.ArrowStringArray(replaced))


def _typed_seconds(cells: pd.Series) -> np.ndarray | None:
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = cells.dt.to_timestamp()
    if cells.dtype.kind != "M":
        return None
    index, values = pd.factorize(cells)
    return np.append(_seconds(values), np.nan)[index]


def _seconds(values: pd.Index | pd.Series, **options: Any) -> np.ndarray:
    parsed = pd.to_datetime(pd.Index(values), errors="coerce", utc=True, **options)
    return np.array((parsed - pd.Timestamp(0, tz="UTC").as_unit("s")).total_seconds())
