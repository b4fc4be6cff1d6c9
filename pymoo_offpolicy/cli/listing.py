"""`list`: the registered algorithms, estimators, models, policy classes and problems."""

import inspect
from argparse import ArgumentParser, Namespace
from importlib.metadata import EntryPoint

from pymoo_offpolicy._util import registry

SUMMARY = "list the algorithms, estimators, models, policy classes and problems"
USAGE = "%(prog)s [GROUP]"
DESCRIPTION = "Show what this package and its plugins register, and check that each one loads."
EXAMPLE = "example:\n  pymoo-offpolicy list estimators"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "group", nargs="?", choices=registry.GROUPS, help="only this group (default: all)"
    )


def run(arguments: Namespace) -> None:
    print(*map(_section, [arguments.group] if arguments.group else registry.GROUPS), sep="\n\n")


def _section(group: str) -> str:
    rows = [
        (name, registry.owner(entry), _describe(group, entry))
        for name, claims in registry.registered(group).items()
        for entry in claims
    ]
    names, owners = (max((len(row[i]) for row in rows), default=0) for i in (0, 1))
    lines = [f"  {name:{names}}  {owner:{owners}}  {text}".rstrip() for name, owner, text in rows]
    return "\n".join([group, *lines])


def _describe(group: str, entry: EntryPoint) -> str:
    """Return what is wrong with an entry, or else the first line of its docstring."""
    try:
        factory = registry.load(group, registry.full_name(entry))
    except ValueError as error:
        return f"BROKEN: {' '.join(str(error).split())}"
    if len(registry.registered(group)[entry.name]) > 1:
        return f"TAKEN TWICE: ask for this one as {registry.full_name(entry)}"
    documented = inspect.isclass(factory) or inspect.isfunction(factory)
    return (factory.__doc__ or "").strip().partition("\n")[0] if documented else ""
