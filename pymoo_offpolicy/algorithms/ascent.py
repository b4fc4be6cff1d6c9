"""How K policies move along their gradient, and which of the sets on the way may be the result."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from pymoo_offpolicy._util.adam import Adam
from pymoo_offpolicy.problem import Valuation

# Steps that start at several times the class's own, and fall to 0, cross its box in a few dozen.
COARSE_STEPS, COARSE_STEP = 60, 6.0


class Ascent:
    """The paper's: Adam from the K×n_var X, within `box`, with a constant step.

    Attributes:
        returns_best: Whether the result is the best set seen, and not the last.
    """

    decay, returns_best = 1.0, False

    def __init__(self, X: np.ndarray, step: float, box: tuple[np.ndarray, np.ndarray]) -> None:
        self.X, self.step, self.box = X, step, box
        self.adam = Adam(torch.zeros(X.shape, dtype=torch.float64))

    def move(self, gradient: Tensor) -> None:
        self.step *= self.decay
        self.X = (self.X + self.step * self.adam.direction(gradient).numpy()).clip(*self.box)


class Refinement(Ascent):
    """For a good start, where the further a search goes, the more of the noise it fits."""

    decay, returns_best = 0.92, True


def climb(valuation: Valuation, X: np.ndarray, gradient: Callable[[Tensor], Tensor]) -> np.ndarray:
    """X after a short ascent in coarse steps, along the `gradient` at each."""
    ascent = Ascent(X, 0.0, valuation.policy_class.box())
    first = COARSE_STEP * valuation.policy_class.step
    for ascent.step in np.linspace(first, 0, COARSE_STEPS, endpoint=False):
        ascent.move(gradient(valuation.tensor(ascent.X).requires_grad_()).cpu())
    return ascent.X


def uphill(X: Tensor, objective: Tensor, misses: Tensor) -> Tensor:
    """The gradient of `objective` in the K×n_var X, but down its miss for a policy that has one.

    The two are given one length, so that Adam's moments suit both.
    """
    missing = misses > 0
    (gradient,) = torch.autograd.grad(objective, X, retain_graph=bool(missing.any()))
    if not missing.any():
        return gradient
    back = torch.nn.functional.normalize(torch.autograd.grad(-misses.sum(), X)[0], eps=1e-300)
    lengths = gradient.norm(dim=1, keepdim=True)
    lengths = torch.where(lengths > 0, lengths, lengths.max().item() or 1.0)
    return torch.where(missing.to(X.device)[:, None], lengths * back, gradient)
