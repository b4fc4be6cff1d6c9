"""Writing a file so that a failure leaves the earlier one whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a draft of the same name to write, which then takes the place of `path` at once."""
    if (path := Path(path)).is_char_device() or path.is_fifo():
        yield path
        return
    target = path.resolve()
    try:
        with TemporaryDirectory(prefix=".draft-", dir=target.parent) as folder:
            yield (draft := Path(folder, path.name))
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
