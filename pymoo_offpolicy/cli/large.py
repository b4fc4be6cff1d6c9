"""What `learn` does about large files: it scans them, perhaps on a cluster, or it refuses."""

import os
import sys
from argparse import BooleanOptionalAction, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

# Up to here, a table that is read whole takes about as much memory as one that is scanned.
MOST_ROWS, MOST_CELLS = 2_000_000, 50_000_000
CELL_BYTES = 30  # at the peak of reading
LOADED_BYTES, MAPPED_BYTES = 600e6, 1300e6  # the libraries and a short log: in use, and in all
READING_BYTES, SCANNING_BYTES = 100e6, 300e6  # what their threads map, and never use
ACTIONS = 4  # a stand-in, since the actions are not known before the table is read


def add_options(add: Any) -> None:
    add(
        "--scan",
        action=BooleanOptionalAction,
        help=f"keep the rows on disk; by default past {MOST_ROWS:,} rows, or where memory is short",
    )
    add("--sample", type=int, metavar="ROWS", help="fit on so many (default if scanned: a million)")
    add("--scratch", type=Path, metavar="FOLDER", help="for a scan's copy; workers must share it")
    add("--scheduler", metavar="ADDRESS", help="scan and evaluate on this Dask cluster")


def make_room() -> None:
    """Refuse a limit on memory under which the libraries would fail to load."""
    from pymoo_offpolicy._util import memory

    if mapped := memory.limits_address_space():
        os.environ.setdefault("MIMALLOC_ARENA_RESERVE", "64MiB")  # Arrow would reserve 1 GiB.
    if "torch" not in sys.modules:
        needed = MAPPED_BYTES if mapped else LOADED_BYTES
        memory.require(needed, "even the smallest job", "allow more")


def scans(arguments: Namespace) -> bool:
    """Tell whether to scan the logs, and refuse a job that fits in memory neither way."""
    from pymoo_offpolicy._util import memory
    from pymoo_offpolicy.logs.sizing import LEAST_ROWS, fit_bytes
    from pymoo_offpolicy.tables.files import size_of

    esr, asked = arguments.criterion == "esr", arguments.scan
    if arguments.scheduler and asked is False:
        raise ValueError("--scheduler works on scanned logs, so leave out --no-scan")
    if esr and (asked or arguments.scheduler):
        raise ValueError("--criterion esr needs all rows in memory: leave out --scan, --scheduler")
    paths = [*arguments.logs, *filter(None, [arguments.test])]
    rows, cells = map(sum, zip(*(size_of(path, arguments.encoding) for path in paths), strict=True))
    forecasts = ACTIONS * len([*arguments.maximize, *arguments.minimize, *arguments.costs])
    mapped = memory.limits_address_space()

    def fitting(default: int) -> float:
        return fit_bytes(min(rows, arguments.sample or default), len(arguments.context), forecasts)

    whole = CELL_BYTES * cells + fitting(rows) + READING_BYTES * mapped
    if esr or asked is False:
        remedy = "take fewer rows, since esr cannot scan them" if esr else "leave out --no-scan"
        memory.require(whole, f"learning from {rows:,} rows in memory", f"allow more, or {remedy}")
        return False
    large = rows > MOST_ROWS or cells > MOST_CELLS or whole > memory.spare()
    if scanned := bool(asked or arguments.scheduler or large):
        blocks = 0 if arguments.scheduler else min(memory.TASK_BYTES, CELL_BYTES * cells)
        remedy = "allow more" + ", or give a smaller --sample" * bool(arguments.sample)
        job = f"learning from {rows:,} rows, even if they stay on disk,"
        memory.require(blocks + fitting(LEAST_ROWS) + SCANNING_BYTES * mapped, job, remedy)
    return scanned


@contextmanager
def cluster(address: str | None) -> Iterator[None]:
    """Make the scheduler at `address`, if there is one, the current one."""
    if address is None:
        yield
        return
    from pymoo_offpolicy._util.extras import needing_extra

    with needing_extra("dask"):
        from distributed import Client
    with Client(address):
        yield
