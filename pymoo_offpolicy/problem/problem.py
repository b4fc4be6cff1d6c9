"""Off-policy multi-objective optimisation as a pymoo problem."""

import copy
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from pymoo.core.problem import Problem

from pymoo_offpolicy._util import registry
from pymoo_offpolicy._util.arguments import strict_methods, whole
from pymoo_offpolicy._util.limits import ByObjective, Limit, as_limits
from pymoo_offpolicy._util.torch_modes import standard_modes
from pymoo_offpolicy.esr.distribution import Utility
from pymoo_offpolicy.estimators import Estimator
from pymoo_offpolicy.estimators.ips import ImportanceWeighted
from pymoo_offpolicy.estimators.pessimistic_model import PessimisticModel
from pymoo_offpolicy.evaluation.probabilities import Predictor
from pymoo_offpolicy.forecasts import Forecasts, ModelBased
from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.logs.candidates import NO_UTILITIES
from pymoo_offpolicy.logs.selection import unloaded_contexts
from pymoo_offpolicy.models import ModelLike, as_model
from pymoo_offpolicy.policies.custom import PolicyLike, as_policy_class
from pymoo_offpolicy.policies.forecast import ForecastSoftmax
from pymoo_offpolicy.policies.ranking import ForecastRanking
from pymoo_offpolicy.policies.recoded import WithCategoryScores
from pymoo_offpolicy.problem.display import show_true_scores
from pymoo_offpolicy.problem.limits import Limits
from pymoo_offpolicy.problem.reference import reference_gains
from pymoo_offpolicy.problem.truth import TrueValues
from pymoo_offpolicy.problem.valuation import Valuation
from pymoo_offpolicy.sample import Sample
from pymoo_offpolicy.serving.policy import Policy
from pymoo_offpolicy.serving.ranking import RankingPolicy, listed_items
from pymoo_offpolicy.serving.summary import Summary
from pymoo_offpolicy.simulation import OutcomeTable
from pymoo_offpolicy.simulation.bandit import VIOLATION
from pymoo_offpolicy.tables.frames import record
from pymoo_offpolicy.tables.requests import RequestEncoding

PolicySet = ArrayLike | Predictor | Iterable[Predictor] | Mapping[str, Predictor]
"""Rows of X, or policies that can act."""


