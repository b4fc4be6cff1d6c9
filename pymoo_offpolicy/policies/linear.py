"""Policy classes whose logits are linear in the context."""

import numpy as np
import torch
from torch import Tensor

from pymoo_offpolicy.policies.base import PolicyClass
from pymoo_offpolicy.sample import Sample
from pymoo_offpolicy.serving.rules import Linear
from pymoo_offpolicy.stats.scaling import location_and_scale


class Bilinear(PolicyClass):
    """The paper's class: a row of X is θ for the unscaled features x ⊕ a ⊕ vec(xaᵀ) ⊕ 1.

    vec is taken row by row. Without `action_features`, a is the action's one-hot code. The weights
    of x and of 1 cancel in the softmax, so the features are never built.
    """

    disposable_logits = True

    def fit(self, sample: Sample) -> None:
        self.action_features, self.d = sample.described_actions, sample.contexts.shape[1]
        self.n_var = (self.d + 1) * (self.action_features.shape[1] + 1)

    def features(self, contexts: np.ndarray) -> Tensor:
        return _with_intercept(contexts)

    def logits(self, X: Tensor, features: Tensor) -> Tensor:
        return _linear(self._weights(X), features)

    def rule(self, x: np.ndarray) -> Linear:
        weights = self._weights(torch.tensor(x)[None])[0].numpy()
        return Linear(weights, np.zeros(self.d), np.ones(self.d))

    def _weights(self, X: Tensor) -> Tensor:
        """Give each action's intercept and weights on the context: K×A×(1 + d)."""
        products = X[:, self.d : -1].unflatten(1, (self.d + 1, -1))
        return (products @ X.new_tensor(self.action_features).T).mT


class PerAction(PolicyClass):
    """A row of X holds, for each action, an intercept and weights on the standardised context."""

    disposable_logits = True
    # On standardised contexts, weights of 5 already make a policy nearly deterministic.
    limit, step = 5.0, 0.05

    def fit(self, sample: Sample) -> None:
        self.location, self.scale = location_and_scale(sample.contexts)
        self.n_var = sample.n_actions * (len(self.scale) + 1)

    def features(self, contexts: np.ndarray) -> Tensor:
        return _with_intercept((contexts - self.location) / self.scale)

    def logits(self, X: Tensor, features: Tensor) -> Tensor:
        return _linear(X.unflatten(1, (-1, len(features))), features)

    def rule(self, x: np.ndarray) -> Linear:
        return Linear(x.reshape(-1, len(self.scale) + 1), self.location, self.scale)


def _with_intercept(contexts: np.ndarray) -> Tensor:
    features = np.ones((contexts.shape[1] + 1, len(contexts)))
    features[1:] = contexts.T
    return torch.from_numpy(features)


def _linear(weights: Tensor, features: Tensor) -> Tensor:
    """Multiply K×A×p by p×rows. For small p, K small products are faster than one large one."""
    return torch.bmm(weights.contiguous(), features.expand(len(weights), -1, -1))
