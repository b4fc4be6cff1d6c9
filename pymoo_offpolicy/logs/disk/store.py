"""The scratch folder, and the shuffle of rows into blocks that takes place in it."""

import math
import pickle
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import dask
import numpy as np
import pandas as pd
import pyarrow as pa

from pymoo_offpolicy._util.tasks import run
from pymoo_offpolicy.tables.parts import joined

BLOCK = "\0block"  # The column that says where a row is bound.
MOST_BINS = 128  # A piece that is cut finer costs more for its slices than for its rows.


class Scratch:
    """A new folder within `parent`, which is removed with this object."""

    def __init__(self, parent: str | PathLike[str] | None) -> None:
        self.parent = parent
        parent = parent or dask.config.get("temporary-directory", None)
        if parent and not Path(parent).is_dir():
            raise ValueError(f"scratch: there is no folder {parent}")
        self.path = Path(tempfile.mkdtemp(prefix="pymoo-offpolicy-", dir=parent)).absolute()
        self.remove = weakref.finalize(self, _remove, self.path)

    def __getstate__(self) -> dict[str, Any]:
        """A copy in another process only borrows the folder."""
        return {"parent": self.parent, "path": self.path}


def _remove(folder: Path) -> None:
    """The new name stops the threads that are still writing."""
    with suppress(OSError):
        shutil.rmtree(folder.rename(folder.with_suffix(".old")), ignore_errors=True)


def save(path: Path, *values: Any) -> None:
    """Write values that can be loaded one by one. The file appears whole or not at all."""
    draft, starts = _reachable(path).with_name(uuid.uuid4().hex), []
    draft.write_bytes(bytes(8 * len(values)))
    for value in values:
        starts.append(draft.stat().st_size)
        with pa.CompressedOutputStream(draft.open("ab"), "lz4") as stream:
            pickle.dump(value, stream, protocol=5)
    with draft.open("r+b") as file:
        file.write(np.array(starts, "<i8").tobytes())
    draft.replace(path)


def load(path: Path, index: int = 0) -> Any:
    with _reachable(path).open("rb") as file:
        file.seek(8 * index)
        file.seek(int.from_bytes(file.read(8), "little"))
        return pickle.load(pa.CompressedInputStream(file, "lz4"))


def discard(paths: Iterable[Path]) -> None:
    for path in paths:
        path.unlink()


def _reachable(path: Path) -> Path:
    if not path.parent.is_dir():
        raise ValueError(
            f"scratch: a worker cannot reach {path.parent}, where the logs are kept; "
            "give a folder that all machines share"
        )
    return path


def deal(rows: pd.DataFrame, path: Path, count: int) -> Path:
    """Save a piece's `rows` in bins, by the `BLOCK` out of `count` that they are bound for."""
    step = _blocks_in_a_bin(count)
    return _save_bins(path, rows, rows[BLOCK].to_numpy() // step, -(-count // step))


def sorted_out(files: list[Path], count: int) -> list[tuple[list[Path], int]]:
    """Give, from the `files` that were dealt, the arguments of `gather` for each block.

    Where a bin holds several blocks, its rows are dealt once more.
    """
    if (step := _blocks_in_a_bin(count)) == 1:
        return [(files, block) for block in range(count)]
    bins = -(-count // step)
    runs = [files[start : start + bins] for start in range(0, len(files), bins)]
    calls = [(each, index) for index in range(bins) for each in runs]
    dealt = run(partial(_deal_again, step), calls, "Shuffling further")
    discard(files)
    return [(dealt[k // step * len(runs) :][: len(runs)], k % step) for k in range(count)]


def gather(files: Sequence[Path], index: int) -> pd.DataFrame:
    """Give the rows of one bin of all `files`, in their order."""
    return joined([load(path, index) for path in files])


def _blocks_in_a_bin(count: int) -> int:
    return 1 if count <= MOST_BINS else math.isqrt(count)


def _deal_again(step: int, files: list[Path], index: int) -> Path:
    rows, path = gather(files, index), files[0].with_name(f"{files[0].name}-{index}")
    return _save_bins(path, rows, rows[BLOCK].to_numpy() % step, step)


def _save_bins(path: Path, rows: pd.DataFrame, bins: np.ndarray, count: int) -> Path:
    order = np.argsort(bins.astype(np.uint16), kind="stable")
    ends = np.bincount(bins, minlength=count).cumsum()
    save(path, *(rows.take(each) for each in np.split(order, ends[:-1])))
    return path
