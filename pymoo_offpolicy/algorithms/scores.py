"""What a set of policies is worth: the scores that the algorithms maximise."""

from functools import cached_property

import numpy as np
import torch
from pymoo.core.population import Population
from pymoo.util.optimum import filter_optimum
from torch import Tensor

from pymoo_offpolicy.indicators.selection import MarginalGains, SetScore, VolumeScore
from pymoo_offpolicy.problem import OffPolicyProblem
from pymoo_offpolicy.problem.reference import gain_ranges

# Policies are the same if they differ by less than this share of the distance to the reference.
RESOLUTION = 1e-4
# A policy is needed only if some utility would lose more than this share of its range without it.
UTILITY_RESOLUTION = 0.01
# A dominated policy is also pulled this much in every objective, so that it rejoins the front.
OUTWARD_PULL = 0.25


class Score(SetScore):
    """The worth of a set of policies for `problem`. `formula` is the hypervolume's `method`."""

    def __init__(self, problem: OffPolicyProblem, formula: str = "auto") -> None:
        self.problem, self.formula = problem, formula

    @cached_property
    def reference(self) -> Tensor:
        return -torch.tensor(self.problem.ref_point)

    def objective(self, gains: Tensor) -> Tensor:
        """What a gradient step climbs."""
        return self(gains)

    def merit(self, gains: Tensor) -> float:
        """What ranks the sets that a search has seen."""
        return float(self(gains))

    def front(self, population: Population) -> Population:
        """The members to return."""
        return filter_optimum(population)


class Volume(Score):
    """The hypervolume. While that is 0, the set nearest to the reference point ranks first."""

    def __call__(self, gains: Tensor) -> Tensor:
        return VolumeScore(self.reference, self.formula)(self.counted(gains))

    def marginal_gains(self, points: Tensor, K: int) -> MarginalGains:
        return VolumeScore(self.reference, self.formula).marginal_gains(self.counted(points), K)

    def counted(self, gains: Tensor) -> Tensor:
        """Give the gains as they enter the hypervolume."""
        return gains

    def merit(self, gains: Tensor) -> float:
        shortfall = (self.reference - gains).relu().sum(1).min()
        return -float(shortfall) if shortfall > 0 else float(self(gains))


class BoxedVolume(Volume):
    """The paper's equation 3: an estimate above `problem.ceiling` gains nothing by rising."""

    def counted(self, gains: Tensor) -> Tensor:
        return gains.clamp(max=self.problem.ceiling)


class UncrowdedVolume(Volume):
    """The hypervolume, with a gradient for the policies that it ignores (Deist et al. 2020)."""

    def objective(self, gains: Tensor) -> Tensor:
        sides = self._sides(gains)
        pulls = torch.from_numpy(_pulls(sides.detach().numpy()))
        volume = VolumeScore(torch.zeros_like(self.reference), self.formula)(sides)
        return volume + (pulls * sides).sum()

    def front(self, population: Population) -> Population:
        sides = self._sides(-torch.tensor(population.get("F"))).numpy()
        kept: list[int] = []
        for k in np.argsort(-sides.sum(1), kind="stable"):
            if not (sides[kept] >= sides[k] - RESOLUTION).all(1).any():
                kept.append(k)
        return population[sorted(kept, key=lambda k: -sides[k, 0])]

    def _sides(self, gains: Tensor) -> Tensor:
        """In units of the set's extent, Adam's ε is negligible whatever the objectives' scales."""
        extent = (gains.detach() - self.reference).abs().amax(0)
        return (gains - self.reference) / torch.where(extent > 0, extent, 1.0)


class MeanBest(Score):
    """The mean, over utilities, of what the set's best policy gives each.

    Each utility counts in shares of its range among policies, so neither its units nor the noise
    of single outcomes give it weight.
    """

    def __init__(self, problem: OffPolicyProblem, formula: str = "auto") -> None:
        if problem.utilities is None:
            raise ValueError(
                "the algorithm 'esr' needs utilities: learn with the criterion 'esr', or give "
                "OffPolicyProblem utilities=, such as returns.default_utilities(logs)"
            )
        self.problem, ranges = problem, gain_ranges(problem.forecasts)
        self.lowest, self.range = (torch.from_numpy(each[: problem.n_obj]) for each in ranges)

    def __call__(self, gains: Tensor) -> Tensor:
        return ((gains - self.lowest) / self.range).amax(-2).mean(-1)

    def front(self, population: Population) -> Population:
        shares = -population.get("F") / self.range.numpy()
        serves = shares >= shares.max(0) - UTILITY_RESOLUTION
        kept = np.ones(len(shares), dtype=bool)
        for k in np.argsort(shares.mean(1), kind="stable"):
            kept[k] = False
            kept[k] = not serves[kept].any(0).all()
        return population[kept]


def _pulls(sides: np.ndarray) -> np.ndarray:
    """K×m directions for the policies that the hypervolume ignores, and 0 for the others.

    A policy short of the reference is raised where it is short. A dominated one is raised in the
    objective in which it passes all that dominate it soonest, and a little in the others.
    """
    K, m = sides.shape
    leads = sides[None] - sides[:, None]
    dominated_by = (leads >= 0).all(2) & ((leads > 0).any(2) | np.tri(K, k=-1, dtype=bool))
    soonest = np.where(dominated_by[..., None], leads, 0).max(1).argmin(1)
    escape = dominated_by.any(1)[:, None] * (np.eye(m)[soonest] + OUTWARD_PULL)
    short = sides <= 0
    # A policy on the front has a gradient of about 1/K; Adam's moments should suit both.
    return np.where(short.any(1, keepdims=True), short, escape) / K
