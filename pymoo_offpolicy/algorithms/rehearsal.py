"""A start for any policy class, from the reward model, whose gradients are free of noise."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from pymoo_offpolicy._util.adam import Adam
from pymoo_offpolicy.policies import Choices
from pymoo_offpolicy.problem import Valuation

IMITATION_STEPS, CLIMBING_STEPS, COARSE_STEP = 60, 60, 6.0
IMITATED_CELLS = 2**13


def rehearse(
    valuation: Valuation,
    teacher: Valuation,
    taught: np.ndarray,
    objective: Callable[[Tensor, Tensor, slice], Tensor],
    rng: np.random.Generator,
) -> np.ndarray:
    """K policies of `valuation`'s class that imitate K of `teacher`'s, then climb its estimate.

    Imitation keeps the policies as far apart as the teacher's. Random starts crowd together, and
    weighted sums drive them to the ends of the front, where the softmax has no gradient left.
    """
    sample, pupil = valuation.sample, valuation.policy_class
    guide = Valuation(sample, pupil, teacher.estimator)
    lessons = teacher.tensor(taught).to(sample.dtype)

    def likelihood(X: Tensor) -> Tensor:
        rows = sample.minibatch(max(64, IMITATED_CELLS // sample.n_actions), rng)
        wanted = Choices(teacher.logits(lessons, rows)).probabilities
        return (wanted * guide.logits(X.to(sample.dtype), rows).log_softmax(1)).mean(2).sum()

    def worth(X: Tensor) -> Tensor:
        rows = sample.minibatch(guide.estimator.batch_size, rng)
        return objective(X, guide(X, rows).cpu(), rows)

    X = guide.tensor(pupil.random(len(taught), rng))
    low, high = map(guide.tensor, pupil.box())
    for function, steps in (likelihood, IMITATION_STEPS), (worth, CLIMBING_STEPS):
        adam = Adam(X)
        for rate in np.linspace(COARSE_STEP * pupil.step, 0, steps, endpoint=False):
            (gradient,) = torch.autograd.grad(function(X.requires_grad_()), X)
            X = (X.detach() + rate * adam.direction(gradient)).clamp(low, high)
    return X.cpu().numpy()
