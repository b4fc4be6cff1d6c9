"""A decision tree as plain data, with its decisions and its text.

Every split is phrased so that a missing value or an unseen category answers no. Nothing else
handles such values, in Python, in the text or in SQL, where NULL also fails every condition.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pymoo_offpolicy.serving.arrays import Array, namespace
from pymoo_offpolicy.serving.rules import Constant, Rule

OTHERWISE = "A missing value or an unseen category answers every question with no."
UNINFORMED = "The questions only share out the actions: the logs do not show who gains most."


@dataclass(frozen=True)
class Threshold:
    """A split on whether a number is `above` a `value`, or else at most that value.

    Attributes:
        feature: The number's index among the encoded contexts.
        indicator: The index of its indicator of missing values. If it has none, the split is
            phrased so that the number which fills a gap answers no.
        value: The threshold. If it is None, the split asks whether the number is known.
        binary: Whether the column holds only 0 and 1, and so is worded as no and yes.
        component: The number's index in its vector, if the column holds vectors.
    """

    column: str | int
    feature: int
    indicator: int | None
    value: float | None
    above: bool
    binary: bool = False
    component: int | None = None

    @property
    def features(self) -> list[int]:
        """The index of the encoded feature that the split is on."""
        return [self.indicator or 0 if self.value is None else self.feature]

    def holds(self, contexts: Array) -> Array:
        """Answer the split with a boolean for each of rows×d encoded contexts."""
        if self.value is None:
            return contexts[:, self.indicator] == 0
        numbers = contexts[:, self.feature]
        answers = numbers > self.value if self.above else numbers <= self.value
        return answers if self.indicator is None else answers & (contexts[:, self.indicator] == 0)

    def worded(self, most_labels: int | None = None) -> str:
        """Word the condition in terms of the user's column."""
        if self.value is None:
            return f"{self.column} is known"
        if self.binary:
            return f"{self.column} is {'yes' if self.above else 'no'}"
        name = self.column if self.component is None else f"{self.column}[{self.component}]"
        return f"{name} {'>' if self.above else '<='} {repr(self.value).removesuffix('.0')}"


@dataclass(frozen=True)
class Membership:
    """A split on whether a category is among `labels`, which have these `positions` in the column.

    `feature` is the index among the encoded contexts of its code, or else of its first indicator.
    """

    column: str | int
    feature: int
    coded: bool
    positions: tuple[int, ...]
    labels: tuple[Any, ...]

    @property
    def features(self) -> list[int]:
        """The indices of the encoded features that the split is on."""
        return [self.feature] if self.coded else [self.feature + j for j in self.positions]

    def holds(self, contexts: Array) -> Array:
        """Answer the split with a boolean for each of rows×d encoded contexts."""
        xp = namespace(contexts)
        if self.coded:
            codes = xp.clip(contexts[:, self.feature], None, len(self._marks) - 1.0)
            return xp.take(xp.asarray(self._marks), xp.astype(codes, xp.int64), axis=0) > 0
        first, *others = (contexts[:, j] for j in self.features)
        return sum(others, first) > 0

    @cached_property
    def _marks(self) -> np.ndarray:
        """1 for each of the `positions`, and 0 for the others, up to one past the last."""
        return np.bincount(self.positions, minlength=max(self.positions) + 2)

    def worded(self, most_labels: int | None = None) -> str:
        """Word the condition. If there are more than `most_labels`, the last are only counted."""
        *first, last = (json.dumps(label, ensure_ascii=False) for label in self.labels)
        if most_labels is not None and len(self.labels) > most_labels:
            first, last = first[: most_labels - 1], f"{len(first) + 2 - most_labels:,} others"
        return f"{self.column} is {', '.join(first)}{' or ' * bool(first)}{last}"


Condition = Threshold | Membership


@dataclass(frozen=True)
class Leaf:
    """The index of an action, and the `share` of the rows that ended here when it was learned."""

    action: int
    share: float

    def actions(self, contexts: Array) -> Array:
        """Give the action's index, in a shape that broadcasts over the rows."""
        return namespace(contexts).asarray([self.action])

    def leaves(self) -> Iterator["Leaf"]:
        """Yield this leaf."""
        yield self

    def caption(self, action_names: Sequence[Any]) -> tuple[str, str]:
        """Give the action's label, and the share in words."""
        percent = "under 1%" if self.share < 0.005 else f"{self.share:.0%}"
        return str(action_names[self.action]), f"{percent} of rows"


