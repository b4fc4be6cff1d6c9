"""Gradient ascent on a joint score of K policies, which PessHVI, PessESR and EHVI share."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from pymoo.core.population import Population
from pymoo.core.result import Result
from pymoo.core.sampling import Sampling
from pymoo.core.termination import Termination
from pymoo.termination.max_gen import MaximumGenerationTermination
from torch import Tensor

from pymoo_offpolicy._util.arguments import number, whole
from pymoo_offpolicy._util.torch_modes import standard_modes
from pymoo_offpolicy.algorithms.ascent import Ascent, Refinement, switching_gradient
from pymoo_offpolicy.algorithms.base import PolicySetAlgorithm
from pymoo_offpolicy.algorithms.pool import Pool, best_subset, onto_limits
from pymoo_offpolicy.algorithms.scores import BoxedVolume, Score, Volume
from pymoo_offpolicy.algorithms.start import GivenStart, Start, WarmStart
from pymoo_offpolicy.problem import OffPolicyProblem
from pymoo_offpolicy.problem.valuation import STEADY_BATCHES

# Scores on different minibatches are not comparable, so the set is scored on fixed rows after this
# many steps.
STEPS_BETWEEN_CHECKS = 8
# A search has converged when three such checks in a row improve the score by less than this share.
MAX_GENERATIONS, PATIENCE, TOLERANCE = 500, 3 * STEPS_BETWEEN_CHECKS, 3e-4


class Parts(NamedTuple):
    """The classes that give a search its start, its step size schedule and its score."""

    start: type[Start]
    ascent: type[Ascent]
    score: type[Score]


class GradientAscent(PolicySetAlgorithm):
    """Adam on the joint `score` of K policies. One generation is one step.

    `pop` holds the current policies, with F as estimated on that step's rows. The result's F is
    exact, on all rows. A policy that violates one of the problem's limits steps back towards it.
    For a policy class without a gradient, the start is the whole search, in one generation.

    Args:
        plain: Algorithm 1 of Alizadeh et al. (2024): a random start, a constant step, and the last
            set as the result. Otherwise a warm start, steps that shrink, and the best set seen.
        batch_size: The most rows in a step; by default as many as the estimator needs.
        learning_rate: Adam's step size; by default from the policy class's `step`.
        sampling: The start, as in pymoo: a `Sampling`, a `Population`, or rows of X. Of more than
            K rows the best K are taken, and fewer are repeated.
        options: As for `PolicySetAlgorithm`.
    """

    parts = Parts(WarmStart, Refinement, Volume)
    plain_parts = Parts(Start, Ascent, BoxedVolume)

    def __init__(
        self,
        K: int = 10,
        *,
        plain: bool = False,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        sampling: Sampling | Population | ArrayLike | None = None,
        **options: Any,
    ) -> None:
        self.plain, self.batch_size, self.learning_rate = plain, batch_size, learning_rate
        self.sampling = sampling
        super().__init__(
            K, **options | {"termination": options.get("termination") or Convergence()}
        )

    def _check(self) -> None:
        super()._check()
        if self.plain not in (True, False):
            raise ValueError(f"plain must be True or False, not {self.plain!r}")
        if self.batch_size is not None:
            whole("batch_size", self.batch_size)
        if self.learning_rate is not None and number("learning_rate", self.learning_rate) == 0:
            raise ValueError("learning_rate must be above 0")

    def _setup(self, problem: OffPolicyProblem, **options: Any) -> None:
        self._check()
        self.start, self.schedule, self.scoring = self.plain_parts if self.plain else self.parts
        super()._setup(problem)
        self.n_rows = self.valuation.sample.n
        self.batch_rows = min(self.batch_size or self.valuation.estimator.batch_size, self.n_rows)
        if not self.valuation.policy_class.differentiable:
            if self.plain:
                name = type(self.valuation.policy_class).__name__
                raise ValueError(f"the paper's methods need a gradient, and {name} has none")
            self.batch_rows, self.termination = self.n_rows, MaximumGenerationTermination(1)
        self.check_rows = slice(0, STEADY_BATCHES * self.batch_rows)
        self.best_merit = self.last_improvement = -np.inf
        self.stalled = 0
        self._exact: tuple[int, Population, Population] | None = None

    def objective(self, X: Tensor, gains: Tensor, rows: slice) -> Tensor:
        """Give the scalar that a step maximises, from K×n_var X and its K×m gains on `rows`."""
        return self.score.objective(gains)

    def merit(self, gains: Tensor) -> float:
        """Give the number that ranks the sets seen, from the gains of their feasible members."""
        return self.score.merit(gains)

    def _gradient(self, X: Tensor, gains: Tensor, rows: slice) -> Tensor:
        objective = self.objective(X, gains[:, : self.problem.n_obj], rows)
        gradient = switching_gradient(X, objective, self.problem.limits.miss(gains))
        if not gradient.isfinite().all():
            raise ValueError(f"the gradient is not finite in generation {self.n_gen}")
        return gradient

    def _initialize_infill(self) -> Population:
        start = self.start(self) if self.sampling is None else GivenStart(self, self.sampling)
        X, step, self.start_pool = start(self._gradient)
        self.ascent = self.schedule(X, self.learning_rate or step, self.problem.bounds())
        return self._infill()

    def _infill(self) -> Population:
        rows = self.valuation.sample.minibatch(self.batch_rows, self.random_state)
        X = self.valuation.tensor(self.ascent.X)
        gains = self.valuation(X.requires_grad_(self.valuation.policy_class.differentiable), rows)
        self.gradient = self._gradient(X, gains.cpu(), rows) if X.requires_grad else 0 * X
        self.last = Pool(self.ascent.X, gains.detach().cpu())
        self.evaluator.n_eval += self.K
        return self.population(self.last)

    def _initialize_advance(self, infills: Population | None = None, **options: Any) -> None:
        self._advance(infills)

    def _advance(self, infills: Population | None = None, **options: Any) -> None:
        self.pop: Population = infills
        self.stalled += 1
        if self.batch_rows == self.n_rows:
            self._record(self.last)
        elif (self.n_gen - 1) % STEPS_BETWEEN_CHECKS == 0:
            self._record(self._evaluated(self.last.X, self.check_rows))
        if not self.ascent.returns_best:
            self.opt = self.front(self.pop)
        self.ascent.move(self.gradient.cpu())

    def _record(self, current: Pool) -> None:
        """Keep the set if it is the best so far, and note when the score last improved."""
        merit = self._merit(current)
        if merit > self.best_merit or self.n_gen == 1:
            self.best_merit, self.best = merit, current
            self.opt = self.front(self.population(current))
        if merit - TOLERANCE * abs(merit) > self.last_improvement:
            self.last_improvement, self.stalled = merit, 0

    def _merit(self, members: Pool) -> float:
        gains = members.gains[self.problem.limits.miss(members.gains) == 0, : self.problem.n_obj]
        return self.merit(gains) if len(gains) else -np.inf

    def _evaluated(self, X: np.ndarray, rows: slice = slice(None)) -> Pool:
        return Pool(X, self.valuation.estimate(X, rows))

    def _set_optimum(self) -> None:
        """Do nothing, because `_advance` has already set `opt`."""

    @standard_modes()
    def result(self) -> Result:
        if self.is_initialized and (self.batch_rows < self.n_rows or self.problem.limits):
            # pymoo asks for the result twice, and a pass over all rows can be most of the work.
            if self._exact is None or self._exact[0] != self.n_gen:
                last = self._evaluated(self.last.X)
                outcome = self.population(self._outcome(last))
                self._exact = self.n_gen, self.population(last), self.front(outcome)
            _, self.pop, self.opt = self._exact
        return super().result()

    def _outcome(self, last: Pool) -> Pool:
        """Choose the set to return, by its estimates on all rows."""
        if not self.problem.limits:
            if not self.ascent.returns_best:
                return last
            return max(last, self._evaluated(self.best.X), key=self._merit)
        # The steps oscillate around a limit, so the set is chosen again from the start's pool, the
        # best set and the last.
        pool = last + self._evaluated(self.best.X)
        pool = pool if self.start_pool is None else self.start_pool + pool
        pool = onto_limits(self.problem, pool, self.K, self._evaluated)
        return pool[best_subset(pool.gains, self.K, self.score, sweeps=2)]


class Convergence(Termination):
    """Stops when 24 generations have not raised the score by 0.03%, or after 500."""

    def _update(self, algorithm: GradientAscent) -> float:
        return 1.0 if algorithm.stalled >= PATIENCE else algorithm.n_gen / MAX_GENERATIONS
