"""How many rows of a log are fitted on, by a limit on cells.

A row's cells are its d features and its A×m forecasts, one for each action and objective.
"""

from pymoo_offpolicy.logs.base import BaseLogs

MAX_CELLS = 2**30
"""The most cells in a fit. At 10 to 30 bytes each, they take 10 GB or more."""
SAMPLE_ROWS, SAMPLE_CELLS = 1_000_000, 50_000_000
"""The largest default sample of scanned logs. More rows add next to no value."""


def rows_to_fit(logs: BaseLogs, asked: int | None) -> int:
    """Give the number `asked` for, or else all rows in memory, or else the default sample."""
    width = logs._schema.size * (logs.encoding.width + logs.n_actions * len(logs.names))
    default = min(SAMPLE_ROWS, SAMPLE_CELLS // width) if logs.on_disk else len(logs)
    if (rows := min(asked or default, len(logs))) * width > MAX_CELLS:
        raise ValueError(
            f"fitting on {rows:,} rows with {width:,} features and forecasts each takes "
            f"{rows * width:,} cells, and the limit is {MAX_CELLS:,}; leave out contexts, or give "
            f"sample={MAX_CELLS // width} or less"
        )
    return rows