@strict_methods
class OffPolicyProblem(Problem):
    """A pymoo problem in which a row of X is a policy, and F is estimated from logged decisions.

    F is in the user's units, to be minimised: minus the estimate of a maximised objective, and
    the estimate itself of a minimised one. It is measured on the rows that the search sees, so it
    is no guarantee. The function `pymoo_offpolicy.evaluate` gives intervals from held-out rows.

    Args:
        benchmark: The problem or table that `logs` were simulated from. No estimator or algorithm
            sees it. If it has constraints, the outcome `violation` is no objective, but is limited
            by a last column of G to its rate in the logs, unless `at_most` names it.
        logs: The logged decisions, in memory.
        estimator: A registered name or an `Estimator`; by default `PessimisticModel()`.
        policy: A registered name, a `PolicyClass`, a feature function or a torch module; by
            default a softmax of reward forecasts. "bilinear" is the paper's.
        model: The reward model: a registered name, a `RewardModel` or a scikit-learn regressor;
            by default `models.StackedModel()`. It is fitted when something first needs it.
        at_most, at_least: Limits on the estimated means of objectives, by name and in the user's
            units, also with `utilities`. Each is a column of G, those of `at_most` first.
        actions: The labels of the actions that a policy may take; by default all. The rows of the
            other actions still serve for learning.
        ref_point: The reference point of the hypervolume, with the signs of F, in order or by
            name. By default a benchmark's worst mean outcome, which without `utilities` is the
            origin, and otherwise a point beyond the worst end of the trade-off.
        utilities: Functions of the reward vector, in the user's units, whose expectations are
            maximised in place of the rewards'.
        seed: Fixes the order of the rows and the fit of the model. `minimize` has its own seed.
        device, dtype: Where and how precisely rows are evaluated. Totals are always float64.

    Attributes:
        ceiling: The highest gain that the paper's methods count. It is 1 on simulated logs, whose
            mean rewards lie in the unit box, and otherwise infinite. F itself is never clipped.
    """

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
        actions: Iterable[Hashable] | None = None,
        ref_point: ArrayLike | Mapping[str, float] | None = None,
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
        self._truths: dict[str, TrueValues] = {}
        if benchmark is not None:
            _check_benchmark(benchmark, logs)
        estimator = _as_estimator("pessimistic-model" if estimator is None else estimator)
        policy_class = as_policy_class("forecast" if policy is None else policy)
        if logs.n_slots:
            policy_class = _ranking(policy_class, estimator, utilities)
        if logs.encoding.coded and not isinstance(policy_class, ModelBased):
            policy_class = WithCategoryScores(policy_class)
        limits = as_limits(logs.names, at_most, at_least)
        m = len(logs.names)
        if isinstance(benchmark, Problem) and benchmark.has_constraints():
            m = benchmark.n_obj
            if VIOLATION not in (at_most or {}):
                limits.append(Limit(VIOLATION, 1, float(logs.rewards[:, m].mean())))
        sample = Sample(
            logs,
            utilities=utilities,
            limited=[limit.objective for limit in limits],
            actions=actions,
            seed=seed,
            device=_device(device),
            dtype=dtype,
        )
        self.limits, m = Limits(sample, limits), m if utilities is None else len(utilities)
        if ref_point is None and benchmark is not None and utilities is None:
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
        self.requires_kwargs = True

    @standard_modes()
    def under(self, limits: Sequence[Limit]) -> Self:
        """Return the same problem with other limits. It shares everything that was fitted."""
        other = copy.copy(self)
        other.limits, other.n_ieq_constr = Limits(self.valuation.sample, limits), len(limits)
        # The true front depends on the limits, and pymoo keeps it in `cache`.
        other.ref_point, other.cache, other._truths = self.ref_point, {}, {}
        return other

    @cached_property
    @standard_modes()
    def ref_point(self) -> np.ndarray:
        """The reference point, with the signs of F. The default is computed on first use."""
        if self.benchmark is not None:
            # This is to utilities what the origin is to rewards. No estimate enters it, so the
            # shares of different methods can be compared.
            return -self.truth().gains[..., : self.n_obj].min((0, 1))
        return -reference_gains(self.forecasts, self.valuation.estimator)[: self.n_obj]

    def _evaluate_vectorized(
        self, X: np.ndarray, out: dict[str, np.ndarray], *args: object, **kwargs: Any
    ) -> None:
        # With `requires_kwargs`, pymoo's evaluator passes the algorithm, which a problem sees
        # nowhere else.
        if self.benchmark is not None and kwargs.get("algorithm") is not None:
            show_true_scores(kwargs["algorithm"])
        super()._evaluate_vectorized(X, out, *args)

    @standard_modes()
    def _evaluate(
        self, X: np.ndarray, out: dict[str, np.ndarray], *args: object, **kwargs: object
    ) -> None:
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

    @standard_modes()
    def policies(self, X: ArrayLike) -> list[Policy]:
        """Turn each row of X into a policy that can act and be saved."""
        logs, policy_class = self.logs, self.valuation.policy_class
        summary = Summary.of(unloaded_contexts(sample := self.valuation.sample), logs.encoding)
        kind: Callable[..., Policy] = Policy
        labels, allowed = logs.action_names, None if sample.allowed.all() else sample.allowed
        if isinstance(logs.encoding, RequestEncoding):
            kind = partial(RankingPolicy, n_slots=logs.n_actions)
            labels, allowed = listed_items(logs.encoding, sample.items)
        return [
            kind(
                f"policy-{k}",
                list(labels),
                policy_class.rule(x),
                logs.encoding,
                logs.provenance,
                x,
                summary,
                available_columns={} if logs.n_slots else logs.available_columns,
                allowed=allowed,
            )
            for k, x in enumerate(self.checked(X), start=1)
        ]

    def true_values(self, X: PolicySet, *, contexts: str = "fresh") -> np.ndarray:
        """Give K policies' true mean of each outcome in `logs.names`, `violation` included.

        Args:
            X: K×n_var rows of X; or anything with `predict_proba`, a list or dict of those, or a
                report with policies.
            contexts: "fresh" for contexts that were not logged, or "logged" for the paper's
                equation 1.
        """
        truth = self.truth(contexts)
        return self._expected(truth, truth.means, X)

    def true_F(self, X: PolicySet, *, contexts: str = "fresh") -> np.ndarray:
        """Give the K×n_obj true values of what F estimates, for the arguments of `true_values`."""
        return -self.true_gains(X, contexts=contexts)[:, : self.n_obj]

    def true_gains(self, X: PolicySet, *, contexts: str = "fresh") -> np.ndarray:
        """Give minus `true_F`, and then the true gain of each further outcome that is limited."""
        truth = self.truth(contexts)
        return self._expected(truth, truth.gains, X)

    def truth(self, contexts: str = "fresh") -> TrueValues:
        """Give the benchmark's truth under this problem's limits, which is for scoring only."""
        if self.benchmark is None or (truth := self.logs.truth) is None:
            raise ValueError("true values need a benchmark: OffPolicyProblem(benchmark, logs)")
        if contexts not in ("fresh", "logged"):
            raise ValueError(f"contexts must be 'fresh' or 'logged', not {contexts!r}")
        if contexts not in self._truths:
            rows = truth.fresh_contexts() if contexts == "fresh" else self.logs.contexts
            sample = self.valuation.sample
            self._truths[contexts] = TrueValues(truth, rows, sample, self.n_obj, self.limits)
        return self._truths[contexts]

    def _expected(self, truth: TrueValues, table: np.ndarray, X: PolicySet) -> np.ndarray:
        """Give the K×j expectations of the truth's rows×A×j `table` under the policies X."""
        given: Any = getattr(X, "policies", X)
        given = given.values() if isinstance(given, Mapping) else given
        members: list[Any] = list(given) if np.iterable(given) else [given]
        if not any(hasattr(each, "predict_proba") for each in members):
            return truth.of(self.valuation.policy_class, self.checked(given), table)
        names = self.logs.action_names
        for each in members:
            if not hasattr(each, "predict_proba") or getattr(each, "action_names", names) != names:
                raise ValueError(f"X: {each!r:.200} is not a policy for the actions of these logs")
        return truth.of_policies(members, table)

    def _calc_pareto_front(self, *args: object, **kwargs: object) -> np.ndarray:
        if len(front := self.truth().front) == 0:
            raise ValueError("no policy truly meets the limits, so there is no front")
        return -front

    def checked(self, X: ArrayLike) -> np.ndarray:
        """Return X as K×n_var finite numbers, or raise. A single row may be one-dimensional."""
        rows = np.array(X, dtype=float, ndmin=2)
        if rows.ndim != 2 or rows.shape[1] != self.n_var:
            raise ValueError(f"X must have {self.n_var} columns, not the shape {rows.shape}")
        if not np.isfinite(rows).all():
            raise ValueError(f"X is not finite in row {np.isfinite(rows).all(1).argmin()}")
        return rows


