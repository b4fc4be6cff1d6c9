"""One policy, ready to act and to be saved."""

import hashlib
import json
import os
import pickle
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pymoo_offpolicy._util.arguments import strict_keywords
from pymoo_offpolicy._util.extras import needing_extra
from pymoo_offpolicy._util.files import replacing
from pymoo_offpolicy.serving.archive import write_archive
from pymoo_offpolicy.serving.batch import Batch
from pymoo_offpolicy.serving.categories import Recoded
from pymoo_offpolicy.serving.draws import Requests
from pymoo_offpolicy.serving.format import describe
from pymoo_offpolicy.serving.rules import External, Rule
from pymoo_offpolicy.serving.summary import Summary
from pymoo_offpolicy.serving.tree import as_tree
from pymoo_offpolicy.tables.encoding import Encoding
from pymoo_offpolicy.tables.provenance import Provenance


@dataclass(eq=False)
class Policy:
    """A map from contexts to action probabilities, from `problem.policies` or `load_policy`.

    Attributes:
        action_names: The labels, in the order of every action axis.
        rule: Its arithmetic.
        provenance: Digests of the log that it was fitted on, which `evaluate` refuses.
        parameters: Its row of X.
        summary: Of the contexts that it was fitted on.
    """

    name: str
    action_names: list
    rule: Rule = field(repr=False)
    encoding: Encoding = field(repr=False)
    provenance: Provenance = field(repr=False)
    parameters: np.ndarray = field(repr=False, default_factory=lambda: np.empty(0))
    summary: Summary | None = field(repr=False, default=None)
    requests: Requests = field(repr=False, init=False, default_factory=Requests)

    @cached_property
    def id(self) -> str:
        """A digest of all that its decisions rest on, which its file and its exports keep."""
        arrays = {"parameters": self.parameters}
        try:
            rule = describe(self.rule, arrays)
        except ValueError:  # It follows a user's own model.
            rule = _digest_of_code(self.rule)
        described = json.dumps([self.action_names, self.encoding.to_dict(), rule]).encode()
        digest = hashlib.sha256(described + b"".join(a.tobytes() for a in arrays.values()))
        # With a letter first, no reader takes it for a number.
        return f"p{digest.hexdigest()[:12]}"

    @cached_property
    def labels(self) -> np.ndarray:
        """The `action_names` as an array, of a type that changes none of them."""
        labels = np.array(self.action_names)
        same = [*map(repr, labels.tolist())] == [*map(repr, self.action_names)]
        return labels if same else np.array(self.action_names, dtype=object)

    @strict_keywords
    def predict_proba(self, contexts: Any, available: ArrayLike | None = None) -> np.ndarray:
        """rows×A probabilities. A warning tells if the rows lie far outside those of training.

        Args:
            contexts: An array, a frame with the training columns, or one row.
            available: rows×A booleans, or A for all rows. Other actions get a probability of 0.
                What is labelled with the actions goes by name.
        """
        with Batch(self) as batch:
            return batch.probabilities(contexts, available)

    @strict_keywords
    def sample(
        self,
        contexts: Any,
        seed: int | np.random.Generator | None = None,
        available: ArrayLike | None = None,
        *,
        explore: float = 0.0,
        keys: Any = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The labels of the actions drawn, and their propensities, to write in the next log.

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

    @strict_keywords
    def to_sql(
        self,
        table: str | Sequence[str],
        dialect: str,
        *,
        output: str = "action",
        available: Mapping[Any, str] | None = None,
    ) -> str:
        """For a tree, a SELECT of all the table's columns and the action. Needs the extra `export`.

        Args:
            table: Its name, with any schema before a dot, or a list of those parts.
            dialect: One of sqlglot's, such as "sqlite", "duckdb", "postgres", "bigquery",
                "snowflake" or "spark".
            output: The name of the action's column.
            available: From an action to the table's column of yes or no, for the actions that are
                not on offer in every row. A row without any action on offer gets NULL.
        """
        if (tree := as_tree(self.rule)) is None:
            raise ValueError(
                f"{self.name} is not a tree, and only a tree can be written in SQL: learn with "
                "policy='tree', or export this one with to_onnx"
            )
        with needing_extra("export"):
            from pymoo_offpolicy.serving.sql import select
        options = table, dialect, output, available
        return select(tree, self.action_names, self.encoding, *options, f"policy {self.id}")

    def __str__(self) -> str:
        if (tree := as_tree(self.rule)) is None:
            return repr(self)
        return "\n".join(tree.lines(self.action_names) + tree.notes(self.action_names))

    @strict_keywords
    def save(self, path: str | os.PathLike) -> None:
        """Write one file of arrays, atomically. A user's own function or module is not stored."""
        arrays = {"parameters": self.parameters}
        header = {
            "name": self.name,
            "id": self.id,
            "action_names": self.action_names,
            "rule": describe(self.rule, arrays),
            "encoding": self.encoding.to_dict(),
            "contexts": describe(self.summary, arrays, "contexts"),
            "provenance": self.provenance.to_dict(),
        }
        write_archive(path, header, arrays)

    @strict_keywords
    def to_onnx(self, path: str | os.PathLike, *, available: bool = False) -> None:
        """Write an ONNX model with an input for each column, and the output `probabilities`.

        Its metadata holds `action_names`, `name` and `id`. This needs the extra `export`.

        Args:
            path: The file to write.
            available: Whether it also has the input `available`, of rows×A booleans.
        """
        if isinstance(self.rule.rule if isinstance(self.rule, Recoded) else self.rule, External):
            raise ValueError(
                f"{self.name} runs your own function, module or class, which cannot be traced: "
                "learn with a built-in class, such as the default, or serve it with load_policy"
            )
        describe(self.rule, {})
        about = {"action_names": self.action_names, "name": self.name, "id": self.id}
        with needing_extra("export"):
            from pymoo_offpolicy.serving.onnx import traced
        with replacing(path) as draft:
            draft.write_bytes(traced(self.rule, self.encoding, about, available=bool(available)))


def _digest_of_code(rule: Rule) -> str:
    """What cannot be pickled, such as a lambda, stays in this process: any fresh text will do."""
    import joblib

    try:
        return joblib.hash(rule)
    except (pickle.PicklingError, AttributeError, TypeError):
        return os.urandom(16).hex()
