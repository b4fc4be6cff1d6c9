"""The smooth regression: its features, its terms, and its leave-one-out forecasts."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from pymoo_offpolicy._util.cores import mapped
from pymoo_offpolicy.logs.selection import unloaded_contexts
from pymoo_offpolicy.models.default.basis import ADDITIVE_RANK, PROBED_ROWS, Expansion
from pymoo_offpolicy.models.default.posterior import Moments, Posterior, fit_posteriors
from pymoo_offpolicy.models.default.prior import ROWS_PER_TERM, Columns, Prior
from pymoo_offpolicy.models.default.stack import Fit, Stack, Stage, stacking_weights
from pymoo_offpolicy.models.observations import Observations
from pymoo_offpolicy.serving.model import ROWS_AT_ONCE, Term
from pymoo_offpolicy.serving.terms import Regression

# The number of kernel components for each value of the context, and in all.
KERNEL_RANK, MOST_KERNEL_RANK = 12, 32
# One iteration takes A·D³ steps, which limits the nonlinear features, and A·D² numbers.
MAX_WORK, MAX_GRAM_CELLS = 2**27, 2**26


class KernelFeatures(Stage):
    """Adds nonlinear features of the context, as many as the rows support and time allows.

    Where the actions have features, these include additive functions of single context values,
    which the regression multiplies by those of the actions' features.
    """

    name = "kernel-features"

    def __call__(self, stack: Stack) -> None:
        if stack.rows.n_actions == 1:  # The baseline is then the whole model, and has its curves.
            return
        n, d = stack.scores.shape
        affordable = int((MAX_WORK / stack.rows.n_actions) ** (1 / 3))
        rank = min(KERNEL_RANK * d, MOST_KERNEL_RANK, n // ROWS_PER_TERM, affordable - d)
        stack.expansion = stack.expansion.with_kernel(stack.scores, rank, stack.rng)
        if stack.is_described:
            most = min(KERNEL_RANK, affordable // (2 * ADDITIVE_RANK))
            inputs = np.arange(d) if d <= most else stack.relevant[:most]
            stack.expansion = stack.expansion.with_additive(stack.scores, inputs)


class SharedEffects(Stage):
    """Lets actions share terms, through their features and through how often they were logged."""

    name = "shared-effects"

    def __call__(self, stack: Stack) -> None:
        features = stack.expansion.basis.features(stack.scores[:PROBED_ROWS])
        popularity = stack.propensity.weights @ features.mean(0)
        scores = stack.descriptions
        q = scores.shape[1]
        expansion = Expansion.linear(scores).with_kernel(scores, KERNEL_RANK, stack.rng)
        expansion = expansion.with_additive(scores, np.arange(q))
        properties = Columns.of(expansion, scores)
        squares = np.square(scores) / q**0.5
        properties = properties.extended(squares - squares.mean(0), "square", np.arange(q))
        stack.properties = properties.extended(popularity - popularity.mean(), "popularity")


class BayesianRegression(Stage):
    """Makes the first forecasts, which its leave-one-out errors check."""

    name, learns = "regression", True

    def __call__(self, stack: Stack) -> None:
        stack.fit = _leave_one_out(stack, posteriors(stack))


def check_size(rows: Observations) -> None:
    """Refuse rows whose Gram matrices would take too much memory."""
    A, d = rows.n_actions, unloaded_contexts(rows).shape[1]
    if (cells := A * (d + 2) ** 2) > MAX_GRAM_CELLS:
        raise ValueError(
            f"the problem is too large: a reward model for {A:,} actions and {d:,} features would "
            f"take {cells:,} numbers, and the limit is {MAX_GRAM_CELLS:,}; use fewer of either"
        )


def posteriors(stack: Stack) -> list[Posterior]:
    """Fit the regression of each of the m targets, on the stack's features and properties."""
    scores, actions = stack.scores[:PROBED_ROWS], stack.rows.actions[:PROBED_ROWS]
    context = Columns.of(stack.expansion, scores).extended(np.ones(len(scores)), "propensity")
    for ridge in stack.ridges:
        cosines = ridge.at(scores, ridge.descriptions[actions]).T
        octaves = np.log2(1 + np.arange(len(ridge.values))).astype(int)
        context = context.extended(cosines, "ridge", octaves)
    prior = Prior.of(context, stack.properties, len(stack.targets))
    return fit_posteriors(_moments(stack, len(context.families)), prior)


