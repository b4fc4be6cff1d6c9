"""One policy, ready to act and to be saved."""

import hashlib
import json
import os
import pickle
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from pymoo_offpolicy._util.arguments import strict_methods
from pymoo_offpolicy._util.extras import needing_extra
from pymoo_offpolicy._util.files import replacing
from pymoo_offpolicy.serving.archive import write_archive
from pymoo_offpolicy.serving.availability import Availability
from pymoo_offpolicy.serving.batch import Batch
from pymoo_offpolicy.serving.categories import Recoded
from pymoo_offpolicy.serving.draws import RequestCounter
from pymoo_offpolicy.serving.format import describe
from pymoo_offpolicy.serving.rules import External, Rule
from pymoo_offpolicy.serving.summary import Summary
from pymoo_offpolicy.serving.tree import as_tree
from pymoo_offpolicy.tables.encoding import Encoding
from pymoo_offpolicy.tables.provenance import Provenance

if TYPE_CHECKING:
    from narwhals.typing import IntoFrame

Contexts: TypeAlias = (
    "ArrayLike | IntoFrame | Mapping[str, object] | Sequence[Mapping[str, object]]"
)


@strict_methods
@dataclass(eq=False)
class Policy:
    """A map from contexts to action probabilities, from `problem.policies` or `load_policy`.

    Attributes:
        action_names: The labels, in the order of every action axis.
        rule: The function from encoded contexts to probabilities.
        encoding: How a table's columns become those encoded contexts.
        provenance: Digests of the log that it was fitted on, which `evaluate` refuses.
        parameters: Its row of X.
        summary: The ranges of the contexts that it was fitted on.
        available_columns: A dict from an action to the yes-or-no column that says where it is
            available, as in the logs. The policy reads these columns beside its contexts.
        allowed: A booleans that say which actions it may take at all, or None if it may take all.
        n_slots: None, unless it is a `RankingPolicy`.
    """

    name: str
    action_names: list
    rule: Rule = field(repr=False)
    encoding: Encoding = field(repr=False)
    provenance: Provenance = field(repr=False)
    parameters: np.ndarray = field(repr=False, default_factory=lambda: np.empty(0))
    summary: Summary | None = field(repr=False, default=None)
    available_columns: Mapping[Any, Any] = field(repr=False, default_factory=dict)
    allowed: np.ndarray | None = field(repr=False, default=None)
    n_slots: int | None = field(repr=False, default=None, kw_only=True)
    requests: RequestCounter = field(repr=False, init=False, default_factory=RequestCounter)

    @cached_property
    def availability(self) -> Availability:
        """The `available_columns` and the `allowed` actions, in the order of `action_names`."""
        names = self.action_names
        allowed = [True] * len(names) if self.allowed is None else map(bool, self.allowed)
        return Availability(names, tuple(map(self.available_columns.get, names)), tuple(allowed))

    @cached_property
    def id(self) -> str:
        """A digest of all that its decisions rest on, which its file and its exports keep."""
        arrays = {"parameters": self.parameters}
        try:
            rule = describe(self.rule, arrays)
        except ValueError:  # It follows a user's own model.
            rule = _digest_of_code(self.rule)
        restrictions = self.availability.columns, self.availability.allowed
        parts = self.action_names, self.encoding.to_dict(), restrictions, rule
        ranking = (self.n_slots, self.allowed is None) if self.n_slots else ()
        described = json.dumps(parts + ranking).encode()
        digest = hashlib.sha256(described + b"".join(a.tobytes() for a in arrays.values()))
        # With a letter first, no reader takes it for a number.
        return f"p{digest.hexdigest()[:12]}"

    @cached_property
    def labels(self) -> np.ndarray:
        """The `action_names` as an array, of a type that changes none of them."""
        labels = np.array(self.action_names)
        same = [*map(repr, labels.tolist())] == [*map(repr, self.action_names)]
        return labels if same else np.array(self.action_names, dtype=object)

    def predict_proba(self, contexts: Contexts, available: ArrayLike | None = None) -> np.ndarray:
        """Give the rows×A probabilities, with a warning for rows unlike those of training.

        Args:
            contexts: An array, one row, or a frame with the training columns and the
                `available_columns`.
            available: rows×A booleans, or A for all rows. Other actions get a probability of 0.
                A dict or a frame goes by the actions' names. This restricts the actions further
                than the `available_columns` do, and replaces those that the contexts lack.
        """
        with Batch(self) as batch:
            return batch.probabilities(contexts, available)

    def sample(
        self,
        contexts: Contexts,
        seed: int | np.random.Generator | None = None,
        available: ArrayLike | None = None,
        *,
        explore: float = 0.0,
        keys: ArrayLike | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw the actions, and give their labels and propensities, to write in the next log.

        Args:
            contexts: As for `predict_proba`.
            seed: The same rows and seed give the same draws, and other rows give others. A request
                that keeps coming with the same seed is drawn afresh, if it is to `explore`.
            available: As for `predict_proba`.
            explore: The share of the probability that is spread evenly over the available actions.
                A sharp policy needs some, or its log says nothing about the actions that it avoids.
            keys: One text or whole number for each row, such as a customer's id. A row's draw then
                depends on its key and the seed alone, which is 0 by default.
        """
        with Batch(self, seed, explore) as batch:
            drawn, propensities = batch.sample(contexts, available, keys)
        return self.labels[drawn], propensities

    def to_sql(
        self,
        table: str | Sequence[str],
        dialect: str,
        *,
        output: str = "action",
        available: Mapping[Any, str] | None = None,
    ) -> str:
        """Write a tree as a SELECT of a table's columns and the action. Needs the extra `export`.

        Args:
            table: Its name, with any schema before a dot, or a list of those parts.
            dialect: One of sqlglot's, such as "sqlite", "duckdb", "postgres", "mysql",
                "bigquery", "snowflake" or "spark".
            output: The name of the action's column.
            available: A dict from an action to the table's column of yes or no, which adds to the
                `available_columns` or renames them. A row without any available action gets NULL.
        """
        if (tree := as_tree(self.rule)) is None:
            raise ValueError(
                f"{self.name} is not a tree, and only a tree can be written in SQL: learn with "
                "policy='tree', or export this one with to_onnx"
            )
        with needing_extra("export"):
            from pymoo_offpolicy.serving.sql import select
        availability = self.availability.renamed(available)
        return select(
            tree, self.encoding, availability, table, dialect, output, f"policy {self.id}"
        )

    def __str__(self) -> str:
        if (tree := as_tree(self.rule)) is None:
            return repr(self)
        tree = tree.restricted_by(self.availability.restricted)
        return "\n".join(tree.lines(self.action_names) + tree.notes(self.action_names))

    def save(self, path: str | os.PathLike) -> None:
        """Write one file of arrays, atomically. A user's own function or module is not stored."""
        arrays = {"parameters": self.parameters}
        header = {
            "name": self.name,
            "id": self.id,
            "action_names": self.action_names,
            "rule": describe(self.rule, arrays),
            "encoding": self.encoding.to_dict(),
            "available_columns": self.availability.columns,
            "allowed": None if self.allowed is None else self.availability.allowed,
            "contexts": describe(self.summary, arrays, "contexts"),
            "provenance": self.provenance.to_dict(),
            "slots": self.n_slots,
        }
        write_archive(path, header, arrays)

    def to_onnx(self, path: str | os.PathLike, *, available: bool = False) -> None:
        """Write an ONNX model with an input for each column, and the output `probabilities`.

        Its metadata holds `action_names`, `name` and `id`. This needs the extra `export`.

        Args:
            path: The file to write.
            available: Whether it has the input `available`, of rows×A booleans, in place of an
                input for each of the `available_columns` that is no context.
        """
        if isinstance(self.rule.rule if isinstance(self.rule, Recoded) else self.rule, External):
            raise ValueError(
                f"{self.name} runs your own function, module or class, which cannot be traced: "
                "learn with a built-in class, such as the default, or serve it with load_policy"
            )
        describe(self.rule, {})
        about = {"action_names": self.action_names, "name": self.name, "id": self.id}
        with needing_extra("export"), replacing(path) as draft:
            draft.write_bytes(self._traced(about, bool(available)))

    def _traced(self, about: Mapping[str, Any], available: bool) -> bytes:
        from pymoo_offpolicy.serving.onnx import traced

        return traced(self.rule, self.encoding, self.availability, about, available=available)


def _digest_of_code(rule: Rule) -> str:
    """Hash a rule that holds a user's model.

    A rule that cannot be pickled, such as one with a lambda, never leaves this process, so a random
    digest serves for it.
    """
    import joblib

    try:
        return joblib.hash(rule)
    except (pickle.PicklingError, AttributeError, TypeError):
        return os.urandom(16).hex()
