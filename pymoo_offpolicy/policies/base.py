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
        """Compute what `logits` needs from rows×d encoded contexts, in any shape."""

    @abstractmethod
    def logits(self, X: Tensor, features: Tensor) -> Tensor:
        """Give K×A×rows logits that are differentiable in the K×n_var parameters."""

    def logged_features(self, sample: Sample, rows: slice) -> Tensor:
        """Give the `features` of some logged rows. A class that has stored them overrides this."""
        return self.features(sample.contexts[rows])

    def box(self) -> tuple[np.ndarray, np.ndarray]:
        """Give the lower and upper bounds of a row of X."""
        return np.full(self.n_var, -self.limit), np.full(self.n_var, self.limit)

    def random(self, K: int, rng: np.random.Generator) -> np.ndarray:
        """Draw K×n_var parameters uniformly from the unit ball, as in the paper."""
        directions = rng.standard_normal((K, self.n_var))
        radii = rng.random((K, 1)) ** (1 / self.n_var)
        return radii * directions / np.linalg.norm(directions, axis=1, keepdims=True)

    def scalarised(self, weights: np.ndarray) -> np.ndarray | None:
        """Give N×n_var policies that maximise N×m weighted sums, or None if none are known."""
        return None

    def neighbours(self, x: np.ndarray) -> np.ndarray:
        """Give the N×n_var policies that a local search tries from x."""
        return np.empty((0, self.n_var))

    def rule(self, x: np.ndarray) -> Rule:
        """Make the rule that serves one row of X. By default it calls `features` and `logits`."""
        return TorchRule(registry.name_of("policies", type(self)), self.state(), self, x)

    def state(self) -> dict[str, np.ndarray]:
        """Give the arrays that a saved policy holds."""
        return {name: getattr(self, name) for name in self.stored}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Set the saved arrays, in place of a call to `fit`."""
        for name in self.stored:
            setattr(self, name, state[name])


@dataclass(frozen=True)
class TorchRule(External, Rule):
    """A rule that runs a policy class's own torch code, for one row of X."""

    policy_class: PolicyClass
    x: np.ndarray

    @standard_modes()
    def scores(self, contexts: np.ndarray) -> np.ndarray:
        X = torch.tensor(self.x)[None]
        logits = self.policy_class.logits(X, self.policy_class.features(contexts).to(X))
        return logits[0].detach().numpy()
