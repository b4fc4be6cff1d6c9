"""K policies for a utility that is not yet known, under expected scalarised returns."""

import numpy as np
import torch
from torch import Tensor

from pymoo_offpolicy.algorithms.ascent import Ascent, Refinement
from pymoo_offpolicy.algorithms.gradient import GradientAscent, Parts
from pymoo_offpolicy.algorithms.scores import MeanBest
from pymoo_offpolicy.algorithms.start import Start, WarmStart
from pymoo_offpolicy.problem import Valuation


class UtilityStart(WarmStart):
    """Starts from a policy for each utility, and one for each group of them that must share."""

    def candidates(self, valuation: Valuation) -> tuple[np.ndarray, Tensor]:
        X, gains = self.following(valuation, np.eye(self.search.problem.n_obj))
        served_by = gains[self.choose(gains)].argmax(0).numpy()
        groups = np.unique(served_by)[:, None] == served_by
        blends, blend_gains = self.following(valuation, groups / groups.sum(1, keepdims=True))
        return np.vstack([X, blends]), torch.cat([gains, blend_gains])


class PessESR(GradientAscent):
    """Adam on `MeanBest`, for an `OffPolicyProblem` with `utilities`.

    The pessimism is the problem's. The result holds only policies that are the best for some
    utility, and so may have fewer than K. For the arguments, see `GradientAscent`.
    """

    parts = Parts(UtilityStart, Refinement, MeanBest)
    plain_parts = Parts(Start, Ascent, MeanBest)
