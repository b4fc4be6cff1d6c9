"""Projected gradient ascent with Adam, and its step size schedules."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from pymoo_offpolicy._util.adam import Adam
from pymoo_offpolicy.problem import Valuation

# A coarse ascent takes this many steps, the first of which is this multiple of the policy class's
# own. That is enough to cross the search box.
COARSE_STEPS, COARSE_STEP = 60, 6.0


class Ascent:
    """The paper's schedule: Adam with a constant step, from the K×n_var X, clipped to `box`.

    Attributes:
        returns_best: Whether the result is the best set seen, and not the last.
    """

    decay, returns_best = 1.0, False

    def __init__(self, X: np.ndarray, step: float, box: tuple[np.ndarray, np.ndarray]) -> None:
        self.X, self.step, self.box = X, step, box
        self.adam = Adam(torch.zeros(X.shape, dtype=torch.float64))

    def move(self, gradient: Tensor) -> None:
        """Take one step along the K×n_var gradient."""
        self.step *= self.decay
        self.X = (self.X + self.step * self.adam.direction(gradient).numpy()).clip(*self.box)


class Refinement(Ascent):
    """Steps that decay geometrically, with the best set seen as the result.

    This suits a good start, from which a long search would mostly fit the noise of the estimates.
    """

    decay, returns_best = 0.92, True


def coarse_ascent(
    valuation: Valuation, X: np.ndarray, gradient: Callable[[Tensor], Tensor]
) -> np.ndarray:
    """Return X after a fixed number of large Adam steps along `gradient`, decaying linearly."""
    ascent = Ascent(X, 0.0, valuation.policy_class.box())
    first = COARSE_STEP * valuation.policy_class.step
    for ascent.step in np.linspace(first, 0, COARSE_STEPS, endpoint=False):
        ascent.move(gradient(valuation.tensor(ascent.X).requires_grad_()).cpu())
    return ascent.X


def switching_gradient(X: Tensor, objective: Tensor, misses: Tensor) -> Tensor:
    """Give the K×n_var ascent direction of the switching subgradient method for constraints.

    A feasible policy follows the gradient of `objective`. A policy whose entry of the K `misses` is
    positive descends that violation instead. Both directions have the same length, so that Adam's
    moments stay valid when a policy switches.
    """
    missing = misses > 0
    (gradient,) = torch.autograd.grad(objective, X, retain_graph=bool(missing.any()))
    if not missing.any():
        return gradient
    back = torch.nn.functional.normalize(torch.autograd.grad(-misses.sum(), X)[0], eps=1e-300)
    lengths = gradient.norm(dim=1, keepdim=True)
    lengths = torch.where(lengths > 0, lengths, lengths.max().item() or 1.0)
    return torch.where(missing.to(X.device)[:, None], lengths * back, gradient)
