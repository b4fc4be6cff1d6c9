"""The variables of a pymoo problem, scaled to the unit interval."""

import numpy as np
from pymoo.core.problem import Problem
from pymoo.core.variable import Binary, Choice, Integer, Real, Variable
from pymoo.problems.multi.zdt import ZDT5


class UnitVariables:
    """Maps points of the unit cube to a problem's own real, integer, binary or choice variables.

    A discrete variable with L values takes the unit values 0, 1/(L − 1), …, 1.

    Attributes:
        discrete: n_var booleans.
        low, span: n_var each. A variable is `low + span * unit`; for a choice that is an index.
    """

    def __init__(self, problem: Problem) -> None:
        self._named: dict[str, Variable] = getattr(problem, "vars", {})
        if self._named:
            low, high, discrete = zip(*map(_domain, self._named.values()), strict=True)
        else:
            # ZDT5 takes bits, though pymoo declares its variables as floats.
            whole = isinstance(problem, ZDT5) or np.dtype(problem.vtype).kind in "biu"
            low, high, discrete = problem.xl, problem.xu, (whole,) * problem.n_var
        self.low, self.discrete = np.array(low, dtype=float), np.array(discrete)
        self.span = np.array(high, dtype=float) - self.low
        self._dtype = (problem.vtype or int) if self.discrete.all() else float
        if not np.isfinite(self.span).all():
            raise ValueError(f"benchmark {problem.name()} needs finite bounds")

    def draw(self, n: int, which: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw n uniform unit values of each variable that the n_var booleans `which` select."""
        unit, span = rng.random((n, which.sum())), self.span[which]
        return np.where(self.discrete[which], np.floor(unit * (span + 1)) / span.clip(1), unit)

    def decoded(self, unit: np.ndarray) -> np.ndarray | list[dict[str, object]]:
        """Convert rows×n_var unit values to what the problem evaluates."""
        X = self.low + unit * self.span
        X[:, self.discrete] = X[:, self.discrete].round()
        if not self._named:
            return X.astype(self._dtype)
        columns = map(_values, self._named.values(), X.T)
        return [dict(zip(self._named, row, strict=True)) for row in zip(*columns, strict=True)]


def _domain(variable: Variable) -> tuple[float | None, float | None, bool]:
    """Give a variable's lowest and highest value, and whether it is discrete."""
    if isinstance(variable, Real | Integer):
        return variable.lb, variable.ub, isinstance(variable, Integer)
    return 0, len(variable.options) - 1 if isinstance(variable, Choice) else 1, True


def _values(variable: Variable, numbers: np.ndarray) -> list[object]:
    if isinstance(variable, Choice):
        return [variable.options[int(index)] for index in numbers]
    return numbers.astype(bool if isinstance(variable, Binary) else variable.vtype).tolist()
