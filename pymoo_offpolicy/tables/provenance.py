"""Recognising a log again by digests, so that no policy is judged on its own training rows."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Provenance:
    """Where a log's rows come from. Every digest covers all the rows of a log or of a part.

    `within` holds the digests of the log and of all that it was split from, and `apart` those
    of the other sides of these splits. A log from several loggers has `parts`, one for each.
    """

    within: frozenset[str] = frozenset()
    apart: frozenset[str] = frozenset()
    parts: tuple["Provenance", ...] = ()

    def overlaps(self, other: "Provenance") -> bool:
        """Tell whether the two logs are known to share rows."""
        return any(a._meets(b) for a in (self, *self.parts) for b in (other, *other.parts))

    def _meets(self, other: "Provenance") -> bool:
        separated = self.within & other.apart or self.apart & other.within
        return bool(self.within & other.within) and not separated

    def split(self, train: set[str], test: set[str]) -> tuple["Provenance", "Provenance"]:
        """Give the provenance of the two sides of a split, from their digests."""
        # Sides that hold equal values are still different rows, so each gets a mark of its own.
        both = ",".join([*sorted(train), "|", *sorted(test)]).encode()
        train, test = train | {digest(b"train" + both)}, test | {digest(b"test" + both)}
        return (
            Provenance(self.within | train, self.apart | (test - train - self.within)),
            Provenance(self.within | test, self.apart | (train - test - self.within)),
        )

    def to_dict(self) -> dict[str, Any]:
        """Describe the provenance in types that JSON can hold."""
        parts = [part.to_dict() for part in self.parts]
        return {"within": sorted(self.within), "apart": sorted(self.apart), "parts": parts}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Provenance":
        """Undo `to_dict`."""
        parts = tuple(map(cls.from_dict, data.get("parts", ())))
        return cls(frozenset(data["within"]), frozenset(data["apart"]), parts)


def digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=8).hexdigest()
