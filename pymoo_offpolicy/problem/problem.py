"""Off-policy multi-objective optimisation as a pymoo problem."""

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from pymoo.core.problem import Problem

from pymoo_offpolicy._util import registry
from pymoo_offpolicy._util.arguments import strict_keywords, whole
from pymoo_offpolicy._util.limits import ByObjective, Limit, as_limits
from pymoo_offpolicy._util.torch_modes import standard_modes
from pymoo_offpolicy.esr.distribution import Utility
from pymoo_offpolicy.estimators import Estimator
from pymoo_offpolicy.forecasts import Forecasts, ModelBased
from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.models import ModelLike, as_model
from pymoo_offpolicy.policies.custom import PolicyLike, as_policy_class
from pymoo_offpolicy.policies.recoded import WithCategoryScores
from pymoo_offpolicy.problem.limits import Limits
from pymoo_offpolicy.problem.reference import reference_gains
from pymoo_offpolicy.problem.truth import TrueValues, volume_of
from pymoo_offpolicy.problem.valuation import Valuation
from pymoo_offpolicy.sample import Sample
from pymoo_offpolicy.serving.policy import Policy
from pymoo_offpolicy.serving.summary import Summary
from pymoo_offpolicy.simulation import OutcomeTable
from pymoo_offpolicy.tables.frames import record

N_RANDOM_POLICIES = 10_000