def _moments(stack: Stack, D: int) -> Moments:
    A = stack.rows.n_actions
    gram, cross = np.zeros((A, D, D)), np.zeros((stack.targets.shape[1], A, D))

    def add(action: int, rows: np.ndarray) -> None:
        for index, _, features in _blocks(stack, action, rows):
            roots = np.sqrt(stack.weights[rows[index], None])
            features *= roots
            gram[action] += features.T @ features
            cross[:, action] += (roots * stack.targets[rows[index]]).T @ features

    _for_each_action(add, stack.rows.actions)
    return Moments(gram, cross, stack.weights @ np.square(stack.targets))


def _leave_one_out(stack: Stack, fits: list[Posterior]) -> Fit:
    """Give the regression's `Fit`, with each validation row left out in closed form."""
    (targets, importance), own = stack.validation(), stack.weights[stack.validated, None]
    weights, frequencies = np.array([fit.weights for fit in fits]), stack.frequencies
    D = len(stack.expansion.families)
    ends = D + np.cumsum([1, *(len(ridge.values) for ridge in stack.ridges)])
    weights_of = np.split(weights[:, 0], ends, axis=1)[1:]
    ridges = [
        replace(r, values=w @ r.values) for r, w in zip(stack.ridges, weights_of, strict=False)
    ]
    common = frequencies @ weights[..., :D]
    held_out, of_context, of_others = np.empty((3, *targets.shape))

    def leave_out(action: int, positions: np.ndarray) -> None:
        forms = np.array([fit.leverages(action, frequencies) for fit in fits], np.float32)
        for part, scores, features in _blocks(stack, action, stack.validated[positions]):
            index, context, single = positions[part], features[:, :D], np.float32(features)
            leverage, on_mean = np.vecdot(single @ forms, single).transpose(1, 2, 0) * own[index]
            errors = (targets[index] - features @ weights[:, action].T) / (1 - leverage).clip(1e-6)
            held_out[index] = targets[index] - errors
            of_context[index] = context @ common.T - on_mean * errors
            of_others[index] = (stack.propensity(context).T * frequencies) @ weights[..., D].T
            for ridge in ridges:
                of_others[index] += (frequencies @ ridge.at(scores, ridge.descriptions[:, None])).T

    _for_each_action(leave_out, stack.rows.actions[stack.validated])
    if stack.baseline:
        # The baseline has taken out what the actions share. What the regression still finds of
        # that is mostly noise, so it is stacked like a term of its own.
        dropped = 1 - stacking_weights(held_out, held_out - of_context, targets, importance)
        weights[..., :D] -= (dropped[:, None] * common)[:, None]
        held_out, of_context = held_out - dropped * of_context, (1 - dropped) * of_context
    terms: tuple[Term, ...] = Regression(weights[..., : D + 1]), *ridges
    return Fit(held_out, of_context + of_others, terms, np.ones((len(terms), len(fits))))


def _for_each_action(function: Callable[[int, np.ndarray], None], actions: np.ndarray) -> None:
    """Call `function` in threads, on each action that was taken and its positions in `actions`."""
    pairs = [*pd.Series(actions).groupby(actions).indices.items()]
    mapped(lambda pair: function(*pair), pairs, len(actions))


def _blocks(
    stack: Stack, action: int, rows: np.ndarray
) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """Yield slices of some `rows` that took the `action`, with their scores and their features.

    The features are those of the context, the action's propensity score, and the cosines along
    each index of projection pursuit.
    """
    for start in range(0, len(rows), ROWS_AT_ONCE):
        scores = stack.scores.take(rows[part := slice(start, start + ROWS_AT_ONCE)], axis=0)
        features = stack.expansion.basis.features(scores := scores.astype(float))
        propensity = stack.propensity(features, slice(action, action + 1))
        cosines = (ridge.at(scores, ridge.descriptions[action]).T for ridge in stack.ridges)
        yield part, scores, np.hstack([features, propensity.T, *cosines])
