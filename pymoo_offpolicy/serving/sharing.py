"""Caching the forecasts of the reward model that the policies of one search have in common."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pymoo_offpolicy.serving.model import FittedModel
from pymoo_offpolicy.serving.policy import Policy
from pymoo_offpolicy.serving.rules import WeightedForecasts


def sharing_forecasts(policies: Mapping[str, Any]) -> dict[str, Any]:
    """Give copies of the policies that share a cache of their model's forecasts.

    The cache has no limit, so drop the copies after one table of contexts.
    """
    models: dict[int, _CachedModel] = {}
    shared = dict(policies)
    for name, policy in policies.items():
        if isinstance(policy, Policy) and isinstance(rule := policy.rule, WeightedForecasts):
            model = models.setdefault(id(rule.model), _CachedModel(rule.model))
            shared[name] = replace(policy, rule=replace(rule, model=model))
    return shared


class _CachedModel:
    def __init__(self, model: FittedModel) -> None:
        self.model, self.known = model, dict[tuple, tuple[np.ndarray, np.ndarray]]()

    def mean(self, contexts: np.ndarray) -> np.ndarray:
        return self.model.mean(contexts)

    def lower(self, contexts: np.ndarray) -> np.ndarray:
        key = len(contexts), contexts[:1].tobytes(), contexts[-1:].tobytes()
        if key not in self.known or not np.array_equal(self.known[key][0], contexts):
            self.known[key] = contexts, self.model.lower(contexts)
        return self.known[key][1]
