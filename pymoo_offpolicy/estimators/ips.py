"""Inverse propensity scoring, and the pessimistic form of Alizadeh et al. (2024)."""

import numpy as np
import torch
from torch import Tensor

from pymoo_offpolicy._util.arguments import number, strict_keywords
from pymoo_offpolicy.estimators.base import Estimator
from pymoo_offpolicy.policies import Choices
from pymoo_offpolicy.sample import Sample


class ImportanceWeighted(Estimator):
    """The base of estimators that weigh each logged reward by w = π(A | x) / π₀(A | x)."""

    takes_weights = True

    def fit(self, sample: Sample) -> None:
        self.n = sample.n
        self.actions = sample.tensor(sample.actions)
        self.inverse_propensities = torch.tensor(1 / sample.propensities, device=sample.device)
        self.gains = torch.tensor(sample.logged_gains, device=sample.device)

    def weights(self, choices: Choices, rows: slice) -> Tensor:
        """Give K×rows importance weights, as doubles, which sums of uncentred rewards need."""
        return choices.of(self.actions[rows]) * self.inverse_propensities[rows]


class IPS(ImportanceWeighted):
    """The mean of w·y (equation 5), with w capped at `clip` (the paper's M) if that is given."""

    @strict_keywords
    def __init__(self, clip: float | None = None) -> None:
        self.clip = None if clip in (None, np.inf) else number("clip", clip)

    def statistics(self, choices: Choices, rows: slice) -> Tensor:
        weights = self.weights(choices, rows)
        clipped = weights if self.clip is None else weights.clamp(max=self.clip)
        return choices.weighted(clipped) @ self.gains[rows]


class PessimisticIPS(ImportanceWeighted):
    """IPS less βσM/n, where M² sums each row's largest squared weight (equations 6 and 7).

    It needs the whole logging distribution. The paper's β=0.2 is a regulariser, and gives no
    confidence bound: `pymoo_offpolicy.theory` has the β and σ that do. Estimates are not clipped.
    """

    @strict_keywords
    def __init__(self, beta: float = 0.2, sigma: float = 1.0) -> None:
        self.beta, self.sigma = number("beta", beta), number("sigma", sigma)

    def fit(self, sample: Sample) -> None:
        super().fit(sample)
        if not sample.has_distribution:
            raise ValueError(
                "estimator 'pessimistic-ips' needs the whole logging distribution (n×A "
                "propensities), but the logs have only the logged action's; the default estimator "
                "needs no more than that"
            )

        def inverse(rows: slice) -> Tensor:
            distribution = sample.tensor(sample.distribution(rows).T)
            impossible = distribution == 0
            unbounded = (
                impossible if sample.available is None else impossible & sample.available[:, rows]
            )
            if unbounded.any():
                action, row = unbounded.nonzero()[0].tolist()
                raise ValueError(
                    f"estimator 'pessimistic-ips' has an infinite width: propensities are 0 for "
                    f"the available action {action} in row {sample.order[rows][row]}"
                )
            return distribution.reciprocal().masked_fill(impossible, 0)

        self.inverse_distribution = sample.table("the logging distribution", inverse)
        self.weighted_gains = (self.gains.T * self.inverse_propensities).contiguous()

    def statistics(self, choices: Choices, rows: slice) -> Tensor:
        logged, peak = choices.of_and_peak(self.actions[rows], self.inverse_distribution[:, rows])
        estimates = choices.weighted(logged).double() @ self.weighted_gains[:, rows].T
        squares = choices.weighted(peak).square().sum(1, keepdim=True)
        return torch.cat([estimates, squares.double()], dim=1)

    def values(self, means: Tensor) -> Tensor:
        return means[:, :-1] - self.beta * self.sigma * (means[:, -1:] / self.n).sqrt()