@dataclass(frozen=True)
class Branch:
    """An inner node: a split, and the subtree for either answer."""

    question: Condition
    yes: "Branch | Leaf"
    no: "Branch | Leaf"

    def actions(self, contexts: Array) -> Array:
        """Give the index of each row's action."""
        return namespace(contexts).where(
            self.question.holds(contexts), self.yes.actions(contexts), self.no.actions(contexts)
        )

    def leaves(self) -> Iterator[Leaf]:
        """Yield the leaves depth first, with each yes before its no."""
        yield from self.yes.leaves()
        yield from self.no.leaves()


@dataclass(frozen=True)
class Tree(Rule):
    """A decision tree, which is a deterministic rule.

    Attributes:
        fallbacks: All actions' indices. The first available one replaces a leaf's, if need be.
        restricted: Whether a leaf's action may be unavailable. This affects only the text.
        informed: Whether the logs showed that the context matters.
    """

    root: Branch | Leaf
    fallbacks: tuple[int, ...]
    restricted: bool = False
    informed: bool = True

    deterministic = True

    def scores(self, contexts: Array) -> Array:
        """A×rows: 1 for the leaf's action, and minus its place in `fallbacks` for any other."""
        xp, indices = namespace(contexts), range(len(self.fallbacks))
        chosen = self.root.actions(contexts) == xp.asarray([[a] for a in indices])
        places = xp.asarray([[-float(self.fallbacks.index(a))] for a in indices])
        zeros = xp.zeros_like(xp.sum(contexts[:, :1], axis=1))
        return xp.where(chosen, zeros + 1, places)

    def restricted_by(self, restricted: Sequence[bool]) -> "Tree":
        """Mark the tree as `restricted` if a leaf's action may be unavailable, by A booleans."""
        affected = any(restricted[leaf.action] for leaf in self.root.leaves())
        return replace(self, restricted=True) if affected else self

    def lines(self, action_names: Sequence[Any], most_labels: int | None = None) -> list[str]:
        """Word the splits and actions as indented lines."""
        if isinstance(self.root, Branch):
            return list(_lines(self.root, action_names, most_labels))
        if not self.restricted:
            return [_line("always", self.root, action_names)]
        return [f"wherever it is available: {action_names[self.root.action]}"]

    def notes(self, action_names: Sequence[Any]) -> list[str]:
        """Word what `lines` leaves out: how missing values and unavailable actions are handled."""
        order = ", ".join(str(action_names[a]) for a in self.fallbacks)
        fallback = f"An action that is not available gives way to the first that is, of: {order}."
        asks = isinstance(self.root, Branch)
        notes = {OTHERWISE: asks, UNINFORMED: asks and not self.informed, fallback: self.restricted}
        return [note for note, applies in notes.items() if applies]


def as_tree(rule: object) -> Tree | None:
    """Give the rule as a tree, or None if it is no tree. A constant rule is a single leaf."""
    if isinstance(rule, Constant):
        ranking = np.argsort(-rule.preferences, kind="stable").tolist()
        return Tree(Leaf(ranking[0], 1.0), tuple(ranking))
    return rule if isinstance(rule, Tree) else None


def _lines(
    branch: Branch, names: Sequence[Any], most: int | None, keyword: str = "if"
) -> Iterator[str]:
    condition = f"{keyword} {branch.question.worded(most)}"
    if isinstance(branch.yes, Leaf):
        yield _line(condition, branch.yes, names)
    else:
        yield f"{condition}:"
        yield from (f"    {line}" for line in _lines(branch.yes, names, most))
    if isinstance(branch.no, Leaf):
        yield _line("else", branch.no, names)
    else:
        yield from _lines(branch.no, names, most, "else if")


def _line(condition: str, leaf: Leaf, names: Sequence[Any]) -> str:
    action, share = leaf.caption(names)
    return f"{condition}: {action} ({share})"
