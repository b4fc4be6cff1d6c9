"""A study's folder: `study.json` holds the design, and `runs.jsonl` a line for each run."""

import json
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from pymoo_offpolicy.studies import format_1
from pymoo_offpolicy.studies.design import KEY, Run, Study

FORMAT = 2
DESIGN, RUNS, LOCK, DRAFT = "study.json", "runs.jsonl", ".lock", ".study.json"
Row = dict[str, Any]
Rows = dict[tuple[Any, ...], Row]


def read_study(folder: Path) -> Study:
    """Return the design that a folder holds."""
    path = folder / DESIGN
    if not path.exists():
        raise ValueError(f"{folder} holds no study: it has no {DESIGN}")
    try:
        stored = json.loads(path.read_bytes())
        if (found := stored.pop("format")) in (1, FORMAT):
            stored.pop("version", None)
            return Study.from_dict(format_1.OPTIONS | stored if found == 1 else stored)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged: {type(error).__name__}: {error}") from error
    raise ValueError(f"{path} has format {found!r}; this version reads formats 1 and {FORMAT}")


def read_rows(folder: Path) -> Rows:
    """Return the latest row of each run, by its key."""
    rows = {}
    for number, line in enumerate(_whole_lines(folder / RUNS).splitlines(), start=1):
        try:
            row = json.loads(line)
            row = row if "sigma" in row else format_1.migrated_row(row)
            rows[tuple(row[column] for column in KEY)] = row
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(
                f"{folder / RUNS} is damaged in line {number}; delete that line to repeat its run"
            ) from error
    return rows


def warn_of_other_release(folder: Path) -> None:
    """Warn if another release began the study, because a mean could then mix two methods."""
    if (first := _header(folder).get("version")) != (now := version("pymoo-offpolicy")):
        warnings.warn(
            f"{folder} was begun by release {first}, and {now} makes the remaining runs. A method "
            "may have changed in between: for results of one release, choose another folder",
            stacklevel=4,
        )


@contextmanager
def claimed(folder: Path, study: Study) -> Iterator[Study]:
    """Lock a folder that is empty or holds `study`, and yield the study as it is run there."""
    folder.mkdir(parents=True, exist_ok=True)
    names = {path.name for path in folder.iterdir()}
    if DESIGN not in names and names - {LOCK, DRAFT}:
        raise ValueError(f"{folder} is neither empty nor a study's folder; choose another")
    try:
        lock = FileLock(folder / LOCK).acquire(timeout=0)
    except Timeout:
        raise ValueError(f"a study is running in {folder} already") from None
    with lock:
        if not (folder / DESIGN).exists():
            header = {"format": FORMAT, "version": version("pymoo-offpolicy")}
            (folder / DRAFT).write_text(json.dumps(header | study.to_dict()) + "\n")
            (folder / DRAFT).replace(folder / DESIGN)
        stored = read_study(folder)
        study = format_1.as_begun(study) if _header(folder)["format"] == 1 else study
        for (name, held), (_, given) in zip(_terms(stored), _terms(study), strict=True):
            if held != given:
                raise ValueError(
                    f"{folder} holds another study: its {name} is {held}, not {given}; "
                    "choose another folder"
                )
        yield study


@contextmanager
def recording(folder: Path, rows: Rows) -> Iterator[Callable[[Run, Row], None]]:
    """Yield a function that appends a run's outcome to the `rows` on disk, and waits for that.

    All runs on a log have the same true front, so only the first of their rows keeps it.
    """
    with_front = {key[: KEY.index("K")] for key, row in rows.items() if "front" in row}
    with (folder / RUNS).open("ab") as file:
        file.truncate(len(_whole_lines(folder / RUNS)))

        def record(run: Run, outcome: Row) -> None:
            row = dict(zip(KEY, run.key, strict=True)) | outcome
            if run.scenario in with_front:
                row.pop("front", None)
            elif "front" in row:
                with_front.add(run.scenario)
            file.write(json.dumps(row).encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())

        yield record


def _header(folder: Path) -> dict[str, Any]:
    return json.loads((folder / DESIGN).read_bytes())


def _terms(study: Study) -> Iterator[tuple[str, Any]]:
    """Yield everything that two equal studies have in common, with its name for a message."""
    yield "number of grids", len(study.grids)
    yield from study.options.items()
    for grid in study.grids:
        yield from ((f"list of {name}", values) for name, values in grid.to_dict().items())


def _whole_lines(path: Path) -> bytes:
    """Return the file's content without a last line that a killed process left incomplete."""
    content = path.read_bytes() if path.exists() else b""
    return content[: content.rfind(b"\n") + 1]
