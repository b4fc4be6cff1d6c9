"""How many rows of a log a fit can hold in memory."""

from pymoo_offpolicy._util import memory
from pymoo_offpolicy.logs.rows import Rows

# The peak of a default fit, as measured: for any log, and then for each row, for each of its
# features, and for each pair of an action and an objective.
FIT_BYTES, ROW_BYTES, FEATURE_BYTES, FORECAST_BYTES = 200e6, 300, 30, 10
# The default sample of scanned logs. More rows add next to no value, and fewer than the least lose
# much. Its bytes leave room for the rest of the job within 2.5 GB.
SAMPLE_ROWS, LEAST_ROWS, SAMPLE_BYTES = 1_000_000, 50_000, 1.2e9


def fit_bytes(rows: int, features: int, forecasts: int) -> float:
    return FIT_BYTES + rows * (ROW_BYTES + FEATURE_BYTES * features + FORECAST_BYTES * forecasts)


def rows_to_fit(logs: Rows, asked: int | None) -> int:
    """Give those `asked` for, or else all that are in memory, or else a sample that fits.

    Its size goes by halves, so that a seed gives the same result under like limits on memory.
    """

    def needed(rows: int) -> float:
        return fit_bytes(
            min(rows, len(logs)), logs.encoding.width, logs.n_actions * len(logs.names)
        )

    rows = asked or len(logs)
    if asked is None and logs.on_disk:
        rows, room = SAMPLE_ROWS, min(SAMPLE_BYTES, memory.spare())
        while needed(rows) > room and rows // 2 >= LEAST_ROWS:
            rows //= 2
    rows = min(rows, len(logs))
    remedy = "allow more, leave out contexts, or give sample to fit on fewer rows"
    memory.require(needed(rows), f"fitting on {rows:,} rows", remedy)
    return rows
