"""Checking that a path is local, and writing files atomically."""

import errno
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex

# `Path` turns "s3://bucket" into "s3:/bucket". A single letter before the colon is a Windows drive.
_URL = re.compile(r"(?:\w+::)*[A-Za-z][\w+.-]+:[/\\]")


def local_path(path: str | os.PathLike[str]) -> Path:
    """Return `path` as a `Path`, and refuse a URL, which would be taken for a relative path."""
    if scheme := _URL.match(os.fspath(path)):
        raise ValueError(
            f"{scheme[0][:-1]}//… is a URL, and only local paths are supported; "
            "use a local or mounted folder, and copy the files from or to that address yourself"
        )
    return Path(path)


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """Yield a new hidden folder in `parent`, and remove it afterwards.

    It has ordinary permissions. Those of `tempfile.TemporaryDirectory` admit only the owner, and
    on systems with inherited access lists they would pass to the files that are moved out of it.
    """
    (folder := parent / f".draft-{token_hex(6)}").mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def reserve(path: Path) -> None:
    """Create an empty file atomically, so that only one of several processes can take the name."""
    try:
        path.touch(exist_ok=False)
    except FileExistsError:
        cause = "this exists; choose another --out, or pass --overwrite"
        raise FileExistsError(errno.EEXIST, cause, str(path)) from None


@contextmanager
def replacing(path: str | os.PathLike[str], *, overwrite: bool = True) -> Iterator[Path]:
    """Yield the path of a draft to write, and then rename the draft to `path` atomically.

    A failure leaves an earlier file unchanged, and a replaced file keeps its permissions. Without
    `overwrite`, a file that exists when the draft is complete raises a `FileExistsError`.
    """
    if (path := local_path(path)).is_char_device() or path.is_fifo():
        yield path
        return
    target = path.resolve()
    try:
        with draft_folder(target.parent) as folder:
            if target.exists():
                folder.chmod(0o700)  # The earlier file may be private, so its draft is too.
            yield (draft := folder / path.name)
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            if not overwrite:
                reserve(target)
            elif target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
    except OSError as error:
        if error.filename is not None and ".draft-" not in str(error.filename):
            raise
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
