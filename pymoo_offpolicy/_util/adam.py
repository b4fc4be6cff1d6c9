"""Adam (Kingma and Ba 2015) as plain data.

`torch.optim.Adam` cannot be checkpointed with dill, and its first use takes over a second to
import torch's compiler.
"""

import math

import torch
from torch import Tensor

DECAY, SQUARE_DECAY, EPSILON = 0.9, 0.999, 1e-8


class Adam:
    """Adam's running moments of the gradient, for parameters with the shape of `like`."""

    def __init__(self, like: Tensor) -> None:
        self.steps = 0
        self.mean, self.square = torch.zeros_like(like), torch.zeros_like(like)

    def direction(self, gradient: Tensor) -> Tensor:
        """Update the moments with one gradient, and give the step for a learning rate of 1."""
        self.steps += 1
        self.mean = self.mean.lerp(gradient, 1 - DECAY)
        self.square = self.square.lerp(gradient * gradient, 1 - SQUARE_DECAY)
        root = self.square.sqrt().div_(math.sqrt(1 - SQUARE_DECAY**self.steps)).add_(EPSILON)
        return self.mean.div(root).div_(1 - DECAY**self.steps)
