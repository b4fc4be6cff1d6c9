"""Policy gradients on the joint hypervolume of K policies."""

import numpy as np
import torch
from pymoo.core.population import Population
from torch import Tensor

from pymoo_offpolicy.algorithms.gradient import GradientAscent
from pymoo_offpolicy.indicators.volume import hypervolume

# Policies are the same if they differ by less than this share of the distance to the reference.
RESOLUTION = 1e-4


class PessHVI(GradientAscent):
    """Adam on the hypervolume of K policies' estimated values (Alizadeh et al. 2024).

    The pessimism is the problem's: on an IPS problem, `plain=True` is the paper's meanHVI.

    The hypervolume gives no gradient to a policy that is dominated or short of the reference
    point. Unless `plain`, such a policy is pulled to the nearest place where it would count, as in
    the uncrowded hypervolume of Deist et al. (2020). The result holds fewer than K policies only
    where the others add nothing. For the arguments, see `GradientAscent`.
    """

    def objective(self, X: Tensor, gains: Tensor, rows: slice) -> Tensor:
        if self.plain:
            return self.score(gains)
        # In units of the set's extent, Adam's ε is negligible whatever the objectives' scales.
        sides = (gains - self.reference) / self._extent(gains.detach())
        pulls = torch.from_numpy(_pulls(sides.detach().numpy()))
        volume = hypervolume(sides, torch.zeros_like(self.reference), method=self.formula)
        return volume + (pulls * sides).sum()

    def merit(self, gains: Tensor) -> float:
        """The hypervolume or, while that is 0, minus the least shortfall from the reference."""
        shortfall = (self.reference - gains).relu().sum(1).min()
        return -float(shortfall) if shortfall > 0 else super().merit(gains)

    def front(self, population: Population) -> Population:
        if self.plain:
            return super().front(population)
        gains = -torch.tensor(population.get("F"))
        sides = ((gains - self.reference) / self._extent(gains)).numpy()
        kept: list[int] = []
        for k in np.argsort(-sides.sum(1), kind="stable"):
            if not (sides[kept] >= sides[k] - RESOLUTION).all(1).any():
                kept.append(k)
        return population[sorted(kept, key=lambda k: -sides[k, 0])]

    def _extent(self, gains: Tensor) -> Tensor:
        extent = (gains - self.reference).abs().amax(0)
        return torch.where(extent > 0, extent, 1.0)


def _pulls(sides: np.ndarray) -> np.ndarray:
    """K×m directions for the policies that the hypervolume ignores, and 0 for the others.

    A policy short of the reference is raised where it is short. A dominated one is raised in the
    objective in which it passes all that dominate it soonest, and a little in the others.
    """
    K, m = sides.shape
    leads = sides[None] - sides[:, None]
    dominated_by = (leads >= 0).all(2) & ((leads > 0).any(2) | np.tri(K, k=-1, dtype=bool))
    soonest = np.where(dominated_by[..., None], leads, 0).max(1).argmin(1)
    escape = dominated_by.any(1)[:, None] * (np.eye(m)[soonest] + 0.25)
    short = sides <= 0
    # A policy on the front has a gradient of about 1/K; Adam's moments should suit both.
    return np.where(short.any(1, keepdims=True), short, escape) / K


def plain_pesshvi(K: int) -> PessHVI:
    """The paper's Algorithm 1, as an entry point."""
    return PessHVI(K, plain=True)
