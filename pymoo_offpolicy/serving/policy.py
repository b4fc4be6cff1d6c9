"""One policy, ready to act and to be saved."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pymoo_offpolicy._util.arguments import number
from pymoo_offpolicy.serving.archive import write_archive
from pymoo_offpolicy.serving.format import describe
from pymoo_offpolicy.serving.rules import Rule
from pymoo_offpolicy.serving.tree import Tree
from pymoo_offpolicy.tables.encoding import Encoding
from pymoo_offpolicy.tables.provenance import Provenance

# Few enough probabilities to stay in a processor's cache.
CELLS_AT_ONCE = 2**15


@dataclass(eq=False)
class Policy:
    """A map from contexts to action probabilities, from `problem.policies` or `load_policy`.

    Attributes:
        action_names: The labels, in the order of every action axis.
        rule: Its arithmetic.
        provenance: Digests of the log that it was fitted on, which `evaluate` refuses.
        parameters: Its row of X.
    """

    name: str
    action_names: list
    rule: Rule = field(repr=False)
    encoding: Encoding = field(repr=False)
    provenance: Provenance = field(repr=False)
    parameters: np.ndarray = field(repr=False, default_factory=lambda: np.empty(0))

    def predict_proba(self, contexts: Any, available: ArrayLike | None = None) -> np.ndarray:
        """rows×A, from an array, a frame with the training columns, or one row.

        `available` is rows×A booleans, or A for all rows. Other actions get a probability of 0.
        A frame or a Series that is labelled with the actions goes by name.
        """
        encoded = self.encoding.transform(contexts)
        A = len(self.action_names)
        mask = None
        if available is not None:
            from pymoo_offpolicy.tables.masks import availability

            mask = availability(available, contexts, len(encoded), self.action_names)
        probabilities = np.empty((len(encoded), A))
        step = max(1, CELLS_AT_ONCE // A)
        for start in range(0, len(encoded), step):
            rows = slice(start, start + step)
            offered = None if mask is None else mask[rows].T
            probabilities[rows] = self.rule.probabilities(encoded[rows], offered).T
        return probabilities

    def sample(
        self,
        contexts: Any,
        seed: int | np.random.Generator | None = None,
        available: ArrayLike | None = None,
        *,
        explore: float = 0.0,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The labels of the actions drawn, and their propensities, to write in the next log.

        A share `explore` of the probability is spread evenly over the available actions. A sharp
        policy needs some, or its log says nothing about the actions that it avoids.
        """
        explore = number("explore", explore, at_most=1)
        probabilities = self.predict_proba(contexts, available)
        possible = probabilities > 0
        probabilities += explore * (possible / possible.sum(1, keepdims=True) - probabilities)
        draws = np.random.default_rng(seed).random((len(probabilities), 1))
        cumulative = probabilities.cumsum(1)
        drawn = (cumulative > draws * cumulative[:, -1:]).argmax(1)
        mixed = len({type(label) for label in self.action_names}) > 1
        labels = np.array(self.action_names, dtype=object if mixed else None)
        return labels[drawn], probabilities[np.arange(len(drawn)), drawn]

    def to_sql(self, table: str | Sequence[str], dialect: str, *, output: str = "action") -> str:
        """For a tree, a SELECT of all the table's columns and the action. Needs the extra `export`.

        Args:
            table: Its name, with any schema before a dot, or a list of those parts.
            dialect: One of sqlglot's, such as "sqlite", "duckdb", "postgres", "bigquery",
                "snowflake" or "spark".
            output: The name of the action's column.
        """
        if not isinstance(self.rule, Tree):
            raise ValueError(
                f"{self.name} is not a tree, and only a tree can be written in SQL: learn with "
                "policy='tree', or export this one with to_onnx"
            )
        from pymoo_offpolicy.serving.sql import select

        return select(self.rule, self.action_names, self.encoding, table, dialect, output)

    def __str__(self) -> str:
        if not isinstance(self.rule, Tree):
            return repr(self)
        return "\n".join(self.rule.lines(self.action_names) + self.rule.notes(self.action_names))

    def save(self, path: str | os.PathLike) -> None:
        """Write one file of arrays, atomically. A user's own function or module is not stored."""
        arrays = {"parameters": self.parameters}
        header = {
            "name": self.name,
            "action_names": self.action_names,
            "rule": describe(self.rule, arrays),
            "encoding": self.encoding.to_dict(),
            "provenance": self.provenance.to_dict(),
        }
        write_archive(path, header, arrays)
