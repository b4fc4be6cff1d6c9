"""The base class of the algorithms that optimise a set of policies, and its verbose output."""

import inspect
from typing import Any

import numpy as np
import torch
from pymoo.core.algorithm import Algorithm
from pymoo.core.population import Population
from pymoo.core.result import Result
from pymoo.util.display.column import Column
from pymoo.util.display.output import Output
from pymoo.util.optimum import filter_optimum
from torch import Tensor

from pymoo_offpolicy._util.arguments import no_others, whole
from pymoo_offpolicy._util.torch_modes import standard_modes
from pymoo_offpolicy.algorithms.pool import Pool
from pymoo_offpolicy.algorithms.scores import Score, Volume
from pymoo_offpolicy.indicators.volume import METHODS
from pymoo_offpolicy.problem import OffPolicyProblem
from pymoo_offpolicy.problem.display import show_true_scores

# A subclass's F and G are compared with the estimates at this many random points.
PROBES = 32


class PolicySetAlgorithm(Algorithm):
    """An algorithm that looks for the K policies with the best joint `score`.

    Args:
        K: The number of policies.
        formula: The `method` of `hypervolume`. Here "auto" is exact only where that is about as
            fast as the estimate, which it always is for K ≤ 10.
        options: pymoo's own keywords, such as `seed` and `callback`. All others are refused.

    Attributes:
        score: From setup on, the function that scores each set in a batch of …×K×m gains.
    """

    scoring: type[Score] = Volume

    def __init__(self, K: int = 10, *, formula: str = "auto", **options: Any) -> None:
        constructors = [vars(each).get("__init__") for each in type(self).__mro__[:-1]]
        signatures = map(inspect.signature, filter(None, constructors))
        known = [p for each in signatures for p in list(each.parameters.values())[1:]]
        no_others(type(self).__name__, options, [p.name for p in known if p.kind != p.VAR_KEYWORD])
        super().__init__(**{"output": ScoreOutput(), **options})
        self.K, self.formula = K, formula
        self._check()

    def _check(self) -> None:
        """Check the arguments. This runs again at setup, since `minimize` may overwrite them."""
        self.K = whole("K", self.K)
        if self.formula not in METHODS:
            raise ValueError(f"formula must be one of {METHODS}, not {self.formula!r}")

    @standard_modes()
    def setup(self, problem: OffPolicyProblem, *args: Any, **options: Any) -> Algorithm:
        if not isinstance(problem, OffPolicyProblem):
            raise ValueError(
                f"{type(self).__name__} needs an OffPolicyProblem, not {type(problem).__name__}"
            )
        no_others(type(self).__name__, options, [*vars(self), "progress"])
        if self.is_initialized:
            raise self._already_run()
        return super().setup(problem, *args, **{"verbose": self.verbose, **options})

    def run(self) -> Result:
        # `minimize` ignores its problem if the algorithm has one, and would return the old result.
        if self.is_initialized and not self.has_next():
            raise self._already_run()
        return super().run()

    def _already_run(self) -> ValueError:
        name = type(self).__name__
        return ValueError(
            f"this {name} has already run, and holds the policies of that run: give a new "
            f"{name}(), or set its `termination` to continue on the same problem"
        )

    @standard_modes()
    def infill(self) -> Population | None:
        return super().infill()

    def _setup(self, problem: OffPolicyProblem, **options: Any) -> None:
        self._check()
        self.valuation = problem.valuation
        _refuse_other_outputs(type(self).__name__, problem)
        self.score = self.scoring(problem, self.formula)
        if problem.benchmark is not None:
            show_true_scores(self)

    def estimate(self, X: np.ndarray, rows: slice = slice(None)) -> Tensor:
        """Estimate the K×m gains of X on the CPU, and count K evaluations."""
        self.evaluator.n_eval += len(X)
        return self.valuation.estimate(X, rows)[:, : self.problem.n_obj]

    def pool(self, X: np.ndarray) -> Pool:
        """Estimate all gains of X on all rows, limited ones included, and count the evaluations."""
        self.evaluator.n_eval += len(X)
        return Pool(X, self.valuation.estimate(X))

    def population(self, pool: Pool) -> Population:
        """Convert a pool to an evaluated population, with F and G."""
        population = evaluated_population(pool.X, pool.gains[:, : self.problem.n_obj])
        if self.problem.limits:
            population.set(G=self.problem.limits(pool.gains).numpy())
        return population

    @standard_modes()
    def advance(self, infills: Population | None = None, **options: Any) -> Any:
        # Without a G, pymoo would take the members of an `evaluated_population` to be feasible.
        if self.problem.limits and infills is not None and infills.get("G").size == 0:
            infills.set(G=self.problem.evaluate(infills.get("X"), return_values_of=["G"]), CV=None)
        return super().advance(infills, **options)

    def front(self, population: Population) -> Population:
        """Select the members to return, or the least infeasible one if none meets the limits."""
        members = feasible_members(population) if self.problem.limits else population
        return self.score.front(members) if len(members) > 1 else members


def feasible_members(population: Population) -> Population:
    """Select the feasible members or, as pymoo does, the least infeasible one."""
    feasible = population[population.get("feas")]
    return feasible if len(feasible) else filter_optimum(population, least_infeasible=True)


def _refuse_other_outputs(algorithm: str, problem: OffPolicyProblem) -> None:
    """Refuse a subclass of the problem that computes its own F or G.

    These algorithms differentiate the estimates directly, and would silently ignore such a change.
    """
    same = (problem.n_ieq_constr, problem.n_eq_constr) == (len(problem.limits), 0)
    hooks = "_evaluate", "do", "evaluate"
    own = [getattr(getattr(problem, hook), "__func__", None) for hook in hooks]
    if same and own != [getattr(OffPolicyProblem, hook) for hook in hooks]:
        X = np.random.default_rng(0).uniform(problem.xl, problem.xu, (PROBES, problem.n_var))
        gains = problem.valuation.estimate(X)
        ours = torch.cat([-gains[:, : problem.n_obj], problem.limits(gains)], dim=1).numpy()
        theirs = np.hstack(problem.evaluate(X, return_values_of=["F", "G"]))
        same = ours.shape == theirs.shape and np.allclose(ours, theirs, atol=0)
    if not same:
        raise ValueError(
            f"{algorithm} cannot follow the constraints or objectives that "
            f"{type(problem).__name__} computes itself: give limits as at_most= and at_least=, "
            "or use one of pymoo's algorithms, such as NSGA2"
        )


def evaluated_population(X: np.ndarray, gains: Tensor) -> Population:
    """Make a population that pymoo's evaluator will neither evaluate nor count again."""
    population = Population.new(X=X, F=-gains.detach().numpy())
    for individual in population:
        individual.evaluated.update(("F", "G", "H"))
    return population


class ScoreOutput(Output):
    """The columns of `verbose=True`: the size and the estimated score of the best set so far.

    On a benchmark there is also the column igd, which `TrueScores` fills.
    """

    def __init__(self) -> None:
        super().__init__()
        self.n_nds, self.score = Column("n_nds", width=6), Column("score")
        self.columns += [self.n_nds, self.score]

    def initialize(self, algorithm: PolicySetAlgorithm) -> None:
        if algorithm.problem.benchmark is not None:
            self.columns += [Column("igd")]

    def update(self, algorithm: PolicySetAlgorithm) -> None:
        super().update(algorithm)
        self.n_nds.set(len(algorithm.opt))
        self.score.set(float(algorithm.score(-torch.tensor(algorithm.opt.get("F")))))
