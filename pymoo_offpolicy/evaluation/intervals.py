"""From the rows' scores to intervals that hold together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pymoo_offpolicy.evaluation.scores import Scores
from pymoo_offpolicy.stats.bounds import OneSidedStatistic
from pymoo_offpolicy.stats.clusters import Clusters
from pymoo_offpolicy.stats.joint import max_t_level


class Interval(NamedTuple):
    estimate: float
    lower: float
    upper: float


@dataclass(frozen=True, eq=False)
class Summary:
    """What an interval needs of `Scores`: the `value`, its possible `ends`, and sides to bound.

    The interval spans the bounds of all sides `below`, and minus those of all `above`.
    If the value was picked as the lowest of several `tries`, the upper bound pays for them.
    Its `weight` among other blocks is about its effective number of rows.
    """

    value: float
    below: tuple[OneSidedStatistic, ...]
    above: tuple[OneSidedStatistic, ...]
    ends: np.ndarray
    weight: float
    tries: int = 1

    @classmethod
    def of(cls, scores: Scores, units: Clusters, share: float = 1.0) -> "Summary":
        """The mean of the `scores` of a block, which is this `share` of a log."""
        ends, size = scores.ends, units.rows / len(units)
        value = float(np.clip(scores.value, *ends))
        down, up = scores.reach * units.largest / size

        def side(rows: np.ndarray) -> OneSidedStatistic:
            mean = value if ends[0] == ends[1] else float(rows.mean())
            return OneSidedStatistic.of(mean, units.totals(rows - mean) / size, share)

        below = side(scores.below)
        above = -(below if scores.above is scores.below else side(scores.above))
        weight = scores.weight * units.rows
        return cls(
            value, (below.with_support_bound(down),), (above.with_support_bound(-up),), ends, weight
        )

    @classmethod
    def merged(cls, *blocks: "Summary") -> "Summary":
        """The mean over some `blocks` that share no unit, each as `of` or this gave it."""
        weights = np.array([each.weight for each in blocks])
        if len(blocks) == 1 or not (total := weights.sum()):
            return blocks[0]
        weights = weights / total
        ends = np.array([each.ends for each in blocks if each.weight])
        ends = np.array([ends.min(), ends.max()])
        value = float(np.clip(weights @ [each.value for each in blocks], *ends))
        below, above = (
            OneSidedStatistic.merged(sides, weights)
            for sides in zip(*(b.sides for b in blocks), strict=True)
        )
        return cls(value, (below,), (above,), ends, total)

    @classmethod
    def least_of(cls, summaries: Sequence["Summary"], tries: int) -> "Summary":
        """The least of several quantities."""
        ordered = sorted(dict.fromkeys(summaries), key=lambda each: each.value)
        below = tuple(side for each in ordered for side in each.below)
        ends = np.min([each.ends for each in ordered], axis=0)
        return replace(ordered[0], below=below, ends=ends, tries=tries)

    def spanning(self, other: "Summary") -> "Summary":
        """With the `other`'s value, and an interval that holds for both."""
        below, above = self.below + other.below, self.above + other.above
        ends = np.sort([*self.ends, *other.ends])[[0, -1]]
        return replace(self, value=other.value, below=below, above=above, ends=ends)

    @property
    def sides(self) -> list[OneSidedStatistic]:
        return [self.below[0], self.above[0]]

    def lower(self, alpha: float) -> float:
        return min(side.lower_bound(alpha) for side in self.below)

    def interval(self, alpha: float) -> Interval:
        """The value and its bounds, each of which fails with probability `alpha`."""
        if self.ends[0] == self.ends[1]:
            return Interval(*[self.value + 0.0] * 3)
        lower = self.lower(alpha)
        upper = -min(side.lower_bound(alpha / self.tries) for side in self.above)
        if lower > upper:
            lower, upper = self.ends
        ends = [self.value, min(lower, self.value), max(upper, self.value)]
        return Interval(*(np.clip(ends, *self.ends) + 0.0).tolist())


def error_of_a_bound(summaries: Sequence[Summary], error: float) -> float:
    """The `alpha` at which any of the intervals fails with the chance `error`."""
    return min(max_t_level([side for each in summaries for side in each.sides], error), error / 2)
