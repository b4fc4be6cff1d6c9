"""How the command `learn` handles large files: it scans them, perhaps on a Dask cluster."""

import os
from argparse import BooleanOptionalAction, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pymoo_offpolicy.cli.values import AddFlag

# Up to here, a table that is read whole takes about as much memory as one that is scanned.
MOST_ROWS, MOST_CELLS = 2_000_000, 50_000_000


def add_options(add: AddFlag) -> None:
    add(
        "--scan",
        action=BooleanOptionalAction,
        help=f"keep the rows on disk; by default past {MOST_ROWS:,} rows or {MOST_CELLS:,} cells",
    )
    add("--sample", type=int, metavar="ROWS", help="fit on so many (default if scanned: a million)")
    add("--scratch", type=Path, metavar="FOLDER", help="for a scan's copy; workers must share it")
    add("--scheduler", metavar="ADDRESS", help="scan and evaluate on this Dask cluster")


def limit_address_reservation() -> None:
    """Keep Arrow from reserving 1 GiB of addresses, which a limit such as `ulimit -v` counts."""
    os.environ.setdefault("MIMALLOC_ARENA_RESERVE", "64MiB")


def scans(arguments: Namespace) -> bool:
    """Tell whether to scan the logs: as the flags say, or else if they are large."""
    from pymoo_offpolicy.tables.files import size_of

    esr, asked = arguments.criterion == "esr", arguments.scan
    if arguments.scheduler and asked is False:
        raise ValueError("--scheduler works on scanned logs, so leave out --no-scan")
    if esr and (asked or arguments.scheduler):
        raise ValueError("--criterion esr needs all rows in memory: leave out --scan, --scheduler")
    if esr or asked is not None or arguments.scheduler:
        return bool(asked or arguments.scheduler)
    paths = [*arguments.logs, *filter(None, [arguments.test])]
    rows, cells = map(sum, zip(*(size_of(path, arguments.encoding) for path in paths), strict=True))
    return rows > MOST_ROWS or cells > MOST_CELLS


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
