"""The values that any policy can attain, from the true value of every action in every context."""

from functools import cached_property

import moocore
import numpy as np
import torch
from scipy.spatial import KDTree

from pymoo_offpolicy._util.limits import LIMIT_TOLERANCE
from pymoo_offpolicy.indicators.selection import VolumeScore, greedy_subset
from pymoo_offpolicy.stats.simplex import weight_lattice

# The front has a vertex for each of N_WEIGHTS weighted sums, and N_MIXTURES points between them.
N_WEIGHTS, N_MIXTURES = 500, 4000
# The best K points start from a choice among this many of the front's for each of its dimensions.
N_CANDIDATES = 600
FRANK_WOLFE_STEPS = 40


class AttainableSet:
    """The convex set of all policies' values, intersected with the limits.

    It is convex because policies can be mixed. The policy that maximises a weighted sum takes the
    best action in each context, and the front consists of such vertices and their mixtures.

    Args:
        gains: rows×A×m true values of the objectives. Larger is better.
        slack: rows×A×J. A policy meets the J limits if its means of these are at least 0.
    """

    def __init__(self, gains: np.ndarray, slack: np.ndarray) -> None:
        self.m, table = gains.shape[2], np.concatenate([gains, slack], axis=2)
        # In units of the mean gap between actions, equal weights give equal influence.
        gaps = np.ptp(table, axis=1).mean(0)
        self._units = np.where(gaps > 0, gaps, 1.0)
        self._table = table / self._units

    @property
    def front(self) -> np.ndarray:
        """N×m feasible points that are not dominated. It is empty if nothing meets the limits."""
        return (self._front * self._units)[:, : self.m]

    def best_points(self, reference: np.ndarray, K: int) -> np.ndarray:
        """Find at most K feasible points with a large hypervolume above the m `reference`.

        A greedy choice from the front is refined by the Frank-Wolfe method: each point moves
        towards the feasible point that is best for the hypervolume's gradient at it. Long steps
        come first, which can leave a local optimum, and then short ones from the best set so far.
        """
        front, m, score = self._front, self.m, VolumeScore(reference / self._units[: self.m])
        candidates = front[:: 1 + len(front) // max(N_CANDIDATES * (m - 1), 4 * K)]
        best = candidates[greedy_subset(torch.tensor(candidates[:, :m]), K, score, sweeps=8)]
        largest = -np.inf
        for delay in (4, 16) if len(best) else ():
            points = best
            for step in 2 / (delay + np.arange(FRANK_WOLFE_STEPS)):
                volume = score(values := torch.tensor(points[:, :m], requires_grad=True))
                if volume.item() > largest:
                    best, largest = points, volume.item()
                weights = torch.autograd.grad(volume, values)[0].numpy()
                known = np.vstack([front, self._feasible(self._vertices(weights))])
                points = points + step * (known[(weights @ known[:, :m].T).argmax(1)] - points)
        return (best * self._units)[:, :m]

    @cached_property
    def _front(self) -> np.ndarray:
        """N×(m + J), in the table's units."""
        rng, width = np.random.default_rng(0), len(self._units)
        # In many dimensions a lattice lies on the faces of the simplex, so random weights fill it.
        weights = weight_lattice(width, N_WEIGHTS)
        weights = np.vstack([weights, rng.dirichlet(np.ones(width), N_WEIGHTS)])[:N_WEIGHTS]
        # No weight is exactly 0, so that a tie goes to the action that dominates.
        vertices = self._vertices(weights + 1e-9)
        points = np.vstack([vertices, _mixtures(weights, vertices, rng)])
        for column in range(self.m, width):
            points = _cut(points, column)
        return points[moocore.is_nondominated(points[:, : self.m], maximise=True)]

    def _vertices(self, weights: np.ndarray) -> np.ndarray:
        """Give the N×(m + J) values of the best policies for weights on the first columns."""
        n, A, width = self._table.shape
        flat = self._table.reshape(-1, width)
        sums = ((flat[:, : len(w)] @ w).reshape(n, A) for w in weights)
        return np.array([self._table[np.arange(n), each.argmax(1)].mean(0) for each in sums])

    def _feasible(self, points: np.ndarray) -> np.ndarray:
        return points[(points[:, self.m :] >= -LIMIT_TOLERANCE).all(1)]


def _mixtures(weights: np.ndarray, vertices: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw mixtures of the vertices of neighbouring weights, mostly where those lie far apart."""
    if not (extent := np.ptp(vertices, axis=0)).any():
        return vertices[:0]
    _, neighbours = KDTree(weights).query(weights, k=min(len(weights), 2 * len(extent) - 1))
    patches = vertices[neighbours] - vertices[neighbours].mean(1, keepdims=True)
    # A patch, be it a line or a face, covers about this many cells of a grid with 30 on each side.
    widths = np.linalg.svd(patches / extent.max(), compute_uv=False)
    sizes = np.expm1(np.log1p(30 * widths).sum(1))
    picked = neighbours[rng.choice(len(weights), N_MIXTURES, p=sizes / sizes.sum())]
    shares = rng.dirichlet(np.full(picked.shape[1], 0.5), N_MIXTURES)
    return np.einsum("nj,njm->nm", shares, vertices[picked])


def _cut(points: np.ndarray, column: int) -> np.ndarray:
    """Keep the points whose slack in `column` is at least 0, and add some where it is exactly 0.

    Those are mixtures of each point with its nearest neighbour on the other side of the limit.
    """
    meets = points[:, column] >= -LIMIT_TOLERANCE
    inside, outside = points[meets], points[~meets]
    if len(inside) == 0 or len(outside) == 0:
        return inside
    start = np.vstack([inside, inside[KDTree(inside).query(outside)[1]]])
    end = np.vstack([outside[KDTree(outside).query(inside)[1]], outside])
    shares = (start[:, [column]] / (start - end)[:, [column]]).clip(0)
    return np.vstack([inside, start + shares * (end - start)])
