"""The folder of results that `learn` writes, either completely or not at all."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from secrets import token_hex
from typing import TYPE_CHECKING

from pymoo_offpolicy._util.files import draft_folder, reserve

if TYPE_CHECKING:
    from pymoo_offpolicy.reports import Report

SELECTED = "selected.npz"
RESULTS = (
    "report.csv",
    "report.html",
    "utilities.csv",
    "subgroups.csv",
    SELECTED,
    "policies/policy-*.npz",
)


def check(out: Path, *, overwrite: bool) -> None:
    """Refuse, before the work starts, a folder that holds results or cannot be written."""
    if (earlier := _results_in(out)) and not overwrite:
        raise ValueError(f"{earlier[0]} exists; choose another --out, or pass --overwrite")
    with draft_folder(_nearest_folder(out)):
        pass


@contextmanager
def replacing(out: Path, *, overwrite: bool) -> Iterator[Path]:
    """Yield an empty folder to write results in, and then move them to `out`.

    If another command has written results there meanwhile, and these may not `overwrite` them,
    they are kept in a folder beside `out`, which the error names.
    """
    with draft_folder(_nearest_folder(out)) as draft:
        (new := draft / "new").mkdir()
        yield new
        if not out.exists():
            out.parent.mkdir(parents=True, exist_ok=True)
            with suppress(OSError):  # Another command may just have made the folder.
                new.rename(out)
                return
        try:
            _exchange(out, new, draft / "earlier", overwrite)
        except FileExistsError:
            shutil.move(new, kept := f"{out.resolve()}-{token_hex(3)}")
            raise ValueError(
                f"another command has meanwhile written results to {out}, which only --overwrite "
                f"replaces; those of this command are in {kept}"
            ) from None


def write(report: Report, folder: Path) -> None:
    """Write the report's tables, its page and its policies into an empty `folder`."""
    import pandas as pd

    from pymoo_offpolicy.reports import ESRReport
    from pymoo_offpolicy.tables.output import write_table

    if isinstance(report, ESRReport):
        write_table(report.utility_table, folder / "utilities.csv")
    if len(report.subgroups):
        tables = [report.subgroups, report.constant_subgroups]
        write_table(pd.concat(tables, ignore_index=True), folder / "subgroups.csv")
    report.to_csv(folder / "report.csv")
    report.to_html(folder / "report.html")
    (folder / "policies").mkdir()
    for name, policy in report.policies.items():
        policy.save(folder / "policies" / f"{name}.npz")
    if report.recommended is not None:
        report.recommended.save(folder / SELECTED)


def _nearest_folder(out: Path) -> Path:
    """Return `out` or its nearest existing parent, from where results can be moved by renaming."""
    nearest = next(folder for folder in (out, *out.absolute().parents) if folder.exists())
    if not nearest.is_dir():
        raise ValueError(f"--out: {nearest} is not a folder")
    return nearest


def _results_in(folder: Path) -> list[Path]:
    return [path for pattern in RESULTS for path in sorted(folder.glob(pattern))]


def _exchange(out: Path, new: Path, aside: Path, overwrite: bool) -> None:
    """Move the earlier results aside and the new ones in. If any move fails, undo them all.

    The report leaves first and arrives last, so it never stands beside another run's policies.
    """
    if (earlier := _results_in(out)) and not overwrite:
        raise FileExistsError
    for folder in out, aside:
        (folder / "policies").mkdir(parents=True, exist_ok=True)
    moves = [(path, aside / path.relative_to(out)) for path in earlier]
    moves += [(path, out / path.relative_to(new)) for path in reversed(_results_in(new))]
    with ExitStack() as undo:
        for source, target in moves:
            if source.is_dir():
                raise ValueError(f"--out: {source} is a folder, where a result belongs")
            reserve(target)
            undo.callback(target.unlink, missing_ok=True)
            shutil.move(source, target)
            undo.callback(shutil.move, target, source)
        undo.pop_all()