class OffPolicyProblem(Problem):
    """A row of X is a policy, and its F is estimated from logged decisions.

    F is in the user's units, to be minimised: minus the estimate of a maximised objective, and
    the estimate itself of a minimised one. It is measured on the rows that the search sees, so it
    is no guarantee; `evaluate` gives those.

    Args:
        benchmark: The problem or table that `logs` were simulated from. It only scores results.
        estimator: A registered name or an `Estimator`; by default `PessimisticModel()`.
        policy: A registered name, a `PolicyClass`, a feature function or a torch module; by
            default a softmax of reward forecasts. "bilinear" is the paper's.
        model: The reward model: a registered name, a `RewardModel` or a scikit-learn regressor;
            by default `models.StackedModel()`. It is fitted when something first needs it.
        at_most, at_least: Limits on the estimated means of objectives, by name and in the user's
            units, also with `utilities`. Each is a column of G, those of `at_most` first.
        ref_point: With the signs of F, in order or by name. By default the origin for a
            benchmark, and otherwise a point beyond both ends of the trade-off.
        utilities: Functions of the reward vector, in the user's units, whose expectations are
            maximised in place of the rewards'.
        seed: Fixes whatever is fitted here, before `minimize`.
        device, dtype: Where and how precisely rows are evaluated. Totals are always float64.

    Attributes:
        ceiling: The highest gain that the paper's methods count. It is 1 on simulated logs, whose
            mean rewards lie in the unit box, and otherwise infinite. F itself is never clipped.
    """

    @strict_keywords
    @standard_modes()
    def __init__(
        self,
        benchmark: Problem | OutcomeTable | None = None,
        logs: Logs | None = None,
        *,
        estimator: str | Estimator | None = None,
        policy: PolicyLike | None = None,
        model: ModelLike | None = None,
        at_most: ByObjective | None = None,
        at_least: ByObjective | None = None,
        ref_point: ArrayLike | None = None,
        utilities: Sequence[Utility] | None = None,
        seed: int | None = 0,
        device: str | torch.device | None = None,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        if getattr(logs, "on_disk", False):
            raise ValueError("logs: a problem needs its rows in memory, so give logs.sample()")
        if not isinstance(logs, Logs):
            raise ValueError(
                f"logs must be a Logs, not {type(logs).__name__}; without a benchmark, write "
                "OffPolicyProblem(logs=logs)"
            )
        if dtype not in (torch.float32, torch.float64):
            raise ValueError(f"dtype must be torch.float32 or torch.float64, not {dtype!r}")
        seed = None if seed is None else whole("seed", seed, at_least=0)
        self.benchmark, self.logs, self.utilities = benchmark, logs, utilities
        self._truths = {} if benchmark is None else _truths(benchmark, logs)
        estimator = _as_estimator("pessimistic-model" if estimator is None else estimator)
        policy_class = as_policy_class("forecast" if policy is None else policy)
        if logs.encoding.coded and not isinstance(policy_class, ModelBased):
            policy_class = WithCategoryScores(policy_class)
        limits = as_limits(logs.names, at_most, at_least)
        sample = Sample(
            logs,
            utilities=utilities,
            limited=[limit.objective for limit in limits],
            seed=seed,
            device=_device(device),
            dtype=dtype,
        )
        self.limits, m = Limits(sample, limits), len(logs.names if utilities is None else utilities)
        if ref_point is None and self._truths and utilities is None:
            ref_point = np.zeros(m)
        self.ceiling = 1.0 if logs.truth is not None and utilities is None else np.inf
        if ref_point is not None:
            self.ref_point = _reference(ref_point, sample.names[:m])

        self.forecasts = Forecasts(sample, as_model(model))
        self.forecasts.prepare(estimator)
        self.forecasts.prepare(policy_class)
        self.valuation = Valuation(sample, policy_class, estimator)
        xl, xu = policy_class.box()
        super().__init__(
            n_var=policy_class.n_var, n_obj=m, n_ieq_constr=len(limits), xl=xl, xu=xu, vtype=float
        )

    @strict_keywords
    @standard_modes()
    def under(self, limits: Sequence[Limit]) -> Self:
        """The same problem with other limits. All that was fitted is shared."""
        other = copy.copy(self)
        other.limits, other.n_ieq_constr = Limits(self.valuation.sample, limits), len(limits)
        other.ref_point, other.cache = self.ref_point, {}  # pymoo keeps `pareto_front()` there.
        return other

    @cached_property
    @standard_modes()
    def ref_point(self) -> np.ndarray:
        """With the signs of F. Unless it was given, the reward model places it on first use."""
        return -reference_gains(self.forecasts, self.valuation.estimator)[: self.n_obj]

    @standard_modes()
    def _evaluate(self, X: np.ndarray, out: dict[str, Any], *args: Any, **kwargs: Any) -> None:
        parameters = self.valuation.tensor(self.checked(X))
        gains = self.valuation(parameters.requires_grad_("dF" in out or "dG" in out)).cpu()
        outputs = {"F": -gains[:, : self.n_obj]} | (
            {"G": self.limits(gains)} if self.limits else {}
        )
        for name, values in outputs.items():
            out[name] = values.detach().numpy()
            if f"d{name}" in out:
                # Policies do not interact, so one pass gives a column's gradient for all.
                slopes = [
                    torch.autograd.grad(total, parameters, retain_graph=True)[0]
                    for total in values.sum(0)
                ]
                out[f"d{name}"] = torch.stack(slopes, dim=1).cpu().numpy()
        if not np.isfinite(out["F"]).all():
            row = np.isfinite(out["F"]).all(1).argmin()
            raise ValueError(f"the estimate for row {row} of X is not finite")

    @strict_keywords
    @standard_modes()
    def policies(self, X: ArrayLike) -> list[Policy]:
        """A policy that can act and be saved, for each row of X."""
        logs, policy_class = self.logs, self.valuation.policy_class
        summary = Summary.of(logs.contexts, logs.encoding)
        return [
            Policy(
                f"policy-{k}",
                list(logs.action_names),
                policy_class.rule(x),
                logs.encoding,
                logs.provenance,
                x,
                summary,
            )
            for k, x in enumerate(self.checked(X), start=1)
        ]

    @strict_keywords
    @standard_modes()
    def true_values(self, X: ArrayLike, *, contexts: str = "fresh") -> np.ndarray:
        """K×m true mean rewards, on "fresh" contexts or on the "logged" ones (equation 1)."""
        return self.truth(contexts).of(self.valuation.policy_class, self.checked(X))

    @strict_keywords
    def true_F(self, X: ArrayLike, *, contexts: str = "fresh") -> np.ndarray:
        """`true_values` with the signs of F."""
        self._refuse_utilities()
        return -self.true_values(X, contexts=contexts)

    @strict_keywords
    def truth(self, contexts: str = "fresh") -> TrueValues:
        """The benchmark's side of the problem, for scoring only."""
        if not self._truths:
            raise ValueError("true values need a benchmark: OffPolicyProblem(benchmark, logs)")
        if contexts not in self._truths:
            raise ValueError(f"contexts must be 'fresh' or 'logged', not {contexts!r}")
        return self._truths[contexts]

    @standard_modes()
    def _calc_pareto_front(self, *args: Any, **kwargs: Any) -> np.ndarray:
        self._refuse_utilities()
        front = self.truth().front
        return -front[self.limits.miss(torch.tensor(front)).numpy() == 0]

    def _refuse_utilities(self) -> None:
        if self.utilities is not None:
            raise ValueError("a benchmark gives the truth of mean rewards, not of utilities")

    @strict_keywords
    def checked(self, X: ArrayLike) -> np.ndarray:
        """X as K×n_var finite numbers; one row may be given alone."""
        rows = np.array(X, dtype=float, ndmin=2)
        if rows.ndim != 2 or rows.shape[1] != self.n_var:
            raise ValueError(f"X must have {self.n_var} columns, not the shape {rows.shape}")
        if not np.isfinite(rows).all():
            raise ValueError(f"X is not finite in row {np.isfinite(rows).all(1).argmin()}")
        return rows


@strict_keywords
@standard_modes()
def recovered_hypervolume(
    problem: OffPolicyProblem,
    X: ArrayLike,
    *,
    K: int | None = None,
    reference: str = "front",
    contexts: str = "fresh",
) -> float:
    """The true hypervolume of the policies X above `problem.ref_point`, as a share.

    Args:
        K: Divide by the best K points of the true front, and not by all of it.
        reference: "front", or "random" for the paper's divisor: 10,000 random policies of the
            problem's class. Those are nearly uniform, so that ratio is often above 1.
        contexts: As in `true_values`.
    """
    origin = -problem.ref_point
    reached = volume_of(-problem.true_F(X, contexts=contexts), origin)
    if reference == "front":
        K = None if K is None else whole("K", K)
        best = problem.truth(contexts).best_hypervolume(origin, K)
    elif reference == "random" and K is None:
        random = problem.valuation.policy_class.random(N_RANDOM_POLICIES, np.random.default_rng(0))
        best = volume_of(problem.true_values(random, contexts=contexts), origin)
    else:
        raise ValueError(f"reference must be 'front', or 'random' without K, not {reference!r}")
    if best == 0:
        raise ValueError("no policy is better than ref_point in every objective: check its signs")
    return reached / best


def _truths(benchmark: Problem | OutcomeTable, logs: Logs) -> dict[str, TrueValues]:
    if logs.truth is None:
        raise ValueError("logs were not simulated, so they have no benchmark: pass only logs=")
    if not logs.truth.matches(benchmark):
        given = f"this {benchmark!r:.200}"
        if isinstance(benchmark, Problem):
            given = f"this {benchmark.name()}, with n_var={benchmark.n_var}"
            given += f" and n_obj={benchmark.n_obj}"
        raise ValueError(f"logs were simulated from another benchmark than {given}")
    return {
        "fresh": TrueValues(logs.truth, logs.truth.fresh_contexts()),
        "logged": TrueValues(logs.truth, logs.contexts),
    }


def _as_estimator(estimator: str | Estimator) -> Estimator:
    if isinstance(estimator, str):
        return registry.load("estimators", estimator)()
    if not isinstance(estimator, Estimator):
        raise ValueError(f"estimator must be a name or an object such as IPS(), not {estimator!r}")
    return copy.copy(estimator)


def _device(device: str | torch.device | None) -> torch.device:
    try:
        return torch.zeros(
            1, dtype=torch.float64, device="cpu" if device is None else device
        ).device
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:
        cause = str(error).splitlines()[0]
        raise ValueError(f"device {device!r} is not available: {cause}") from error


def _reference(given: Any, names: list[str | None]) -> np.ndarray:
    """A number for each objective, in order or by name."""
    if isinstance(given := record(given), Mapping):
        if set(given) != set(names):
            raise ValueError(f"ref_point must name the objectives {names}, not {list(given)}")
        given = [given[name] for name in names]
    point, m = np.array(given, dtype=float, ndmin=1), len(names)
    if point.shape != (m,) or not np.isfinite(point).all():
        raise ValueError(f"ref_point must be {m} finite numbers, one for each objective: {point}")
    return point
