"""Numbers as a text file spells them, with either decimal mark and with thousands set apart."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pymoo_offpolicy.tables.cells import NO_NUMBER, refuse

_THOUSANDS = {".": "[,'’ \xa0\u202f]", ",": "[.'’ \xa0\u202f]"}
_NUMBER = {
    mark: rf"[+−-]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{thousands}[0-9]{{3}})+)(?:[{mark}][0-9]*)?"
    rf"|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    for mark, thousands in _THOUSANDS.items()
}
# Codes such as 007, and ids that a float cannot hold, would not survive as numbers.
_CODE = r"(?:0[0-9]+|[0-9]{16,})"


def with_numbers(
    table: pd.DataFrame, separator: str, decimal: str | None, labels: Sequence[bool]
) -> pd.DataFrame:
    """Convert the columns of numbers, each by the one decimal mark that makes sense of it.

    The columns that hold `labels` stay text.
    """
    marks = ["" if label else _decimal_marks(table.iloc[:, j]) for j, label in enumerate(labels)]
    shown = {mark for mark in marks if len(mark) == 1}
    for j, mark in enumerate(marks):
        cells = table.iloc[:, j]
        if len(mark) == 2:
            mark = decimal or _settle(cells, shown, separator)
        cells = _converted(cells, mark) if mark else cells
        table.isetitem(j, cells.to_numpy(na_value=np.nan) if cells.dtype == "string" else cells)
    return table


def _decimal_marks(cells: pd.Series) -> str:
    """Give the decimal marks under which the column holds numbers: none, one or both."""
    text = cells.dropna()
    text = text[~text.str.lower().isin(NO_NUMBER)]
    return "".join(mark for mark, number in _NUMBER.items() if text.str.fullmatch(number).all())


def _settle(cells: pd.Series, shown: set[str], separator: str) -> str:
    """Choose the mark for numbers like 1.234 or 1,234, if the file's other columns show it."""
    for mark in ",.":
        unclear = cells.str.contains(mark, regex=False).to_numpy(dtype=bool, na_value=False)
        if unclear.any():
            if mark in shown and (mark == "." or len(shown) == 1):
                return mark
            if mark == ",":
                return ""  # It stays text, and is refused if it is ever used as numbers.
            if shown or separator == ";":
                cause = "may have a decimal point or a thousands separator; write it without one"
                refuse(unclear, cells, "ambiguous number", f"{cause}, or give decimal")
    return "."


def _converted(cells: pd.Series, mark: str) -> pd.Series:
    """Give numbers; or text with decimal points, if "NA" or a code may be a label."""
    text = cells.str.replace(_THOUSANDS[mark], "", regex=True)
    text = text.str.replace(mark, ".", regex=False).str.replace("−", "-", regex=False)
    if text.str.lower().isin(NO_NUMBER).any() or text.str.fullmatch(_CODE).any():
        return text
    values = text.astype("float64[pyarrow]").to_numpy(dtype=float, na_value=np.nan)
    whole = text.notna().all() and text.str.fullmatch(r"[+-]?[0-9]{1,15}").all()
    return pd.Series(values.astype(np.int64) if whole else values, cells.index)
