"""Trees as the search holds them: nested tuples of splits' numbers and actions' indices."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple


class Fork(NamedTuple):
    """A split's number, and what follows either answer: another fork, or an action's index."""

    split: int
    yes: "Fork | int"
    no: "Fork | int"


Node = Fork | int
Path = tuple[bool, ...]
"""The answers that lead from the root to a node."""


def paths(depth: int) -> Iterator[Path]:
    """Yield the path to every node that may hold a split, from the root down."""
    for level in range(depth):
        yield from product((True, False), repeat=level)


def at(tree: Node, path: Path) -> Node | None:
    """Give the node at the end of a path, or None if the tree ends before it."""
    for answer in path:
        if not isinstance(tree, Fork):
            return None
        tree = tree.yes if answer else tree.no
    return tree


def replaced(tree: Node, path: Path, node: Node) -> Node:
    """Copy a tree with another node at the end of a path."""
    if not path:
        return node
    assert isinstance(tree, Fork)
    if path[0]:
        return tree._replace(yes=replaced(tree.yes, path[1:], node))
    return tree._replace(no=replaced(tree.no, path[1:], node))


def fork_of(split: int, yes: Node, no: Node) -> Node:
    """Make a fork. Split 0 is no split, and gives the first child."""
    return Fork(split, yes, no) if split else yes


def height(tree: Node) -> int:
    """Count the splits on the longest path from the root to a leaf."""
    return 1 + max(height(tree.yes), height(tree.no)) if isinstance(tree, Fork) else 0
