"""The file format of a policy: NumPy's .npz, with a versioned JSON header and no pickle."""

import json
import os
from typing import Any

import numpy as np

from pymoo_offpolicy._util.files import local_path, replacing

FORMAT = "pymoo-offpolicy policy"
VERSION = 3


def write_archive(path: str | os.PathLike, header: dict[str, Any], arrays: dict[str, Any]) -> None:
    """Write the file atomically, so that a failure leaves an earlier file whole."""
    text = json.dumps({"format": FORMAT, "version": VERSION, **header})
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, header=np.array(text), **arrays)


def read_archive(path: str | os.PathLike) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Read the header and the arrays. A truncated, foreign or newer file is a ValueError."""
    with local_path(path).open("rb") as file:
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
