"""The uniform numbers behind a policy's decisions."""

import hashlib
import os
import re
import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from pymoo_offpolicy._util.arguments import whole
from pymoo_offpolicy.tables.labels import storable

# Only this many rows are hashed into a batch's seed. They suffice to tell batches apart.
HASHED_ROWS = 4096
# A call of at most this many rows is a request, whose own draws are too few to explore evenly.
REQUEST_ROWS = 16
# A request may repeat this often, as in a test, before it counts as stuck.
REPEATS = 16
# The counts are cleared when they cover this many different requests.
REMEMBERED = 2**14
_WHOLE_FLOAT = re.compile(r"-?(0|[1-9][0-9]*)\.0")

Uniform = Callable[[int], np.ndarray]


class RequestCounter:
    """Counts how often each seeded request has come. It needs no lock: a lost count is harmless."""

    def __init__(self) -> None:
        self._counts: dict[bytes, int] = {}

    def repeats(self, digest: bytes) -> bool:
        """Count a request by its digest, and tell whether it has come more than `REPEATS` times."""
        if len(self._counts) >= REMEMBERED:
            self._counts.clear()
        self._counts[digest] = count = self._counts.get(digest, 0) + 1
        return count > REPEATS


def digest(seed: Any, encoded: np.ndarray) -> bytes:
    """Hash a seed with rows×d contexts, so that different requests get different draws."""
    # Single precision survives being written to a file, and adding 0 turns −0 into 0.
    with np.errstate(over="ignore"):
        content = encoded[:HASHED_ROWS].astype("<f4") + np.float32(0)
    return hashlib.sha256(b"%d:" % whole("seed", seed, at_least=0) + content.tobytes()).digest()


def by_digest(digest: bytes, rows: int) -> Uniform:
    """Seed the draws by a digest. One row needs no generator, which is slow to create."""
    return (lambda _: _uniform(digest)) if rows == 1 else by_generator(int.from_bytes(digest), rows)


def by_generator(seed: Any, rows: int) -> Uniform:
    """Draw from NumPy's generator, or from the system's entropy if there is no seed."""
    if seed is None:
        return by_digest(os.urandom(32), rows)
    try:
        return np.random.default_rng(seed).random
    except (TypeError, ValueError):
        raise ValueError(f"seed must be a whole number or a generator, not {seed!r:.40}") from None


def by_key(keys: Iterable[Any], seed: Any, rows: Iterable[int]) -> np.ndarray:
    """Give for each key the first 53 bits of the SHA-256 of "seed:key" in UTF-8, over 2^53."""
    seed = 0 if seed is None else whole("with keys, seed", seed, at_least=0)
    texts = (f"{seed}:{text}".encode() for text in map(_text, keys, rows))
    return _uniform(b"".join(hashlib.sha256(text).digest() for text in texts))


def shuffled(uniform: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Give each row a random integer, from its request's uniform number and its place in it.

    This is the output of SplitMix64 (Steele et al. 2014) at that place, seeded by that number.
    """
    state = (uniform * 2**53).astype(np.uint64)
    state += (1 + places).astype(np.uint64) * 0x9E3779B97F4A7C15
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9
    state = (state ^ state >> 27) * 0x94D049BB133111EB
    return state ^ state >> 31


def keys_of_file(cells: Iterable[Any]) -> list[Any]:
    """Take a file's cells as keys. They stay as written, but "12.0" is the whole number 12."""
    return [c[:-2] if type(c) is str and _WHOLE_FLOAT.fullmatch(c) else c for c in cells]


def _uniform(digests: bytes) -> np.ndarray:
    """Turn the first 53 bits of each 32-byte digest into a number in [0, 1)."""
    if 0 < len(digests) <= 32:
        return np.array([(int.from_bytes(digests[:8]) >> 11) / 2**53])
    return (np.frombuffer(digests, ">u8")[::4] >> 11) / 2**53


def listed_keys(keys: Any, contexts: Any, rows: int) -> np.ndarray:
    """Give the keys of that many rows of `contexts` as an array of objects."""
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
    if values.size != rows:
        raise ValueError(f"keys must be one for each of the {rows:,} rows, not {values.size:,}")
    return values.ravel()


def _text(value: Any, row: int) -> str:
    """Give a key's text. A whole number is written in digits, whatever its type."""
    if type(value) is int or (type(value) is str and value):
        return str(value)
    absent = getattr(sys.modules.get("pandas"), "NA", None)
    if value is None or value is absent or value != value or value == "":
        raise ValueError(f"keys, row {row}: the key is missing; give each row one")
    if isinstance(value := storable(value), float) and abs(value) >= 2**53:
        raise ValueError(f"keys, row {row}: {value} has lost digits as a float; read keys as text")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
