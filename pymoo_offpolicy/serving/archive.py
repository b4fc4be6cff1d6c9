"""The file format of a policy: NumPy's .npz, with a versioned JSON header and no pickle."""

import json
import os
import secrets
from pathlib import Path
from typing import Any

import numpy as np

FORMAT = "pymoo-offpolicy policy"
VERSION = 2


def write_archive(path: str | os.PathLike, header: dict[str, Any], arrays: dict[str, Any]) -> None:
    """Write beside `path` and then rename, so that a failure leaves an earlier file whole."""
    path = Path(path)
    text = json.dumps({"format": FORMAT, "version": VERSION, **header})
    draft = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            np.savez_compressed(file, allow_pickle=False, header=np.array(text), **arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def read_archive(path: str | os.PathLike) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The header and the arrays, or a ValueError for a truncated, foreign or newer file."""
    with Path(path).open("rb") as file:
        try:
            arrays = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
            header = json.loads(str(arrays.pop("header")))
            kind, version = header["format"], int(header["version"])
        except Exception as error:  # zipfile, zlib and NumPy each fail in several ways
            raise ValueError(f"{path} is not a policy file, or is truncated or damaged") from error
    if kind != FORMAT:
        raise ValueError(f"{path} is not a policy file")
    if version > VERSION:
        raise ValueError(
            f"{path} has the newer format version {version}, and this release reads up to "
            f"{VERSION}: upgrade pymoo-offpolicy"
        )
    return header, arrays
