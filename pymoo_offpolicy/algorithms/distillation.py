"""A start for any policy class, distilled from the default one under the reward model."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from pymoo_offpolicy._util.adam import Adam
from pymoo_offpolicy.policies import Choices
from pymoo_offpolicy.problem import Valuation

# Steps that start at several times the class's own, and fall to 0, cross its box in a few dozen.
IMITATION_STEPS, CLIMBING_STEPS, COARSE_STEP = 60, 60, 6.0
# The teacher's probabilities have no noise, so a small minibatch of rows × actions is enough.
IMITATED_CELLS = 2**13

Objective = Callable[[Tensor, Tensor, slice], Tensor]


def distil(
    valuation: Valuation,
    teacher: Valuation,
    taught: np.ndarray,
    objective: Objective,
    rng: np.random.Generator,
) -> np.ndarray:
    """K policies of `valuation`'s class that imitate K of `teacher`'s, then climb its estimate.

    Imitation keeps the policies as far apart as the teacher's. Random starts crowd together, and
    weighted sums drive them to the ends of the front, where the softmax has no gradient left.
    """
    sample, student = valuation.sample, valuation.policy_class
    guide = Valuation(sample, student, teacher.estimator)
    teachers = teacher.tensor(taught).to(sample.dtype)

    def likelihood(X: Tensor) -> Tensor:
        rows = sample.minibatch(max(64, IMITATED_CELLS // sample.n_actions), rng)
        wanted = Choices(teacher.logits(teachers, rows)).probabilities
        return (wanted * guide.logits(X.to(sample.dtype), rows).log_softmax(1)).mean(2).sum()

    def worth(X: Tensor) -> Tensor:
        rows = sample.minibatch(guide.estimator.batch_size, rng)
        return objective(X, guide(X, rows).cpu(), rows)

    X = guide.tensor(student.random(len(taught), rng))
    low, high = map(guide.tensor, student.box())
    for function, steps in (likelihood, IMITATION_STEPS), (worth, CLIMBING_STEPS):
        adam = Adam(X)
        for rate in np.linspace(COARSE_STEP * student.step, 0, steps, endpoint=False):
            (gradient,) = torch.autograd.grad(function(X.requires_grad_()), X)
            X = (X.detach() + rate * adam.direction(gradient)).clamp(low, high)
    return X.cpu().numpy()
