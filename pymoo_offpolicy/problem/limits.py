"""Limits on the objectives, as pymoo's constraints G ≤ 0."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from pymoo_offpolicy._util.limits import LIMIT_TOLERANCE, Limit
from pymoo_offpolicy.sample import Sample


class Limits:
    """J limits on the gains of a sample, each a column of G.

    Attributes:
        columns: J. Which of the sample's gains each one limits.
        scales: J. The spread of those gains, which makes violations of two limits comparable.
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
        """Give …×J values of G in the objectives' units, differentiably in the …×M CPU `gains`."""
        G = gains[..., self.columns] * self._slopes - self._offsets
        return G - torch.where((G > 0) & (LIMIT_TOLERANCE * self.scales > G), G.detach(), 0)

    def implies(self, other: Limit) -> bool:
        """Tell whether one of these limits is at least as strict as `other`."""
        alike = [own.value for own in self if own[:2] == other[:2]]
        return any(other.side * (other.value - value) >= 0 for value in alike)

    def scaled(self, gains: Tensor) -> np.ndarray:
        """Give …×J values of G in units of `scales`."""
        return (self(gains.detach()) / self.scales).numpy()

    def miss(self, gains: Tensor, *, inside: float = 0.0) -> Tensor:
        """Give each policy's total violation in units of `scales`, with a slack of `inside`."""
        return (self(gains) / self.scales + inside).relu().sum(-1)
