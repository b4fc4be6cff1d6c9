"""Recognising a log's rows again, so that no policy is evaluated on its own training rows."""

import base64
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np

BUCKETS = 2**16
"""The length of a sketch. It is part of the format of a policy's file."""
STANDARD_ERRORS = 4.5
"""Two sketches share rows if their inner product is this many standard errors above 0."""


@dataclass(frozen=True, eq=False)
class Sketch:
    """A count sketch (Charikar, Chen and Farach-Colton 2002) of which action each context got.

    Each pair of a context and an action has a pseudo-random sign. A row adds the sign of its
    logged action, minus that sign's expectation under the logger, to the bucket of its context.
    The sketches of independent logs are therefore uncorrelated, even if they have the same
    contexts, and every shared row adds to their inner product. No outcome enters a sketch.

    Attributes:
        buckets: k, the buckets that are in use.
        signs: k, their totals. Where the logging distribution is unknown, they are not centred.
        scores: k, the same totals centred by importance weighting where necessary. A sketch
            that was read from a file has none.
    """

    buckets: np.ndarray
    signs: np.ndarray
    scores: np.ndarray | None

    @classmethod
    def of(cls, buckets: np.ndarray, signs: np.ndarray, scores: np.ndarray) -> "Sketch":
        """Add up n `signs` and `scores` by their `buckets`."""
        used = np.flatnonzero(np.bincount(buckets))
        totals = (np.bincount(buckets, each)[used].astype(np.float32) for each in (signs, scores))
        return cls(used.astype(np.uint16), *totals)

    @classmethod
    def total(cls, parts: Sequence["Sketch"]) -> "Sketch":
        """Give the sketch of the rows of all `parts` together."""
        arrays = zip(*((each.buckets, each.signs, each.scores) for each in parts), strict=True)
        return cls.of(*map(np.concatenate, arrays))

    def recurs_in(self, later: "Sketch") -> bool:
        """Test whether the decisions of a `later` log repeat these more often than by chance."""
        if later.scores is None:
            return self.scores is not None and later.recurs_in(self)
        products = self._dense()[later.buckets] * later.scores
        return bool(products.sum() > STANDARD_ERRORS * np.linalg.norm(products))

    def to_text(self) -> str:
        """Give one bit for each bucket in Base64: the sign of its total plus Gaussian noise.

        The noise is as large as one row's term, and its seed depends on all rows. So a bit does
        not show whether its bucket is empty, and is only weak evidence about any row in it.
        """
        totals = self._dense()
        if self.scores is not None:
            seed = int.from_bytes(hashlib.blake2b(totals.tobytes()).digest())
            totals += np.random.default_rng(seed).normal(size=BUCKETS)
        return base64.b64encode(np.packbits(totals > 0).tobytes()).decode()

    @classmethod
    def from_text(cls, text: str) -> "Sketch":
        """Undo `to_text`, as far as the bits allow."""
        bits = np.unpackbits(np.frombuffer(base64.b64decode(text), np.uint8))
        return cls(
            np.arange(BUCKETS, dtype=np.uint16), 2 * bits.view(np.int8).reshape(BUCKETS) - 1, None
        )

    def _dense(self) -> np.ndarray:
        return np.bincount(self.buckets, self.signs, BUCKETS)


@dataclass(frozen=True)
class Provenance:
    """Where a log's rows come from. It holds nothing from which a row can be read back.

    Attributes:
        within: digests of whole columns of the log, and of every log that it was split from.
        apart: the digests of the other sides of those splits.
        parts: the provenance of each logger's rows, if there are several loggers.
        sketch: recognises some of the rows among others, where no whole column is the same.
        logger: the name of a part's logger. It is not saved.
    """

    within: frozenset[str] = frozenset()
    apart: frozenset[str] = frozenset()
    parts: tuple["Provenance", ...] = ()
    sketch: Sketch | None = field(default=None, compare=False, repr=False)
    logger: str | None = field(default=None, compare=False)

    def overlaps(self, other: "Provenance", sketches: Iterable[Sketch] = ()) -> bool:
        """Tell whether the two logs are known to share rows. `other` is the later one, if any.

        Further `sketches` of the other log are read only if the digests leave the answer open.
        """
        pairs = [(a, b) for a in (self, *self.parts) for b in (other, *other.parts)]
        if any(a.same_origin(b) for a, b in pairs):
            return True
        if self.sketch is None or other.sketch is None or any(a._is_apart(b) for a, b in pairs):
            return False
        return any(map(self.sketch.recurs_in, chain([other.sketch], sketches)))

    def same_origin(self, other: "Provenance") -> bool:
        """Tell whether the digests show one log, and not the two sides of a split of it."""
        return not self.within.isdisjoint(other.within) and not self._is_apart(other)

    def _is_apart(self, other: "Provenance") -> bool:
        return bool(self.within & other.apart or self.apart & other.within)

    def split(self, train: set[str], test: set[str]) -> tuple["Provenance", "Provenance"]:
        """Give the provenance of the two sides of a split, from their digests."""
        # Sides that hold equal values are still different rows, so each gets a digest of its own.
        both = ",".join([*sorted(train), "|", *sorted(test)]).encode()
        train, test = train | {digest(b"train" + both)}, test | {digest(b"test" + both)}
        return self._side(train, test), self._side(test, train)

    def _side(self, own: set[str], other: set[str]) -> "Provenance":
        apart = self.apart | (other - own - self.within)
        return replace(self, within=self.within | own, apart=apart)

    def to_dict(self) -> dict[str, Any]:
        """Describe the provenance in types that JSON can hold. Only the whole keeps its sketch."""
        parts = [replace(part, sketch=None).to_dict() for part in self.parts]
        sketch = {} if self.sketch is None else {"sketch": self.sketch.to_text()}
        return {"within": sorted(self.within), "apart": sorted(self.apart), "parts": parts} | sketch

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Provenance":
        """Undo `to_dict`. Files before version 3 have no sketch."""
        parts = tuple(map(cls.from_dict, data.get("parts", ())))
        sketch = Sketch.from_text(data["sketch"]) if "sketch" in data else None
        return cls(frozenset(data["within"]), frozenset(data["apart"]), parts, sketch)


def digest(data: bytes) -> str:
    """Hash `data` to 16 hexadecimal digits."""
    return hashlib.blake2b(data, digest_size=8).hexdigest()
