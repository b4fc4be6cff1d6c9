"""Fitted reward models: forecasts of each action's gains in each context, and lower ones."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol, Self

from pymoo_offpolicy.serving.arrays import Array, in_chunks, namespace
from pymoo_offpolicy.serving.effects import Baseline, Effects
from pymoo_offpolicy.serving.features import Basis, Inputs, PropensityModel
from pymoo_offpolicy.serving.terms import Regression

# Rows per forward pass, chosen so that the features and activations fit in cache.
ROWS_AT_ONCE = 1024

Term = Callable[[Inputs], Array]
Adjustment = Callable[[Array, Inputs], Array]


class FittedModel(Protocol):
    """Maps rows×d encoded contexts to m×A×rows gains: rewards, negated if they are minimised."""

    def mean(self, contexts: Array) -> Array:
        """Forecast the expected gains."""

    def lower(self, contexts: Array) -> Array:
        """Give pessimistic forecasts, which the default estimator and policy class follow."""


@dataclass(frozen=True)
class LinearForecast:
    """One linear regression for each objective and action, with no pessimism."""

    weights: Array  # m×A×(1 + d): an intercept, and slopes on the standardised context
    location: Array  # d
    scale: Array  # d

    def mean(self, contexts: Array) -> Array:
        scores = (contexts - self.location) / self.scale
        return self.weights[..., :1] + self.weights[..., 1:] @ scores.T

    lower = mean


@dataclass(frozen=True)
class StackedForecast:
    """`centre` + `scale` × a weighted sum of terms. The adjustments make it pessimistic."""

    basis: Basis
    propensity: PropensityModel
    terms: tuple[Term, ...]
    weights: Array  # terms×m
    adjustments: tuple[Adjustment, ...]
    centre: Array  # m
    scale: Array  # m
    baseline: Baseline | None = None  # which the terms add to
    effects: Effects | None = None

    def mean(self, contexts: Array) -> Array:
        return in_chunks(partial(self._forecast, ()), contexts, ROWS_AT_ONCE)

    def lower(self, contexts: Array) -> Array:
        return in_chunks(partial(self._forecast, self.adjustments), contexts, ROWS_AT_ONCE)

    def weighted(self, weights: Array) -> Self | None:
        """Fold m `weights` on the objectives into a faster model of one, or give None if nonlinear.

        That model ranks the actions as the weighted sum does. It omits what all actions share.
        """
        terms = [term for term in self.terms if isinstance(term, Regression)]
        margins = [margin for margin in self.adjustments if isinstance(margin, Margin)]
        if self.effects or len(terms) + len(margins) < len(self.terms + self.adjustments):
            return None
        xp, factors = namespace(weights), weights * self.scale
        each = (
            (self.weights[t, :] * factors)[:, None, None] * term.weights
            for t, term in enumerate(terms)
        )
        one, total = xp.ones_like(weights[:1]), partial(xp.sum, axis=0, keepdims=True)
        return replace(
            self,
            terms=(Regression(total(xp.concat([*each], axis=0))),),
            weights=one[:, None],
            adjustments=tuple(replace(m, widths=total(factors * m.widths)) for m in margins),
            centre=0.0 * one,
            scale=one,
            baseline=None,
        )

    def _forecast(self, adjustments: tuple[Adjustment, ...], contexts: Array) -> Array:
        scores = self.basis.scores(contexts)
        features = self.basis.features(scores)
        A = self.propensity.weights.shape[0]
        inputs = Inputs(contexts, scores, features, self.propensity(features), A)
        first, *others = (
            self.weights[t, :, None, None] * term(inputs) for t, term in enumerate(self.terms)
        )
        forecasts = sum(others, first)
        if self.baseline and self.effects:
            forecasts = self.effects(forecasts, self.baseline, scores)
        elif self.baseline:
            means = self.baseline.means(self.baseline.links(scores))
            forecasts = forecasts + self.baseline.gains(means[:, :, None, :])
        for adjust in adjustments:
            forecasts = adjust(forecasts, inputs)
        return self.centre[:, None, None] + self.scale[:, None, None] * forecasts


@dataclass(frozen=True)
class SlotForecast:
    """A candidate's gains in each slot, as lines in its gains in the first slot."""

    model: FittedModel  # of one action, with the slot as its last feature
    intercepts: Array  # m×slots×1
    slopes: Array  # m×slots×1

    def mean(self, contexts: Array) -> Array:
        return self.intercepts + self.slopes * self.model.mean(_in_first_slot(contexts))

    def lower(self, contexts: Array) -> Array:
        return self.intercepts + self.slopes * self.model.lower(_in_first_slot(contexts))


def _in_first_slot(contexts: Array) -> Array:
    return namespace(contexts).concat([contexts, 0.0 * contexts[:, :1]], axis=1)


@dataclass(frozen=True)
class Margin:
    """Subtracts width · [t / √(n·π₀ + b) + (1 − t) / √(n/A + b)], most where rows are fewest."""

    widths: Array  # m
    n_rows: float  # n
    borrowed_rows: float  # b
    local_weight: float  # t

    def __call__(self, forecasts: Array, inputs: Inputs) -> Array:
        scaled, even_rows = inputs.propensities, self.n_rows / inputs.n_actions
        rows = even_rows * (1.0 + scaled) / (1.0 - scaled)
        local = self.local_weight / namespace(rows).sqrt(rows + self.borrowed_rows)
        even = (1 - self.local_weight) / (even_rows + self.borrowed_rows) ** 0.5
        return forecasts - self.widths[:, None, None] * (local + even)


@dataclass(frozen=True)
class Support:
    """Gives the worst gain to an action that the logging policy probably could not take."""

    weights: Array  # A×D, on the features
    worst: Array  # m

    def __call__(self, forecasts: Array, inputs: Inputs) -> Array:
        blocked = self.weights @ inputs.features.T > 0.5
        return namespace(forecasts).where(blocked, self.worst[:, None, None], forecasts)
