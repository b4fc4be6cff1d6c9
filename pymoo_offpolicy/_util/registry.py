"""Lookup by name, through the entry points that this and other packages register."""

import warnings
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

GROUPS = ("algorithms", "estimators", "models", "policies", "problems")


@cache
def registered(group: str) -> dict[str, list[EntryPoint]]:
    """Map each name in a group to its entry points, this package's first, importing none."""
    claims: dict[str, list[EntryPoint]] = {}
    entries = entry_points(group=f"pymoo_offpolicy.{group}")
    for entry in sorted(entries, key=lambda entry: (entry.name, not _ours(entry), owner(entry))):
        claims.setdefault(entry.name, []).append(entry)
    return claims


def load(group: str, name: str) -> Any:
    """Import the class or factory that is registered as `name`, or as PACKAGE:NAME.

    A name that two plugins register needs its package. This package's own names take precedence,
    with a warning, so that no plugin can change the defaults or break saved policies.
    """
    entry = _find(group, name)
    try:
        factory = entry.load()
    except (Exception, SystemExit) as error:
        raise ValueError(
            f"{entry.name!r} of {owner(entry)} cannot be loaded: {type(error).__name__}: {error}"
        ) from error
    if not callable(factory):
        raise ValueError(f"{entry.name!r} of {owner(entry)} is neither a class nor a function")
    return factory


def name_of(group: str, kind: type) -> str | None:
    """Return the name under which a class is registered, if it is."""
    for name, (entry, *_) in registered(group).items():
        if (entry.module, entry.attr) == (kind.__module__, kind.__qualname__):
            return name
    return None


def owner(entry: EntryPoint) -> str:
    """Return the name of the distribution that registered `entry`."""
    return entry.dist.name if entry.dist else entry.module


def full_name(entry: EntryPoint) -> str:
    """Return the unambiguous name PACKAGE:NAME."""
    return f"{owner(entry)}:{entry.name}"


def _find(group: str, name: str) -> EntryPoint:
    known = registered(group)
    claims = known.get(name) or [
        entry for entry in known.get(name.partition(":")[2], []) if full_name(entry) == name
    ]
    if not claims:
        raise ValueError(f"{name!r} is not among the {group}; known: {', '.join(known)}")
    if len(claims) > 1:
        choices = " and ".join(map(full_name, claims))
        clash = f"{name!r} is registered twice among the {group}, as {choices}"
        if not _ours(claims[0]):
            raise ValueError(f"{clash}; ask for one of those")
        warnings.warn(f"{clash}; using the first", stacklevel=1)
    return claims[0]


def _ours(entry: EntryPoint) -> bool:
    return owner(entry).replace("-", "_") == "pymoo_offpolicy"
