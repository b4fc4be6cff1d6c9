"""Subset selection by lazy greedy maximisation of a submodular score. Larger values are better."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import moocore
import numpy as np
import torch
from torch import Tensor

from pymoo_offpolicy.indicators.volume import box_sides, fastest_method, hypervolume, ray_volumes

# An exchange tries this many of the unchosen points, those nearest to the member that it replaces.
EXCHANGE_CANDIDATES = 48

MarginalGains = Callable[[list[int], np.ndarray], np.ndarray]
"""Maps the indices of a set's members, and of C candidates, to what each candidate would add."""


class SetScore(ABC):
    """A monotone submodular function of sets of points: a point adds less to a larger set."""

    @abstractmethod
    def __call__(self, gains: Tensor) -> Tensor:
        """Score a batch of sets: …×K×m → …"""

    def marginal_gains(self, points: Tensor, K: int) -> MarginalGains:
        """Prepare to choose K of the N×m `points`. By default each enlarged set is scored."""

        def added(members: list[int], candidates: np.ndarray) -> np.ndarray:
            kept = points[members].expand(len(candidates), -1, -1)
            enlarged = self(torch.cat([kept, points[candidates, None]], dim=1))
            return (enlarged - (self(points[members]) if members else 0)).numpy()

        return added


class VolumeScore(SetScore):
    """The hypervolume above the m `reference`, by this `method`; "auto" is the fastest."""

    def __init__(self, reference: Tensor | np.ndarray, method: str = "auto") -> None:
        self.reference, self.method = reference, method

    def __call__(self, gains: Tensor) -> Tensor:
        method = fastest_method(*gains.shape[-2:]) if self.method == "auto" else self.method
        return hypervolume(gains, self.reference, method=method)

    def marginal_gains(self, points: Tensor, K: int) -> MarginalGains:
        """Use moocore's exact hypervolume where that is fast, and otherwise the estimate."""
        if self.method != "auto":
            return super().marginal_gains(points, K)
        sides, m = box_sides(points, self.reference), points.shape[1]
        if m > 3 and fastest_method(K, m) == "box-scalarisation":
            return _estimated_gains(ray_volumes(sides).contiguous().numpy())
        return _exact_gains(sides.numpy()) if m > 1 else super().marginal_gains(points, K)


def greedy_subset(
    points: Tensor, K: int, score: SetScore, *, sweeps: int = 0, fixed: Sequence[int] = ()
) -> list[int]:
    """Choose min(K, N) of the N×m `points` greedily by `score`, and return their indices.

    The subset reaches at least 1 − 1/e of the best one's score (Nemhauser et al. 1978). The
    evaluation is lazy (Minoux 1978): a point's earlier gain bounds its present one, so only the
    points with the largest bounds are evaluated again.

    Args:
        sweeps: The most passes of local search afterwards. A pass tries to exchange each member
            for one of its nearest neighbours.
        fixed: Indices that come first, as far as there is room, and are never exchanged.
    """
    chosen = list(dict.fromkeys(map(int, fixed)))[:K]
    if len(points) == 0:
        return chosen
    n_fixed, gains = len(chosen), score.marginal_gains(points, K)
    bounds = np.full(len(points), np.inf)
    while len(chosen) < min(K, len(points)):
        # The empty set has no score in general, so the first gains bound nothing.
        chosen.append(_best_addition(gains, chosen, bounds if chosen else bounds.copy()))
    scaled = points.numpy() / np.ptp(points.numpy(), axis=0).clip(np.finfo(np.float32).tiny)
    for _ in range(sweeps if len(points) > K else 0):
        before = list(chosen)
        for place in range(n_fixed, K):
            others = chosen[:place] + chosen[place + 1 :]
            distances = np.linalg.norm(scaled - scaled[chosen[place]], axis=1)
            distances[others], distances[chosen[place]] = np.inf, -1
            nearest = distances.argsort()[: 1 + min(EXCHANGE_CANDIDATES, len(points) - K)]
            chosen[place] = int(nearest[gains(others, nearest).argmax()])
        if chosen == before:
            break
    return chosen


def _best_addition(gains: MarginalGains, members: list[int], bounds: np.ndarray) -> int:
    """Find the point with the largest gain, and lower the N `bounds` in place on the way."""
    bounds[members] = -np.inf
    order = np.argsort(-bounds, kind="stable")[: len(bounds) - len(members)]
    done = 0
    while done < len(order) and bounds[order[done]] > bounds[order[:done]].max(initial=-np.inf):
        batch = order[done : 2 * done + 1]
        bounds[batch], done = gains(members, batch), done + len(batch)
    return int(order[bounds[order[:done]].argmax()])


def _exact_gains(sides: np.ndarray) -> MarginalGains:
    """A point adds its own box, less the hypervolume of the members clipped to that box."""
    corners, origin = -sides.astype(float), np.zeros(sides.shape[1])

    def added(members: list[int], candidates: np.ndarray) -> np.ndarray:
        clipped = np.maximum(corners[members], corners[candidates, None])
        covered = [moocore.hypervolume(each, ref=origin) if members else 0 for each in clipped]
        return sides[candidates].prod(1) - covered

    return added


def _estimated_gains(rays: np.ndarray) -> MarginalGains:
    """A point adds the mean excess of its row of `ray_volumes` over the members' largest."""

    def added(members: list[int], candidates: np.ndarray) -> np.ndarray:
        return (rays[candidates] - rays[members].max(0, initial=0)).clip(0).mean(1)

    return added
