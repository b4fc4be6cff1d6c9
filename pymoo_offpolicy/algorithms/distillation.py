"""A start for any policy class, distilled from the default one under the reward model."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from pymoo_offpolicy.algorithms.ascent import climb
from pymoo_offpolicy.policies import Choices
from pymoo_offpolicy.problem import Valuation

# The teacher's probabilities have no noise, so a small minibatch of rows × actions is enough.
IMITATED_CELLS = 2**13

Gradient = Callable[[Tensor, Tensor, slice], Tensor]
"""Where K×n_var parameters should move, given their gains on some rows."""


def imitate(
    student: Valuation, teacher: Valuation, taught: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Policies of `student`'s class that choose as the rows `taught` of `teacher`'s do.

    Imitation keeps the policies as far apart as the teacher's. Random starts crowd together, and
    weighted sums drive them to the ends of the front, where the softmax has no gradient left.
    """
    sample = student.sample
    teachers = teacher.tensor(taught).to(sample.dtype)

    def likelier(X: Tensor) -> Tensor:
        rows = sample.minibatch(max(64, IMITATED_CELLS // sample.n_actions), rng)
        wanted = Choices(teacher.logits(teachers, rows)).probabilities
        chosen = student.logits(X.to(sample.dtype), rows).log_softmax(1)
        return torch.autograd.grad((wanted * chosen).mean(2).sum(), X)[0]

    return climb(student, student.policy_class.random(len(taught), rng), likelier)


def fine_tune(
    student: Valuation,
    teacher: Valuation,
    X: np.ndarray,
    gradient: Gradient,
    rng: np.random.Generator,
) -> np.ndarray:
    """X after a climb on the teacher's estimate, whose gradients are free of noise."""
    guide = Valuation(student.sample, student.policy_class, teacher.estimator)

    def better(X: Tensor) -> Tensor:
        rows = guide.sample.minibatch(guide.estimator.batch_size, rng)
        return gradient(X, guide(X, rows).cpu(), rows)

    return climb(guide, X, better)
