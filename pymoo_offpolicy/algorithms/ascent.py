"""How K policies move along their gradient, and which of the sets on the way may be the result."""

import numpy as np
import torch
from pymoo.core.population import Population
from torch import Tensor

from pymoo_offpolicy._util.adam import Adam
from pymoo_offpolicy.algorithms.base import evaluated_population


class Ascent:
    """The paper's: Adam from the K×n_var X, within `box`, with a constant step and no memory."""

    decay = 1.0

    def __init__(self, X: np.ndarray, step: float, box: tuple[np.ndarray, np.ndarray]) -> None:
        self.X, self.step, self.box = X, step, box
        self.adam = Adam(torch.zeros(X.shape, dtype=torch.float64))
        self.best_merit = -np.inf

    def move(self, gradient: Tensor) -> None:
        self.step *= self.decay
        self.X = (self.X + self.step * self.adam.direction(gradient).numpy()).clip(*self.box)

    def record(self, gains: Tensor, merit: float) -> None:
        """Take note of the current set."""
        if merit > self.best_merit:
            self.best_merit, self.best = merit, evaluated_population(self.X, gains)

    def finalists(self, last: Population) -> list[Population]:
        """The `last` set, and then any that seemed better."""
        return [last]


class Refinement(Ascent):
    """Steps that shrink, and the best set seen."""

    # A good start is only refined: the further a search goes, the more noise it fits.
    decay = 0.92

    def finalists(self, last: Population) -> list[Population]:
        return [last, self.best]
