"""The columns of `verbose=True` that compare with the true front, computed from true values."""

import numpy as np
from pymoo.core.algorithm import Algorithm
from pymoo.indicators.gd import GD
from pymoo.indicators.hv import Hypervolume
from pymoo.indicators.igd import IGD
from pymoo.util.display.output import Output, pareto_front_if_possible

INDICATORS = {"igd": IGD, "gd": GD, "hv": Hypervolume}


class TrueScores(Output):
    """Wraps an `Output`, and recomputes its columns igd, gd, hv and f_gap from true values.

    pymoo compares F with `pareto_front()`. Here F is an estimate, often a pessimistic one, so that
    comparison would mostly show the error of the estimate. The normalisation is pymoo's.
    """

    def __init__(self, output: Output) -> None:
        super().__init__()
        self.output = output

    def update(self, algorithm: Algorithm) -> None:
        self.output(algorithm)
        self.columns, problem = self.output.columns, algorithm.problem
        if (front := pareto_front_if_possible(problem)) is None:
            return
        F = -problem.truth().feasible(problem.true_gains(algorithm.opt.get("X")))
        for column in self.columns:
            if column.name in (*INDICATORS, "f_gap"):
                column.set(_score(column.name, F, front) if len(F) else None)


def show_true_scores(algorithm: Algorithm) -> None:
    """Wrap the output of a verbose algorithm in `TrueScores`, unless that has been done."""
    display = algorithm.display
    if getattr(display, "verbose", False) and not isinstance(display.output, TrueScores | None):
        display.output = TrueScores(display.output)


def _score(name: str, F: np.ndarray, front: np.ndarray) -> float:
    if name == "f_gap":
        return F.min() - front.min()
    return INDICATORS[name](pf=front, zero_to_one=True).do(F)
