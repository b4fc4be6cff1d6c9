"""Reading the table in an xlsx workbook, with its cells as the sheet shows them."""

import re
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import pandas as pd

from pymoo_offpolicy.tables.labels import listed
from pymoo_offpolicy.tables.layout import HEAD, header_row


def sheet_table(path: Path, name: str | None) -> pd.DataFrame:
    """Return the table on the sheet of that name, or on the only visible sheet that has a table."""
    from openpyxl import load_workbook

    sheets = {sheet.title: sheet for sheet in load_workbook(path, data_only=True).worksheets}
    shown = [title for title, sheet in sheets.items() if sheet.sheet_state == "visible"]
    # A sheet of one column is taken for notes, if there is a wider one.
    tables = [title for title in shown if sheets[title].max_column > sheets[title].min_column]
    tables = tables or [title for title in shown if sheets[title].max_row > 1] or shown[:1]
    if name not in sheets and (name is not None or len(tables) > 1):
        raise ValueError(f"give sheet, as one of {listed(tables)}")
    sheet = sheets[name or tables[0]]

    rows = list(sheet.iter_rows(min_row=1, min_col=1))
    uncalculated = _uncalculated(path, sheet)
    for cell in uncalculated:
        cell.value = "?"  # It counts as filled in the search for the header.
    while rows and all(map(_is_blank, rows[-1])):
        rows.pop()
    cells = pd.DataFrame([list(map(_shown, row)) for row in rows], dtype=object)
    cells = cells.set_axis(pd.RangeIndex(1, len(cells) + 1, name="line")).dropna(axis=1, how="all")
    header = 1 + header_row(cells[:HEAD].fillna("").astype(str).to_numpy().tolist())
    if places := [cell.coordinate for cell in uncalculated if cell.row >= header]:
        raise ValueError(
            f"the formula in cell {places[0]} has never been calculated; open the workbook in a "
            "spreadsheet program, recalculate it and save it, or write values in place of formulas"
        )
    for span in sheet.merged_cells.ranges:
        if span.min_row > header and span.min_col - 1 in cells:
            cells.loc[span.min_row : span.max_row, span.min_col - 1] = _shown(span.start_cell)
    cells = cells.loc[header:].dropna(axis=1, how="all")
    return cells.iloc[1:].set_axis(cells.iloc[0].fillna("").map(str).tolist(), axis=1)


def _uncalculated(path: Path, sheet: Any) -> list[Any]:
    """List the cells of `sheet` that hold a formula without its result.

    Libraries that write formulas store no result, or else 0 with a request to calculate on opening.
    """
    from openpyxl import load_workbook

    with ZipFile(path) as archive:
        parts = [archive.read(name) for name in archive.namelist() if name.endswith(".xml")]
    if not any(re.search(rb"<(?:\w+:)?f[ >]", part) for part in parts):
        return []
    pending = any(re.search(rb'fullCalcOnLoad="(?:1|true)"', part) for part in parts)
    rows = load_workbook(path)[sheet.title].iter_rows()
    results = (sheet[cell.coordinate] for row in rows for cell in row if cell.data_type == "f")
    return [cell for cell in results if _is_blank(cell) or (pending and not cell.value)]


def _is_blank(cell: Any) -> bool:
    """Tell whether a cell holds nothing. One that holds an empty text has another data type."""
    return cell.value is None and cell.data_type == "n"


def _shown(cell: Any) -> Any:
    """Return a cell's value. A number becomes text, with the zeros of a format such as 00000."""
    value = None if cell.data_type == "e" else cell.value
    if type(value) not in (str, int, float):
        return value
    if isinstance(value, int) and re.fullmatch("00+", cell.number_format):
        return str(value).zfill(len(cell.number_format))
    return str(value).strip() or None
