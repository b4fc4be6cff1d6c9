"""The scores of a set of policies that the algorithms maximise."""

from functools import cached_property

import numpy as np
import torch
from pymoo.core.population import Population
from pymoo.util.optimum import filter_optimum
from torch import Tensor

from pymoo_offpolicy.indicators.selection import MarginalGains, SetScore, VolumeScore
from pymoo_offpolicy.problem import OffPolicyProblem
from pymoo_offpolicy.problem.reference import gain_ranges

# Two values count as equal if they differ by less than this share of their scale. So does a value
# and its limit.
RESOLUTION = 1e-4
# A policy is needed only if some utility would lose more than this share of its range without it.
UTILITY_RESOLUTION = 0.01
# A dominated policy also has this gradient in every objective, so that it moves towards the front.
OUTWARD_PULL = 0.25


class Score(SetScore):
    """Scores sets of policies for `problem`. `formula` is the hypervolume's `method`.

    A subclass defines `__call__`, from …×K×m gains to … scores. Subset selection assumes that the
    score is submodular, as a hypervolume or a maximum over the members is.
    """

    def __init__(self, problem: OffPolicyProblem, formula: str = "auto") -> None:
        self.problem, self.formula = problem, formula

    @cached_property
    def reference(self) -> Tensor:
        """The reference point as m gains."""
        return -torch.tensor(self.problem.ref_point)

    def objective(self, gains: Tensor) -> Tensor:
        """Give the scalar that a gradient step maximises, from K×m gains."""
        return self(gains)

    def merit(self, gains: Tensor) -> float:
        """Give the number that ranks the sets that a search has seen, from K×m gains."""
        return float(self(gains))

    def front(self, population: Population) -> Population:
        """Select the members to return: by default those that are not dominated."""
        return filter_optimum(population)


class Volume(Score):
    """The hypervolume. Sets without any are ranked by their distance to the reference point."""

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
    """The paper's equation 3: the hypervolume of estimates clipped at `problem.ceiling`."""

    def counted(self, gains: Tensor) -> Tensor:
        return gains.clamp(max=self.problem.ceiling)


class UncrowdedVolume(Volume):
    """The hypervolume, with a gradient for dominated policies too (after Deist et al. 2020)."""

    def objective(self, gains: Tensor) -> Tensor:
        sides = self._sides(gains)
        pulls = torch.from_numpy(_escape_directions(sides.detach().numpy()))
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
        """Scale the gains above the reference to at most 1, which keeps Adam's ε negligible."""
        extent = (gains.detach() - self.reference).abs().amax(0)
        return (gains - self.reference) / torch.where(extent > 0, extent, 1.0)


class MeanBest(Score):
    """The mean, over the utilities, of the best expected utility in the set.

    Each utility is scaled by its range among policies, so neither its units nor the noise of single
    outcomes affect its weight.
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


def _escape_directions(sides: np.ndarray) -> np.ndarray:
    """Give K×m ascent directions for the policies that add no hypervolume, and 0 for the others.

    A policy that is not better than the reference is raised in the objectives in which it falls
    short. A dominated one is raised in the objective in which it needs the least to pass all
    policies that dominate it, and a little in the others.
    """
    K, m = sides.shape
    leads = sides[None] - sides[:, None]
    dominated_by = (leads >= 0).all(2) & ((leads > 0).any(2) | np.tri(K, k=-1, dtype=bool))
    soonest = np.where(dominated_by[..., None], leads, 0).max(1).argmin(1)
    escape = dominated_by.any(1)[:, None] * (np.eye(m)[soonest] + OUTWARD_PULL)
    short = sides <= 0
    # A policy on the front has a gradient of about 1/K, and Adam's moments should suit both kinds.
    return np.where(short.any(1, keepdims=True), short, escape) / K
