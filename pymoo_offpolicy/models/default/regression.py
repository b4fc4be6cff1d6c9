"""Hierarchical Bayesian linear regression, with one block for each action.

Each action's own weights are integrated out first, which leaves a small system for the shared
effects. So the cost is linear in the number of actions. Variances follow MacKay (1992).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pymoo_offpolicy.models.default.prior import Prior
from pymoo_offpolicy.models.default.stack import Fit, Stack, Stage, stacking_weights
from pymoo_offpolicy.serving.terms import Regression

# These bound the memory of one block of features, and of all the actions' Gram matrices.
ROWS_AT_ONCE, MAX_GRAM_CELLS = 2048, 2**26
# MacKay's updates settle in a few rounds. The floor keeps a noiseless reward's system solvable.
ITERATIONS, LEAST_NOISE = 6, 1e-6
# In well-measured coefficients: the prior's say in a kind's variance, and the kind's in a term's.
PRIOR_STRENGTH, KIND_STRENGTH = 1.0, 8.0


class SharedEffects(Stage):
    """Lets the regression share effects among actions that are described or logged alike."""

    name = "shared-effects"

    def __call__(self, stack: Stack) -> None:
        popularity = stack.propensity.weights @ stack.first_features().mean(0)
        popularity -= popularity.mean()
        stack.prior = Prior.of(stack.basis, stack.rows.action_features, popularity, stack.rng)


class BayesianRegression(Stage):
    """The first forecasts: a weighted regression, which leave-one-out errors check."""

    name, learns = "regression", True

    def __call__(self, stack: Stack) -> None:
        targets, importance = stack.targets, stack.importance
        m, A, d = targets.shape[1], stack.rows.n_actions, len(stack.basis.linear)
        if (cells := A * (d + 2) ** 2) > MAX_GRAM_CELLS:
            raise ValueError(
                f"the problem is too large: a reward model for {A:,} actions and {d:,} features "
                f"would take {cells:,} numbers, and the limit is {MAX_GRAM_CELLS:,}; use fewer of "
                "either"
            )
        prior = stack.prior or Prior.of(stack.basis, None, targets.new_zeros(A), stack.rng, 0)
        moments = Moments.zeros(m, A, stack.basis.curved.stop + 1)
        for action, index, features in _blocks(stack, np.arange(len(targets))):
            moments.add(action, features, targets[index], importance[index])
        frequencies = torch.from_numpy(stack.frequencies)
        fits = (regress(moments, j, prior, frequencies) for j in range(m))
        stack.fit = _left_out(stack, *map(torch.stack, zip(*fits, strict=True)))


def _left_out(stack: Stack, weights: Tensor, spreads: Tensor, ties: Tensor) -> Fit:
    """The fit with each judged row left out in turn, from `regress`'s results for m targets."""
    (targets, importance), own = stack.judged_rows(), stack.importance[stack.judged]
    frequencies = torch.from_numpy(stack.frequencies)
    common = frequencies @ weights[..., :-1]
    held_out, of_context, of_logger = (torch.empty_like(targets) for _ in range(3))
    for action, index, features in _blocks(stack, stack.judged):
        leverage = (features @ spreads[:, action] * features).sum(2).T * own[index, None]
        errors = (targets[index] - features @ weights[:, action].T) / (1 - leverage).clamp(min=1e-6)
        held_out[index] = targets[index] - errors
        pulled = (features @ ties[:, action, :-1].mT * features[:, :-1]).sum(2).T * own[index, None]
        of_context[index] = features[:, :-1] @ common.T - pulled * errors
        of_logger[index] = (stack.propensity(features[:, :-1]).T * frequencies) @ weights[..., -1].T
    if stack.baseline:
        # What the actions share is then mostly noise, and must earn its place like any term.
        dropped = 1 - stacking_weights(held_out, held_out - of_context, targets, importance)
        weights[..., :-1] -= (dropped[:, None] * common)[:, None]
        held_out, of_context = held_out - dropped * of_context, (1 - dropped) * of_context
    return Fit.of(Regression(weights), held_out, of_context + of_logger)


