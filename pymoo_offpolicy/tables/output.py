"""Writing tables as Parquet, or as CSV that is escaped against formula injection."""

import re
from collections.abc import Iterable
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pandas.io.common import get_handle

from pymoo_offpolicy._util.files import replacing

PARQUET = ".parquet", ".pq"
# A leading +, - or @ also starts a formula, which is escaped only if it holds a function, a link, a
# cell reference or arithmetic. So "-10%", "+44 20 7946 0000" and "@name" stay as they are.
_FORMULA = re.compile(
    r"'*\s*(?:=|[-+@].*?(?:[^\W\d][\w.]*\s*\(|[|!\[=&*^]|\+\s*\d"
    r"|(?<![\w.])\$?[A-Z]{1,3}\$?\d+(?![\w.])))",
    re.DOTALL | re.IGNORECASE,
)


def write_table(table: pd.DataFrame | Iterable[pd.DataFrame], path: str | PathLike[str]) -> None:
    """Write a frame, or one or more pieces of one. A failure leaves an earlier file whole.

    The extension chooses between Parquet and UTF-8 CSV, and chooses the compression of CSV. In CSV,
    an apostrophe precedes any text that a spreadsheet would run as a formula, such as "=1+1".
    """
    pieces = iter([table] if isinstance(table, pd.DataFrame) else table)
    first = next(pieces)
    with replacing(path) as draft:
        if Path(path).suffix.lower() in PARQUET:
            with pq.ParquetWriter(draft, _arrow(first).schema) as writer:
                for piece in chain([first], pieces):
                    writer.write_table(_arrow(piece).cast(writer.schema))
        else:
            with get_handle(draft, "w", encoding="utf-8", compression="infer") as file:
                for piece in chain([first], pieces):
                    options = {"header": piece is first, "index": False, "lineterminator": "\n"}
                    _escaped(piece).to_csv(file.handle, **options)


def unescaped(cells: pa.Array) -> pa.Array:
    """Remove from a column of text the apostrophes that `write_table` puts before formulas."""
    quoted = pc.starts_with(cells, "'")
    plain = [s[1:] if _FORMULA.match(s) else s for s in cells.filter(quoted).to_pylist()]
    return pc.replace_with_mask(cells, quoted, pa.array(plain, cells.type)) if plain else cells


def _arrow(frame: pd.DataFrame) -> pa.Table:
    """Convert a piece to Arrow, in types that do not depend on which values it holds."""
    kinds = {name: "string" for name, kind in frame.dtypes.items() if kind == "object"} | {
        name: kind.categories.dtype for name, kind in frame.dtypes.items() if kind == "category"
    }
    return pa.Table.from_pandas(frame.astype(kinds), preserve_index=False)


def _escaped(frame: pd.DataFrame) -> pd.DataFrame:
    frame = frame.copy()
    for j, (_, cells) in enumerate(frame.items()):
        if cells.dtype.kind in "OUS":
            values = cells.to_numpy(object, copy=True)
            odd = cells.astype("string[pyarrow]").str.contains("^[^0-9A-Za-z]|\r", na=False)
            values[odd] = [_escape(cell) for cell in values[odd]]
            frame.isetitem(j, pd.Series(values, frame.index, object))
    return frame.rename(columns=_escape)


def _escape(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    # A bare carriage return would not be quoted, and so would start a row.
    cell = cell.replace("\r\n", "\n").replace("\r", "\n")
    return f"'{cell}" if _FORMULA.match(cell) else cell
