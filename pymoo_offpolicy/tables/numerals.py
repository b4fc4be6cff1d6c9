"""Numbers as a file spells them, with either decimal mark and with thousands set apart."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pymoo_offpolicy.tables.cells import NO_NUMBER, refuse
from pymoo_offpolicy.tables.labels import folded

_WHOLE = "-?(?:0|[1-9][0-9]{0,14})"
_PLAIN = rf"{_WHOLE}(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?"
_LABEL = rf"{_WHOLE}(?:\.(?:0|[0-9]*[1-9]))?"  # a number whose spelling loses nothing
_THOUSANDS = {".": "[,'’ \xa0\u202f]", ",": "[.'’ \xa0\u202f]"}
_NUMBER = {
    mark: rf"[+−-]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{thousands}[0-9]{{3}})+)(?:[{mark}][0-9]*)?"
    rf"|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    for mark, thousands in _THOUSANDS.items()
}
# Codes such as 007 and 038.9, and ids that a float cannot hold, would not survive as numbers.
_CODE = r"^(?:0[0-9]|-?[0-9]{16,}$)"


class Numerals:
    """Converts a file's columns of numbers, each by the one decimal mark that makes sense of it.

    A column keeps its mark from one piece of the file to the next. Without a `separator`, the
    format has numbers of its own, so no other spelling is read. `labels` name the columns that
    become numbers only if no spelling is lost.
    """

    def __init__(self, separator: str | None, decimal: str | None, labels: Iterable[Any]) -> None:
        self._separator, self._decimal, self._labels = separator, decimal, set(map(folded, labels))
        self._marks: dict[int, str] = {}  # by column: those that its cells have allowed so far

    def convert(self, table: pd.DataFrame, names: list[str] | None) -> pd.DataFrame:
        """Convert in place the columns of these `names`, or else all of Arrow's strings."""
        chosen = table.dtypes == "string[pyarrow]" if names is None else table.columns.isin(names)
        texts = np.flatnonzero(chosen).tolist()
        plain = {j: self._note_marks(j, table.iloc[:, j]) for j in texts}
        shown = {mark for mark in self._marks.values() if len(mark) == 1}
        for j in texts:
            cells = table.iloc[:, j]
            if len(self._marks[j]) == 2:
                self._marks[j] = self._settled(cells, shown)
            text, mark = pa.array(cells, pa.large_string(), from_pandas=True), self._marks[j][:1]
            if plain[j] and (mark == "." or folded(cells.name) in self._labels):
                values = _numbers(text)
            else:
                values = _respelt(text, mark) if mark else text.to_pandas()
            table.isetitem(j, values.set_axis(table.index))
        return table

    def _note_marks(self, j: int, cells: pd.Series) -> bool:
        """Narrow down a column's decimal marks, and tell whether its numbers are plain."""
        text, allowed = (
            pa.array(cells, pa.large_string(), from_pandas=True),
            self._marks.get(j, ".," if self._separator else "."),
        )
        if folded(cells.name) in self._labels:
            self._marks[j] = ""
            return _all(text, _LABEL)
        if _all(text, _WHOLE):
            self._marks[j] = allowed
            return True
        plain = _all(text, _PLAIN)
        absent = "|".join(NO_NUMBER)
        self._marks[j] = "".join(
            mark
            for mark in allowed
            if (plain and mark == ".")
            or _all(text, f"{_NUMBER[mark] if self._separator else _PLAIN}|(?i:{absent})")
        )
        return plain

    def _settled(self, cells: pd.Series, shown: set[str]) -> str:
        """Choose the mark for numbers like 1.234 or 1,234, if the file's other columns show it."""
        for mark in ",.":
            unclear = cells.str.contains(mark, regex=False).to_numpy(dtype=bool, na_value=False)
            if not unclear.any():
                continue
            if self._decimal or (mark in shown and (mark == "." or len(shown) == 1)):
                return self._decimal or mark
            if mark == ",":
                return ""  # It stays text, and is refused if it is ever used as numbers.
            if shown or self._separator == ";":
                cause = "may have a decimal point or a thousands separator; write it without one"
                refuse(unclear, cells, "ambiguous number", f"{cause}, or give decimal")
            return "."
        return ".,"


def _all(text: pa.Array, pattern: str) -> bool:
    """Tell whether every cell that is there matches. The first few settle most columns."""
    matches = (pc.match_substring_regex(each, f"^(?:{pattern})$") for each in (text[:99], text))
    return all(pc.all(each, min_count=0).as_py() for each in matches)


def _respelt(text: pa.Array, mark: str) -> pd.Series:
    """Give numbers; or text with decimal points, for codes, and where "NA" is all there is."""
    text = pc.replace_substring_regex(text, _THOUSANDS[mark], "")
    text = pc.replace_substring(pc.replace_substring(text, mark, "."), "−", "-")
    numbers = pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(NO_NUMBER)), None, text)
    if numbers.null_count == len(text) or pc.any(pc.match_substring_regex(text, _CODE)).as_py():
        return text.to_pandas()
    return _numbers(numbers)


def _numbers(text: pa.Array) -> pd.Series:
    values = text.cast(pa.float64()).to_pandas()
    whole = not text.null_count and _all(text, "[+-]?[0-9]+")
    return values.astype(np.int64) if whole else values
