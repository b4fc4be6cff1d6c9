"""Linear programs over the mixtures of R options, each of which has a value and k costs."""

from itertools import combinations

import numpy as np
from scipy.optimize import linprog


def vertices(
    values: np.ndarray, costs: np.ndarray, budget: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """List the vertices (V×R) of the set of mixtures whose `costs` (k×R) keep a `budget` (k).

    The mixture with the largest mean of the `values` (R) is one of them. Each comes with its shadow
    prices (V×k), which say how much value one more unit of each budget would buy at that vertex.

    >>> mixtures, prices = vertices(np.array([1.0, 7]), np.array([[0.0, 2]]), np.array([0.5]))
    >>> mixtures.tolist(), prices.tolist()
    ([[0.75, 0.25], [1.0, 0.0]], [[3.0], [0.0]])
    """
    k, R = costs.shape
    # The unknowns are the R shares, which sum to 1, and a slack for each budget.
    system = np.block([[np.ones((1, R)), np.zeros((1, k))], [costs, np.eye(k)]])
    bases = np.array(list(combinations(range(R + k), k + 1)))
    matrices = system.T[bases].mT
    regular = np.abs(np.linalg.det(matrices)) > 1e-9
    bases, inverses = bases[regular], np.linalg.inv(matrices[regular])
    amounts = inverses @ np.append(1, budget)
    solutions = np.zeros((len(bases), R + k))
    np.put_along_axis(solutions, bases, np.where(amounts > 1e-12, amounts, 0), axis=1)
    prices = np.einsum("vi,vij->vj", np.append(values, np.zeros(k))[bases], inverses)[:, 1:]
    feasible = amounts.min(axis=1) > -1e-9
    return solutions[feasible, :R], prices[feasible]


def contenders(
    values: np.ndarray, margins: np.ndarray, costs: np.ndarray, budget: np.ndarray, count: int
) -> np.ndarray:
    """Pick the indices of at most `count` options that could belong to the best mixture.

    Those of the best mixture come first. The others are ranked by their reduced cost, less the
    `margins` (R) by which their `values` may be too low. `costs` and `budget` are as in `vertices`.
    """
    if len(values) <= count:
        return np.arange(len(values))
    scale = np.ptp(values) or 1.0
    best = linprog(-values / scale, costs, budget, np.ones((1, len(values))), [1])
    if not best.success:
        return np.arange(count)
    behind = np.where(best.x > 0, -np.inf, best.lower.marginals - margins / scale)
    return behind.argsort(kind="stable")[:count]


def matched_by_mixture(point: np.ndarray, options: np.ndarray) -> bool:
    """Say whether some mixture of the `options` (R×m) is at least the `point` (m) in every entry.

    >>> [matched_by_mixture(np.array([x, x]), np.eye(2)) for x in (0.5, 0.6)]
    [True, False]
    """
    losses = point - options
    if not len(options) or (losses <= 0).all(axis=1).any():
        return bool(len(options))
    scale = np.abs(losses).max(axis=0)
    losses = losses / np.where(scale > 0, scale, 1)
    R, m = options.shape
    return bool(linprog(np.zeros(R), losses.T, np.zeros(m), np.ones((1, R)), [1]).success)
