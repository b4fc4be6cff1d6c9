"""Simplex lattices of weights on m objectives (Das and Dennis 1998), and their refinement."""

import math
from itertools import combinations_with_replacement

import numpy as np
from scipy.spatial.distance import pdist


def weight_lattice(m: int, at_most: int) -> np.ndarray:
    """Give the finest lattice (N×m) that has `at_most` points, or else the m corners.

    >>> weight_lattice(2, 3).tolist()
    [[1.0, 0.0], [0.5, 0.5], [0.0, 1.0]]
    """
    steps = 1
    while m > 1 and math.comb(steps + m, m - 1) <= at_most:
        steps += 1
    picks = combinations_with_replacement(range(m), steps)
    return np.array([np.bincount(pick, minlength=m) for pick in picks]) / steps


class WeightGraph:
    """Weight vectors with edges between neighbours, which a search refines by splitting edges.

    Attributes:
        weights: N×m. New points are appended, so a point's index never changes.
        edges: E×2 indices of the weights. By default they join the points that are nearest.
    """

    def __init__(self, weights: np.ndarray, edges: np.ndarray | None = None) -> None:
        if edges is None:
            distances, pairs = pdist(weights), np.transpose(np.triu_indices(len(weights), 1))
            edges = pairs[distances < 1.01 * distances.min(initial=np.inf)]
        self.weights, self.edges = weights, edges

    def split(self, chosen: np.ndarray | list[int], share: float = 0.5) -> np.ndarray:
        """Put a point on each of k `chosen` edges, this `share` of the way along, and give them.

        Each chosen edge is replaced by its two parts, which become the last 2k edges.

        >>> graph = WeightGraph(weight_lattice(2, 2))
        >>> graph.split([0], 0.25).tolist(), graph.edges.tolist()
        ([[0.75, 0.25]], [[0, 2], [1, 2]])
        """
        ends = self.edges[chosen].T
        points = (1 - share) * self.weights[ends[0]] + share * self.weights[ends[1]]
        new = len(self.weights) + np.arange(len(points))
        parts = [np.column_stack([end, new]) for end in ends]
        self.edges = np.vstack([np.delete(self.edges, chosen, axis=0), *parts])
        self.weights = np.vstack([self.weights, points])
        return points

    def drop(self, chosen: list[int]) -> None:
        """Remove the `chosen` edges, on which nothing more is to be found."""
        self.edges = np.delete(self.edges, chosen, axis=0)
