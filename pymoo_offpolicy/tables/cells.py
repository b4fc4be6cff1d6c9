"""Reading a column as numbers or as labels, with errors that name the row and the column."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import pandas as pd

from pymoo_offpolicy.tables.frames import as_frame, simplified
from pymoo_offpolicy.tables.labels import (
    YES_NO,
    Labels,
    folded,
    key,
    numeral,
    plain,
    storable,
    synonyms,
)

# These texts mean a missing value in a numeric column. In a categorical one they are labels.
NO_NUMBER = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none")
NUMBER = r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?|inf)"
MISSING, UNKNOWN = -1, -2  # the codes of an empty cell, and of a label that is not in the list
PIECE = 2**22  # the most cells in a piece of a file or a table, however wide it is
_ROWS: ContextVar[np.ndarray | range | None] = ContextVar("rows", default=None)


@contextmanager
def rows_at(positions: np.ndarray | range) -> Iterator[None]:
    """Within this context, errors number the rows of a piece by their `positions` in the table."""
    token = _ROWS.set(positions)
    try:
        yield
    finally:
        _ROWS.reset(token)


def positions_of(n: int) -> np.ndarray | range:
    """Return the positions that `rows_at` set for a piece of n rows, or else 0 to n − 1."""
    positions = _ROWS.get()
    return range(n) if positions is None or len(positions) != n else positions


def refuse(bad: np.ndarray, given: Any, what: str, cause: str) -> None:
    """Raise a ValueError for the first True in `bad` (n or n×k), if there is one.

    The message names the argument `what`, the cell's place and value in `given`, and the `cause`.
    """
    if not bad.any():
        return
    row, *column = np.unravel_index(bad.argmax(), bad.shape)
    position = positions_of(len(bad))[row]
    place = f"row {position}"
    if isinstance(given, pd.Series | pd.DataFrame):
        value = given.iloc[(row, *column)[: given.ndim]]
        name = given.name if given.ndim == 1 else given.columns[column[0]] if column else None
        if str(label := given.index[row]) != str(position):
            place += f" ({given.index.name or 'index'} {label})"
    else:
        cells = np.asarray(given)
        value = cells[(row, *column)[: cells.ndim]]
        name = column[0] if column and cells.ndim > 1 else None
    if name is not None:
        place = f"column {plain(name)!r}, {place}"
    raise ValueError(f"{what}, {place}: {plain(value)!r:.80} {cause}")


def as_text(cells: pd.Series) -> pd.Series:
    """Return the cells as trimmed text in lower case, empty where they are missing."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        cells = cells.astype(object)
    return cells.astype("string[pyarrow]").fillna("").str.strip().str.lower()


def numbers(cells: pd.Series, what: str, *, yes_no: bool = False) -> np.ndarray:
    """Read a column as n floats, NaN where one is missing. Other text is refused."""
    if cells.dtype.kind in "biuf":
        return cells.to_numpy(dtype=float, na_value=np.nan, copy=True)
    text = as_text(cells).replace(YES_NO) if yes_no else as_text(cells)
    text = text.mask(text.isin(NO_NUMBER), "nan")
    is_number = text.str.fullmatch(f"(?:{NUMBER}|nan)").to_numpy(dtype=bool)
    refuse(~is_number, cells, what, "is not a plain number, such as 1234.5")
    return text.astype("float64[pyarrow]").to_numpy(dtype=float, na_value=np.nan, copy=True)


def floats(given: Any, what: str, *, yes_no: bool = False) -> np.ndarray:
    """Copy an array, a column or a frame as floats, and refuse missing or infinite values."""
    given = as_frame(given)
    if not isinstance(given, pd.Series | pd.DataFrame):
        try:
            given = np.asarray(given)
        except ValueError:
            raise ValueError(f"{what}: the rows differ in length") from None
        if given.ndim not in (1, 2):
            raise ValueError(f"{what} must have 1 or 2 dimensions, not the shape {given.shape}")
        if given.dtype.kind not in "biuf":
            given = pd.Series(given) if given.ndim == 1 else pd.DataFrame(given)
    if isinstance(given, pd.Series):
        values = numbers(simplified(given, what), what, yes_no=yes_no)
    elif isinstance(given, pd.DataFrame):
        values = np.empty(given.shape)
        for j, (_, cells) in enumerate(given.items()):
            values[:, j] = numbers(simplified(cells, what), what, yes_no=yes_no)
    else:
        values = np.array(given, dtype=float, order="C")
    refuse(np.isnan(values), given, what, "is missing (NaN) where a number is needed")
    refuse(np.isinf(values), given, what, "is infinite; numbers must be finite")
    return values


def matrix(given: Any, what: str, *, yes_no: bool = False) -> np.ndarray:
    """Copy as an n×k matrix of finite floats, with k = 1 if `given` has one dimension."""
    values = floats(given, what, yes_no=yes_no)
    return values[:, None] if values.ndim == 1 else values


def spellings(cells: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Factorise a column into n codes (`MISSING` for a missing cell) and its distinct values."""
    index, values = pd.factorize(cells)
    if isinstance(values, pd.CategoricalIndex):
        values = values.astype(values.categories.dtype)
    # Iterating over an index would widen single precision, and give 0.1 more digits.
    return index, [storable(v) for v in (values.to_numpy() if values.dtype.kind == "f" else values)]


def distinct(cells: pd.Series, counts: np.ndarray | None = None) -> list[Any]:
    """List a column's distinct labels in sorted order, each in its most frequent spelling.

    `counts` holds a frequency weight for each cell.
    """
    index, values = spellings(cells)
    same, chosen = synonyms(map(key, values)), dict[str, Any]()
    for j in np.argsort(-np.bincount(index + 1, counts)[1:], kind="stable"):
        if (text := key(values[j])) and values[j] == values[j]:
            chosen.setdefault(same.get(text, text), _tidy(values[j]))
    labels = sorted(chosen.values(), key=folded)
    if all(map(numeral, labels)):
        labels.sort(key=lambda label: float(numeral(label) or 0))
    return labels


def _tidy(label: str | int | float) -> str | int | float:
    if isinstance(label, float) and label.is_integer():
        return int(label)
    return label.strip() if isinstance(label, str) else label


def codes(cells: pd.Series, labels: Iterable[Any] | Labels) -> np.ndarray:
    """Return each cell's position in `labels`, or else `MISSING` or `UNKNOWN`."""
    known = labels if isinstance(labels, Labels) else Labels(labels)
    index, values = spellings(cells)
    found = [known.find(value) if key(value) and value == value else MISSING for value in values]
    return np.array([*(UNKNOWN if j is None else j for j in found), MISSING], dtype=np.int64)[index]
