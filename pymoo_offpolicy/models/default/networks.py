"""A small ensemble of neural networks, for rewards that the regression cannot follow."""

from collections.abc import Iterator
from dataclasses import replace
from operator import itemgetter

import numpy as np
import torch
from scipy.sparse import csc_array
from torch import Tensor

from pymoo_offpolicy._util.adam import Adam
from pymoo_offpolicy.models.default.stack import FOLDS, Fit, Stack, Stage, stacking_weights
from pymoo_offpolicy.serving.arrays import converted
from pymoo_offpolicy.serving.terms import WAVES, Networks

# Units in a layer: few enough for a step to take about a millisecond. The sines start this much
# faster than the other units, so that they cover fine detail.
WIDTH, FREQUENCY = 64, 4.0
# A fold needs the first number of rows to judge its network, and more than the second add little.
LEAST_FOLD, CHECKED_ROWS = 25, 4096
# So many rows' layers stay in a processor's cache.
AT_ONCE = 1024
# AdamW's; the L1 penalty that shuts the gates of irrelevant inputs; and the newest weights' share
# in their running average, which smooths out the noise of the steps.
LEARNING_RATE, WEIGHT_DECAY, GATE_PENALTY, AVERAGING = 0.01, 0.1, 0.005, 0.05
# After PATIENCE checks without progress the rate is cut, and after RATE_CUTS cuts training stops.
STEPS_BETWEEN_CHECKS, MAX_CHECKS, PATIENCE, RATE_CUTS = 20, 200, 5, 2
# So few features are cheaper to keep than to try apart.
FEW_FEATURES = 6


class NeuralNetworks(Stage):
    """Stacks networks on the forecasts so far, if held-out rows show that they help.

    Where most features are irrelevant, a first ensemble sees only those that pass the screening.
    """

    name, learns = "networks", True

    def __call__(self, stack: Stack) -> None:
        trainer, every = Trainer(stack), np.arange(stack.scores.shape[1])
        if len(every) > FEW_FEATURES and len(stack.relevant) <= len(every) / 2:
            stack.fit = trainer.stacked_on(stack.fit, np.isin(every, stack.relevant))
        stack.fit = trainer.stacked_on(stack.fit, np.ones(len(every), dtype=bool))


