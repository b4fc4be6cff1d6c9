"""A small ensemble of neural networks, for interactions that the regression cannot follow."""

from collections.abc import Iterator
from dataclasses import replace
from operator import itemgetter

import numpy as np
import torch
from scipy.sparse import csc_array
from torch import Tensor

from pymoo_offpolicy._util.adam import Adam
from pymoo_offpolicy.models.default.basis import PROBED_ROWS
from pymoo_offpolicy.models.default.stack import LEAST_ROWS, Fit, Stack, Stage, stacking_weights
from pymoo_offpolicy.serving.arrays import converted
from pymoo_offpolicy.serving.model import ROWS_AT_ONCE
from pymoo_offpolicy.serving.terms import SINE_UNITS, Networks
from pymoo_offpolicy.stats.clusters import FOLDS

# Units in a layer, and the factor by which the sine units' initial weights exceed the others'.
WIDTH, FREQUENCY = 64, 4.0
# AdamW's settings, the L1 penalty on the input gates, and the rate of Polyak averaging.
LEARNING_RATE, WEIGHT_DECAY, GATE_PENALTY, AVERAGING = 0.01, 0.1, 0.005, 0.05
# The rate is cut after PATIENCE checks without progress, and training stops at the third cut.
STEPS_BETWEEN_CHECKS, MAX_CHECKS, PATIENCE = 20, 200, 5


class NeuralNetworks(Stage):
    """Stacks networks on the forecasts so far, if held-out rows show that they help.

    Where most features fail the screening, the networks see only those that pass it.
    """

    name, learns = "networks", True

    def __call__(self, stack: Stack) -> None:
        d = stack.scores.shape[1]
        enough = d and np.bincount(stack.folds, None, FOLDS).min() >= LEAST_ROWS / FOLDS
        # Only in a log that is long enough for a baseline can the screening show what is left.
        if enough and not (stack.baseline and stack.is_smooth):
            inputs = stack.relevant if 1 < len(stack.relevant) <= d / 2 else np.arange(d)
            stack.fit = _Trainer(stack, inputs).stacked_on(stack.fit)


