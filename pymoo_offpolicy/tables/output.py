"""Writing tables whose text no spreadsheet runs, and that are read back unchanged."""

import re
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from pymoo_offpolicy._util.files import replacing

PARQUET = ".parquet", ".pq"
# A sign starts a formula too, but that does something only with a function, a link, a cell or
# arithmetic in it. So "-10%", "+44 20 7946 0000" and "@name" stay as they are.
_FORMULA = re.compile(
    r"'*\s*(?:=|[-+@].*?(?:[^\W\d][\w.]*\s*\(|[|!\[=&*^]|\+\s*\d"
    r"|(?<![\w.])\$?[A-Z]{1,3}\$?\d+(?![\w.])))",
    re.DOTALL | re.IGNORECASE,
)


def write_table(frame: pd.DataFrame, path: str | PathLike[str]) -> None:
    """Write Parquet if the name ends so, and otherwise UTF-8 CSV, compressed if it ends so."""
    with replacing(path) as draft:
        if Path(path).suffix.lower() in PARQUET:
            mixed = [name for name, cells in frame.items() if cells.dtype == object]
            frame.astype(dict.fromkeys(mixed, "string")).to_parquet(draft, index=False)
        else:
            _guarded(frame).to_csv(draft, index=False, lineterminator="\n", encoding="utf-8")


def csv_text(frame: pd.DataFrame) -> str:
    """Give CSV in which a quote mark precedes any text that a spreadsheet could run.

    >>> print(csv_text(pd.DataFrame({"action": ["=1+1", "-10%"], "@SUM(A1)": -2})), end="")
    action,'@SUM(A1)
    '=1+1,-2
    -10%,-2
    """
    return _guarded(frame).to_csv(index=False, lineterminator="\n")


def unguarded(cells: pd.Series) -> pd.Series:
    """Take from a column of text the quote marks that `csv_text` adds."""
    if not (quoted := cells.str.startswith("'").fillna(False).astype(bool)).any():
        return cells
    return cells.mask(quoted, cells[quoted].map(lambda s: s[1:] if _FORMULA.match(s) else s))


def _guarded(frame: pd.DataFrame) -> pd.DataFrame:
    frame = frame.copy()
    for j, (_, cells) in enumerate(frame.items()):
        if cells.dtype.kind in "OUS":
            frame.isetitem(j, pd.Series([_guard(cell) for cell in cells], frame.index, object))
    return frame.rename(columns=_guard)


def _guard(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    # A bare carriage return would not be quoted, and so would start a row.
    cell = cell.replace("\r\n", "\n").replace("\r", "\n")
    return f"'{cell}" if _FORMULA.match(cell) else cell
