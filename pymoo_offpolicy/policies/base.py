"""The protocol of a policy class."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from pymoo_offpolicy._util import registry
from pymoo_offpolicy._util.torch_modes import standard_modes
from pymoo_offpolicy.sample import Sample
from pymoo_offpolicy.serving.rules import External, Rule


class PolicyClass(ABC):
    """A family of softmax policies, each given by `n_var` numbers: a row of pymoo's X.

    Attributes:
        n_var: Set by `fit`.
        limit: The search box is ±`limit` in every variable.
        step: Adam's first step size.
        stored: The attributes, all arrays, that `features` and `logits` need in a saved policy.
        disposable_logits: Whether `logits` returns a new tensor that no gradient needs.
        differentiable: Whether `logits` has a gradient. If not, `scalarised` and `neighbours`
            supply all the policies that our algorithms choose from.
    """

    n_var: int
    limit: float = 10.0
    step: float = 0.1
    stored: ClassVar[tuple[str, ...]] = ()
    disposable_logits: ClassVar[bool] = False
    differentiable: ClassVar[bool] = True

    @abstractmethod
    def fit(self, sample: Sample) -> None:
        """Set `n_var` and whatever is `stored`. Keep nothing about single rows."""

    @abstractmethod
    def features(self, contexts: np.ndarray) -> Tensor:
        """What `logits` needs of rows×d encoded contexts, in any shape."""

    @abstractmethod
    def logits(self, X: Tensor, features: Tensor) -> Tensor:
        """K×A×rows, differentiable in the K×n_var parameters."""

    def logged_features(self, sample: Sample, rows: slice) -> Tensor:
        """`features` of some logged rows, for a class that has them at hand."""
        return self.features(sample.contexts[rows])

    def box(self) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper bounds of a row of X."""
        return np.full(self.n_var, -self.limit), np.full(self.n_var, self.limit)

    def random(self, K: int, rng: np.random.Generator) -> np.ndarray:
        """K×n_var, uniform in the unit ball, as in the paper."""
        directions = rng.standard_normal((K, self.n_var))
        radii = rng.random((K, 1)) ** (1 / self.n_var)
        return radii * directions / np.linalg.norm(directions, axis=1, keepdims=True)

    def scalarised(self, weights: np.ndarray) -> np.ndarray | None:
        """N×n_var: good policies for N×m weights on the objectives, if the class knows any."""
        return None

    def neighbours(self, x: np.ndarray) -> np.ndarray:
        """N×n_var: policies one change away from x."""
        return np.empty((0, self.n_var))

    def rule(self, x: np.ndarray) -> Rule:
        """What serves one row of X. By default that is `features` and `logits`, in torch."""
        return TorchRule(registry.name_of("policies", type(self)), self.state(), self, x)

    def state(self) -> dict[str, np.ndarray]:
        """The arrays to save."""
        return {name: getattr(self, name) for name in self.stored}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Take the place of `fit`, from saved arrays."""
        for name in self.stored:
            setattr(self, name, state[name])


@dataclass(frozen=True)
class TorchRule(External, Rule):
    """A policy class's own code, at one row of X."""

    policy_class: PolicyClass
    x: np.ndarray

    @standard_modes()
    def scores(self, contexts: np.ndarray) -> np.ndarray:
        X = torch.tensor(self.x)[None]
        logits = self.policy_class.logits(X, self.policy_class.features(contexts).to(X))
        return logits[0].detach().numpy()
