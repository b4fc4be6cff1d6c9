"""A policy's value, written as a mean over logged rows so that it can be bounded and compared."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pymoo_offpolicy.inference.bounds import Units
from pymoo_offpolicy.inference.objectives import Objective
from pymoo_offpolicy.logs import Logs

SHORTFALL_LEVEL = 0.005
"""How often chance alone makes a mean weight look too small, which only widens an interval."""
HEDGE = 1.5
"""A lack of weight that may be chance is valued this many standard deviations from the mean."""


class Interval(NamedTuple):
    estimate: float
    lower: float
    upper: float


class Side(NamedTuple):
    """Terms for one bound: those of the logged `rows` (n), and the most extreme term that an
    `unseen` row could have if its reward were the lowest possible, and the highest (2)."""

    rows: np.ndarray
    unseen: np.ndarray

    def minus(self, other: "Side") -> "Side":
        return Side(self.rows - other.rows, self.unseen - other.unseen)


@dataclass(frozen=True)
class Scores:
    """A `value` within [`low`, `high`], and terms whose expectations lie `below` and `above` it."""

    value: float
    below: Side
    above: Side
    low: float
    high: float

    @classmethod
    def mean_of(cls, values: np.ndarray, objective: Objective) -> "Scores":
        """The plain mean of `values` (n), which are rewards or expected costs."""
        low, high = objective.low, objective.high
        if objective.costs is None:
            below = above = objective.extremes
        else:
            below, above = np.full(2, low), np.full(2, high)
        return cls(float(values.mean()), Side(values, below), Side(values, above), low, high)

    def __sub__(self, other: "Scores") -> "Scores":
        """The difference, paired row by row."""
        return Scores(
            self.value - other.value,
            self.below.minus(other.above),
            self.above.minus(other.below),
            self.low - other.high,
            self.high - other.low,
        )

    def interval(self, units: Units, alpha: float) -> Interval:
        """The value and its bounds, each of which fails with probability `alpha`."""
        lower = units.lower(self.below.rows, self.below.unseen.min(), alpha)
        upper = units.upper(self.above.rows, self.above.unseen.max(), alpha)
        ends = [self.value, min(lower, self.value), max(upper, self.value)]
        return Interval(*np.clip(ends, self.low, self.high).tolist())


def logging_scores(logs: Logs, objective: Objective, values: np.ndarray) -> Scores:
    """The value of the policy that wrote the log, from an objective's logged `values` (n)."""
    if objective.costs is not None and (distribution := _known_distribution(logs)) is not None:
        values = distribution @ np.array(objective.costs)
    return Scores.mean_of(values, objective)


class Weighting:
    """The importance weights of the policy that has these `probabilities` (n×A) in a log.

    Attributes:
        weights: n ratios of the policy's probability to the logger's, for the logged actions.
        unsupported: n probabilities of an action that the logger could not take.
        largest: the largest weight that a row could have had, or else that one had.
        missing: how far the mean weight falls below its due, if the log may hide gaps in support.
        shortfall: the same, but 0 where chance explains it.
        unbounded: whether the bounds allow for unseen rows of any weight. The estimate then caps
            the weights, so that a single row cannot carry it.
    """

    def __init__(self, probabilities: np.ndarray, logs: Logs, units: Units) -> None:
        self.probabilities = probabilities
        self.weights = probabilities[np.arange(len(logs)), logs.actions] / logs.logged_propensities
        self.unsupported = probabilities.sum(axis=1, where=~logs.supported)
        self.largest = float(self.weights.max())

        mass = self.weights + self.unsupported
        self.missing = self.shortfall = 0.0
        if (logger := _known_distribution(logs)) is not None:
            ratios = np.zeros_like(probabilities)
            self.largest = np.divide(probabilities, logger, out=ratios, where=logs.supported).max()
        else:
            self.missing = max(1 - float(mass.mean()), 0.0)
            if units.upper(mass, max(self.largest, 1), SHORTFALL_LEVEL) < 1 - 1e-6:
                self.shortfall = self.missing
        # Where one unseen row could outweigh the weights' whole spread, it is cheaper to let
        # unseen rows have any weight, so long as the mean weight does not exceed 1.
        spread = np.linalg.norm(units.totals(mass - 1))
        outweighed = 1.5 * units.largest * (self.largest - 1) >= spread
        self.unbounded = bool(self.shortfall or outweighed or not self.weights.any())
        due = (1 - self.unsupported).sum()
        self._central = _capped(self.weights, due) if self.unbounded else self.weights

    @property
    def ess(self) -> float:
        """Kish's effective number of rows."""
        squares = self.weights @ self.weights
        return float(self.weights.sum() ** 2 / squares) if squares else 0.0

    def scores(self, objective: Objective, values: np.ndarray) -> Scores:
        """The policy's mean of an objective that took these `values` (n) in the log.

        The weights are self-normalised, so the reward's zero plays no part. Where the logger could
        not follow the policy, the value gains nothing on the logger's, and each bound assumes its
        own extreme.
        """
        if objective.costs is not None:
            return Scores.mean_of(self.probabilities @ np.array(objective.costs), objective)
        logged, total = float(values.mean()), float(self._central.sum())
        centre = float(self._central @ values) / total if total else logged
        value = centre + float(self.unsupported @ (values - centre)) / len(values)
        value += self.shortfall * objective.sign * min(objective.sign * (logged - centre), 0.0)

        ends, hedge, sides = objective.extremes, HEDGE * values.std(), []
        for extreme, farthest in zip(ends, (np.minimum, np.maximum), strict=True):
            if self.unbounded:
                rows, unseen = extreme + self.weights * (values - extreme), np.full(2, extreme)
            else:
                scale = (1 - self.unsupported - self.missing).sum() / total
                gaps = self.unsupported * (extreme - centre)
                gaps += self.missing * np.clip(extreme - centre, -hedge, hedge)
                rows = centre + scale * self.weights * (values - centre) + gaps
                reach = farthest(scale * self.largest * (ends - centre), 0)
                unseen = centre + reach + farthest.reduce(gaps)
            sides.append(Side(rows, unseen))
        return Scores(value, sides[0], sides[1], objective.low, objective.high)


def _known_distribution(logs: Logs) -> np.ndarray | None:
    """The logger's n×A distribution, if it was given or each action has one propensity."""
    if logs.propensities_estimated:
        return None
    if logs.distribution is not None:
        return logs.distribution
    each = np.zeros(logs.n_actions)
    each[logs.actions] = logs.logged_propensities
    if np.isclose(each.sum(), 1) and np.allclose(each[logs.actions], logs.logged_propensities):
        return np.broadcast_to(each, logs.supported.shape)
    return None


def _capped(weights: np.ndarray, total: float) -> np.ndarray:
    """The `weights`, with the largest cut down until they sum to no more than `total`."""
    ordered = np.sort(weights)
    caps = (total - (ordered.cumsum() - ordered)) / np.arange(len(ordered), 0, -1)
    return np.minimum(weights, caps.max())
