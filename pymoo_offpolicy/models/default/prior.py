"""Which effects the Bayesian reward model has, and how large it expects each kind to be."""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pymoo_offpolicy.models.default.kernel import linear_basis, with_kernel
from pymoo_offpolicy.serving.features import Basis

# Actions are few, so they inform few curved features, and fewer still in products with others.
CURVED_ACTION_FEATURES, CURVED_IN_PRODUCTS = 12, 6
# Shared effects cost A·S² in each iteration.
MAX_SHARED_WORK = 2**23


@dataclass(frozen=True)
class Prior:
    """An action's D weights are its own, plus S effects that it shares with similar actions.

    The D features are a context's `Basis` and the action's propensity score. A shared effect is one
    of them times one property of the action. Each of the D + S terms belongs to a kind.
    """

    columns: Tensor  # S: the feature in each shared effect
    loadings: Tensor  # A×S: the property in each shared effect
    kinds: Tensor  # D + S
    variances: Tensor  # one for each kind

    @classmethod
    def of(
        cls,
        basis: Basis,
        action_features: np.ndarray | None,
        popularity: Tensor,
        rng: np.random.Generator,
        max_work: int = MAX_SHARED_WORK,
    ) -> Self:
        """`popularity` is each action's mean propensity score, centred."""
        A = len(popularity)
        described = np.empty((A, 0)) if action_features is None else action_features
        actions = linear_basis(described)
        scores = actions.scores(torch.tensor(described))
        actions = with_kernel(actions, scores, CURVED_ACTION_FEATURES, rng)
        squares = scores.square() / described.shape[1] ** 0.5
        properties = torch.cat(
            [actions.features(scores), popularity[:, None], squares - squares.mean(0)], dim=1
        )
        squared = range(actions.curved.stop + 1, properties.shape[1])
        constant, propensity, popular = [0], [basis.curved.stop], [actions.curved.stop]
        # Each kind's variance is a first guess, for a reward of variance 1. The log revises it.
        own = [(constant, 0.002), (basis.linear, 0.0005), (basis.curved, 0.0005)]
        own.append((propensity, 1e-12))
        shared = [
            (constant, constant, 100.0),
            (constant, propensity, 0.04),
            (popular, constant, 0.02),
            (actions.linear, constant, 0.01),
            (actions.curved, constant, 0.003),
            (constant, basis.linear, 0.01),
            (actions.linear, basis.linear, 0.0005),
            (squared, constant, 0.012),
            (constant, basis.curved, 0.005),
            (actions.curved[:CURVED_IN_PRODUCTS], basis.linear, 0.0003),
            (actions.linear, basis.curved[:CURVED_IN_PRODUCTS], 0.0003),
        ]
        kinds = [kind for kind, (columns, _) in enumerate(own) for _ in columns]
        pairs: list[tuple[int, int]] = []
        for kind, (of_action, of_context, _) in enumerate(shared, start=len(own)):
            added = list(product(of_action, of_context))
            if not pairs or A * (len(pairs) + len(added)) ** 2 <= max_work:
                pairs += added
                kinds += [kind] * len(added)
        of_actions, columns = torch.tensor(pairs).T
        variances = properties.new_tensor([terms[-1] for terms in (*own, *shared)])
        return cls(columns, properties[:, of_actions], torch.tensor(kinds), variances)
