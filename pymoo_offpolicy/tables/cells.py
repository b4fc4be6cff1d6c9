"""What the cells and headings of a table mean: numbers, labels, and where an error lies."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

YES_NO = {"yes": "1", "no": "0", "true": "1", "false": "0", "y": "1", "n": "0"}
# These stand for a missing number. Among labels they are labels like any other.
NO_NUMBER = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none")
NUMBER = r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?|inf)"
_PLAIN_NUMBER = re.compile(r"[+-]?[0-9]{1,20}(\.[0-9]{0,8})?")


def refuse(bad: np.ndarray, given: Any, what: str, cause: str) -> None:
    """Raise a ValueError for the first True of `bad` (n or n×k), with its place in `given`."""
    if not bad.any():
        return
    row, *column = np.unravel_index(bad.argmax(), bad.shape)
    place = f"row {row}"
    if isinstance(given, pd.Series | pd.DataFrame):
        value = given.iloc[(row, *column)[: given.ndim]]
        name = given.name if given.ndim == 1 else given.columns[column[0]] if column else None
        if str(label := given.index[row]) != str(row):
            place += f" ({given.index.name or 'index'} {label})"
    else:
        cells = np.asarray(given)
        value = cells[(row, *column)[: cells.ndim]]
        name = column[0] if column and cells.ndim > 1 else None
    if name is not None:
        place = f"column {plain(name)!r}, {place}"
    raise ValueError(f"{what}, {place}: {plain(value)!r:.80} {cause}")


def plain(value: Any) -> Any:
    """Turn a NumPy scalar into Python's own."""
    return value.item() if isinstance(value, np.generic) else value


def several(names: Any) -> list[Any]:
    """Take one name, or any collection of them, as a list."""
    return list(names) if pd.api.types.is_list_like(names) else [names]


def listed(values: Sequence[Any]) -> str:
    """Show the first few of `values` in a message."""
    return ", ".join(f"{value!r:.40}" for value in values[:20]) + ", …" * (len(values) > 20)


def folded(value: Any) -> str:
    """Give the text of `value` without stray spaces and letter case."""
    return " ".join(unicodedata.normalize("NFC", str(value)).casefold().split())


def key(label: Any) -> str:
    """Give the text that all spellings of a label share.

    >>> {key(label) for label in [1, 1.0, " 1", True, "Yes"]}
    {'1'}
    """
    text = folded(label)
    if _PLAIN_NUMBER.fullmatch(text):
        return f"{Decimal(text).normalize() + 0:f}"
    return YES_NO.get(text, text)


def column(frame: pd.DataFrame, name: Any, what: str) -> pd.Series:
    """Find the column of that name, or failing that, of that name but for spaces and case."""
    headings = list(frame.columns)
    found = [j for j, heading in enumerate(headings) if heading == name]
    found = found or [j for j, heading in enumerate(headings) if folded(heading) == folded(name)]
    if len(found) > 1:
        raise ValueError(f"{what}: {len(found)} columns are called {name!r}")
    if not found:
        close = get_close_matches(str(name), map(str, headings), n=1)
        hint = f"did you mean {close[0]!r}?" if close else f"the columns are {listed(headings)}"
        raise ValueError(f"{what}: there is no column {name!r}; {hint}")
    return frame.iloc[:, found[0]].rename(name)


def as_text(cells: pd.Series) -> pd.Series:
    """Give the cells as trimmed text in lower case, empty where they are missing."""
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


def distinct(cells: pd.Series) -> list[Any]:
    """List a column's labels in order, each in its most frequent spelling."""
    spellings: dict[str, Any] = {}
    for label, count in cells.value_counts().items():
        if count and key(label):
            spellings.setdefault(key(label), _tidy(label))
    labels = spellings.values()
    if all(_PLAIN_NUMBER.fullmatch(str(label)) for label in labels):
        return sorted(labels, key=float)
    return sorted(labels, key=folded)


def _tidy(label: Any) -> str | int | float:
    label = plain(label)
    if isinstance(label, float) and label.is_integer():
        return int(label)
    return label if isinstance(label, int | float) else str(label).strip()


def codes(cells: pd.Series, labels: Iterable[Any], what: str, unknown: str) -> np.ndarray:
    """Give each cell's position in `labels`, or -1 where it is missing.

    Any other cell is refused, with `unknown` as the cause.
    """
    position = {key(label): j for j, label in enumerate(labels)} | {"": -1}
    index, spellings = pd.factorize(cells)
    found = np.array([*(position.get(key(s), -2) for s in spellings), -1], dtype=np.int64)[index]
    refuse(found == -2, cells, what, unknown)
    return found


def by_action(values: Mapping[Any, Any], action_names: Sequence[Any], what: str) -> list[Any]:
    """Put the values of a dict by action in the order of `action_names`."""
    given = {key(action): value for action, value in values.items()}
    known = {key(action) for action in action_names}
    for action in values:
        if key(action) not in known:
            raise ValueError(
                f"{what}: unknown action {action!r}; the actions are {listed(action_names)} "
                "(list any that were never logged in action_names)"
            )
    if len(given) < len(values):
        raise ValueError(f"{what}: an action is given twice among {listed(list(values))}")
    if absent := [action for action in action_names if key(action) not in given]:
        raise ValueError(f"{what}: nothing is given for the action {listed(absent)}")
    return [given[key(action)] for action in action_names]


def in_action_order(table: Any, action_names: Sequence[Any]) -> Any:
    """Put a frame's columns in the order of `action_names`, if they are named after the actions."""
    if not isinstance(table, pd.DataFrame) or isinstance(table.columns, pd.RangeIndex):
        return table
    headings, actions = [key(h) for h in table.columns], [key(a) for a in action_names]
    if sorted(headings) != sorted(actions):
        return table
    return table.iloc[:, pd.Index(headings).get_indexer(actions)]


def floats(given: Any, what: str, *, yes_no: bool = False) -> np.ndarray:
    """Copy an array, a column or a frame as finite floats."""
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
        values = numbers(given, what, yes_no=yes_no)
    elif isinstance(given, pd.DataFrame):
        values = np.empty(given.shape)
        for j, (_, cells) in enumerate(given.items()):
            values[:, j] = numbers(cells, what, yes_no=yes_no)
    else:
        values = np.array(given, dtype=float, order="C")
    refuse(np.isnan(values), given, what, "is missing (NaN) where a number is needed")
    refuse(np.isinf(values), given, what, "is infinite; numbers must be finite")
    return values


def matrix(given: Any, what: str, *, yes_no: bool = False) -> np.ndarray:
    """Copy as a finite matrix, of one column if `given` has one dimension."""
    values = floats(given, what, yes_no=yes_no)
    return values[:, None] if values.ndim == 1 else values
