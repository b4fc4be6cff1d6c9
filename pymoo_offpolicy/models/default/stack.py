"""Stacking (Wolpert 1992): each stage may add a term, with a weight fitted on held-out rows."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pymoo_offpolicy.models.default.kernel import linear_basis
from pymoo_offpolicy.models.default.prior import Prior
from pymoo_offpolicy.models.default.screening import relevant_features, standardised
from pymoo_offpolicy.models.observations import Observations
from pymoo_offpolicy.serving.features import PropensityModel
from pymoo_offpolicy.serving.model import Adjustment, Term
from pymoo_offpolicy.serving.terms import Regression

# Each member of an ensemble then learns from three quarters of the rows.
FOLDS = 4
# A term gets a weight only if that is so many standard errors above 0: noise must add none.
CLEAR = 3.0
# So few features are cheaper to keep than to screen.
FEW_FEATURES = 6


@dataclass(frozen=True)
class Fit:
    """A weighted sum of terms."""

    held_out: Tensor  # n×m: each row's forecast by a fit that never saw it
    terms: tuple[Term, ...]
    weights: Tensor  # terms×m

    @classmethod
    def of(cls, term: Term, held_out: Tensor) -> Self:
        return cls(held_out, (term,), held_out.new_ones(1, held_out.shape[1]))

    def blend(self, other: Self, share: Tensor) -> Self:
        """With `other` taking a share, from 0 to 1, of each of the m objectives."""
        weights = torch.cat([self.weights * (1 - share), other.weights * share])
        used = weights.any(1)
        terms = tuple(t for t, kept in zip(self.terms + other.terms, used, strict=True) if kept)
        return type(self)(self.held_out.lerp(other.held_out, share), terms, weights[used])


def stacking_weights(new: Tensor, base: Tensor, targets: Tensor, importance: Tensor) -> Tensor:
    """m least-squares shares of the n×m forecasts `new` beside `base`; 0 unless clearly above."""
    change = new - base
    weighted = change * importance[:, None]
    products = weighted * (targets - base)
    clear = products.sum(0) > CLEAR * products.square().sum(0).sqrt()
    return torch.where(clear, products.sum(0) / (weighted * change).sum(0), 0).clamp(max=1)


class Stack:
    """A model while it is fitted: what the stages read, and what they replace. All is in torch.

    Attributes:
        targets: n×m standardised gains. A gain is `centre + scale * target`.
        scores: n×d standardised contexts.
        importance: The n weights of the rows.
    """

    def __init__(self, rows: Observations, stages: Sequence["Stage"], seed: int) -> None:
        self.rows, self.stages, self.seed = rows, stages, seed
        self.rng = np.random.default_rng(seed)
        self.centre = rows.gains.mean(0)
        self.scale = np.where(np.ptp(rows.gains, axis=0), rows.gains.std(0), 1)
        self.targets = torch.from_numpy((rows.gains - self.centre) / self.scale)
        self.importance = _independence(rows, self.targets.numpy())
        self.basis = linear_basis(rows.contexts)
        contexts = np.require(rows.contexts, requirements=["C", "W"])
        self.scores = self.basis.scores(torch.from_numpy(contexts))
        self.prior: Prior | None = None
        self.adjustments: tuple[Adjustment, ...] = ()

    def first_features(self) -> Tensor:
        """The features of the rows that `rows.blocked` covers."""
        return self.basis.features(self.scores[: len(self.rows.blocked)])

    @cached_property
    def propensity(self) -> PropensityModel:
        """That of a uniform logger, unless a stage sets another."""
        weights = self.targets.new_zeros(self.rows.n_actions, self.basis.curved.stop)
        return PropensityModel(weights, 0.0, 0.0)

    @cached_property
    def fit(self) -> Fit:
        """The mean, until a stage sets another."""
        shape = self.targets.shape[1], self.rows.n_actions, self.basis.curved.stop + 1
        return Fit.of(Regression(self.targets.new_zeros(shape)), torch.zeros_like(self.targets))

    @cached_property
    def folds(self) -> np.ndarray:
        return self.rows.folds(FOLDS)

    @cached_property
    def relevant(self) -> np.ndarray:
        """The features that pass the screening, the clearest first."""
        if self.scores.shape[1] <= FEW_FEATURES:
            return np.arange(self.scores.shape[1])
        return relevant_features(self.scores.numpy(), self.rows.actions, self.targets.numpy())


class Stage(ABC):
    """One step of fitting a `StackedModel`.

    Attributes:
        name: By which a user leaves it out.
        learns: Whether it adds terms, and so runs again when the rows are given other weights.
    """

    name: str
    learns = False

    @abstractmethod
    def __call__(self, stack: Stack) -> None:
        """Replace some of the stack's attributes."""


def _independence(rows: Observations, targets: np.ndarray) -> Tensor:
    """What each row is worth: 1/(1 + (k − 1)ρ), if its group took its action k times (Kish 1965).

    ρ is the correlation of such rows' targets.
    """
    cells = rows.units * rows.n_actions + rows.actions
    _, cell, sizes = np.unique(cells, return_inverse=True, return_counts=True)
    columns = [standardised(target, rows.actions) for target in targets.T]
    products = max((np.bincount(cell, y) ** 2).sum() - y @ y for y in columns)
    correlation = np.clip(products / max(1, sizes @ (sizes - 1)), 0, 1)
    return torch.from_numpy(1 / (1 + (sizes[cell] - 1) * correlation))
