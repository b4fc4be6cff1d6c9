"""Stacking (Wolpert 1992): each stage may add a term, with a weight fitted on held-out rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from pymoo_offpolicy._util.cores import slices
from pymoo_offpolicy.logs.selection import unloaded_contexts
from pymoo_offpolicy.models.default.basis import Expansion
from pymoo_offpolicy.models.default.links import OutcomeLink
from pymoo_offpolicy.models.default.prior import Columns
from pymoo_offpolicy.models.default.screening import LEVEL, OVERALL_LEVEL, relevant_features
from pymoo_offpolicy.models.default.weights import balancing_weights, row_weights, subsample
from pymoo_offpolicy.models.observations import Observations
from pymoo_offpolicy.serving.effects import Baseline, Effects
from pymoo_offpolicy.serving.features import PropensityModel
from pymoo_offpolicy.serving.model import Adjustment, Term
from pymoo_offpolicy.serving.terms import Regression, RidgeFunction
from pymoo_offpolicy.stats.clusters import FOLDS

# A term gets a weight only if that weight is this many standard errors above 0.
SIGNIFICANT = 3.0
# Terms are compared on about this many rows, and the costlier ones are fitted to fewer still.
VALIDATED_ROWS, FITTED_ROWS = 2**17, 2**15
# A flexible stage is skipped if the average action has fewer rows than this.
LEAST_ROWS = 100
# Up to this many actions, their features say little that their own terms do not.
FEW_ACTIONS = 4


@dataclass(frozen=True)
class Fit:
    """A weighted sum of terms, and its held-out forecasts for the validation rows.

    Attributes:
        held_out: rows×m. The forecast for the logged action, by a fit that did not see the row.
        level: rows×m. The mean of such forecasts over the actions, under `Stack.frequencies`.
        weights: terms×m.
    """

    held_out: np.ndarray
    level: np.ndarray
    terms: tuple[Term, ...]
    weights: np.ndarray

    @classmethod
    def of(cls, term: Term, held_out: np.ndarray, level: np.ndarray) -> Self:
        return cls(held_out, level, (term,), np.ones((1, held_out.shape[1])))

    def blend(self, other: Self, share: np.ndarray) -> Self:
        """Give `other` a share, from 0 to 1, of the forecast of each of the m objectives."""
        weights = np.vstack([self.weights * (1 - share), other.weights * share])
        used = np.flatnonzero(weights.any(1))
        terms = tuple((self.terms + other.terms)[k] for k in used)
        held_out = self.held_out + share * (other.held_out - self.held_out)
        level = self.level + share * (other.level - self.level)
        return type(self)(held_out, level, terms, weights[used])


def stacking_weights(
    new: np.ndarray, base: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Fit m least-squares shares of the rows×m forecasts `new` in a blend with `base`.

    A share is at most 1, and is 0 unless it is significantly positive.
    """
    change = new - base
    weighted = change * weights[:, None]
    products = weighted * (targets - base)
    significant = products.sum(0) > SIGNIFICANT * np.linalg.norm(products, axis=0)
    shares = products.sum(0) / (weighted * change).sum(0).clip(min=1e-300)
    return np.where(significant, shares, 0).clip(max=1)


