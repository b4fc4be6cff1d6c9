"""Parsing delimited text with pyarrow, in blocks of whole rows, once its layout is known."""

import csv
from collections.abc import Iterator
from typing import TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from pymoo_offpolicy.tables.cells import PIECE
from pymoo_offpolicy.tables.layout import LONGEST_ROW, TextLayout, without_padding
from pymoo_offpolicy.tables.output import unescaped


def delimited_pieces(
    head: list[str], rest: TextIO, layout: TextLayout, rows: int
) -> Iterator[pd.DataFrame]:
    """Yield one or more frames of up to `rows` rows of trimmed text, indexed by line number.

    `head` holds the lines that were already read from the file, and `rest` gives the others.
    """
    rows, held = min(rows, PIECE // len(layout.headings)), pd.DataFrame()
    size = min(rows * sum(map(len, head)) // len(head), LONGEST_ROW // 4)
    for frame in _blocks(head, rest, layout, size):
        held = pd.concat([held, frame]) if len(held) else frame
        while len(held) > rows:
            yield held.iloc[:rows].copy(deep=False)
            held = held.iloc[rows:]
    yield held.copy(deep=False)


def _blocks(head: list[str], rest: TextIO, layout: TextLayout, size: int) -> Iterator[pd.DataFrame]:
    """Parse about `size` characters at a time.

    A block may end inside a quoted cell, or in blank lines that turn out to end the file. Those
    lines join the next block.
    """
    left, line, more = "".join(head[layout.header_lines :]), layout.header_lines + 1, "\n"
    while more and len(left) < LONGEST_ROW:
        more = rest.read(size) + rest.readline()
        block = _ParsedLines(without_padding(left + more, layout.separator), layout, line)
        yield block.frame()
        left, line = block.left, block.next_line
    if left.strip():
        raise ValueError(f"line {line} seems to have a stray quote mark, which is never closed")


class _ParsedLines:
    """The complete rows of a `text` that begins at line `first`, and the text `left` over."""

    def __init__(self, text: str, layout: TextLayout, first: int) -> None:
        self._layout, self._first, self._separator = layout, first, layout.separator[0]
        # The added blank line is the last record, unless an unfinished quoted cell takes it in.
        data = (text + ("\n" if text.endswith("\n") else "\n\n")).encode()
        self._data, ends = data, np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
        self._offsets = np.append(0, ends + 1)  # where each line starts in `data`
        self._cells, self._widths = self._records()
        spans = np.ones(len(self._widths), int)
        if len(spans) < len(ends):
            for cells in self._cells:
                spans += pc.count_substring(cells, "\n").fill_null(0).to_numpy()
        self._starts = spans.cumsum() - spans  # the line on which each record starts, from 0
        self._rows = len(spans) - 1
        while self._rows and self._is_blank_line(self._rows - 1):
            self._rows -= 1
        for k in np.flatnonzero(spans[: self._rows] > 1).tolist():
            self._check_quotes(k)
        self.left = data[self._offsets[self._starts[self._rows]] : -1].decode()
        self.next_line = first + self._starts[self._rows]

    def frame(self) -> pd.DataFrame:
        """Return the rows. Blank lines are skipped, but in a single column they are missing."""
        cells = [_trimmed(column[: self._rows]) for column in self._cells]
        named = {j: name for j, name in enumerate(self._layout.headings) if name is not None}
        width = max(named) + 1  # Any further columns are padding, which a row may lack.
        lines, widths = self._first + self._starts[: self._rows], self._widths[: self._rows]
        empty = np.full(self._rows, all(column.null_count for column in cells))
        for column in cells if empty.any() else []:
            empty &= np.asarray(column.is_null())
        if (wrong := ~empty & ((widths < width) | (widths > len(cells)))).any():
            line, count = lines[wrong][0], widths[wrong][0]
            prose = "this is not a table: " if wrong.sum() > max(1, (~empty).sum() / 4) else ""
            cause = f"line {line} has {count} cells, and the header has {width}"
            raise ValueError(prose + cause)
        columns = {j: pd.arrays.ArrowStringArray(cells[j]) for j in named}
        table = pd.DataFrame(columns, pd.Index(lines, name="line"), copy=False)
        table.columns = pd.Index(unescaped(pa.array(named.values())).to_pylist())
        rows = np.flatnonzero(empty & (width > 1)).tolist()
        blank = [k for k in rows if widths[k] < width or self._is_blank_line(k)]
        return table.drop(index=lines[blank]) if blank else table

    def _records(self) -> tuple[list[pa.ChunkedArray], np.ndarray]:
        """Return the columns, and the number of cells that each record was written with.

        pyarrow sets aside the records of another width. Each width is parsed in a call of its own.
        """
        width = len(self._layout.headings)
        table, ragged = _parse(self._data, self._separator, width)
        widths = np.full(len(table) + len(ragged), width)
        widths[[row.number - 1 for row in ragged]] = [row.actual_columns for row in ragged]
        if not ragged:
            return table.columns, widths
        tables = {width: table}
        for other in set(widths) - {width}:
            text = "".join(f"{row.text}\n" for row in ragged if row.actual_columns == other)
            tables[other] = _parse(text.encode(), self._separator, other)[0]
        joined = pa.concat_tables(map(tables.get, sorted(tables)), promote_options="default")
        in_order = joined.select(table.column_names).take(widths.argsort(kind="stable").argsort())
        return in_order.columns, widths

    def _source(self, k: int) -> str:
        """Return the text of record `k`."""
        start, end = self._offsets[self._starts[k : k + 2]]
        return self._data[start:end].decode()

    def _is_blank_line(self, k: int) -> bool:
        return not (source := self._source(k)).strip() and self._separator not in source

    def _check_quotes(self, k: int) -> None:
        """Refuse a record of several lines unless it is strictly valid CSV."""
        try:
            next(csv.reader([self._source(k)], delimiter=self._separator, strict=True))
        except csv.Error as error:
            cause = f"line {self._first + self._starts[k]} seems to have a stray quote mark"
            raise ValueError(f"{cause}: {error}") from None


def _parse(data: bytes, separator: str, width: int) -> tuple[pa.Table, list[arrow_csv.InvalidRow]]:
    """Parse the records with `width` cells as text, and list the other records."""
    names, ragged = list(map(str, range(width))), []

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        ragged.append(row)
        return "skip"

    table = arrow_csv.read_csv(
        pa.py_buffer(data),
        # Records are numbered only if there is one thread.
        arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        arrow_csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.large_string()),
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )
    return table, ragged


def _trimmed(column: pa.ChunkedArray) -> pa.Array:
    """Remove the spaces around each cell, and the apostrophe that `write_table` may have added."""
    cells = column.combine_chunks()
    # Read as signed, white space, the apostrophe and all bytes beyond ASCII are below "(".
    if np.frombuffer(cells.buffers()[2] or b"", np.int8).min(initial=127) >= ord("("):
        return cells
    cells = unescaped(pc.utf8_trim_whitespace(cells))
    return pc.if_else(pc.equal(cells, ""), None, cells)
