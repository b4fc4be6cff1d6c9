"""Finding the header in a grid of cells, below any title."""

from collections.abc import Sequence

import numpy as np

HEAD = 200  # the rows that show a file's layout


def header_row(rows: Sequence[Sequence[str]]) -> int:
    """Count the rows above the header."""
    filled = np.array([sum(bool(cell.strip()) for cell in row) for row in rows])
    if not filled.any():
        raise ValueError("the file is empty")
    widths = np.array([len(row) for row in rows])
    # A title fills few cells. A header fills most, though not always the first, an index's.
    unnamed = np.array([bool(row) and not row[0].strip() for row in rows]) & (filled > 0)
    wide = widths >= np.median(filled[filled > 0]).round()
    return int(np.argmax(wide & (filled + unnamed > filled.max() / 2)))
