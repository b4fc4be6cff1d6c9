"""The table in a workbook, with its cells as the sheet shows them."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from pymoo_offpolicy.tables.headers import HEAD, header_row
from pymoo_offpolicy.tables.labels import listed


def sheet_table(path: Path, name: str | None) -> pd.DataFrame:
    """Give the table on the sheet of that name, or on the only one that has a table."""
    from openpyxl import load_workbook

    sheets = {sheet.title: sheet for sheet in load_workbook(path, data_only=True).worksheets}
    shown = [title for title, sheet in sheets.items() if sheet.sheet_state == "visible"]
    # A sheet of one column is a note, if there is a wider one.
    tables = [title for title in shown if sheets[title].max_column > sheets[title].min_column]
    tables = tables or [title for title in shown if sheets[title].max_row > 1] or shown[:1]
    if name not in sheets and (name is not None or len(tables) > 1):
        raise ValueError(f"give sheet, as one of {listed(tables)}")
    sheet = sheets[name or tables[0]]

    rows = list(sheet.iter_rows(min_row=1, min_col=1))
    # A cell that has nothing but a format is of the type "n", and an empty text is not.
    while rows and all(cell.value is None and cell.data_type == "n" for cell in rows[-1]):
        rows.pop()
    cells = pd.DataFrame([list(map(_shown, row)) for row in rows], dtype=object)
    cells = cells.set_axis(pd.RangeIndex(1, len(cells) + 1, name="line")).dropna(axis=1, how="all")
    header = 1 + header_row(cells[:HEAD].fillna("").astype(str).to_numpy().tolist())
    for span in sheet.merged_cells.ranges:
        if span.min_row > header and span.min_col - 1 in cells:
            cells.loc[span.min_row : span.max_row, span.min_col - 1] = _shown(span.start_cell)
    cells = cells.loc[header:].dropna(axis=1, how="all")
    return cells.iloc[1:].set_axis(cells.iloc[0].fillna("").map(str).tolist(), axis=1)


def _shown(cell: Any) -> Any:
    """Give a number as text, with the leading zeros of a format such as 00000."""
    value = None if cell.data_type == "e" else cell.value
    if type(value) not in (str, int, float):
        return value
    if isinstance(value, int) and re.fullmatch("00+", cell.number_format):
        return str(value).zfill(len(cell.number_format))
    return str(value).strip() or None
