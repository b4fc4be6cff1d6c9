"""A fixed family of monotone utilities, to stand in for one that is unknown.

Each reads an objective as a score, 0 at its worst value and 1 at its best, so units and
directions do not matter. Scores are not clipped: an outcome beyond the best still counts.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pymoo_offpolicy._util.arguments import strict_keywords
from pymoo_offpolicy.stats.simplex import weight_lattice

_MAX_LATTICE = 10
"""The most points of a lattice. Two objectives get one fewer, so that the middle is among them."""


@dataclass(frozen=True, repr=False)
class _WeightedUtility:
    """Maps …×m outcomes to … utilities: 0 at `worst` and 1 at `best`."""

    name: str
    weights: tuple[float, ...]
    worst: tuple[float, ...]
    best: tuple[float, ...]

    def __repr__(self) -> str:
        return self.name

    @strict_keywords
    def scores(self, outcomes: ArrayLike) -> np.ndarray:
        outcomes = np.asarray(outcomes, dtype=float)
        if outcomes.shape[-1:] != (len(self.weights),):
            raise ValueError(
                f"outcomes has shape {outcomes.shape}, but its last axis must hold the "
                f"{len(self.weights)} objectives of {self.name}"
            )
        return (outcomes - self.worst) / np.subtract(self.best, self.worst)


class LinearUtility(_WeightedUtility):
    """Σᵢ wᵢ scoreᵢ: objectives are substitutes, and ESR equals SER."""

    def __call__(self, outcomes: ArrayLike) -> np.ndarray:
        return self.scores(outcomes) @ np.array(self.weights)


class MinimumUtility(_WeightedUtility):
    """max(w) minᵢ (scoreᵢ / wᵢ), over wᵢ > 0: objectives count only together, in proportion."""

    def __call__(self, outcomes: ArrayLike) -> np.ndarray:
        weights = np.array(self.weights)
        scores = self.scores(outcomes)[..., weights > 0]
        return weights.max() * (scores / weights[weights > 0]).min(axis=-1)


@strict_keywords
def monotone_utilities(
    worst: ArrayLike, best: ArrayLike, *, names: Sequence[str] | None = None
) -> list[LinearUtility | MinimumUtility]:
    """Linear utilities and as many weighted minima, with weights on an even lattice.

    `worst` and `best` hold each objective's two ends; a minimised one has best < worst. The family
    treats all objectives alike, and always holds each objective alone, their plain mean and their
    plain minimum. It has 12 to 24 members for 2 to 11 objectives, and 2m + 2 beyond.

    >>> family = monotone_utilities([0, 10], [1, 0], names=["cure", "pain"])
    >>> len(family), family[13], float(family[13]([0.75, 5]))
    (18, minimum(cure 0.5, pain 0.5), 0.5)
    """
    worst, best = np.asarray(worst, dtype=float), np.asarray(best, dtype=float)
    if worst.ndim != 1 or not worst.size or worst.shape != best.shape:
        raise ValueError(
            f"worst and best need one value for each objective, not shapes {worst.shape} "
            f"and {best.shape}"
        )
    m = len(worst)
    labels = [f"y{i + 1}" for i in range(m)] if names is None else list(names)
    if len(labels) != m:
        raise ValueError(f"names has {len(labels)} entries, but there are {m} objectives")
    for label, low, high in zip(labels, worst, best, strict=True):
        if low == high or not np.isfinite([low, high]).all():
            raise ValueError(
                f"worst and best must be finite and differ, but are {low} and {high} for {label!r}"
            )
    ends = tuple(worst.tolist()), tuple(best.tolist())

    def describe(kind: str, counts: np.ndarray) -> tuple[str, tuple[float, ...]]:
        weights = tuple((counts / counts.sum()).tolist())
        terms = [f"{label} {w:.3g}" for label, w in zip(labels, weights, strict=True) if w]
        return f"{kind}({', '.join(terms)})", weights

    lattice = _lattice(m)
    linear = [LinearUtility(*describe("linear", counts), *ends) for counts in lattice]
    # Adding one step to each objective keeps every weight of a minimum above 0.
    minima = [MinimumUtility(*describe("minimum", counts + 1), *ends) for counts in lattice]
    return [*linear, *minima] if m > 1 else [*linear]


def _lattice(m: int) -> list[np.ndarray]:
    """Give the weights of a simplex lattice as whole numbers of steps, and the equal weights."""
    weights = weight_lattice(m, _MAX_LATTICE if m > 2 else _MAX_LATTICE - 1)
    steps = round(1 / weights[weights > 0].min())
    lattice = list((weights * steps).round().astype(int))
    return lattice if steps % m == 0 else [*lattice, np.ones(m, dtype=int)]
