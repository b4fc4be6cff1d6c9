"""Reading a table from a file, as programs write it and as people save it."""

import csv
from collections import Counter
from itertools import islice
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from pymoo_offpolicy.tables.cells import NO_NUMBER, refuse

_ENCODING = "utf-8-sig"
_THOUSANDS = {".": "[,'’ \xa0\u202f]", ",": "[.'’ \xa0\u202f]"}
_NUMBER = {
    mark: rf"[+−-]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{thousands}[0-9]{{3}})+)(?:[{mark}][0-9]*)?"
    rf"|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    for mark, thousands in _THOUSANDS.items()
}
# Codes such as 007, and ids that a float cannot hold, would not survive as numbers.
_CODE = r"(?:0[0-9]+|[0-9]{16,})"


def read_table(
    path: str | PathLike[str], *, decimal: str | None = None, verbatim: bool = False
) -> pd.DataFrame:
    """Read a Parquet file, or UTF-8 text with commas, semicolons, tabs or bars between cells.

    In text, a title above the header and blank rows are skipped, cells are trimmed, and only an
    empty cell is missing: "NA" and "None" stay text. The index holds the line numbers.
    In a file of one column, a blank row between values is an empty cell.

    Args:
        path: a file; Parquet if its name ends in .parquet or .pq.
        decimal: "." or ",", to settle what 1.234 or 1,234 means where the file does not.
        verbatim: convert nothing, so that ids such as 1.10 or +44123 stay as they are written.
    """
    path = Path(path)
    if decimal not in (None, *_NUMBER):
        raise ValueError(f'decimal must be "." or ",", not {decimal!r}')
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            return pd.read_parquet(path, **{"dtype_backend": "pyarrow"} if verbatim else {})
        separator, skipped = _layout(path)
        cells = _cells(path, separator, skipped)
        return cells if verbatim else _with_numbers(cells, separator, decimal)
    except UnicodeError:
        raise ValueError(f'{path}: this is not UTF-8 text; save it as "CSV UTF-8"') from None
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path}: {str(error).strip()}") from None


def _layout(path: Path) -> tuple[str, int]:
    """Find the separator, and the number of rows above the header."""
    with path.open(encoding=_ENCODING, newline="") as file:
        lines = list(islice(file, 200))

    def regularity(separator: str) -> int:
        widths = Counter(len(row) for row in csv.reader(lines, delimiter=separator) if row[1:])
        return max(widths.values(), default=0)

    # csv.Sniffer is misled by titles and by decimal commas.
    separator = max("\t;,|", key=regularity)
    rows = list(csv.reader(lines, delimiter=separator))
    filled = np.array([sum(bool(cell.strip()) for cell in row) for row in rows])
    if not filled.any():
        raise ValueError("the file is empty")
    widths = np.array([len(row) for row in rows])
    # A title fills few cells. A header fills most, though not always the first, an index's.
    unnamed = np.array([bool(row) and not row[0].strip() for row in rows]) & (filled > 0)
    wide = widths >= np.median(filled[filled > 0]).round()
    return separator, int(np.argmax(wide & (filled + unnamed > filled.max() / 2)))


def _refuse_short_rows(path: Path, separator: str, lines: pd.Index, width: int) -> None:
    """pandas pads a row that lacks cells, though its values may be cut off or out of place."""
    suspects = set(lines)
    with path.open(encoding=_ENCODING, newline="") as file:
        for line, row in enumerate(csv.reader(file, delimiter=separator, skipinitialspace=True), 1):
            if line in suspects and len(row) < width:
                raise ValueError(f"line {line} has {len(row)} cells, and the header has {width}")


def _refuse_stray_quotes(path: Path, separator: str) -> None:
    """pandas reads on from a quote mark that is never closed to the next one, rows further down."""
    with path.open(encoding=_ENCODING, newline="") as file:
        rows = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=True)
        line = 1
        try:
            for _ in rows:
                line = rows.line_num + 1
        except csv.Error as error:
            raise ValueError(f"line {line} seems to have a stray quote mark: {error}") from None


def _cells(path: Path, separator: str, skipped: int) -> pd.DataFrame:
    """Read every cell as trimmed text."""
    cells = pd.read_csv(
        path,
        sep=separator,
        encoding=_ENCODING,
        skiprows=skipped,
        header=None,
        dtype="string[pyarrow]",
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
    ).apply(lambda column: column.str.strip())
    cells.index = pd.RangeIndex(skipped + 1, skipped + 1 + len(cells), name="line")
    filled = (cells != "").fillna(False).astype(bool)
    rows, columns = filled.any(axis=1), filled.any(axis=0)
    if columns.sum() == 1:
        rows = rows[::-1].cummax()[::-1]
    cells = cells.where(filled).loc[rows, columns]
    if any(column.str.contains("\n", regex=False).any() for _, column in cells.items()):
        _refuse_stray_quotes(path, separator)
    if columns.sum() > 1 and (padded := cells.iloc[:, -1].isna()).any():
        _refuse_short_rows(path, separator, cells.index[padded], cells.columns[-1] + 1)
    return cells.iloc[1:].set_axis(cells.iloc[0].fillna("").tolist(), axis=1)


def _with_numbers(table: pd.DataFrame, separator: str, decimal: str | None) -> pd.DataFrame:
    """Convert the columns of numbers, each by the one decimal mark that makes sense of it."""
    marks = [_decimal_marks(cells) for _, cells in table.items()]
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
