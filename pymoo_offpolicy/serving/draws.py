"""The uniform numbers behind a policy's decisions. They rest on no state, so threads can share."""

import hashlib
import sys
from typing import Any

import numpy as np

from pymoo_offpolicy._util.arguments import whole
from pymoo_offpolicy.tables.labels import storable

# So many rows tell one batch from another, and hashing more would only cost time.
HASHED_ROWS = 4096


def by_content(encoded: np.ndarray, seed: Any) -> np.ndarray:
    """A draw for each of the rows×d contexts. With a whole seed, other rows get other draws.

    A server that gave one seed to every request would otherwise draw one number for ever.
    """
    if isinstance(seed, int | np.integer):
        # Single precision survives being written to a file, and adding 0 turns −0 into 0.
        with np.errstate(over="ignore"):
            content = encoded[:HASHED_ROWS].astype("<f4") + np.float32(0)
        digest = hashlib.sha256(b"%d:" % whole("seed", seed, at_least=0) + content.tobytes())
        if len(encoded) == 1:
            return _uniform(digest.digest())
        seed = int.from_bytes(digest.digest())
    return np.random.default_rng(seed).random(len(encoded))


def by_key(keys: Any, seed: Any, contexts: Any, rows: int) -> np.ndarray:
    """For each key, the first 53 bits of the SHA-256 of "seed:key" in UTF-8, over 2^53."""
    seed = 0 if seed is None else whole("with keys, seed", seed, at_least=0)
    texts = _texts(keys, contexts)
    if len(texts) != rows:
        raise ValueError(f"keys must be one for each of the {rows:,} rows, not {len(texts):,}")
    return _uniform(b"".join(hashlib.sha256(f"{seed}:{t}".encode()).digest() for t in texts))


def _uniform(digests: bytes) -> np.ndarray:
    return (np.frombuffer(digests, ">u8")[::4] >> 11) / 2**53


def _texts(keys: Any, contexts: Any) -> list[str]:
    if isinstance(keys, str) and keys in (
        contexts if isinstance(contexts, dict) else getattr(contexts, "columns", ())
    ):
        raise ValueError(f"keys must be the keys themselves, as in keys=rows[{keys!r}]")
    if not isinstance(keys, list | tuple | np.ndarray | str | int):
        from pymoo_offpolicy.tables.frames import as_frame, same_index

        same_index(contexts=contexts if getattr(contexts, "ndim", 0) == 2 else None, keys=keys)
        keys = as_frame(keys)
    values = np.asarray(keys, dtype=object)
    if values.ndim > 1 and values.shape[1:] != (1,):
        raise ValueError(f"keys must be one column, not {values.shape}; join several as text")
    return [_text(value, row) for row, value in enumerate(values.ravel().tolist())]


def _text(value: Any, row: int) -> str:
    """Text stays as it is. A whole number is written in digits, whatever its type."""
    if type(value) is int or (type(value) is str and value):
        return str(value)
    absent = getattr(sys.modules.get("pandas"), "NA", None)
    if value is None or value is absent or value != value or value == "":
        raise ValueError(f"keys, row {row}: the key is missing; give each row one")
    value = storable(value)
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
