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
from pymoo_offpolicy.models.default.links import Outcome
from pymoo_offpolicy.models.default.prior import Prior
from pymoo_offpolicy.models.default.screening import relevant_features, standardised
from pymoo_offpolicy.models.observations import Observations
from pymoo_offpolicy.serving.effects import Baseline, Effects
from pymoo_offpolicy.serving.features import PropensityModel
from pymoo_offpolicy.serving.model import Adjustment, Term
from pymoo_offpolicy.serving.terms import Regression
from pymoo_offpolicy.stats.clusters import FOLDS

# A term gets a weight only if that is so many standard errors above 0: noise must add none.
CLEAR = 3.0
# Terms are compared on about so many rows. More would cost time, and seldom change a weight.
JUDGED_ROWS = 2**17
# Features of the actions say much about each once the actions are more than this.
FEW_ACTIONS = 4


@dataclass(frozen=True)
class Fit:
    """A weighted sum of terms."""

    held_out: Tensor  # rows×m: each judged row's forecast by a fit that never saw it
    level: Tensor  # rows×m: its mean over the actions, under `Stack.frequencies`
    terms: tuple[Term, ...]
    weights: Tensor  # terms×m

    @classmethod
    def of(cls, term: Term, held_out: Tensor, level: Tensor | None = None) -> Self:
        level = torch.zeros_like(held_out) if level is None else level
        return cls(held_out, level, (term,), held_out.new_ones(1, held_out.shape[1]))

    def blend(self, other: Self, share: Tensor) -> Self:
        """With `other` taking a share, from 0 to 1, of each of the m objectives."""
        weights = torch.cat([self.weights * (1 - share), other.weights * share])
        used = weights.any(1)
        terms = tuple(t for t, kept in zip(self.terms + other.terms, used, strict=True) if kept)
        held_out = self.held_out.lerp(other.held_out, share)
        return type(self)(held_out, self.level.lerp(other.level, share), terms, weights[used])


def stacking_weights(new: Tensor, base: Tensor, targets: Tensor, importance: Tensor) -> Tensor:
    """m least-squares shares of rows×m forecasts `new` beside `base`; 0 unless clearly above."""
    change = new - base
    weighted = change * importance[:, None]
    products = weighted * (targets - base)
    clear = products.sum(0) > CLEAR * products.square().sum(0).sqrt()
    return torch.where(clear, products.sum(0) / (weighted * change).sum(0), 0).clamp(max=1)


class Stack:
    """A model while it is fitted: what the stages read, and what they replace. All is in torch.

    Attributes:
        targets: n×m standardised gains. A gain is `centre + scale * target`, until a stage takes
            out the `baseline`.
        scores: n×d standardised contexts.
        importance: The n weights of the rows.
        judged, stands_for: The rows that `fit` forecasts, and for how many rows each stands.
    """

    def __init__(self, rows: Observations, stages: Sequence["Stage"], seed: int) -> None:
        self.rows, self.stages, self.seed = rows, stages, seed
        self.rng = np.random.default_rng(seed)
        self.centre = rows.gains.mean(0)
        self.scale = np.where(np.ptp(rows.gains, axis=0), rows.gains.std(0), 1)
        self.targets = torch.from_numpy((rows.gains - self.centre) / self.scale)
        self.importance = _independence(rows, self.targets.numpy())
        self.judged, self.stands_for = thinned(self.targets.numpy(), JUDGED_ROWS, self.rng)
        self.basis = linear_basis(rows.contexts)
        contexts = np.require(rows.contexts, requirements=["C", "W"])
        self.scores = self.basis.scores(torch.from_numpy(contexts))
        self.prior: Prior | None = None
        self.outcomes: list[Outcome] = []
        self.baseline: Baseline | None = None
        self.effects: Effects | None = None
        self.adjustments: tuple[Adjustment, ...] = ()

    @property
    def described(self) -> bool:
        """Whether the actions can borrow much from each other, through their features."""
        return self.rows.action_features is not None and self.rows.n_actions > FEW_ACTIONS

    def judged_rows(self) -> tuple[Tensor, Tensor]:
        """Their targets, and their weights, which have a mean of 1."""
        weights = self.importance[self.judged] * torch.from_numpy(self.stands_for)
        return self.targets[self.judged], weights / weights.mean()

    def is_smooth(self) -> bool:
        """Whether the regression stands alone, and the screening finds nothing in its errors."""
        if not all(isinstance(term, Regression) for term in self.fit.terms):
            return False
        errors = (self.targets[self.judged] - self.fit.held_out).numpy() * self.stands_for[:, None]
        scores, actions = self.scores.numpy()[self.judged], self.rows.actions[self.judged]
        return not len(relevant_features(scores, actions, errors))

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
        return Fit.of(Regression(self.targets.new_zeros(shape)), 0 * self.targets[self.judged])

    @cached_property
    def balance(self) -> np.ndarray:
        """n weights under which each action is as frequent in every context."""
        return self.importance.numpy() * balanced(self.rows)

    @cached_property
    def frequencies(self) -> np.ndarray:
        """A: how frequent that is."""
        totals = np.bincount(self.rows.actions, self.balance, self.rows.n_actions)
        return totals / totals.sum()

    @cached_property
    def folds(self) -> np.ndarray:
        return self.rows.folds(FOLDS)

    @cached_property
    def relevant(self) -> np.ndarray:
        """The features that pass the screening, the clearest first."""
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


def thinned(
    targets: np.ndarray, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """About `size` rows at most, and the inverse of each one's chance to be among them.

    The chance grows with the n×m standardised targets' size. So a rare outcome keeps its events,
    which hold nearly all that the log knows (as in a case-control study).
    """
    if len(targets) <= size:
        return np.arange(len(targets)), np.ones(len(targets))
    sizes = np.linalg.norm(targets, axis=1)
    sizes = sizes.clip(min=sizes.mean() or 1)
    chances = (size * sizes / sizes.sum()).clip(max=1)
    rows = np.flatnonzero(rng.random(len(chances)) < chances)
    return rows, 1 / chances[rows]


def balanced(rows: Observations, emphasis: np.ndarray | float = 1.0) -> np.ndarray:
    """n weights in proportion to `emphasis`/π₀, which add up to each action's effective rows."""
    inverse = emphasis / rows.propensities.clip(min=1 / len(rows.actions))
    sums, squares = (np.bincount(rows.actions, inverse**k)[rows.actions] for k in (1, 2))
    return inverse * sums / squares.clip(min=1e-300)


def _independence(rows: Observations, targets: np.ndarray) -> Tensor:
    """What each row is worth: 1/(1 + (k − 1)ρ), if its group took its action k times (Kish 1965).

    ρ is the correlation of such rows' targets.
    """
    if np.bincount(rows.units).max() == 1:
        return torch.ones(len(targets), dtype=torch.float64)
    cells = rows.units * rows.n_actions + rows.actions
    _, cell, sizes = np.unique(cells, return_inverse=True, return_counts=True)
    columns = [standardised(target, rows.actions) for target in targets.T]
    products = max((np.bincount(cell, y) ** 2).sum() - y @ y for y in columns)
    correlation = np.clip(products / max(1, sizes @ (sizes - 1)), 0, 1)
    return torch.from_numpy(1 / (1 + (sizes[cell] - 1) * correlation))
