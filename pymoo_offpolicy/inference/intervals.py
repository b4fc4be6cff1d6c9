"""From the rows' scores to intervals that hold together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pymoo_offpolicy.inference.bounds import Side
from pymoo_offpolicy.inference.joint import error_of_each
from pymoo_offpolicy.inference.scores import Scores
from pymoo_offpolicy.logs.units import Units


class Interval(NamedTuple):
    estimate: float
    lower: float
    upper: float


@dataclass(frozen=True)
class Summary:
    """What an interval needs of `Scores`: the `value`, its possible `ends`, and sides to bound.

    The lower bound is the least of those of `below`, and the upper one is minus that of `above`.
    If the value was picked as the lowest of several `tries`, the upper bound pays for them.
    """

    value: float
    below: tuple[Side, ...]
    above: Side
    ends: np.ndarray
    tries: int = 1

    @classmethod
    def of(cls, *parts: tuple[Scores, Units]) -> "Summary":
        """The mean over all rows of some `parts` of a log, which share no unit."""
        rows = [units.rows for _, units in parts]
        ends = np.array([scores.ends for scores, _ in parts])
        ends = np.array([ends.min(), ends.max()])
        value = float(np.average([scores.value for scores, _ in parts], weights=rows).clip(*ends))
        size = sum(rows) / sum(len(units) for _, units in parts)
        down, up = np.transpose([scores.reach * units.largest / size for scores, units in parts])

        def spread(name: str) -> tuple[float, np.ndarray]:
            scores = [getattr(each, name) for each, _ in parts]
            mean = value if ends[0] == ends[1] else sum(map(np.sum, scores)) / sum(rows)
            totals = [u.totals(each - mean) for each, (_, u) in zip(scores, parts, strict=True)]
            return float(mean), np.concatenate(totals) / size

        below = above = Side.of(*spread("below"))
        if any(scores.below is not scores.above for scores, _ in parts):
            above = Side.of(*spread("above"))
        return cls(value, (below.reaching(down.min()),), (-above).reaching(-up.max()), ends)

    @classmethod
    def least_of(cls, summaries: Sequence["Summary"], tries: int) -> "Summary":
        """The least of several quantities, of which the first has the lowest estimate."""
        first, ends = summaries[0], np.min([each.ends for each in summaries], axis=0)
        return cls(first.value, tuple(s.below[0] for s in summaries), first.above, ends, tries)

    @property
    def sides(self) -> list[Side]:
        return [self.below[0], self.above]

    def interval(self, alpha: float) -> Interval:
        """The value and its bounds, each of which fails with probability `alpha`."""
        lower = min(side.bound(alpha) for side in self.below)
        upper = -self.above.bound(alpha / self.tries)
        if lower > upper:
            lower, upper = self.ends
        ends = [self.value, min(lower, self.value), max(upper, self.value)]
        return Interval(*(np.clip(ends, *self.ends) + 0.0).tolist())


def error_of_a_bound(summaries: Sequence[Summary], error: float) -> float:
    """The `alpha` at which any of the intervals fails with the chance `error`."""
    return min(error_of_each([side for each in summaries for side in each.sides], error), error / 2)
