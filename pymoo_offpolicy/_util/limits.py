"""Limits on the means of objectives, as the user gives them in `at_most` and `at_least`."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pymoo_offpolicy._util.arguments import number

# A softmax never gives a probability of exactly 0, so a limit counts as met within this relative
# tolerance.
LIMIT_TOLERANCE = 1e-9

ByObjective = Mapping[str, float]


class Limit(NamedTuple):
    """A ceiling on an objective's mean (`side` is 1) or a floor (−1), in the objective's units."""

    objective: str
    side: int
    value: float

    def tightened(self, by: float) -> "Limit":
        """Return the limit that is stricter by this amount."""
        return self._replace(value=self.value - self.side * by)

    def missed(self, by: float, what: str = "estimate of") -> str:
        """Describe a violation of the limit by this positive amount, rounded to the tolerance.

        >>> Limit("calls", 1, -0.1).missed(0.1 + 2e-12)
        'its estimate of calls is 0, above -0.1'
        >>> Limit("sales", -1, 2.0).missed(math.inf, "lower bound on")
        'its lower bound on sales is -inf, below 2'
        """
        figure = self.value + self.side * by
        if math.isfinite(figure):
            digits = -math.floor(math.log10(LIMIT_TOLERANCE * max(abs(self.value), by)))
            figure = round(figure, digits) + 0.0
        return (
            f"its {what} {self.objective} is {figure:.6g}, "
            f"{'above' if self.side > 0 else 'below'} {self.value:.6g}"
        )


def as_limits(
    names: Sequence[str], at_most: ByObjective | None, at_least: ByObjective | None
) -> list[Limit]:
    """Parse `at_most` and then `at_least`, and check them against the objectives' `names`."""
    limits = []
    for argument, side, given in ("at_most", 1, at_most), ("at_least", -1, at_least):
        if not isinstance(given, Mapping | None):
            raise ValueError(f"{argument} must be a dict of objective to limit, not {given!r}")
        for name, value in (given or {}).items():
            if name not in names:
                raise ValueError(f"{argument}: {name!r} is not among the objectives {list(names)}")
            value = number(f"{argument}[{name!r}]", value, at_least=-math.inf)
            limits.append(Limit(name, side, value))
    return limits
