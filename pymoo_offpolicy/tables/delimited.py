"""Text with separated cells: its layout, and its rows in pieces."""

import csv
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pymoo_offpolicy.tables.cells import PIECE
from pymoo_offpolicy.tables.headers import HEAD, header_row
from pymoo_offpolicy.tables.output import unguarded

Dialect = dict[str, Any]
ALIGNED = {"delimiter": " ", "skipinitialspace": True}
LONGEST_CELL = 2**26  # The csv module's own limit is less than a long prompt.


@dataclass(frozen=True)
class _Records:
    """Some rows of a file, of any widths."""

    cells: pa.Array  # those of all rows, one after another
    widths: np.ndarray
    lines: np.ndarray  # where each row starts


def delimited(lines: Iterator[str], rows: int) -> tuple[Iterator[pd.DataFrame], str]:
    """Give pieces of at most so many `rows` of trimmed text, and the separator."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
    head = list(islice(lines, HEAD))
    if "".join(head).lstrip().startswith(('{"', "{\n", "[{", "[\n", "<!", "<?", "<html", "%PDF")):
        raise ValueError("this is not a table of separated cells; JSON Lines must end in .jsonl")
    if "".join(head).count("\0") > len(head):  # as in UTF-16
        raise UnicodeError
    dialect = _dialect(head)
    headings, skipped = _headings(_split(head, dialect), dialect)
    lines = chain(head, lines)
    reader = csv.reader(map(str.strip, lines) if dialect == ALIGNED else lines, **dialect)
    list(islice(reader, skipped))
    records = _records(lines, dialect, reader.line_num + 1, min(rows, PIECE // len(headings)))
    return (_table(each, headings) for each in records), dialect["delimiter"]


def _split(lines: list[str], dialect: Dialect) -> list[list[str]]:
    return list(csv.reader(map(str.strip, lines) if dialect == ALIGNED else lines, **dialect))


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
    spaced = max(ALIGNED, ALIGNED | {"skipinitialspace": False}, key=regularity)
    filled, best = sum(bool(line.strip()) for line in lines), regularity(marked)
    needed = filled if best > filled / 2 else 0.7 * filled
    return spaced if best < regularity(spaced) >= needed else marked


def _headings(rows: list[list[str]], dialect: Dialect) -> tuple[list[str | None], int]:
    """Give each column's heading, or None for padding, and count the rows above the first."""
    k = header_row(rows)
    header, body = rows[k], [row for row in rows[k + 1 :] if "".join(row).strip()]
    # R's write.table numbers the rows, and gives that column no heading.
    numbered = dialect["delimiter"] in " \t" and all(row[0].isdigit() for row in [header, *body])
    if numbered and k and len(rows[k - 1]) == len(header) - 1:
        header, k = ["", *rows[k - 1]], k - 1
    if header[0] == "#" and body and len(body[0]) == len(header) - 1:
        header = header[1:]  # as numpy.savetxt writes it
    if body and not any("".join(row[len(header) :]).strip() for row in body):
        header = header + [""] * (min(map(len, body)) - len(header))  # rows end in a separator
    used = {j for row in [header, *body] for j, cell in enumerate(row) if cell.strip()}
    names = unguarded(pa.array([cell.strip() for cell in header])).to_pylist()
    return [name if j in used else None for j, name in enumerate(names)], k + 1


def _records(lines: Iterator[str], dialect: Dialect, first: int, rows: int) -> Iterator[_Records]:
    """Split the lines from number `first` on. Those that are blank at the very end are no rows."""
    batch = list(islice(lines, rows))
    while True:
        while batch and not batch[-1].strip() and (line := next(lines, "")):
            batch.append(line)
        while batch and not batch[-1].strip() and dialect["delimiter"] not in batch[-1]:
            batch.pop()
        if dialect == ALIGNED or '"' in "".join(batch):
            yield _parsed(batch, lines, dialect, first)
        else:
            split = pc.split_pattern(pa.array(batch, pa.large_string()), dialect["delimiter"])
            yield _Records(split.flatten(), np.diff(split.offsets), first + np.arange(len(batch)))
        first += len(batch)
        if not (batch := list(islice(lines, rows))):
            return


def _parsed(batch: list[str], rest: Iterator[str], dialect: Dialect, first: int) -> _Records:
    """Split lines that have quote marks. A cell that runs on adds its lines to `batch`."""

    def lines() -> Iterator[str]:
        yield from batch
        for line in rest:
            batch.append(line)
            yield line

    reader = csv.reader(map(str.strip, lines()) if dialect == ALIGNED else lines(), **dialect)
    cells, widths, starts = list[str](), [], []
    while (start := reader.line_num) < len(batch):
        try:
            cells += (row := next(reader))
            if reader.line_num > start + 1:
                next(csv.reader(batch[start : reader.line_num], **dialect, strict=True))
        except csv.Error as error:
            cause = f"line {first + start} seems to have a stray quote mark: {error}"
            raise ValueError(cause) from None
        widths.append(len(row))
        starts.append(first + start)
    return _Records(pa.array(cells, pa.large_string()), *np.array([widths, starts], int))


def _table(records: _Records, headings: list[str | None]) -> pd.DataFrame:
    """Keep the rows, even of empty cells, and no blank line, unless there is just one column."""
    cells, widths = unguarded(pc.utf8_trim_whitespace(records.cells)), records.widths
    present = np.append(pc.binary_length(cells).to_numpy() > 0, False)
    ends = widths.cumsum()
    starts, so_far = ends - widths, np.append(0, present.cumsum())
    named = {j: name for j, name in enumerate(headings) if name is not None}
    width, filled = max(named) + 1, so_far[ends] > so_far[starts]
    if (wrong := filled & ((widths < width) | (widths > len(headings)))).any():
        line, count = records.lines[wrong][0], widths[wrong][0]
        prose = "this is not a table: " if wrong.sum() > max(1, filled.sum() / 4) else ""
        raise ValueError(f"{prose}line {line} has {count} cells, and the header has {width}")
    kept = (widths >= width) | (width == 1)
    starts, filled, columns = starts[kept], filled[kept], {}
    for j in named:
        places = pa.array(starts + j, mask=~(filled & present[starts + j]))
        columns[j] = pd.arrays.ArrowStringArray(cells.take(places))
    table = pd.DataFrame(columns, pd.Index(records.lines[kept], name="line"))
    return table.set_axis(list(named.values()), axis=1)
