"""Finding the table in a grid of cells: in delimited text, or on a sheet."""

import csv
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.io.common import get_handle

from pymoo_offpolicy.tables.output import unguarded

HEAD = 200  # the lines that show a file's layout
Dialect = dict[str, Any]


@contextmanager
def text_of(path: Path, encoding: str) -> Iterator[Any]:
    """Open a text file, which may be compressed, as pandas does."""
    with get_handle(path, "r", encoding=encoding, compression="infer") as handles:
        yield handles.handle


def delimited(path: Path, encoding: str) -> tuple[pd.DataFrame, str]:
    """Read every cell as trimmed text, and give the separator. A blank line is no row."""
    with text_of(path, encoding) as file:
        lines = [line.removeprefix("\ufeff") for line in islice(file, HEAD)]
    if "".join(lines).lstrip().startswith(('{"', "{\n", "[{", "[\n", "<!", "<?", "<html", "%PDF")):
        raise ValueError("this is not a table of separated cells; JSON Lines must end in .jsonl")
    dialect = _dialect(lines)
    skipped = _header(_split(lines, dialect))
    runs = dialect == {"delimiter": " ", "skipinitialspace": True}
    cells = pd.read_csv(
        path,
        **{"sep": r"\s+"} if runs else dialect,
        encoding=encoding,
        skiprows=skipped,
        header=None,
        dtype="string[pyarrow]",
        na_filter=False,
        skip_blank_lines=False,
    ).apply(lambda column: unguarded(column.str.strip()))
    cells = cells.where((cells != "").fillna(False).astype(bool))
    cells.index = pd.RangeIndex(skipped + 1, skipped + 1 + len(cells), name="line")
    width = cells.dropna(axis=1, how="all").columns[-1] + 1
    # pandas pads a row that lacks cells, and reads on from a quote mark that is never closed.
    joined = any(column.str.contains("\n", regex=False).any() for _, column in cells.items())
    if joined or cells[width - 1].isna().any():
        widths = pd.Series(_widths(path, encoding, dialect)).reindex(cells.index, fill_value=0)
        cells = cells[_are_rows(cells.notna().any(axis=1), widths, width)]
    return _headed(cells), dialect["delimiter"]


def sheet_table(cells: pd.DataFrame) -> pd.DataFrame:
    """Give the table on a sheet, whose empty cells are missing."""
    cells = cells.set_axis(pd.RangeIndex(1, len(cells) + 1, name="line"))
    rows = cells[:HEAD].dropna(axis=1, how="all").fillna("").astype(str).to_numpy().tolist()
    return _headed(cells.iloc[_header(rows) :])


def _split(lines: list[str], dialect: Dialect) -> list[list[str]]:
    aligned = dialect["delimiter"] == " " and dialect["skipinitialspace"]
    return list(csv.reader([line.strip() for line in lines] if aligned else lines, **dialect))


def _dialect(lines: list[str]) -> Dialect:
    """Choose the separator that gives the most rows of one width; titles mislead csv.Sniffer."""

    def regularity(dialect: Dialect) -> int:
        widths = Counter(len(row) for row in _split(lines, dialect) if row[1:])
        return max(widths.values(), default=0)

    marked = max(
        ({"delimiter": mark, "skipinitialspace": True} for mark in "\t;,|"), key=regularity
    )
    # Text has spaces of its own, so they count only if they part nearly every line alike. Single
    # spaces can leave a cell empty, and runs of them cannot.
    spaced = max(
        ({"delimiter": " ", "skipinitialspace": run} for run in (True, False)), key=regularity
    )
    filled, best = sum(bool(line.strip()) for line in lines), regularity(marked)
    needed = filled if best > filled / 2 else 0.7 * filled
    return spaced if best < regularity(spaced) >= needed else marked


def _header(rows: Sequence[Sequence[str]]) -> int:
    """Count the rows above the header."""
    filled = np.array([sum(bool(cell.strip()) for cell in row) for row in rows])
    if not filled.any():
        raise ValueError("the file is empty")
    widths = np.array([len(row) for row in rows])
    # A title fills few cells. A header fills most, though not always the first, an index's.
    unnamed = np.array([bool(row) and not row[0].strip() for row in rows]) & (filled > 0)
    wide = widths >= np.median(filled[filled > 0]).round()
    return int(np.argmax(wide & (filled + unnamed > filled.max() / 2)))


def _widths(path: Path, encoding: str, dialect: Dialect) -> dict[int, int]:
    """Count each row's cells, and refuse a quote mark that joins rows."""
    widths, line = {}, 1
    with text_of(path, encoding) as file:
        rows = csv.reader(file, **dialect, strict=True)
        try:
            for number, row in enumerate(rows, 1):
                widths[number], line = len(row), rows.line_num + 1
        except csv.Error as error:
            raise ValueError(f"line {line} seems to have a stray quote mark: {error}") from None
    return widths


def _are_rows(filled: pd.Series, widths: pd.Series, width: int) -> pd.Series:
    """Tell rows, even of empty cells, from blank lines. In one column, these can be cells too."""
    if (short := filled & (widths < width)).any():
        line = short.idxmax()
        raise ValueError(f"line {line} has {widths[line]} cells, and the header has {width}")
    return (widths > 0)[::-1].cummax()[::-1] if width == 1 else filled | (widths >= width)


def _headed(cells: pd.DataFrame) -> pd.DataFrame:
    cells = cells.dropna(axis=1, how="all")
    return cells.iloc[1:].set_axis([str(name).strip() for name in cells.iloc[0].fillna("")], axis=1)
