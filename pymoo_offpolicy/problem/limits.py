"""Limits on the objectives, as pymoo's constraints G ≤ 0."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pymoo_offpolicy._util.arguments import number
from pymoo_offpolicy.sample import Sample

# A softmax never quite reaches 0, so a miss of this share of an objective's spread is no miss.
ROUNDING = 1e-9

ByObjective = Mapping[str, float]


class Limit(NamedTuple):
    """A ceiling over an objective's mean (`side` is 1) or a floor under it (−1), in its units."""

    objective: str
    side: int
    value: float

    def tightened(self, by: float) -> "Limit":
        """The limit that lies so far inside this one."""
        return self._replace(value=self.value - self.side * by)

    def missed(self, by: float) -> str:
        """What is wrong with a policy whose G is `by`, without the trace that a softmax leaves.

        >>> Limit("calls", 1, -0.1).missed(0.1 + 2e-12)
        'its estimate of calls is 0, above -0.1'
        """
        digits = -math.floor(math.log10(ROUNDING * max(abs(self.value), by)))
        estimate = round(self.value + self.side * by, digits) + 0.0
        return (
            f"its estimate of {self.objective} is {estimate:.6g}, "
            f"{'above' if self.side > 0 else 'below'} {self.value:.6g}"
        )


def as_limits(
    names: Sequence[str], at_most: ByObjective | None, at_least: ByObjective | None
) -> list[Limit]:
    """Those of `at_most` and then those of `at_least`, checked against the objectives' `names`."""
    limits = []
    for argument, side, given in ("at_most", 1, at_most), ("at_least", -1, at_least):
        if not isinstance(given, Mapping | None):
            raise ValueError(f"{argument} must be a dict of objective to limit, not {given!r}")
        for name, value in (given or {}).items():
            if name not in names:
                raise ValueError(f"{argument}: {name!r} is not among the objectives {list(names)}")
            value = number(f"{argument}[{name!r}]", value, at_least=-np.inf)
            limits.append(Limit(name, side, value))
    return limits


class Limits:
    """J limits on the gains of a sample, each a column of G.

    Attributes:
        columns: J. Which of the sample's gains each one limits.
        scales: J. The spread of those gains, which makes the misses of two limits comparable.
    """

    def __init__(self, sample: Sample, limits: Sequence[Limit]) -> None:
        self._limits = tuple(limits)
        self.columns = [sample.names.index(limit.objective) for limit in limits]
        self.scales = torch.tensor(sample.spread[self.columns])
        sides = np.array([limit.side for limit in limits], dtype=float)
        self._slopes = torch.tensor(sides * sample.signs[self.columns])
        self._offsets = torch.tensor(sides * [limit.value for limit in limits])

    def __len__(self) -> int:
        return len(self._limits)

    def __iter__(self) -> Iterator[Limit]:
        return iter(self._limits)

    def __call__(self, gains: Tensor) -> Tensor:
        """…×J values of G in the objectives' units, differentiable in gains on the CPU."""
        G = gains[..., self.columns] * self._slopes - self._offsets
        return G - torch.where((G > 0) & (ROUNDING * self.scales > G), G.detach(), 0)

    def implies(self, other: Limit) -> bool:
        """Whether one of these limits is at least as strict."""
        alike = [own.value for own in self if own[:2] == other[:2]]
        return any(other.side * (other.value - value) >= 0 for value in alike)

    def scaled(self, gains: Tensor) -> np.ndarray:
        """…×J values of G in units of `scales`."""
        return (self(gains.detach()) / self.scales).numpy()

    def miss(self, gains: Tensor, *, inside: float = 0.0) -> Tensor:
        """By how much each policy fails to lie so far `inside` all limits, in units of `scales`."""
        return (self(gains) / self.scales + inside).relu().sum(-1)
