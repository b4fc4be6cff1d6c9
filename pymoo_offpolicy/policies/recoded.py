"""Columns of many categories, for policy classes that read the contexts directly."""

import copy

import numpy as np
from torch import Tensor

from pymoo_offpolicy.models.mixed.model import category_scores
from pymoo_offpolicy.policies.base import PolicyClass
from pymoo_offpolicy.sample import Sample
from pymoo_offpolicy.serving.categories import Recoded, recoded


class WithCategoryScores(PolicyClass):
    """Wraps a policy class, and replaces each category's code by a score of its effects."""

    def __init__(self, own: PolicyClass) -> None:
        self.own = own

    def fit(self, sample: Sample) -> None:
        self.scores, sample = category_scores(sample.observations), copy.copy(sample)
        sample.contexts = recoded(sample.contexts, self.scores)
        self.own.fit(sample)
        for name in "n_var", "limit", "step", "disposable_logits", "differentiable":
            setattr(self, name, getattr(self.own, name))

    def features(self, contexts: np.ndarray) -> Tensor:
        return self.own.features(recoded(contexts, self.scores))

    def logits(self, X: Tensor, features: Tensor) -> Tensor:
        return self.own.logits(X, features)

    def box(self) -> tuple[np.ndarray, np.ndarray]:
        return self.own.box()

    def random(self, K: int, rng: np.random.Generator) -> np.ndarray:
        return self.own.random(K, rng)

    def scalarised(self, weights: np.ndarray) -> np.ndarray | None:
        return self.own.scalarised(weights)

    def neighbours(self, x: np.ndarray) -> np.ndarray:
        return self.own.neighbours(x)

    def rule(self, x: np.ndarray) -> Recoded:
        return Recoded(self.own.rule(x), self.scores)