def _blocks(stack: Stack, rows: np.ndarray) -> Iterator[tuple[int, np.ndarray, Tensor]]:
    """An action, some places in `rows` that took it, and their features with its propensity."""
    actions = stack.rows.actions[rows]
    by_action = np.split(np.argsort(actions, kind="stable"), np.bincount(actions).cumsum()[:-1])
    for action, indices in enumerate(by_action):
        for start in range(0, len(indices), ROWS_AT_ONCE):
            index = indices[start : start + ROWS_AT_ONCE]
            features = stack.basis.features(stack.scores[rows[index]])
            propensity = stack.propensity(features, slice(action, action + 1))
            yield action, index, torch.cat([features, propensity.T], dim=1)


@dataclass(frozen=True)
class Moments:
    """Weighted sums over the rows of each action, for features φ and m targets y."""

    gram: Tensor  # A×D×D: φφᵀ, where φ begins with a 1
    cross: Tensor  # m×A×D: yφ
    squares: Tensor  # m: y², over all actions

    @classmethod
    def zeros(cls, m: int, A: int, D: int) -> Self:
        return cls(*(torch.zeros(*s, dtype=torch.float64) for s in [(A, D, D), (m, A, D), (m,)]))

    def add(self, action: int, features: Tensor, targets: Tensor, weights: Tensor) -> None:
        """Take in rows×D features, rows×m targets and rows weights."""
        weighted = features * weights[:, None]
        self.gram[action] += weighted.T @ features
        self.cross[:, action] += targets.T @ weighted
        self.squares.add_(weights @ targets.square())


def regress(
    moments: Moments, target: int, prior: Prior, frequencies: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The A×D posterior mean, and two A×D×D covariances over the noise's variance.

    They are of each action's weights, and of the actions' mean weights, under `frequencies`, with
    each action's.
    The variances of the noise and of the effects are fitted by the evidence.
    """
    gram, cross, squares = moments.gram, moments.cross[target], moments.squares[target]
    D, n = cross.shape[1], gram[:, 0, 0].sum()
    columns, loadings, kinds = prior.columns, prior.loadings[:, None], prior.kinds
    variances, noise = prior.variances[kinds], (squares / n).clamp(min=LEAST_NOISE)
    for _ in range(ITERATIONS):
        own_prior, shared_prior = (variances / noise).tensor_split([D])
        own_spread = torch.cholesky_inverse(torch.linalg.cholesky(gram + torch.diag(1 / own_prior)))
        # How the shared effects load on each action's features, and the part that its own weights
        # would otherwise explain. Both are A×D×S.
        coupling = gram[:, :, columns] * loadings
        absorbed = own_spread @ coupling
        left = absorbed / own_prior[:, None]
        precision = (left[:, columns] * loadings.mT).sum(0) + torch.diag(1 / shared_prior)
        shared_spread = torch.linalg.inv(precision)
        alone = (own_spread @ cross[..., None])[..., 0]
        shared = shared_spread @ ((alone / own_prior)[:, columns] * loadings[:, 0]).sum(0)
        own = alone - absorbed @ shared
        weights = own.index_add(1, columns, loadings[:, 0] * shared)

        own_doubt = own_spread.diagonal(0, 1, 2) + (absorbed @ shared_spread * absorbed).sum(2)
        measured = torch.cat(
            [(1 - own_doubt / own_prior).sum(0), 1 - shared_spread.diagonal() / shared_prior]
        ).clamp(min=0)
        sizes = torch.cat([own.square().sum(0), shared.square()])
        fitted = (gram @ weights[..., None])[..., 0]
        errors = squares - (weights * (2 * cross - fitted)).sum()
        variances = _revised(prior, sizes, measured)
        noise = (errors / (n - measured.sum()).clamp(min=1)).clamp(min=LEAST_NOISE)

    carried = torch.eye(D, dtype=gram.dtype)[:, columns] * loadings - absorbed
    shared_part = shared_spread @ carried.mT
    common = torch.tensordot(frequencies, carried, 1)
    ties = frequencies[:, None, None] * own_spread + common @ shared_part
    return weights, own_spread + carried @ shared_part, ties


def _revised(prior: Prior, sizes: Tensor, measured: Tensor) -> Tensor:
    """Each term's variance: its own evidence, shrunk to its kind's, shrunk to the prior's."""
    totals = (PRIOR_STRENGTH * prior.variances).index_add(0, prior.kinds, sizes)
    counts = torch.full_like(totals, PRIOR_STRENGTH).index_add(0, prior.kinds, measured)
    return (sizes + KIND_STRENGTH * (totals / counts)[prior.kinds]) / (measured + KIND_STRENGTH)
