"""Reading a table from a file, as programs write it and as people save it."""

import json
from collections.abc import Iterable
from decimal import Decimal
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pymoo_offpolicy._util.arguments import strict_keywords
from pymoo_offpolicy.tables.grids import delimited, sheet_table, text_of
from pymoo_offpolicy.tables.labels import folded, listed
from pymoo_offpolicy.tables.numerals import with_numbers
from pymoo_offpolicy.tables.output import PARQUET

JSON_LINES, WORKBOOKS = (".jsonl", ".ndjson", ".json"), (".xlsx", ".xlsm")
_FORMATS = "text with separated cells, JSON Lines, xlsx or Parquet"


@strict_keywords
def read_table(
    path: str | PathLike[str],
    *,
    encoding: str = "utf-8",
    decimal: str | None = None,
    sheet: str | None = None,
    labels: Iterable[Any] = (),
    verbatim: bool = False,
    empty_rows: bool = False,
) -> pd.DataFrame:
    """Read text with separated cells, JSON Lines, an xlsx workbook or Parquet, by its name's end.

    Text may be compressed, and Parquet may be a folder of parts. A title above the header is
    skipped, cells are trimmed, and only an empty cell is missing: "NA" and "None" stay text.
    Except for Parquet, the index holds the line numbers.

    Args:
        path: a file, or a folder.
        encoding: that of a text file.
        decimal: "." or ",", to settle what 1.234 or 1,234 means where the file does not.
        sheet: the name of the sheet, where a workbook has several tables.
        labels: the columns whose numbers are labels, so that 1.10 is not 1.1.
        verbatim: convert nothing, so that ids such as +44123 stay as they are written.
        empty_rows: keep the rows whose cells are all empty.
    """
    path = Path(path)
    if decimal not in (None, ".", ","):
        raise ValueError(f'decimal must be "." or ",", not {decimal!r}')
    path.stat()
    try:
        if path.is_dir() or path.suffix.lower() in PARQUET:
            table = pd.read_parquet(path, **{"dtype_backend": "pyarrow"} if verbatim else {})
            return table if empty_rows else table.dropna(how="all")
        table, separator = _cells(path, encoding, sheet)
        table = table if empty_rows or table.shape[1] == 1 else table.dropna(how="all")
        return table if verbatim else _converted(table, separator, decimal, labels)
    except UnicodeError:
        raise ValueError(
            f"{path}: this is not {encoding.upper()} text. Give its encoding, such as 'cp1252' or "
            f"'utf-16'; or else it is not a table that can be read: {_FORMATS}"
        ) from None
    except (PermissionError, MemoryError):
        raise
    except Exception as error:  # Each reader and each compression fails in ways of its own.
        known = type(error) in (ValueError, LookupError, ImportError, pd.errors.ParserError)
        cause = "" if known else "this is not a table that can be read, or it is damaged: "
        raise ValueError(f"{path}: {cause}{str(error).strip()}") from error


def _cells(path: Path, encoding: str, sheet: str | None) -> tuple[pd.DataFrame, str | None]:
    """Give the cells as they are written, and their separator if they are all text."""
    if path.suffix.lower() in WORKBOOKS:
        return _sheet(path, sheet), None
    if {suffix.lower() for suffix in path.suffixes[-2:]} & set(JSON_LINES):
        return _json_lines(path, encoding), None
    return delimited(path, encoding)


def _sheet(path: Path, name: str | None) -> pd.DataFrame:
    sheets = pd.read_excel(
        path, None, header=None, dtype=object, na_filter=False, engine="openpyxl"
    )
    sheets = {title: cells.where(cells != "") for title, cells in sheets.items() if cells.size}
    # A sheet of one column is a note, if there is a wider one.
    tables = [title for title, cells in sheets.items() if cells.shape[1] > 1] or list(sheets)
    if not sheets:
        raise ValueError("the file is empty")
    if name not in sheets and (name is not None or len(tables) > 1):
        raise ValueError(f"give sheet, as one of {listed(tables)}")
    return sheet_table(sheets[name or tables[0]])


def _json_lines(path: Path, encoding: str) -> pd.DataFrame:
    """Nested keys become columns such as "user.age". Decimals keep each number as it is written."""
    rows, decode = {}, json.JSONDecoder(parse_float=Decimal, parse_int=Decimal).decode
    with text_of(path, encoding) as file:
        for number, line in enumerate(file, 1):
            if line := line.removeprefix("\ufeff").strip():
                try:
                    rows[number] = {**decode(line)}
                except (json.JSONDecodeError, TypeError):
                    cause = f"line {number} is not one whole object, as JSON Lines has for each row"
                    raise ValueError(f"this is not a table: {cause}") from None
    if not rows:
        raise ValueError("the file is empty")
    return pd.json_normalize(list(rows.values())).set_axis(pd.Index(rows, name="line"))


def _converted(
    table: pd.DataFrame, separator: str | None, decimal: str | None, labels: Iterable[Any]
) -> pd.DataFrame:
    wanted = set(map(folded, labels))
    is_label = [folded(heading) in wanted for heading in table.columns]
    if separator is not None:
        table = with_numbers(table, separator, decimal, is_label)
    for j, label in enumerate(is_label):
        if label or separator is None:
            table.isetitem(j, _typed(table.iloc[:, j], label=label, text=separator is not None))
    return table


def _typed(cells: pd.Series, *, label: bool, text: bool) -> pd.Series:
    """Give numbers for cells that are numbers; for a `label`, only if they are spelt alike."""
    index, values = pd.factorize(cells)
    if not (text or set(map(type, values)) <= {int, float, Decimal}):
        return cells.infer_objects()
    written = pd.Series(values.astype(str))
    if label and not written.str.fullmatch(r"-?(0|[1-9][0-9]*)(\.(0|[0-9]*[1-9]))?").all():
        return cells
    if written.str.fullmatch(r"-?[0-9]{16,}").any():
        return cells  # ids that a float cannot hold
    numbers = np.append(np.array(written.tolist(), float), np.nan)[index]
    whole = (index >= 0).all() and written.str.fullmatch("-?[0-9]+").all()
    return pd.Series(numbers.astype(np.int64) if whole else numbers, cells.index)
