"""The rows of a block by logger, and the sum of their scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pymoo_offpolicy.evaluation.design import Design, rows_of
from pymoo_offpolicy.evaluation.outcomes import Outcome
from pymoo_offpolicy.evaluation.scores import Scorer, Scores, farthest
from pymoo_offpolicy.evaluation.weights import Weighting
from pymoo_offpolicy.stats.clusters import Clusters

CLEARLY = 3
"""A part counts as noisier only beyond so many standard errors, and so many unseen outliers.
Otherwise the one that by chance had fewer of a rare outcome would count for more."""


@dataclass(frozen=True, eq=False)
class Part:
    """The `rows` of a block that one logger wrote, or the latest of those.

    Attributes:
        outcomes: its own of each of the block's.
        habit: gives for the block's rows (n×A or 1×A) a policy that is like its logger.
        noisiness: as `noisiness_of` gives it.
    """

    name: str
    rows: np.ndarray | slice
    design: Design
    outcomes: dict[Outcome, Outcome]
    habit: Callable[[], np.ndarray]
    noisiness: float

    def __len__(self) -> int:
        return len(self.design.actions)

    def scorer(self, table: np.ndarray) -> Scorer:
        """For a policy, or a part of one, with a `table` for the whole block."""
        return Scorer(rows_of(table, self.rows), self.design)

    @cached_property
    def logger(self) -> Scorer:
        return Scorer(None, self.design)

    @cached_property
    def had(self) -> np.ndarray:
        """A: the actions that its logger could take in some row."""
        return np.any(self.design.supported, axis=0)

    def is_like(self, other: "Part") -> bool:
        """Whether the two loggers are known to be one policy."""
        ours, theirs = self.design.distribution, other.design.distribution
        if ours is None or theirs is None or len(ours) + len(theirs) > 2:
            return self is other
        return self is other or (min(len(self), len(other)) > 1 and np.allclose(ours, theirs))

    def noise(self, weighting: Weighting, table: np.ndarray | None = None) -> np.ndarray:
        """A: the variance that each action adds to a mean here, in no particular unit.

        With the block's `table`, that is for a policy that takes each action as often as it does
        there. So a part is not thought precise because its contexts seldom call for an action.
        """
        noise = weighting.noise(self._stakes)
        if table is not None and len(table) > 1:
            own = np.square(rows_of(table, self.rows)).mean(axis=0)
            unseen = 1 / (np.bincount(self.design.actions, minlength=len(own)) + 0.5)
            noise = np.square(table).mean(axis=0) * np.divide(noise, own, out=unseen, where=own > 0)
        return self.design_effect * noise

    @cached_property
    def design_effect(self) -> float:
        """How many rows are worth an independent one of the quietest part, at the most."""
        residuals = [each.residuals for each in self.outcomes.values() if each.costs is None]
        return self.noisiness * max(map(self.design.units.design_effect, residuals), default=1.0)

    @cached_property
    def _stakes(self) -> float:
        return max((outcome.stakes for outcome in self.outcomes), default=1.0)


def noisiness_of(
    parts: Sequence[tuple[slice, Clusters]], outcomes: Sequence[Outcome]
) -> np.ndarray:
    """For the rows and units of some `parts`: at least how many times the variance of the quietest
    each has, in all the estimated `outcomes`."""
    ratios = []
    for outcome in outcomes:
        if outcome.costs is not None or len(parts) == 1:
            continue
        squares, least, most = outcome.residuals**2, [], []
        for rows, units in parts:
            variance = squares[rows].mean()
            error = np.linalg.norm(units.totals(squares[rows] - variance)) / units.rows
            least.append(variance - CLEARLY * error)
            most.append(variance + CLEARLY * (error + squares.max() / len(units)))
        ratios.append(np.divide(least, min(most) or 1).clip(1))
    return np.min(ratios, axis=0) if ratios else np.ones(len(parts))


def joined(terms: Sequence[tuple[Part, Scores]], units: Clusters, ends: np.ndarray) -> Scores:
    """The sum of the means of some parts' scores, as one mean over a block with these `units`.

    How many rows each logger wrote is no matter of chance, so each part varies about its own mean.
    One that is a single unit cannot show how far, and varies about its share of the sum.
    """
    rows = units.rows
    if len(terms) == 1 and len(terms[0][0]) == rows:
        return replace(terms[0][1], ends=ends)
    used = sum(len(part) for part, _ in terms)

    def spread(scores: list[np.ndarray]) -> np.ndarray:
        total = sum(each.mean() for each in scores)
        whole = np.full(rows, total)
        for (part, _), each in zip(terms, scores, strict=True):
            count = len(part.design.units)
            centre = each.mean() if count > 1 else total * len(part) / used
            whole[part.rows] += (
                (each - centre) * rows / len(part) * (count / max(count - 1, 1)) ** 0.5
            )
        return whole

    below = above = spread([each.below for _, each in terms])
    if any(each.below is not each.above for _, each in terms):
        above = spread([each.above for _, each in terms])
    # An unseen unit is as large as the largest of its own part.
    sizes = [rows / len(part) * part.design.units.largest / units.largest for part, _ in terms]
    reach = farthest(*(each.reach * size for (_, each), size in zip(terms, sizes, strict=True)))
    return Scores(sum(each.value for _, each in terms), below, above, reach, ends)
