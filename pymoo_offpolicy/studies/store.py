"""A study's folder: `study.json` says what is to be run, and `runs.jsonl` what has been."""

import json
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from pymoo_offpolicy.studies.design import KEY, Study

FORMAT = 1
DESIGN, RUNS, LOCK, DRAFT = "study.json", "runs.jsonl", ".lock", ".study.json"
Row = dict[str, Any]


def read_study(folder: Path) -> Study:
    path = folder / DESIGN
    if not path.exists():
        raise ValueError(f"{folder} holds no study: it has no {DESIGN}")
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] == FORMAT:
            return Study.from_dict(stored)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged: {type(error).__name__}: {error}") from error
    raise ValueError(f"{path} has format {stored['format']!r}; this version reads format {FORMAT}")


def read_rows(folder: Path) -> dict[tuple[Any, ...], Row]:
    """The latest row of each run, by its key."""
    rows = {}
    for number, line in enumerate(_whole_lines(folder / RUNS).splitlines(), start=1):
        try:
            row = json.loads(line)
            rows[tuple(row[column] for column in KEY)] = row
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(
                f"{folder / RUNS} is damaged in line {number}; delete that line to repeat its run"
            ) from error
    return rows


def warn_of_other_release(folder: Path) -> None:
    """A method's name stays when its defaults change, so a mean could mix two methods."""
    first = json.loads((folder / DESIGN).read_bytes()).get("version")
    if first != (now := version("pymoo-offpolicy")):
        warnings.warn(
            f"{folder} was begun by release {first}, and {now} makes the remaining runs. A method "
            "may have changed in between: for results of one release, choose another folder",
            stacklevel=4,
        )


@contextmanager
def recording(folder: Path, study: Study) -> Iterator[Callable[[Row], None]]:
    """Take the folder for `study`, and give a function that puts a row on disk."""
    folder.mkdir(parents=True, exist_ok=True)
    names = {path.name for path in folder.iterdir()}
    if DESIGN not in names and names - {LOCK, DRAFT}:
        raise ValueError(f"{folder} is neither empty nor a study's folder; choose another")
    try:
        lock = FileLock(folder / LOCK).acquire(timeout=0)
    except Timeout:
        raise ValueError(f"a study is running in {folder} already") from None
    with lock:
        _claim(folder, study)
        with (folder / RUNS).open("ab") as file:
            file.truncate(len(_whole_lines(folder / RUNS)))

            def record(row: Row) -> None:
                file.write(json.dumps(row).encode() + b"\n")
                file.flush()
                os.fsync(file.fileno())

            yield record


def _claim(folder: Path, study: Study) -> None:
    if not (folder / DESIGN).exists():
        header = {"format": FORMAT, "version": version("pymoo-offpolicy")}
        (folder / DRAFT).write_text(json.dumps(header | study.to_dict()) + "\n")
        (folder / DRAFT).replace(folder / DESIGN)
    for (name, stored), (_, given) in zip(_terms(read_study(folder)), _terms(study), strict=True):
        if stored != given:
            raise ValueError(
                f"{folder} holds another study: its {name} is {stored}, not {given}; "
                "choose another folder"
            )


def _terms(study: Study) -> Iterator[tuple[str, Any]]:
    yield "number of grids", len(study.grids)
    yield "generations", study.generations
    yield "paper_divisor", study.paper_divisor
    for grid in study.grids:
        yield from ((f"list of {name}", values) for name, values in grid.axes.items())


def _whole_lines(path: Path) -> bytes:
    """The file without a last line that a kill cut short."""
    content = path.read_bytes() if path.exists() else b""
    return content[: content.rfind(b"\n") + 1]