class Stack:
    """A model while it is being fitted. Each stage reads its attributes, and replaces some.

    Attributes:
        targets: n×m standardised gains. A gain is `centre + scale * target`, until a stage
            subtracts the `baseline`.
        weights: n. How many independent rows each row is worth.
        scores: n×d standardised contexts, in single precision.
        properties: What the regression's shared terms may use of the A actions.
        ridges: For each index that projection pursuit has found, a cosine basis along it.
        effects: Gives the sparse effects, if any, with their shares beside the present terms.
        validated, inverse_chances: The rows for which `fit` has held-out forecasts, and the
            inverse of each one's chance to be among them.
    """

    def __init__(self, rows: Observations, stages: Sequence["Stage"], seed: int) -> None:
        self.rows, self.stages, self.seed = rows, stages, seed
        self.rng = np.random.default_rng(seed)
        self.centre = np.average(rows.gains, axis=0, weights=rows.weights)
        spread = np.average((rows.gains - self.centre) ** 2, axis=0, weights=rows.weights) ** 0.5
        self.scale = np.where(np.ptp(rows.gains, axis=0), spread, 1)
        self.targets = (rows.gains - self.centre) / self.scale
        self.weights = row_weights(rows, self.targets)
        self.validated, self.inverse_chances = subsample(self.targets, VALIDATED_ROWS, self.rng)
        contexts = unloaded_contexts(rows)
        self.expansion = Expansion.linear(contexts[:FITTED_ROWS])
        self.scores = np.empty(contexts.shape, np.float32)
        for part in slices(*self.scores.shape):
            self.scores[part] = self.expansion.basis.scores(contexts[part])
        constant = np.ones((rows.n_actions, 1))
        self.properties = Columns(constant, np.array(["constant"]), np.zeros(1, int))
        self.ridges: tuple[RidgeFunction, ...] = ()
        self.outcomes: list[OutcomeLink] = []
        self.baseline: Baseline | None = None
        self.effects: Callable[[Stack], Effects | None] = lambda stack: None
        self.adjustments: tuple[Adjustment, ...] = ()

    @property
    def descriptions(self) -> np.ndarray:
        """The A×q standardised features of the actions, with q = 0 if they have none."""
        given = self.rows.action_features
        given = np.empty((self.rows.n_actions, 0)) if given is None else given
        return Expansion.linear(given).basis.scores(given)

    @property
    def is_described(self) -> bool:
        """Whether the actions have features, and are enough to learn from each other by them."""
        return self.rows.action_features is not None and self.rows.n_actions > FEW_ACTIONS

    def by_feature(self, rows: np.ndarray) -> np.ndarray:
        """Give the d×rows scores of some rows, in single precision."""
        values = np.empty((self.scores.shape[1], len(rows)), np.float32)
        for part in slices(len(rows), len(values)):
            values[:, part] = self.scores.take(rows[part], axis=0).T
        return values

    def validation(self) -> tuple[np.ndarray, np.ndarray]:
        """Give the validation rows' targets (rows×m), and their weights, with a mean of 1."""
        weights = self.weights[self.validated] * self.inverse_chances
        return self.targets[self.validated], weights / weights.mean()

    def looks_like_noise(self, errors: np.ndarray) -> bool:
        """Tell whether the screening finds nothing in the first validation rows' rows×m errors."""
        rows = self.validated[:FITTED_ROWS]
        errors = errors[:FITTED_ROWS] * self.inverse_chances[:FITTED_ROWS, None]
        level = min(LEVEL, OVERALL_LEVEL / max(1, len(values := self.by_feature(rows))))
        return not len(relevant_features(values.T, self.rows.actions[rows], errors, level))

    @cached_property
    def is_smooth(self) -> bool:
        """Whether the linear models leave only noise, so that flexible ones can be skipped."""
        return self.looks_like_noise(self.targets[self.validated] - self.fit.held_out)

    @cached_property
    def propensity(self) -> PropensityModel:
        """The model of the logging policy, which is uniform until a stage sets another."""
        weights = np.zeros((self.rows.n_actions, len(self.expansion.families)))
        return PropensityModel(weights, 0.0, 0.0)

    @cached_property
    def fit(self) -> Fit:
        """The forecasts so far, which are the mean until a stage sets others."""
        shape = self.targets.shape[1], self.rows.n_actions, len(self.expansion.families) + 1
        zeros = np.zeros_like(self.targets[self.validated])
        return Fit.of(Regression(np.zeros(shape)), zeros, zeros)

    @cached_property
    def balance(self) -> np.ndarray:
        """n weights under which the action is independent of the context."""
        return self.weights * balancing_weights(self.rows)

    @cached_property
    def frequencies(self) -> np.ndarray:
        """The A actions' shares of the rows under those weights."""
        totals = np.bincount(self.rows.actions, self.balance, self.rows.n_actions)
        return totals / totals.sum()

    @cached_property
    def folds(self) -> np.ndarray:
        """Each row's fold (n)."""
        return self.rows.folds(FOLDS)

    @cached_property
    def relevant(self) -> np.ndarray:
        """The context's values that pass the screening, the most significant first."""
        rows = slice(FITTED_ROWS)
        return relevant_features(self.scores[rows], self.rows.actions[rows], self.targets[rows])


class Stage(ABC):
    """One step of fitting a `StackedModel`.

    Attributes:
        name: The name by which a user leaves it out.
        learns: Whether it adds terms, and so runs again when the rows are given other weights.
    """

    name: str
    learns = False

    @abstractmethod
    def __call__(self, stack: Stack) -> None:
        """Replace some of the stack's attributes."""
