"""What our algorithms share: checked arguments, a population of policies, and the display."""

import inspect
from typing import Any

import numpy as np
import torch
from pymoo.core.algorithm import Algorithm
from pymoo.core.population import Population
from pymoo.util.display.column import Column
from pymoo.util.display.output import Output
from torch import Tensor

from pymoo_offpolicy._util.adam import with_gradients
from pymoo_offpolicy._util.arguments import no_others, whole
from pymoo_offpolicy.algorithms.scores import Score, Volume
from pymoo_offpolicy.indicators.volume import METHODS
from pymoo_offpolicy.problem import OffPolicyProblem

PYMOO_OPTIONS = set(inspect.signature(Algorithm.__init__).parameters) - {"self", "kwargs"}


class PolicySetAlgorithm(Algorithm):
    """An algorithm that looks for the K policies with the best joint `score`.

    Args:
        formula: The `method` of `hypervolume`.
        options: pymoo's own keywords, such as `seed` and `callback`. All others are refused.

    Attributes:
        score: From setup on, the worth of each set in a batch of …×K×m gains.
    """

    scoring: type[Score] = Volume

    def __init__(self, K: int = 10, *, formula: str = "auto", **options: Any) -> None:
        unknown = {key: value for key, value in options.items() if key not in PYMOO_OPTIONS}
        no_others(type(self).__name__, unknown)
        super().__init__(**{"output": ScoreOutput(), **options})
        self.K, self.formula = K, formula
        self._check()

    def _check(self) -> None:
        """Check the arguments. This runs again at setup, since `minimize` may overwrite them."""
        self.K = whole("K", self.K)
        if self.formula not in METHODS:
            raise ValueError(f"formula must be one of {METHODS}, not {self.formula!r}")

    @with_gradients()
    def setup(self, problem: OffPolicyProblem, *args: Any, **options: Any) -> Algorithm:
        if not isinstance(problem, OffPolicyProblem):
            raise ValueError(
                f"{type(self).__name__} needs an OffPolicyProblem, not {type(problem).__name__}"
            )
        known = {*vars(self), "progress"}
        no_others(type(self).__name__, {key: None for key in options if key not in known})
        return super().setup(problem, *args, **{"verbose": self.verbose, **options})

    def _setup(self, problem: OffPolicyProblem, **options: Any) -> None:
        self._check()
        self.valuation = problem.valuation
        self.score = self.scoring(problem, self.formula)

    def estimate(self, X: np.ndarray, rows: slice = slice(None)) -> Tensor:
        """K×m gains on the CPU, counted as K evaluations."""
        self.evaluator.n_eval += len(X)
        return self.valuation.estimate(X, rows)


def evaluated_population(X: np.ndarray, gains: Tensor) -> Population:
    """A population that pymoo's evaluator will neither evaluate nor count again."""
    population = Population.new(X=X, F=-gains.detach().numpy())
    for individual in population:
        individual.evaluated.update(("F", "G", "H"))
    return population


class ScoreOutput(Output):
    """The columns of `verbose=True`: the size and the estimated score of the best set so far."""

    def __init__(self) -> None:
        super().__init__()
        self.n_nds, self.score = Column("n_nds", width=6), Column("score")
        self.columns += [self.n_nds, self.score]

    def update(self, algorithm: PolicySetAlgorithm) -> None:
        super().update(algorithm)
        self.n_nds.set(len(algorithm.opt))
        self.score.set(float(algorithm.score(-torch.tensor(algorithm.opt.get("F")))))
