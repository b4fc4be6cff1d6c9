"""Adam on a joint score of K policies: the loop behind PessHVI and its relatives."""

from typing import Any

import numpy as np
import torch
from pymoo.core.population import Population
from pymoo.core.result import Result
from pymoo.core.termination import Termination
from pymoo.util.optimum import filter_optimum
from torch import Tensor

from pymoo_offpolicy._util.adam import Adam, with_gradients
from pymoo_offpolicy._util.arguments import number, whole
from pymoo_offpolicy.algorithms.base import PolicySetAlgorithm, evaluated_population
from pymoo_offpolicy.algorithms.rehearsal import CLIMBING_STEPS, rehearse
from pymoo_offpolicy.algorithms.start import spread_candidates
from pymoo_offpolicy.indicators.selection import greedy_subset
from pymoo_offpolicy.problem import OffPolicyProblem, Valuation
from pymoo_offpolicy.problem.reference import default_valuation

MAX_GENERATIONS, PATIENCE, TOLERANCE = 500, 24, 3e-4
# A good start is only refined: the further a search goes, the more it fits the estimator's noise.
DECAY = 0.92
# Policies that follow weights are nearly greedy, and a whole step would throw them along the front.
FINE_STEP = 0.2
# Minibatch scores are not comparable, so every so many steps the set is scored on fixed rows.
STEPS_BETWEEN_CHECKS, BATCHES_IN_A_CHECK = 8, 4


class GradientAscent(PolicySetAlgorithm):
    """Adam on the joint `score` of K policies. One generation is one step.

    `pop` holds the current policies, with F as estimated on that step's rows. The result's F is
    exact, on all rows.

    Args:
        plain: Algorithm 1 of Alizadeh et al. (2024): a random start, a constant step, and the last
            set as the result. Otherwise the start comes from the reward model, the steps shrink,
            and the result is the best set seen.
        batch_size: The most rows in a step; by default as many as the estimator needs.
        learning_rate: Adam's; by default from the policy class's `step`.
        options: As for `PolicySetAlgorithm`.
    """

    def __init__(
        self,
        K: int = 10,
        *,
        plain: bool = False,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        **options: Any,
    ) -> None:
        self.plain, self.batch_size, self.learning_rate = plain, batch_size, learning_rate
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
        super()._setup(problem)
        self.n_rows = self.valuation.sample.n
        self.batch_rows = min(self.batch_size or self.valuation.estimator.batch_size, self.n_rows)
        self.check_rows = slice(0, BATCHES_IN_A_CHECK * self.batch_rows)
        self.step = self.learning_rate or self.valuation.policy_class.step
        self.adam = Adam(torch.zeros(self.K, problem.n_var, dtype=torch.float64))
        self.best_merit = self.milestone = -np.inf
        self.stalled = 0
        self._exact: tuple[int, Population, Population] | None = None

    def candidates(self, valuation: Valuation) -> tuple[np.ndarray, Tensor]:
        """Rows of X to start from and their gains, for a policy class that can follow weights."""

        def estimate(X: np.ndarray) -> Tensor:
            self.evaluator.n_eval += len(X)
            return valuation.estimate(X, slice(BATCHES_IN_A_CHECK * valuation.estimator.batch_size))

        return spread_candidates(valuation.policy_class, estimate, self.problem.n_obj, self.K)

    def objective(self, X: Tensor, gains: Tensor, rows: slice) -> Tensor:
        """What a step climbs, from the K×n_var parameters and their K×m gains on `rows`."""
        return self.score(gains)

    def merit(self, gains: Tensor) -> float:
        """What ranks the sets seen."""
        return float(self.score(gains))

    def front(self, population: Population) -> Population:
        """The members to return."""
        return filter_optimum(population)

    @with_gradients()
    def _initialize_infill(self) -> Population:
        policy_class, rng = self.valuation.policy_class, self.random_state
        if self.plain:
            self.X = policy_class.random(self.K, rng)
        elif policy_class.scalarised(np.eye(self.problem.n_obj)) is not None:
            self.X = self._best_candidates(self.valuation)
            self.step = self.learning_rate or FINE_STEP * policy_class.step
        else:
            teacher = default_valuation(self.valuation.sample)
            taught = self._best_candidates(teacher)
            self.X = rehearse(self.valuation, teacher, taught, self.objective, rng)
            self.evaluator.n_eval += self.K * CLIMBING_STEPS
        return self._infill()

    def _best_candidates(self, valuation: Valuation) -> np.ndarray:
        X, gains = self.candidates(valuation)
        return X[np.resize(greedy_subset(gains, self.K, self.score, sweeps=2), self.K)]

    @with_gradients()
    def _infill(self) -> Population:
        rows = self.valuation.sample.minibatch(self.batch_rows, self.random_state)
        X = self.valuation.tensor(self.X).requires_grad_()
        gains = self.valuation(X, rows).cpu()
        (gradient,) = torch.autograd.grad(self.objective(X, gains, rows), X)
        if not gradient.isfinite().all():
            raise ValueError(f"the gradient is not finite in generation {self.n_gen}")
        self.gradient, self.gains = gradient.cpu(), gains.detach()
        self.evaluator.n_eval += self.K
        return evaluated_population(self.X, self.gains)

    def _initialize_advance(self, infills: Population | None = None, **options: Any) -> None:
        self._advance(infills)

    def _advance(self, infills: Population | None = None, **options: Any) -> None:
        self.pop: Population = infills
        self.stalled += 1
        if self.batch_rows == self.n_rows:
            self._judge(self.gains)
        elif (self.n_gen - 1) % STEPS_BETWEEN_CHECKS == 0:
            self._judge(self.valuation.estimate(self.X, self.check_rows))
        if self.plain:
            self.opt = self.front(self.pop)
        else:
            self.step *= DECAY
        moved = self.X + self.step * self.adam.direction(self.gradient).numpy()
        self.X = moved.clip(self.problem.xl, self.problem.xu)

    def _judge(self, gains: Tensor) -> None:
        merit = self.merit(gains)
        if merit > self.best_merit:
            self.best_merit, self.best_X = merit, self.X
            if not self.plain:
                self.opt = self.front(evaluated_population(self.X, gains))
        if merit - TOLERANCE * abs(merit) > self.milestone:
            self.milestone, self.stalled = merit, 0

    def _set_optimum(self) -> None:
        """`_advance` has set it."""

    def result(self) -> Result:
        if self.is_initialized and self.batch_rows < self.n_rows:
            # pymoo asks for the result twice, and a pass over all rows can be most of the work.
            if self._exact is None or self._exact[0] != self.n_gen:
                sets = [self.pop.get("X"), *([] if self.plain else [self.best_X])]
                gains = [self.valuation.estimate(X) for X in sets]
                best = int(np.argmax([self.merit(each) for each in gains]))
                exact = [evaluated_population(*pair) for pair in zip(sets, gains, strict=True)]
                self._exact = self.n_gen, exact[0], self.front(exact[best])
            _, self.pop, self.opt = self._exact
        return super().result()


class Convergence(Termination):
    """Stops when 24 generations have not raised the score by 0.03%, or after 500."""

    def _update(self, algorithm: GradientAscent) -> float:
        return 1.0 if algorithm.stalled >= PATIENCE else algorithm.n_gen / MAX_GENERATIONS