def _ranking(policy_class: object, estimator: Estimator, utilities: object) -> ForecastRanking:
    """Give the policy class for requests, and refuse the parts that need fixed actions."""
    if utilities is not None:
        raise ValueError(NO_UTILITIES)
    if type(policy_class) is not ForecastSoftmax or policy_class.model is not None:
        raise ValueError(
            "policy: a tree or any other class chooses among fixed actions, but these requests "
            "bring their own candidates. Leave policy out, and give model= to change the forecasts"
        )
    if not isinstance(estimator, PessimisticModel | ImportanceWeighted) or getattr(
        estimator, "model", None
    ):
        raise ValueError(
            "estimator: requests with their own candidates take the default estimator, which uses "
            "the problem's model, or one that weighs the shown candidates, such as 'ips'"
        )
    return ForecastRanking()


def _check_benchmark(benchmark: Problem | OutcomeTable, logs: Logs) -> None:
    if logs.truth is None:
        raise ValueError("logs were not simulated, so they have no benchmark: pass only logs=")
    if not logs.truth.matches(benchmark):
        given = f"this {benchmark!r:.200}"
        if isinstance(benchmark, Problem):
            given = f"this {benchmark.name()}, with n_var={benchmark.n_var}"
            given += f" and n_obj={benchmark.n_obj}"
        raise ValueError(f"logs were simulated from another benchmark than {given}")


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


def _reference(given: ArrayLike | Mapping[Any, float], names: list[str | None]) -> np.ndarray:
    """Check a reference point that is given in order or by name, and return it in order."""
    if isinstance(given := record(given), Mapping):
        if set(given) != set(names):
            raise ValueError(f"ref_point must name the objectives {names}, not {list(given)}")
        given = [given[name] for name in names]
    point, m = np.array(given, dtype=float, ndmin=1), len(names)
    if point.shape != (m,) or not np.isfinite(point).all():
        raise ValueError(f"ref_point must be {m} finite numbers, one for each objective: {point}")
    return point
