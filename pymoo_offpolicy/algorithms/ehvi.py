"""Expected hypervolume by the bootstrap: a baseline of Alizadeh et al. (2024), section 6.2."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pymoo_offpolicy._util.arguments import whole
from pymoo_offpolicy.algorithms.gradient import GradientAscent
from pymoo_offpolicy.estimators.ips import IPS
from pymoo_offpolicy.problem import OffPolicyProblem, Valuation
from pymoo_offpolicy.sample import Sample


class EHVI(GradientAscent):
    """The paper's Algorithm 1 on the mean hypervolume of IPS estimates from resampled logs.

    The search uses IPS whatever the problem's estimator is; that only gives the result's F. A
    policy counts as one evaluation in each step. For the other arguments, see `GradientAscent`.

    Args:
        n_resamples: The number of bootstrap resamples, which are drawn once. The paper calls it N,
            and gives no value.
    """

    def __init__(
        self,
        K: int = 10,
        *,
        n_resamples: int = 32,
        batch_size: int | None = None,
        **options: Any,
    ) -> None:
        self.n_resamples = n_resamples
        batch_size = IPS.batch_size if batch_size is None else batch_size
        super().__init__(K, batch_size=batch_size, **{"plain": True, **options})

    def _check(self) -> None:
        super()._check()
        self.n_resamples = whole("n_resamples", self.n_resamples)
        if not self.plain:
            raise ValueError("plain must be True: EHVI has only the paper's form")

    def _setup(self, problem: OffPolicyProblem, **options: Any) -> None:
        super()._setup(problem)
        sample = self.valuation.sample
        estimator = ResampledIPS(self.n_resamples, seed=int(self.random_state.integers(2**63)))
        estimator.fit(sample)
        self.resampled = Valuation(sample, self.valuation.policy_class, estimator)

    def expected_hypervolume(self, X: Tensor, rows: slice = slice(None)) -> Tensor:
        """Average the hypervolume over the resamples. It is differentiable in the K×n_var X."""
        N, e = self.n_resamples, self.valuation.sample.gains.shape[1]
        estimated, known = self.resampled(X, rows).cpu().tensor_split([N * e], dim=1)
        sets = estimated.unflatten(1, (N, e)).transpose(0, 1)
        sets = torch.cat([sets, known.expand(N, -1, -1)], dim=2)
        return self.score(sets[..., : self.problem.n_obj]).mean()

    def objective(self, X: Tensor, gains: Tensor, rows: slice) -> Tensor:
        expected = self.expected_hypervolume(X, rows)
        self._expected = float(expected.detach())
        return expected

    def merit(self, gains: Tensor) -> float:
        """Rank a set by its expected hypervolume, so that the search stops when that stalls."""
        if self.batch_rows == self.n_rows:
            return self._expected
        X = self.resampled.tensor(self.ascent.X)
        return float(self.expected_hypervolume(X, self.check_rows))


class ResampledIPS(IPS):
    """The IPS estimates of N bootstrap resamples, as N·e columns. A group is drawn as a whole.

    Drawing a row c times multiplies its gains by c, so all resamples share one set of weights.
    """

    def __init__(self, n_resamples: int, *, seed: int) -> None:
        super().__init__()
        self.n_resamples, self.seed = n_resamples, seed

    def fit(self, sample: Sample) -> None:
        super().fit(sample)
        sample.check_size("the resamples", self.n_resamples * sample.gains.shape[1])
        rng, units = np.random.default_rng(self.seed), sample.clusters
        resamples = []
        for _ in range(self.n_resamples):
            drawn = rng.integers(len(units), size=len(units))
            counts = np.bincount(drawn, minlength=len(units))[units.codes]
            resamples.append(
                self.gains * self.gains.new_tensor(counts / units.mean(counts))[:, None]
            )
        self.gains = torch.cat(resamples, dim=1)
