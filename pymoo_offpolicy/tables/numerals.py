"""Converting columns of text to numbers, with either decimal mark and with thousands separators."""

from collections.abc import Hashable, Iterable
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pymoo_offpolicy._util.cores import mapped
from pymoo_offpolicy.tables.cells import NO_NUMBER, refuse
from pymoo_offpolicy.tables.labels import folded

_WHOLE = "-?(?:0|[1-9][0-9]{0,14})"
_PLAIN = rf"{_WHOLE}(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?"
_LABEL = rf"{_WHOLE}(?:\.(?:0|[0-9]*[1-9]))?"  # a number that is printed as it was written
_THOUSANDS = {".": "[,'’ \xa0\u202f]", ",": "[.'’ \xa0\u202f]"}
_NUMBER = {
    mark: rf"[+−-]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{thousands}[0-9]{{3}})+)(?:[{mark}][0-9]*)?"
    rf"|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    for mark, thousands in _THOUSANDS.items()
}
# Codes such as 007 and 038.9, and ids that a float cannot hold, would lose digits as numbers.
_CODE = r"^(?:0[0-9]|-?[0-9]{16,}$)"


class Numerals:
    """Converts a file's numeric columns, each by the decimal mark under which all its cells parse.

    A column keeps its mark from one piece of the file to the next. Without a `separator`, the
    format has numbers of its own, so only plain ones are read. The columns named in `labels`
    become numbers only if that loses nothing of their spelling.
    """

    def __init__(
        self, separator: str | None, decimal: str | None, labels: Iterable[Hashable]
    ) -> None:
        self._separator, self._decimal, self._labels = separator, decimal, set(map(folded, labels))
        self._marks: dict[int, str] = {}  # for each column, the marks that its cells allow so far

    def convert(self, table: pd.DataFrame, names: list[str] | None) -> pd.DataFrame:
        """Convert in place the columns with these `names`, or else all columns of Arrow strings."""
        chosen = table.dtypes == "string[pyarrow]" if names is None else table.columns.isin(names)
        columns = {j: table.iloc[:, j] for j in np.flatnonzero(chosen).tolist()}
        found = mapped(lambda j: self._inspect(j, columns[j]), [*columns], len(table))
        plain = dict(zip(columns, found, strict=True))
        shown = {mark for mark in self._marks.values() if len(mark) == 1}
        for j, cells in columns.items():
            if len(self._marks[j]) == 2 and not _is_whole(plain[j]):
                self._marks[j] = self._settled(cells, shown)
            if (values := plain[j]) is None or not (
                "." in self._marks[j] or folded(cells.name) in self._labels
            ):
                values = _localised(_arrow(cells), self._marks[j][:1])
            table.isetitem(j, values.to_pandas().set_axis(table.index))
        return table

    def _inspect(self, j: int, cells: pd.Series) -> pa.Array | None:
        """Narrow down the decimal marks of column `j`, and return its numbers if they are plain."""
        text = _arrow(cells)
        if folded(cells.name) in self._labels:
            self._marks[j] = ""
            return _numbers(text) if _all(text.unique(), _LABEL) else None
        plain, absent = _plain_numbers(text), "|".join(NO_NUMBER)
        self._marks[j] = "".join(
            mark
            for mark in self._marks.get(j, ".," if self._separator else ".")
            if (plain is not None and (mark == "." or _is_whole(plain)))
            or _all(text, f"{_NUMBER[mark] if self._separator else _PLAIN}|(?i:{absent})")
        )
        return plain

    def _settled(self, cells: pd.Series, shown: set[str]) -> str:
        """Choose the mark for numbers like 1.234 or 1,234 by those `shown` in the other columns."""
        for mark in ",.":
            unclear = cells.str.contains(mark, regex=False).to_numpy(dtype=bool, na_value=False)
            if not unclear.any():
                continue
            if self._decimal or (mark in shown and (mark == "." or len(shown) == 1)):
                return self._decimal or mark
            if mark == ",":
                return ""  # The column stays text, and is refused if it is used as numbers.
            if shown or self._separator == ";":
                cause = "may have a decimal point or a thousands separator; write it without one"
                refuse(unclear, cells, "ambiguous number", f"{cause}, or give decimal")
            return "."
        return ".,"


def _arrow(cells: pd.Series) -> pa.Array:
    return pa.array(cells, pa.large_string(), from_pandas=True)


def _is_whole(numbers: pa.Array | None) -> bool:
    return numbers is not None and numbers.type == pa.int64()


def _all(text: pa.Array, pattern: str) -> bool:
    """Tell whether all cells match, missing ones aside. The first few rule out most columns."""
    matches = (pc.match_substring_regex(each, f"^(?:{pattern})$") for each in (text[:99], text))
    return all(pc.all(each, min_count=0).as_py() for each in matches)


def _plain_numbers(text: pa.Array) -> pa.Array | None:
    """Cast a column of plain numbers without matching every cell to a pattern, or return None."""
    with suppress(pa.ArrowInvalid):
        if _all(text[:99], _PLAIN):
            numbers = _numbers(text)
            # The cast also accepts leading zeros, hexadecimal, long ids, "inf" and "nan".
            padded = pc.and_(pc.greater_equal(text, "00"), pc.less(text, "1"))
            small = pc.less(pc.abs(numbers), 10**15)
            return numbers if pc.all(pc.and_not(small, padded), min_count=0).as_py() else None
    return None


def _localised(text: pa.Array, mark: str) -> pa.Array:
    """Read numbers with this decimal `mark`, if any. Codes, and "NA" alone, remain text."""
    if not mark:
        return text
    text = pc.replace_substring_regex(text, _THOUSANDS[mark], "")
    text = pc.replace_substring(pc.replace_substring(text, mark, "."), "−", "-")
    numbers = pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(NO_NUMBER)), None, text)
    is_code = pc.any(pc.match_substring_regex(text, _CODE)).as_py()
    if is_code or numbers.null_count == len(text) > text.null_count:
        return text
    return _numbers(pc.ascii_ltrim(numbers, "+"))


def _numbers(text: pa.Array) -> pa.Array:
    """Cast to integers if all cells are written as such, and otherwise to floats."""
    with suppress(pa.ArrowInvalid):
        if _all(text[:99], _WHOLE):
            return text.cast(pa.int64())
    return text.cast(pa.float64())
