"""Columns of many categories, for policy classes that read the contexts directly."""

import copy

import numpy as np
from torch import Tensor

from pymoo_offpolicy.models.mixed.model import category_scores
from pymoo_offpolicy.policies.base import PolicyClass
from pymoo_offpolicy.sample import Sample
from pymoo_offpolicy.serving.categories import Recoded, recoded

# These parts of a policy class do not read the contexts, so the wrapper takes them over unchanged.
SHARED_ATTRIBUTES = "n_var", "limit", "step", "disposable_logits", "differentiable"
SHARED_METHODS = "box", "random", "scalarised", "neighbours"


class WithCategoryScores(PolicyClass):
    """Wraps a policy class, and replaces each category's code by a score of its effects."""

    def __init__(self, own: PolicyClass) -> None:
        self.own = own

    def fit(self, sample: Sample) -> None:
        self.scores, sample = category_scores(sample.observations), copy.copy(sample)
        sample.contexts = recoded(sample.contexts, self.scores)
        self.own.fit(sample)
        for name in (*SHARED_ATTRIBUTES, *SHARED_METHODS):
            setattr(self, name, getattr(self.own, name))

    def features(self, contexts: np.ndarray) -> Tensor:
        return self.own.features(recoded(contexts, self.scores))

    def logits(self, X: Tensor, features: Tensor) -> Tensor:
        return self.own.logits(X, features)

    def rule(self, x: np.ndarray) -> Recoded:
        return Recoded(self.own.rule(x), self.scores)
