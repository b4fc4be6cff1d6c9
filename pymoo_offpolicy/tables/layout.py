"""Finding the layout of a table from its first lines: the separator, and the header row."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from io import StringIO

import numpy as np

HEAD = 200  # the number of first rows from which the layout is found
LONGEST_ROW = 2**26  # characters; the csv module's own limit is shorter than a long prompt
ALIGNED = " +"  # the separator of columns that are aligned by runs of spaces
_QUOTED = '("(?:[^"]|"")*+"?)'


@dataclass(frozen=True)
class TextLayout:
    """How a text file holds its table.

    Attributes:
        separator: one character, or `ALIGNED`.
        headings: each column's heading, or None for an empty column that only pads the rows.
        header_lines: the number of lines above the first row, with any title and the header.
    """

    separator: str
    headings: list[str | None]
    header_lines: int

    @classmethod
    def of(cls, lines: list[str]) -> "TextLayout":
        """Find the layout from a file's first `HEAD` lines."""
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ROW))
        separator = _separator(lines)
        ends, rows = zip(*_split(lines, separator), strict=True)
        k = header_row(rows)
        header, body = rows[k], [row for row in rows[k + 1 :] if "".join(row).strip()]
        # R's write.table numbers the rows, and gives that column no heading.
        numbered = separator[0] in " \t" and all(row[0].isdigit() for row in [header, *body])
        if numbered and k and len(rows[k - 1]) == len(header) - 1:
            header, k = ["", *rows[k - 1]], k - 1
        if header[0] == "#" and body and len(body[0]) == len(header) - 1:
            header = header[1:]  # numpy.savetxt writes the header as a comment.
        if body and not any("".join(row[len(header) :]).strip() for row in body):
            header = header + [""] * (min(map(len, body)) - len(header))  # Rows end in a separator.
        used = {j for row in [header, *body] for j, cell in enumerate(row) if cell.strip()}
        headings = [name.strip() if j in used else None for j, name in enumerate(header)]
        return cls(separator, headings, ends[k])


def header_row(rows: Sequence[Sequence[str]]) -> int:
    """Return the position of the header: the first row of full width with most cells filled."""
    filled = np.array([sum(bool(cell.strip()) for cell in row) for row in rows])
    if not filled.any():
        raise ValueError("the file is empty")
    widths = np.array([len(row) for row in rows])
    # The first heading is empty if that column is an index, and still counts as filled.
    unnamed = np.array([bool(row) and not row[0].strip() for row in rows]) & (filled > 0)
    wide = widths >= np.median(filled[filled > 0]).round()
    return int(np.argmax(wide & (filled + unnamed > filled.max() / 2)))


def without_padding(text: str, separator: str) -> str:
    """Remove the spaces that a CSV parser would misread: before a quoted cell, or for alignment."""
    if separator == ALIGNED:
        return re.sub(rf"(?m)(?<![^ \n]){_QUOTED}|^ +| +$|(?<= ) +", r"\1", text)
    if separator != " " and '"' in text and ' "' in text:
        return re.sub(rf"(?<![^{separator}\n]) *{_QUOTED}", r"\1", text)
    return text


def _split(lines: list[str], separator: str) -> list[tuple[int, list[str]]]:
    """Return each row's cells, after the number of the line on which it ends."""
    text = without_padding("".join(lines) + "\n", separator)
    reader = csv.reader(StringIO(text), delimiter=separator[0])
    return [(reader.line_num, row) for row in reader]


def _separator(lines: list[str]) -> str:
    """Choose the separator that gives the most rows of one width. Titles mislead csv.Sniffer."""

    def regularity(separator: str) -> int:
        widths = Counter(len(row) for _, row in _split(lines, separator) if row[1:])
        return max(widths.values(), default=0)

    marked, spaced = max("\t;,|", key=regularity), max(ALIGNED, " ", key=regularity)
    # Cells may hold spaces, so these count as separators only if they split nearly all lines alike.
    filled, best = sum(bool(line.strip()) for line in lines), regularity(marked)
    needed = filled if best > filled / 2 else 0.7 * filled
    return spaced if best < regularity(spaced) >= needed else marked
