"""The true values of policies, and the best that they could be, for logs that were simulated."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import moocore
import numpy as np
import torch
from torch import Tensor

from pymoo_offpolicy._util.torch_modes import standard_modes
from pymoo_offpolicy.evaluation.probabilities import Predictor
from pymoo_offpolicy.indicators.volume import hypervolume
from pymoo_offpolicy.logs import Truth
from pymoo_offpolicy.policies import Choices, PolicyClass
from pymoo_offpolicy.problem.attainable import AttainableSet
from pymoo_offpolicy.problem.limits import Limits
from pymoo_offpolicy.problem.valuation import CHUNK_CELLS, POLICIES_AT_ONCE
from pymoo_offpolicy.sample import Sample
from pymoo_offpolicy.simulation.simulator import Simulator


class TrueValues:
    """A benchmark's truth on a fixed set of contexts. Copies of a problem share it.

    Args:
        sample, n_obj, limits: The problem maximises the sample's first `n_obj` gains, within the
            limits.
    """

    def __init__(
        self, truth: Truth, contexts: np.ndarray, sample: Sample, n_obj: int, limits: Limits
    ) -> None:
        self._truth, self._contexts = truth, contexts
        self._sample, self._n_obj, self._limits = sample, n_obj, limits
        self._features: tuple[PolicyClass, list[Tensor]] | None = None
        self._best: dict[tuple[float, ...], np.ndarray] = {}

    def __deepcopy__(self, memo: dict) -> Self:
        return self

    @cached_property
    def means(self) -> np.ndarray:
        """rows×A×m: the mean of each outcome of the logs, in its own units and sign."""
        return self._truth.mean_rewards(self._contexts)

    @cached_property
    def gains(self) -> np.ndarray:
        """rows×A×M: the expectation of each of the sample's gains, utilities included."""
        if self._sample.utilities is None:
            return self._sample.gains_of(self.means)
        if not isinstance(self._truth, Simulator):
            raise ValueError("true expected utilities need logs from simulate_logs")
        return self._truth.expected(self._sample.gains_of, self._contexts)

    @cached_property
    def context_free(self) -> "TrueValues":
        """The same for the policies that ignore the context: the mixtures of constant actions."""
        averaged = TrueValues(
            self._truth, self._contexts[:1], self._sample, self._n_obj, self._limits
        )
        averaged.means = self.means.mean(0, keepdims=True)
        averaged.gains = self.gains.mean(0, keepdims=True)
        return averaged

    @standard_modes()
    def of(self, policy_class: PolicyClass, X: np.ndarray, table: np.ndarray) -> np.ndarray:
        """Give the K×j expectations of a rows×A×j `table` for K×n_var X."""
        values = torch.tensor(table.T.copy())
        j, A, n = values.shape
        step = max(1, CHUNK_CELLS["cpu"] // (POLICIES_AT_ONCE * A))
        # Forecasts take most of the time, and `verbose` asks for them in every generation.
        if self._features is None or self._features[0] is not policy_class:
            parts = np.split(self._contexts, range(step, n, step))
            self._features = policy_class, [policy_class.features(part) for part in parts]
        allowed = torch.tensor(self._sample.allowed)[:, None]
        parameters, total = torch.tensor(X), values.new_zeros(len(X), j)
        for features, part in zip(self._features[1], values.split(step, dim=2), strict=True):
            groups = parameters.split(POLICIES_AT_ONCE), total.split(POLICIES_AT_ONCE)
            for group, sums in zip(*groups, strict=True):
                logits = policy_class.logits(group, features.to(parameters))
                sums += Choices(logits, None if allowed.all() else allowed).total(part)
        return total.numpy() / n

    def of_policies(self, policies: Sequence[Predictor], table: np.ndarray) -> np.ndarray:
        """Give the K×j expectations of a rows×A×j `table` under K policies."""
        totals = []
        for each in policies:
            chances = np.asarray(each.predict_proba(self._contexts))
            if chances.shape != table.shape[:2]:
                raise ValueError(f"predict_proba must give {table.shape[:2]}, not {chances.shape}")
            totals.append(np.tensordot(chances, table))
        return np.array(totals) / len(table)

    @standard_modes()
    def feasible(self, gains: np.ndarray) -> np.ndarray:
        """Keep the rows of K×M `gains` that meet the limits, and their objectives' columns."""
        return gains[self._limits.miss(torch.tensor(gains)).numpy() == 0, : self._n_obj]

    @property
    def front(self) -> np.ndarray:
        """N×n_obj gains on the Pareto front of all policies that meet the limits."""
        return self._attainable.front

    @standard_modes()
    def best_points(self, reference: np.ndarray, K: int | None) -> np.ndarray:
        """Give the whole front, or the at most K feasible gains with the largest hypervolume."""
        if K is not None and (K, *reference) not in self._best:
            self._best[K, *reference] = self._attainable.best_points(reference, K)
        return self.front if K is None else self._best[K, *reference]

    def best_hypervolume(self, reference: np.ndarray, K: int | None) -> float:
        """Give the hypervolume of the `best_points`."""
        return volume_of(self.best_points(reference, K), reference)

    @cached_property
    @standard_modes()
    def _attainable(self) -> AttainableSet:
        gains = self.gains[:, self._sample.allowed]
        return AttainableSet(gains[..., : self._n_obj], -self._limits(torch.tensor(gains)).numpy())


@standard_modes()
def volume_of(points: np.ndarray, reference: np.ndarray) -> float:
    """Compute the hypervolume of any number of points. It is exact up to five objectives."""
    if not 1 < len(reference) <= 5 or len(points) == 0:
        return float(hypervolume(points, reference))
    return float(moocore.hypervolume(points, ref=reference, maximise=True))
