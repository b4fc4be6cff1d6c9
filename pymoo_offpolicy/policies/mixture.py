"""Context-free policies: one distribution over the actions, used in every context."""

import numpy as np
import torch
from torch import Tensor

from pymoo_offpolicy.policies.base import PolicyClass
from pymoo_offpolicy.sample import Sample
from pymoo_offpolicy.serving.rules import Linear


class ActionMixture(PolicyClass):
    """π(a | x) ∝ exp(θₐ) in every context x. A row of X holds one logit for each action."""

    def fit(self, sample: Sample) -> None:
        self.n_var, self.n_features = sample.n_actions, sample.contexts.shape[1]

    def features(self, contexts: np.ndarray) -> Tensor:
        return torch.zeros(len(contexts))

    def logits(self, X: Tensor, features: Tensor) -> Tensor:
        return X[..., None] + features

    def rule(self, x: np.ndarray) -> Linear:
        d = self.n_features
        return Linear(np.c_[x, np.zeros((len(x), d))], np.zeros(d), np.ones(d))

    def parameters(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the N×A rows of X whose policies have these N×A action probabilities.

        A probability of 0 becomes the lowest that the search box allows, about e⁻²⁰.
        """
        return np.log(probabilities.clip(np.exp(-2 * self.limit))) + self.limit
