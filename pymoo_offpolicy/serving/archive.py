"""The file format of a policy: NumPy's .npz, with a versioned JSON header and no pickle."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from pymoo_offpolicy._util.files import replacing

FORMAT = "pymoo-offpolicy policy"
VERSION = 2


def write_archive(path: str | os.PathLike, header: dict[str, Any], arrays: dict[str, Any]) -> None:
    """A failure leaves an earlier file whole."""
    text = json.dumps({"format": FORMAT, "version": VERSION, **header})
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, header=np.array(text), **arrays)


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
