"""The scratch folder in which a scanned log is kept, and the shuffle of its rows into blocks.

Dask's shuffles took about as long as this one, and 1.6 to 2.2 times its memory, on 3 million rows.
"""

import errno
import math
import os
import pickle
import shutil
import stat
import tempfile
import uuid
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from pymoo_offpolicy._util import tasks
from pymoo_offpolicy._util.files import local_path
from pymoo_offpolicy.logs import blocks
from pymoo_offpolicy.logs.blocks import Block, Handle, Result, Storage
from pymoo_offpolicy.logs.rows import RowsByLogger, collected, merged, selected

MOST_BINS = 128
"""The most bins into which a piece is cut at once. Smaller slices cost more than their rows."""
OVERFLOW = 3
"""A block that large groups make this many times too long is refused."""


class Saved(NamedTuple):
    """The `Handle` of a value that starts at this `offset` in a file."""

    path: Path
    offset: int

    def load(self) -> Any:
        with _reachable(self.path).open("rb") as file:
            file.seek(self.offset)
            return pickle.load(pa.CompressedInputStream(file, "lz4"))


@dataclass(frozen=True)
class SavedBlock:
    """The `BlockHandle` of the rows in a file that pass each of the bit-packed `masks` in turn."""

    saved: Saved
    size: int
    estimated: bool
    masks: tuple[np.ndarray, ...] = ()

    def load(self) -> Block:
        block = self.saved.load()
        for mask in self.masks:
            block = block.where(np.unpackbits(mask, count=block.size).view(bool))
        return block

    def where(self, mask: np.ndarray) -> "SavedBlock":
        return replace(self, size=int(mask.sum()), masks=(*self.masks, np.packbits(mask)))


class Scratch(Storage):
    """A new folder within `parent`, which is removed with this object.

    Only its owner may open it, unless the user named a `parent`. Then those who share that folder
    share this one too, so that workers may run under other accounts.
    """

    on_disk = True

    def __init__(self, parent: str | PathLike[str] | None) -> None:
        self.parent = parent and local_path(parent)
        within = self.parent or tasks.dask_setting("temporary-directory")
        if within and not Path(within).is_dir():
            raise ValueError(f"scratch: there is no folder {within}")
        self.path = Path(tempfile.mkdtemp(prefix="pymoo-offpolicy-", dir=within)).absolute()
        self.remove = weakref.finalize(self, _remove, self.path)
        if self.parent:
            _share_like_parent(self.path)

    def __getstate__(self) -> dict[str, Any]:
        """A copy in another process uses the folder, and does not remove it."""
        return {"parent": self.parent, "path": self.path}

    def another(self) -> "Scratch":
        return Scratch(self.parent)

    def run(
        self, function: Callable[..., Result], calls: Sequence[tuple], stage: str
    ) -> list[Result]:
        return tasks.run(function, calls, stage)

    def put(self, *values: Any) -> list[Saved]:
        """Write one new file, so that a task which runs twice cannot damage its first result."""
        path, handles = _reachable(self.path / uuid.uuid4().hex), []
        try:
            path.touch()
            path.chmod(self.path.stat().st_mode & 0o666)
            for value in values:
                handles.append(Saved(path, path.stat().st_size))
                with pa.CompressedOutputStream(path.open("ab"), "lz4") as stream:
                    pickle.dump(value, stream, protocol=5)
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            raise ValueError(
                f"scratch: {self.path.parent} has no room for a copy of the logs; "
                "give a folder on a larger disk"
            ) from error
        return handles

    def put_block(self, block: Block) -> SavedBlock:
        return SavedBlock(self.put(block)[0], block.size, block.estimated)

    def discard(self, handles: Iterable[Any]) -> None:
        for path in {handle.path for handle in handles}:
            path.unlink()

    def count_blocks(self, rows: int, width: int) -> int:
        return blocks.count_blocks(rows, width)

    def shuffled(
        self, pieces: Sequence[Handle[RowsByLogger]], count: int
    ) -> Sequence[Sequence[Handle[RowsByLogger]]]:
        """Partition the rows by their keys: at once, or past `MOST_BINS` blocks in two rounds."""
        if count == 1:
            return [pieces]
        step = 1 if count <= MOST_BINS else math.isqrt(count)
        bins = self._partitioned([[piece] for piece in pieces], count, step)
        if step > 1:
            batch = len(bins)  # So many parts of a bin are together about as long as a piece.
            batches = [own[k : k + batch] for own in bins for k in range(0, len(own), batch)]
            bins = self._partitioned(batches, count, 1)
        return bins

    def _partitioned(self, batches: list[Any], count: int, step: int) -> list[list[Saved]]:
        """Replace the `batches` of pieces by bins, each with the rows of `step` blocks."""
        calls = [(batch,) for batch in batches]
        found = self.run(partial(self._partition, count, step), calls, "Shuffling")
        self.discard(handle for batch in batches for handle in batch)
        bins = collected(own for own, _ in found)
        if (
            longest := np.sum([sizes for _, sizes in found], 0).max()
        ) > OVERFLOW * blocks.BLOCK_ROWS:
            raise ValueError(
                f"group: the groups are so large that {longest:,} rows must be in memory at "
                "once, which is too many for Logs.scan; give smaller groups, or use Logs.read"
            )
        return [bins[number] for number in sorted(bins)]

    def _partition(self, count: int, step: int, batch: list[Saved]) -> tuple[dict, np.ndarray]:
        """Store the rows of a batch by bin. Give the bins' handles, and each block's size."""
        piece = merged([handle.load() for handle in batch])
        numbers = [(rows.keys() % count).astype(np.int64) for rows in piece.values()]
        sizes = np.bincount(np.concatenate(numbers), minlength=count)
        used, bins = np.unique(np.flatnonzero(sizes) // step), [own // step for own in numbers]
        handles = self.put(*(selected(piece, [own == k for own in bins]) for k in used))
        return dict(zip(used.tolist(), handles, strict=True)), sizes


def _share_like_parent(folder: Path) -> None:
    """Give `folder` its parent's group and permissions, but none for others who may only read.

    A parent with the sticky bit, such as /tmp, is open to all users, so `folder` stays private.
    """
    parent = folder.parent.stat()
    if os.name == "posix" and not parent.st_mode & stat.S_ISVTX:
        withheld = 0 if parent.st_mode & stat.S_IWOTH else stat.S_IRWXO
        try:
            os.chown(folder, -1, parent.st_gid)
        except PermissionError:
            withheld = withheld and withheld | stat.S_IRWXG  # The group is not the parent's.
        folder.chmod(stat.S_IMODE(parent.st_mode) & ~withheld | stat.S_IRWXU)


def _remove(folder: Path) -> None:
    """Rename the folder before removing it, which stops any thread that is still writing."""
    with suppress(OSError):
        shutil.rmtree(folder.rename(folder.with_suffix(".old")), ignore_errors=True)


def _reachable(path: Path) -> Path:
    if not os.access(path.parent, os.R_OK | os.X_OK):
        raise ValueError(
            f"scratch: a worker cannot reach {path.parent}, where the logs are kept; "
            "give a folder that all machines and their accounts share"
        )
    return path