class Trainer:
    """Trains ensembles with one member for each fold, which that member never sees."""

    def __init__(self, stack: Stack) -> None:
        self.stack, self.actions = stack, stack.rows.actions
        self.scores, self.targets = stack.scores.float().numpy(), stack.targets.float().numpy()
        self.importance = (stack.importance / stack.importance.mean()).float().numpy()
        self.training = [np.flatnonzero(stack.folds != fold) for fold in range(FOLDS)]
        # These are places among the judged rows.
        self.members = [np.flatnonzero(stack.folds[stack.judged] == k) for k in range(FOLDS)]
        size = min(CHECKED_ROWS, *map(len, self.members))
        self.checked = [places[:size] for places in self.members]
        self.batch_size = int(np.clip(len(self.scores) // 100, 128, 512))

    def stacked_on(self, base: Fit, inputs: np.ndarray) -> Fit:
        """`base`, blended with an ensemble on the d booleans `inputs` if that gets any weight."""
        if not inputs.any() or len(self.checked[0]) < LEAST_FOLD:
            return base
        stack, places = self.stack, np.concatenate(self.checked)
        known, targets, importance = (x[places] for x in (base.held_out, *stack.judged_rows()))
        # Interactions take longer to find among more features.
        trial = 3 + min(inputs.sum(), 60) // 2
        best = _untrained(inputs, stack.rows.n_actions, targets.shape[1], stack.rng)
        least, share, stalled, cuts = np.inf, torch.zeros(1), 0, 0
        self.rate = LEARNING_RATE
        for check, network in enumerate(self._descend(best), start=1):
            forecasts, _ = self._forecasts(network, self.checked)
            loss = float(importance @ (forecasts - targets).square().sum(1))
            latest = stacking_weights(forecasts, known, targets, importance)
            stalled = 0 if loss < 0.998 * least else stalled + 1
            if loss < least:
                best, least, share = network, loss, latest
            if check >= trial and stalled >= PATIENCE:
                stalled, cuts, self.rate = 0, cuts + 1, self.rate / 3
            if cuts > RATE_CUTS or (check >= trial and not share.any() and not latest.any()):
                break
        return base.blend(self._fit(best), share) if share.any() else base

    def _descend(self, start: Networks) -> Iterator[Networks]:
        """Runs Adam at `self.rate`, and yields a running average of the weights now and then."""
        weights = average = _flattened(start)
        adam, rng = Adam(weights), self.stack.rng
        columns = self.scores, self.actions, self.targets, self.importance
        for step in range(1, STEPS_BETWEEN_CHECKS * MAX_CHECKS + 1):
            picks = rng.integers([[len(x)] for x in self.training], size=(FOLDS, self.batch_size))
            batch = np.stack([rows[own] for rows, own in zip(self.training, picks, strict=True)])
            given = (each.take(batch, axis=0) for each in columns)
            change = adam.direction(_flattened(gradient(_holding(start, weights), *given)))
            weights = weights.add(change.add_(weights, alpha=WEIGHT_DECAY), alpha=-self.rate)
            average = average.lerp(weights, max(AVERAGING, 3 / (step + 2)))
            if step % STEPS_BETWEEN_CHECKS == 0:
                yield _holding(start, average)

    def _forecasts(self, network: Networks, places: list[np.ndarray]) -> tuple[Tensor, Tensor]:
        """Each member's rows×m forecasts at its places: for the logged action, and on average."""
        heads, results = network.heads + network.common, []
        averages = np.einsum("a,eamh->ehm", np.float32(self.stack.frequencies), heads)
        for e, own in enumerate(places):
            member = converted(network, itemgetter(slice(e, e + 1)))
            for rows in np.split(self.stack.judged[own], range(AT_ONCE, len(own), AT_ONCE)):
                (hidden,), logged = member.hidden(self.scores[rows]), heads[e, self.actions[rows]]
                level = hidden @ averages[e, :-1] + averages[e, -1]
                results.append([np.matvec(logged[..., :-1], hidden) + logged[..., -1], level])
        at_logged, on_average = torch.from_numpy(np.concatenate(results, axis=1, dtype=float))
        return at_logged, on_average

    def _fit(self, network: Networks) -> Fit:
        order = np.argsort(np.concatenate(self.members))
        held_out, level = (each[order] for each in self._forecasts(network, self.members))
        network = converted(network, lambda array: array.astype(float))
        mean = replace(network, common=network.common / FOLDS, heads=network.heads / FOLDS)
        return Fit.of(mean, held_out, level)


def gradient(
    network: Networks,
    scores: np.ndarray,
    actions: np.ndarray,
    targets: np.ndarray,
    importance: np.ndarray,
) -> Networks:
    """Of the gates' penalty and each member's mean squared error on its own rows, E×rows×…

    On layers this small, autograd's bookkeeping would take longer than the arithmetic.
    """
    (E, A, m, H), B = network.heads.shape, actions.shape[1]
    first = (network.gates.mT * network.first).mT @ scores.mT + network.first_bias.mT
    middle = np.maximum(first, 0)
    np.sin(first[:, :WAVES], out=middle[:, :WAVES])
    hidden = np.ones((E, B, H), scores.dtype)
    np.maximum(middle.mT @ network.second + network.second_bias, 0, out=hidden[..., :-1])
    index = actions + A * np.arange(E)[:, None]
    heads = (network.heads + network.common).reshape(E * A, m, H)[index]
    errors = (np.einsum("ebmh,ebh->ebm", heads, hidden) - targets) * importance[..., None]
    errors *= 2 / (B * m)

    outputs = (index[..., None] * m + np.arange(m)).ravel()
    by_output = csc_array((errors.ravel(), outputs, np.arange(E * B + 1) * m), (E * A * m, E * B))
    of_heads = (by_output @ hidden.reshape(-1, H)).reshape(E, A, m, H)
    of_second = np.einsum("ebm,ebmh->ebh", errors, heads[..., :-1]) * (hidden[..., :-1] > 0)
    of_first = network.second @ of_second.mT
    of_first[:, :WAVES] *= np.cos(first[:, :WAVES])
    of_first[:, WAVES:] *= first[:, WAVES:] > 0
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


def _untrained(inputs: np.ndarray, A: int, m: int, rng: np.random.Generator) -> Networks:
    """In single precision, and blind to all but the d booleans `inputs`."""
    first = rng.standard_normal((FOLDS, len(inputs), WIDTH)) * inputs[:, None] / inputs.sum() ** 0.5
    first[..., :WAVES] *= FREQUENCY / inputs.sum() ** 0.5
    arrays = (
        np.tile(inputs, (FOLDS, 1, 1)),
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


def _holding(shaped: Networks, weights: Tensor) -> Networks:
    """Networks of that shape, as views of a `_flattened` vector."""
    own = vars(shaped).values()
    parts = np.split(weights.numpy(), np.cumsum([array.size for array in own])[:-1])
    return Networks(*(part.reshape(like.shape) for part, like in zip(parts, own, strict=True)))
