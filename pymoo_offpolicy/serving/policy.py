"""One policy, ready to act and to be saved."""

import os
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike

from pymoo_offpolicy._util import registry
from pymoo_offpolicy._util.arguments import number
from pymoo_offpolicy.logs import Encoding, Provenance
from pymoo_offpolicy.policies.base import PolicyClass
from pymoo_offpolicy.policies.choices import Choices
from pymoo_offpolicy.policies.custom import PolicyLike, as_policy_class
from pymoo_offpolicy.serving.archive import read_archive, write_archive
from pymoo_offpolicy.tables.cells import in_action_order

CELLS_AT_ONCE = 2**17


@dataclass(eq=False)
class Policy:
    """A map from contexts to action probabilities, from `problem.policies` or `load_policy`.

    Attributes:
        action_names: The labels, in the order of every action axis.
        parameters: Its row of X.
        provenance: Digests of the log that it was fitted on, which `evaluate` refuses.
    """

    name: str
    action_names: list
    parameters: np.ndarray = field(repr=False)
    policy_class: PolicyClass = field(repr=False)
    encoding: Encoding = field(repr=False)
    provenance: Provenance = field(repr=False)

    def predict_proba(self, contexts: Any, available: ArrayLike | None = None) -> np.ndarray:
        """rows×A, from an array, a frame with the training columns, or one row.

        `available` is rows×A booleans, or A for all rows. Other actions get a probability of 0.
        A frame or a Series that is labelled with the actions goes by name.
        """
        encoded = self.encoding.transform(contexts)
        A = len(self.action_names)
        mask = _mask(available, len(encoded), self.action_names)
        X = torch.tensor(self.parameters)[None]
        probabilities = np.empty((len(encoded), A))
        step = max(1, CELLS_AT_ONCE // A)
        for start in range(0, len(encoded), step):
            rows = slice(start, start + step)
            logits = self.policy_class.logits(X, self.policy_class.features(encoded[rows]).to(X))
            choices = Choices(logits, None if mask is None else torch.tensor(mask[rows].T))
            probabilities[rows] = choices.probabilities[0].T.numpy()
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

    def save(self, path: str | os.PathLike) -> None:
        """Write one file of arrays, atomically. A user's own function or module is not stored."""
        header = {
            "name": self.name,
            "action_names": self.action_names,
            "class": _registered_name(self.policy_class),
            "encoding": self.encoding.to_dict(),
            "provenance": self.provenance.to_dict(),
        }
        state = {f"state/{key}": array for key, array in self.policy_class.state().items()}
        write_archive(path, header, {"parameters": self.parameters, **state})


def load_policy(path: str | os.PathLike, policy: PolicyLike | None = None) -> Policy:
    """Read what `Policy.save` wrote. Nothing in the file is run as code.

    Args:
        policy: The feature function, module or unregistered class that it was fitted with, if any.
    """
    header, arrays = read_archive(path)
    try:
        if (header["class"] is None) == (policy is None):
            raise ValueError(
                f"{path} was fitted with your own feature function, module or class: pass it "
                "again as policy="
                if policy is None
                else f"{path} holds its own class, {header['class']!r}: leave policy= out"
            )
        policy_class = as_policy_class(header["class"] if policy is None else policy)
        parameters = arrays.pop("parameters")
        policy_class.restore({key.removeprefix("state/"): array for key, array in arrays.items()})
        loaded = Policy(
            header["name"],
            header["action_names"],
            parameters,
            policy_class,
            Encoding.from_dict(header["encoding"]),
            Provenance.from_dict(header["provenance"]),
        )
    except (KeyError, TypeError) as error:
        raise ValueError(f"{path} is a damaged policy file: {error!r}") from error
    if getattr(policy_class, "n_var", len(parameters)) != len(parameters):
        raise ValueError(
            f"policy has {policy_class.n_var} parameters, but {path} holds {len(parameters)}"
        )
    return loaded


def _registered_name(policy_class: PolicyClass) -> str | None:
    kind = type(policy_class)
    for name, (entry, *_) in registry.registered("policies").items():
        if (entry.module, entry.attr) == (kind.__module__, kind.__qualname__):
            return name
    return None


def _mask(available: ArrayLike | None, rows: int, action_names: list) -> np.ndarray | None:
    if available is None:
        return None
    if isinstance(available, pd.Series):
        available = in_action_order(available.to_frame().T, action_names).iloc[0]
    mask, A = np.asarray(in_action_order(available, action_names)), len(action_names)
    if mask.shape not in ((A,), (rows, A)) or not np.isin(mask, (0, 1)).all():
        raise ValueError(f"available must be {rows}×{A} booleans, not {mask.shape} of {mask.dtype}")
    mask = np.broadcast_to(mask.astype(bool), (rows, A))
    if not mask.any(1).all():
        raise ValueError(f"available leaves no action in row {mask.any(1).argmin()}")
    return mask
