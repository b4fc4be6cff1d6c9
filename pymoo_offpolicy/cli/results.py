"""The folder of results that `learn` writes: all of them, or none."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pymoo_offpolicy.reports import Report

SELECTED = "selected.npz"
RESULTS = "report.csv", "report.html", "utilities.csv", SELECTED, "policies/policy-*.npz"


def check(out: Path, *, overwrite: bool) -> None:
    """Refuse now, and not after the work, a place where the results cannot be written."""
    if (earlier := _results_in(out)) and not overwrite:
        raise ValueError(f"{earlier[0]} exists; choose another --out, or pass --overwrite")
    _draft(out).cleanup()


@contextmanager
def replacing(out: Path) -> Iterator[Path]:
    """Give a folder for the new results, which then take the place of any earlier ones."""
    with _draft(out) as draft:
        (new := Path(draft, "new")).mkdir()
        yield new
        if out.exists():
            _exchange(out, new, Path(draft, "earlier"))
        else:
            out.parent.mkdir(parents=True, exist_ok=True)
            new.rename(out)


def write(report: Report, folder: Path) -> None:
    from pymoo_offpolicy.reports import ESRReport
    from pymoo_offpolicy.tables.output import write_table

    if isinstance(report, ESRReport):
        write_table(report.utility_table, folder / "utilities.csv")
    report.to_csv(folder / "report.csv")
    report.to_html(folder / "report.html")
    (folder / "policies").mkdir()
    for name, policy in report.policies.items():
        policy.save(folder / "policies" / f"{name}.npz")


def _draft(out: Path) -> TemporaryDirectory[str]:
    nearest = next(folder for folder in (out, *out.absolute().parents) if folder.exists())
    if not nearest.is_dir():
        raise ValueError(f"--out: {nearest} is not a folder")
    return TemporaryDirectory(prefix=".draft-", dir=nearest)


def _results_in(folder: Path) -> list[Path]:
    return [path for pattern in RESULTS for path in sorted(folder.glob(pattern))]


def _exchange(out: Path, new: Path, aside: Path) -> None:
    """Move the earlier results aside and the new ones in; if any move fails, undo them all.

    The report leaves first and arrives last, so it never stands beside another run's policies.
    """
    for folder in out, aside:
        (folder / "policies").mkdir(parents=True, exist_ok=True)
    moves = [(path, aside / path.relative_to(out)) for path in _results_in(out)]
    moves += [(path, out / path.relative_to(new)) for path in reversed(_results_in(new))]
    with ExitStack() as undo:
        for source, target in moves:
            if source.is_dir():
                raise ValueError(f"--out: {source} is a folder, where a result belongs")
            shutil.move(source, target)
            undo.callback(shutil.move, target, source)
        undo.pop_all()
