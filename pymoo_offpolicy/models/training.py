"""Training networks for as long as they improve on the forecasts so far."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from pymoo_offpolicy._util.adam import Adam, with_gradients
from pymoo_offpolicy.models.blend import Fit, earned_share
from pymoo_offpolicy.models.network import Network
from pymoo_offpolicy.models.observations import Observations

FOLDS, LEAST_FOLD, CHECKED_ROWS = 4, 25, 4096
LEARNING_RATE, WEIGHT_DECAY, GATE_PENALTY, AVERAGING = 0.01, 0.1, 0.005, 0.05
STEPS_BETWEEN_CHECKS, MAX_CHECKS, PATIENCE, RATE_CUTS = 20, 200, 5, 2


class Trainer:
    """Trains ensembles with one member for each fold, which that member never sees.

    Args:
        scores, targets, importance: n×d standardised contexts, n×m, and the n weights of the rows.
    """

    def __init__(
        self,
        rows: Observations,
        scores: Tensor,
        targets: Tensor,
        importance: Tensor,
        rng: np.random.Generator,
    ) -> None:
        self.scores, self.targets = scores.float(), targets.float()
        self.importance = (importance / importance.mean()).float()
        self.actions, self.n_actions, self.rng = torch.tensor(rows.actions), rows.n_actions, rng
        self.folds = rows.folds(FOLDS)
        self.training = [np.flatnonzero(self.folds != fold) for fold in range(FOLDS)]
        members = [np.flatnonzero(self.folds == fold) for fold in range(FOLDS)]
        size = min(CHECKED_ROWS, *map(len, members))
        self.checked = torch.from_numpy(np.stack([fold[:size] for fold in members]))
        self.batch_size = int(np.clip(len(scores) // 100, 128, 512))

    def challenge(self, rival: Fit, inputs: np.ndarray) -> Fit:
        """`rival`, blended with an ensemble on the d booleans `inputs` if that earns a share."""
        if not inputs.any() or self.checked.shape[1] < LEAST_FOLD:
            return rival
        rows = self.checked.flatten()
        targets, importance = self.targets[rows], self.importance[rows]
        known = rival.held_out[rows].float()
        # Interactions take longer to find among more features.
        trial = 3 + min(inputs.sum(), 60) // 2
        best = Network.random(FOLDS, inputs, self.n_actions, targets.shape[1], self.rng)
        least, share, stalled, cuts = np.inf, torch.zeros(1), 0, 0
        self.rate = LEARNING_RATE
        for check, network in enumerate(self._descend(best), start=1):
            forecasts = self._forecasts(network, self.checked).flatten(0, 1)
            loss = float(importance @ (forecasts - targets).square().sum(1))
            earned = earned_share(forecasts, known, targets, importance)
            stalled = 0 if loss < 0.998 * least else stalled + 1
            if loss < least:
                best, least, share = network, loss, earned
            if check >= trial and stalled >= PATIENCE:
                stalled, cuts, self.rate = 0, cuts + 1, self.rate / 3
            if cuts > RATE_CUTS or (check >= trial and not share.any() and not earned.any()):
                break
        return rival.blend(self._fit(best), share.double()) if share.any() else rival

    def _descend(self, start: Network) -> Iterator[Network]:
        """Runs Adam at `self.rate`, and yields a running average of the weights now and then."""
        weights = average = start.flattened()
        adam = Adam(weights)
        for step in range(1, STEPS_BETWEEN_CHECKS * MAX_CHECKS + 1):
            change = adam.direction(self._gradient(start, weights)).add_(
                weights, alpha=WEIGHT_DECAY
            )
            weights = weights.add(change, alpha=-self.rate)
            average = average.lerp(weights, max(AVERAGING, 3 / (step + 2)))
            if step % STEPS_BETWEEN_CHECKS == 0:
                yield start.holding(average)

    @with_gradients()
    def _gradient(self, shaped: Network, weights: Tensor) -> Tensor:
        picks = [rows[self.rng.integers(len(rows), size=self.batch_size)] for rows in self.training]
        batch = torch.from_numpy(np.stack(picks))
        weights = weights.clone().requires_grad_()
        network = shaped.holding(weights)
        errors = (self._forecasts(network, batch) - self.targets[batch]).square().mean(2)
        loss = (errors * self.importance[batch]).mean(1).sum()
        return torch.autograd.grad(loss + GATE_PENALTY * network.gates.abs().sum(), weights)[0]

    def _forecasts(self, network: Network, rows: Tensor) -> Tensor:
        return network.logged(self.scores[rows], self.actions[rows])

    def _fit(self, network: Network) -> Fit:
        held_out, folds = self.targets.double(), torch.from_numpy(self.folds)
        for rows in torch.arange(len(folds)).split(CHECKED_ROWS):
            forecasts = self._forecasts(network, rows.expand(FOLDS, -1))
            held_out[rows] = forecasts[folds[rows], torch.arange(len(rows))].double()
        mean = network.holding(network.flattened().double()).times(held_out.new_tensor([1 / FOLDS]))
        return Fit(held_out, held_out.new_zeros(()), mean)