class _Trainer:
    """Trains an ensemble with one member for each fold, which that member never sees."""

    def __init__(self, stack: Stack, inputs: np.ndarray) -> None:
        self.stack, self.inputs, self.rate = stack, inputs, LEARNING_RATE
        self.scores = stack.scores.take(inputs, axis=1)
        self.training = [np.flatnonzero(stack.folds != fold) for fold in range(FOLDS)]
        # These are positions among the validation rows.
        self.held_out = [np.flatnonzero(stack.folds[stack.validated] == k) for k in range(FOLDS)]

    def stacked_on(self, base: Fit) -> Fit:
        """Blend `base` with an ensemble that is stopped early, if that gets any weight."""
        stack, checked = self.stack, [own[:PROBED_ROWS] for own in self.held_out]
        given = base.held_out, *stack.validation()
        known, targets, weights = (each[np.concatenate(checked)] for each in given)
        # Training is abandoned if this many checks show no gain. More features take longer.
        trial = 3 + min(len(self.inputs), 60) // 2
        best = _initial(len(self.inputs), stack.rows.n_actions, targets.shape[1], stack.rng)
        least, share, stalled, cuts = np.inf, np.zeros(1), 0, 0
        for check, network in enumerate(self._descend(best), start=1):
            forecasts, _ = self._forecasts(network, checked)
            loss = weights @ np.square(forecasts - targets).sum(1)
            latest = stacking_weights(forecasts, known, targets, weights)
            stalled = 0 if loss < 0.998 * least else stalled + 1
            if loss < least:
                best, least, share = network, loss, latest
            if check >= trial and stalled >= PATIENCE:
                stalled, cuts, self.rate = 0, cuts + 1, self.rate / 3
            if cuts == 3 or (check >= trial and not share.any() and not latest.any()):
                break
        if not share.any():
            return base
        order = np.argsort(np.concatenate(self.held_out))
        held_out, level = (each[order] for each in self._forecasts(best, self.held_out))
        best = converted(best, lambda array: array.astype(float))
        placement = np.eye(stack.scores.shape[1])[self.inputs]
        best = replace(best, gates=best.gates @ placement, first=placement.T @ best.first)
        mean = replace(best, common=best.common / FOLDS, heads=best.heads / FOLDS)
        return base.blend(Fit.of(mean, held_out, level), share)

    def _descend(self, start: Networks) -> Iterator[Networks]:
        """Run AdamW at `self.rate`, and yield the running average of the weights at each check."""
        stack, size = self.stack, int(np.clip(len(self.stack.scores) // 100, 128, 512))
        weights = average = _flattened(start)
        adam, relative = Adam(weights), stack.weights / stack.weights.mean()
        for step in range(1, STEPS_BETWEEN_CHECKS * MAX_CHECKS + 1):
            batch = np.stack(
                [own[stack.rng.integers(len(own), size=size)] for own in self.training]
            )
            given = (
                each[batch].astype(np.float32) for each in (self.scores, stack.targets, relative)
            )
            slope = gradient(_unflattened(weights, start), stack.rows.actions[batch], *given)
            change = adam.direction(_flattened(slope)).add_(weights, alpha=WEIGHT_DECAY)
            weights = weights.add(change, alpha=-self.rate)
            average = average.lerp(weights, max(AVERAGING, 3 / (step + 2)))
            if step % STEPS_BETWEEN_CHECKS == 0:
                yield _unflattened(average, start)

    def _forecasts(self, network: Networks, positions: list[np.ndarray]) -> np.ndarray:
        """Forecast each member's validation rows (2×rows×m): the logged action, and the mean."""
        stack, heads, results = self.stack, network.heads + network.common, []
        averages = np.einsum("a,eamh->ehm", np.float32(stack.frequencies), heads)
        for e, own in enumerate(positions):
            member = converted(network, itemgetter(slice(e, e + 1)))
            for rows in np.split(stack.validated[own], range(ROWS_AT_ONCE, len(own), ROWS_AT_ONCE)):
                (hidden,) = member.hidden(self.scores[rows])
                logged = heads[e, stack.rows.actions[rows]]
                level = hidden @ averages[e, :-1] + averages[e, -1]
                results.append([np.matvec(logged[..., :-1], hidden) + logged[..., -1], level])
        return np.concatenate(results, axis=1, dtype=float)


def gradient(
    network: Networks,
    actions: np.ndarray,
    scores: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
) -> Networks:
    """Differentiate the gates' penalty and each member's mean squared error on its E×rows batch.

    The backpropagation is written out because autograd takes three to four times as long here.
    """
    (E, A, m, H), B = network.heads.shape, actions.shape[1]
    first = (network.gates.mT * network.first).mT @ scores.mT + network.first_bias.mT
    middle = np.maximum(first, 0)
    np.sin(first[:, :SINE_UNITS], out=middle[:, :SINE_UNITS])
    hidden = np.ones((E, B, H), scores.dtype)
    np.maximum(middle.mT @ network.second + network.second_bias, 0, out=hidden[..., :-1])
    index = actions + A * np.arange(E)[:, None]
    heads = (network.heads + network.common).reshape(E * A, m, H)[index]
    errors = (np.einsum("ebmh,ebh->ebm", heads, hidden) - targets) * weights[..., None]
    errors *= 2 / (B * m)

    outputs = (index[..., None] * m + np.arange(m)).ravel()
    by_output = csc_array((errors.ravel(), outputs, np.arange(E * B + 1) * m), (E * A * m, E * B))
    of_heads = (by_output @ hidden.reshape(-1, H)).reshape(E, A, m, H)
    of_second = np.einsum("ebm,ebmh->ebh", errors, heads[..., :-1]) * (hidden[..., :-1] > 0)
    of_first = network.second @ of_second.mT
    of_first[:, :SINE_UNITS] *= np.cos(first[:, :SINE_UNITS])
    of_first[:, SINE_UNITS:] *= first[:, SINE_UNITS:] > 0
    of_gated, ones = (of_first @ scores).mT, np.ones((1, B), scores.dtype)
    return Networks(
        (of_gated * network.first).sum(2)[:, None] + GATE_PENALTY * np.sign(network.gates),
        of_gated * network.gates.mT,
        ones @ of_first.mT,
        middle @ of_second,
        ones @ of_second,
        of_heads.sum(1, keepdims=True),
        of_heads,
    )


def _initial(d: int, A: int, m: int, rng: np.random.Generator) -> Networks:
    """Draw the initial weights, in single precision, for d inputs and A×m outputs."""
    first = rng.standard_normal((FOLDS, d, WIDTH)) / d**0.5
    first[..., :SINE_UNITS] *= FREQUENCY / d**0.5
    arrays = (
        np.ones((FOLDS, 1, d)),
        first,
        rng.standard_normal((FOLDS, 1, WIDTH)) / 2,
        rng.standard_normal((FOLDS, WIDTH, WIDTH)) / WIDTH**0.5,
        np.zeros((FOLDS, 1, WIDTH)),
        np.zeros((FOLDS, 1, m, WIDTH + 1)),
        np.zeros((FOLDS, A, m, WIDTH + 1)),
    )
    return Networks(*(array.astype(np.float32) for array in arrays))


def _flattened(network: Networks) -> Tensor:
    return torch.from_numpy(np.concatenate([array.ravel() for array in vars(network).values()]))


def _unflattened(weights: Tensor, like: Networks) -> Networks:
    """Give networks whose arrays are views of a flattened vector."""
    own = vars(like).values()
    parts = np.split(weights.numpy(), np.cumsum([array.size for array in own])[:-1])
    return Networks(*(part.reshape(each.shape) for part, each in zip(parts, own, strict=True)))
