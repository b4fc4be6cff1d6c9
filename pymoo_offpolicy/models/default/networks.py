"""A small ensemble of neural networks, for rewards that the regression cannot follow."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from pymoo_offpolicy._util.adam import Adam, with_gradients
from pymoo_offpolicy.models.default.stack import FOLDS, Fit, Stack, Stage, stacking_weights
from pymoo_offpolicy.serving.terms import WAVES, Networks

# Units in a layer: few enough for a step to take about a millisecond. The sines start this much
# faster than the other units, so that they cover fine detail.
WIDTH, FREQUENCY = 64, 4.0
# A fold needs the first number of rows to judge its network, and more than the second add little.
LEAST_FOLD, CHECKED_ROWS = 25, 4096
# AdamW's; the L1 penalty that shuts the gates of irrelevant inputs; and the newest weights' share
# in their running average, which smooths out the noise of the steps.
LEARNING_RATE, WEIGHT_DECAY, GATE_PENALTY, AVERAGING = 0.01, 0.1, 0.005, 0.05
# After PATIENCE checks without progress the rate is cut, and after RATE_CUTS cuts training stops.
STEPS_BETWEEN_CHECKS, MAX_CHECKS, PATIENCE, RATE_CUTS = 20, 200, 5, 2


class NeuralNetworks(Stage):
    """Stacks networks on the forecasts so far, if held-out rows show that they help.

    Where most features are irrelevant, a first ensemble sees only those that pass the screening.
    """

    name, learns = "networks", True

    def __call__(self, stack: Stack) -> None:
        trainer, every = Trainer(stack), np.arange(stack.scores.shape[1])
        if len(stack.relevant) <= len(every) / 2:
            stack.fit = trainer.stacked_on(stack.fit, np.isin(every, stack.relevant))
        stack.fit = trainer.stacked_on(stack.fit, np.ones(len(every), dtype=bool))


class Trainer:
    """Trains ensembles with one member for each fold, which that member never sees."""

    def __init__(self, stack: Stack) -> None:
        self.scores, self.targets = stack.scores.float(), stack.targets.float()
        self.importance = (stack.importance / stack.importance.mean()).float()
        self.actions, self.n_actions = torch.tensor(stack.rows.actions), stack.rows.n_actions
        self.folds, self.rng = stack.folds, stack.rng
        self.training = [np.flatnonzero(self.folds != fold) for fold in range(FOLDS)]
        members = [np.flatnonzero(self.folds == fold) for fold in range(FOLDS)]
        size = min(CHECKED_ROWS, *map(len, members))
        self.checked = torch.from_numpy(np.stack([fold[:size] for fold in members]))
        self.batch_size = int(np.clip(len(self.scores) // 100, 128, 512))

    def stacked_on(self, base: Fit, inputs: np.ndarray) -> Fit:
        """`base`, blended with an ensemble on the d booleans `inputs` if that gets any weight."""
        if not inputs.any() or self.checked.shape[1] < LEAST_FOLD:
            return base
        rows = self.checked.flatten()
        targets, importance = self.targets[rows], self.importance[rows]
        known = base.held_out[rows].float()
        # Interactions take longer to find among more features.
        trial = 3 + min(inputs.sum(), 60) // 2
        best = _untrained(inputs, self.n_actions, targets.shape[1], self.rng)
        least, share, stalled, cuts = np.inf, torch.zeros(1), 0, 0
        self.rate = LEARNING_RATE
        for check, network in enumerate(self._descend(best), start=1):
            forecasts = self._forecasts(network, self.checked).flatten(0, 1)
            loss = float(importance @ (forecasts - targets).square().sum(1))
            latest = stacking_weights(forecasts, known, targets, importance)
            stalled = 0 if loss < 0.998 * least else stalled + 1
            if loss < least:
                best, least, share = network, loss, latest
            if check >= trial and stalled >= PATIENCE:
                stalled, cuts, self.rate = 0, cuts + 1, self.rate / 3
            if cuts > RATE_CUTS or (check >= trial and not share.any() and not latest.any()):
                break
        return base.blend(self._fit(best), share.double()) if share.any() else base

    def _descend(self, start: Networks) -> Iterator[Networks]:
        """Runs Adam at `self.rate`, and yields a running average of the weights now and then."""
        weights = average = _flattened(start)
        adam = Adam(weights)
        for step in range(1, STEPS_BETWEEN_CHECKS * MAX_CHECKS + 1):
            change = adam.direction(self._gradient(start, weights)).add_(
                weights, alpha=WEIGHT_DECAY
            )
            weights = weights.add(change, alpha=-self.rate)
            average = average.lerp(weights, max(AVERAGING, 3 / (step + 2)))
            if step % STEPS_BETWEEN_CHECKS == 0:
                yield _holding(start, average)

    @with_gradients()
    def _gradient(self, shaped: Networks, weights: Tensor) -> Tensor:
        picks = [rows[self.rng.integers(len(rows), size=self.batch_size)] for rows in self.training]
        batch = torch.from_numpy(np.stack(picks))
        weights = weights.clone().requires_grad_()
        network = _holding(shaped, weights)
        errors = (self._forecasts(network, batch) - self.targets[batch]).square().mean(2)
        loss = (errors * self.importance[batch]).mean(1).sum()
        return torch.autograd.grad(loss + GATE_PENALTY * network.gates.abs().sum(), weights)[0]

    def _forecasts(self, network: Networks, rows: Tensor) -> Tensor:
        """E×rows×m: each member's forecasts for its own E×rows rows, at their logged actions."""
        index = self.actions[rows] + self.n_actions * torch.arange(FOLDS)[:, None]
        heads = (network.heads + network.common).flatten(0, 1).index_select(0, index.flatten())
        hidden = torch.nn.functional.pad(network.hidden(self.scores[rows]), (0, 1), value=1.0)
        return (heads.unflatten(0, rows.shape) * hidden[:, :, None]).sum(3)

    def _fit(self, network: Networks) -> Fit:
        held_out, folds = self.targets.double(), torch.from_numpy(self.folds)
        for rows in torch.arange(len(folds)).split(CHECKED_ROWS):
            forecasts = self._forecasts(network, rows.expand(FOLDS, -1))
            held_out[rows] = forecasts[folds[rows], torch.arange(len(rows))].double()
        network = _holding(network, _flattened(network).double())
        mean = replace(network, common=network.common / FOLDS, heads=network.heads / FOLDS)
        return Fit.of(mean, held_out)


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
    return Networks(*(torch.tensor(array, dtype=torch.float32) for array in arrays))


def _flattened(network: Networks) -> Tensor:
    return torch.cat([tensor.flatten() for tensor in vars(network).values()])


def _holding(shaped: Networks, weights: Tensor) -> Networks:
    """Networks of that shape, as views of a `_flattened` vector."""
    own = vars(shaped).values()
    parts = weights.split([tensor.numel() for tensor in own])
    return Networks(*(part.view_as(like) for part, like in zip(parts, own, strict=True)))
