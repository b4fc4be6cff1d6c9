"""What a report measures."""

from dataclasses import dataclass

import numpy as np

from pymoo_offpolicy.logs import Logs


@dataclass(frozen=True)
class Objective:
    """A quantity whose mean is reported, in the user's units and signs.

    It lies between `low` and `high`. If it is `approximate`, these were read off the log, and an
    unseen row may pass them by the `margins`. `costs` (A) holds each action's value, if known.
    """

    name: str
    maximize: bool
    low: float
    high: float
    approximate: bool = False
    margins: tuple[float, float] = (0.0, 0.0)
    costs: tuple[float, ...] | None = None

    @classmethod
    def observed(
        cls, name: str, maximize: bool, values: np.ndarray, bounds: tuple[float, float] | None
    ) -> "Objective":
        """The objective with these logged `values` (n), within `bounds` where they are known."""
        if bounds is not None:
            return cls(name, maximize, *bounds)
        ordered = np.sort(values)
        low, high = float(ordered[0]), float(ordered[-1])
        if low == high:
            # A column that never varied has no scale, and may be an event that is yet to happen.
            return cls(name, maximize, min(low, 0.0), max(high, 1.0), approximate=True)
        # The span of the ten outermost values is large for a heavy tail, and nil for a ceiling.
        margins = float(np.ptp(ordered[:10])), float(np.ptp(ordered[-10:]))
        return cls(name, maximize, low, high, approximate=True, margins=margins)

    @property
    def extremes(self) -> np.ndarray:
        """The lowest and the highest value that the intervals allow for in an unseen row."""
        return np.array([self.low - self.margins[0], self.high + self.margins[1]])

    @property
    def sign(self) -> int:
        return 1 if self.maximize else -1

    @property
    def direction(self) -> str:
        return "higher is better" if self.maximize else "lower is better"


Outcomes = dict[Objective, np.ndarray]
"""Each objective, with its value in every logged row (n)."""


def outcomes_of(logs: Logs) -> Outcomes:
    """The objectives of `logs`, in their order."""
    outcomes = {}
    for name, maximize, values in zip(logs.names, logs.maximize, logs.rewards.T, strict=True):
        if name in logs.costs:
            costs = tuple(logs.costs[name].tolist())
            objective = Objective(name, maximize, min(costs), max(costs), costs=costs)
        else:
            objective = Objective.observed(name, maximize, values, logs.bounds.get(name))
        outcomes[objective] = values
    return outcomes
