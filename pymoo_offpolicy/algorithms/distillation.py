"""A start for any policy class, by policy distillation from the default class."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from pymoo_offpolicy.algorithms.ascent import coarse_ascent
from pymoo_offpolicy.policies import Choices
from pymoo_offpolicy.problem import Valuation

# The teacher's probabilities have no noise, so a small minibatch of rows × actions is enough.
IMITATED_CELLS = 2**13

Gradient = Callable[[Tensor, Tensor, slice], Tensor]
"""Maps K×n_var parameters, their gains on some rows, and those rows to an ascent direction."""


def imitate(
    student: Valuation, teacher: Valuation, taught: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Fit policies of `student`'s class to the rows `taught` of `teacher`'s, by cross-entropy.

    Distillation keeps the policies as far apart as the teacher's. Random starts lie close together,
    and optimising weighted sums drives them to the ends of the front, where the softmax has no
    gradient left.
    """
    sample = student.sample
    teachers = teacher.tensor(taught).to(sample.dtype)
    allowed = sample.tensor(sample.allowed)

    def log_likelihood_gradient(X: Tensor) -> Tensor:
        rows = sample.minibatch(max(64, IMITATED_CELLS // sample.n_actions), rng)
        wanted = Choices(teacher.logits(teachers, rows)[:, allowed]).probabilities
        if sample.weight_tensor is not None:
            wanted = wanted * sample.weight_tensor[rows]
        chosen = student.logits(X.to(sample.dtype), rows)[:, allowed].log_softmax(1)
        return torch.autograd.grad((wanted * chosen).mean(2).sum(), X)[0]

    return coarse_ascent(
        student, student.policy_class.random(len(taught), rng), log_likelihood_gradient
    )


def fine_tune(
    student: Valuation,
    teacher: Valuation,
    X: np.ndarray,
    gradient: Gradient,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return X after a coarse ascent on the teacher's estimate, whose gradient has no noise."""
    guide = Valuation(student.sample, student.policy_class, teacher.estimator)

    def better(X: Tensor) -> Tensor:
        rows = guide.sample.minibatch(guide.estimator.batch_size, rng)
        return gradient(X, guide(X, rows).cpu(), rows)

    return coarse_ascent(guide, X, better)
