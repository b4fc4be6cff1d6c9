"""Projection pursuit (Friedman and Stuetzle 1981) for interactions of context and action.

A reward often depends on a linear combination of both, such as a price less an income, or a dose
less a tolerance. A function of that one index needs far fewer coefficients than a tensor product.
This stage only finds the indices. The regression fits their functions, along with its other terms.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from pymoo_offpolicy.models.default.basis import PROBED_ROWS
from pymoo_offpolicy.models.default.regression import KERNEL_RANK, MAX_GRAM_CELLS
from pymoo_offpolicy.models.default.stack import SIGNIFICANT, Stack, Stage
from pymoo_offpolicy.serving.terms import RidgeFunction
from pymoo_offpolicy.stats.ridge import ridge

# The finest histogram along an index has 2^OCTAVES bins.
OCTAVES = 6
# At most this many indices are kept, and each needs this log Bayes factor.
MOST_INDICES, LEAST_EVIDENCE = 4, 6.0
# The ratios of an action feature's weight to a context value's from which a search starts.
SLOPES = np.outer([1, -1], 1.25 ** np.arange(-2, 3)).ravel()
# The equally likely priors of a function: its variance in each octave, over that of the noise.
SPECTRA = np.array(
    [size * decay ** np.arange(OCTAVES) for size in (1, 5, 30, 300) for decay in (0.1, 0.3, 0.7)]
)


class ProjectionPursuit(Stage):
    """Finds indices greedily, in what the main effects and the earlier indices leave."""

    name = "projection-pursuit"

    def __call__(self, stack: Stack) -> None:
        if (additive := stack.expansion.basis.additive) is None:
            return
        rows, d = slice(PROBED_ROWS), stack.scores.shape[1]
        scores, actions, weights = stack.scores[rows], stack.rows.actions[rows], stack.weights[rows]
        descriptions, targets = stack.descriptions[actions], stack.targets[rows]
        values = np.hstack([scores, descriptions])
        # Of many action features, those with the most distinct values are tried.
        varied = np.argsort([-len(np.unique(each)) for each in descriptions.T], kind="stable")
        pairs = list(product(np.unique(additive.inputs), d + varied[:KERNEL_RANK]))
        design = np.hstack([additive(scores), stack.properties.values[actions]])
        for _ in range(MOST_INDICES):
            coefficients = ridge(design, targets, weights)
            errors = weights * (targets - coefficients[0] - design @ coefficients[1:]).T
            search = _Search(values, errors / errors.std(1, keepdims=True).clip(min=1e-9))
            direction = search.best(pairs)
            if search.evidence(direction[None]) < LEAST_EVIDENCE:
                return
            cosines, index = _cosines(search.resolution(direction)), values @ direction
            if stack.rows.n_actions * (design.shape[1] + len(cosines)) ** 2 > MAX_GRAM_CELLS / 4:
                return
            stretch = (cosines.shape[1] - 1) / np.ptp(index)
            on_context, on_action = np.split(stretch * direction, [d])
            offset = float(-stretch * index.min())
            found = RidgeFunction(on_context, on_action, offset, stack.descriptions, cosines)
            stack.ridges += (found,)
            design = np.hstack([design, found.at(scores, descriptions).T])


def _cosines(octaves: int) -> np.ndarray:
    """Tabulate the 2^octaves − 1 lowest cosines, with amplitudes that fall with the frequency."""
    frequencies = np.arange(1, 2**octaves)[:, None]
    return np.cos(np.pi * frequencies * np.linspace(0, 1, 4 * 2**OCTAVES)) / frequencies


@dataclass(frozen=True)
class _Search:
    """The search for the direction in n×p `values` that best explains m×n standardised `errors`."""

    values: np.ndarray
    errors: np.ndarray

    def best(self, pairs: list[tuple[int, int]]) -> np.ndarray:
        """Start from the best of the pairs of columns, and refine it by coordinate search."""
        axes = np.eye(self.values.shape[1])
        starts = np.array([axes[i] + SLOPES[:, None] * axes[j] for i, j in pairs])
        evidence = np.array([self.evidence(each) for each in starts])
        direction, others = np.concatenate(starts)[evidence.argmax()], axes[np.unique(pairs)]
        for step in 0.6 ** np.arange(1, 2 * OCTAVES - 2):
            tried = np.vstack([direction, direction + step * others, direction - step * others])
            scores = self.evidence(tried) - LEAST_EVIDENCE * np.count_nonzero(tried, axis=1)
            direction = tried[scores.argmax()]
        return direction

    def evidence(self, directions: np.ndarray) -> np.ndarray:
        """Give the log Bayes factor of a function along each of k×p directions, against none."""
        statistics, freedom = self._octaves(directions)
        each = statistics @ (SPECTRA / (1 + SPECTRA)).T - freedom @ np.log1p(SPECTRA).T
        return np.logaddexp.reduce(each / 2 - np.log(len(SPECTRA)), axis=2).sum(0)

    def resolution(self, direction: np.ndarray) -> int:
        """Give the number of octaves to fit: those up to the last significant one, and one more."""
        statistics, freedom = self._octaves(direction[None])
        z = (statistics.max(0) - freedom) / np.sqrt(2 * freedom.clip(min=1))
        return min(np.flatnonzero(z > SIGNIFICANT).max(initial=1) + 2, OCTAVES)

    def _octaves(self, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the χ² statistic (m×k×OCTAVES) and degrees of freedom (k×OCTAVES) of each octave.

        An octave is what one halving of a histogram's bins explains, as in the Haar wavelets.
        """
        indices, k, bins = directions @ self.values.T, len(directions), 2**OCTAVES
        indices -= indices.min(1, keepdims=True)
        indices *= (bins - 1e-6) / indices.max(1, keepdims=True).clip(min=1e-9)
        cells = (indices.astype(np.intp) + bins * np.arange(k)[:, None]).ravel()
        sums = np.array([np.bincount(cells, np.tile(y, k), k * bins) for y in self.errors])
        sums, sizes = sums.reshape(-1, k, bins), np.bincount(cells, None, k * bins).reshape(k, bins)
        statistics, freedom = [], []
        for _ in range(OCTAVES + 1):
            statistics.append((sums**2 / np.maximum(sizes, 1)).sum(2))
            freedom.append((sizes > 0).sum(1))
            sums, sizes = sums[..., ::2] + sums[..., 1::2], sizes[:, ::2] + sizes[:, 1::2]
        return np.diff(np.stack(statistics[::-1], 2)), np.diff(np.stack(freedom[::-1], 1))
