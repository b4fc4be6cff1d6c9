"""Logarithmic smoothing (Sakhi, Aouali, Alquier and Chopin, NeurIPS 2024)."""

import numpy as np
import torch
from torch import Tensor

from pymoo_offpolicy._util.arguments import number, strict_keywords
from pymoo_offpolicy.estimators.ips import ImportanceWeighted
from pymoo_offpolicy.policies import Choices
from pymoo_offpolicy.sample import Sample


class LogSmoothing(ImportanceWeighted):
    """The mean of ln(1 + λ·w·u) / λ, which damps large weights and so errs towards the worst.

    Sakhi et al. take rewards u in [0, 1]. Here u runs from the worst reward in the log (0) to the
    best (1), and the estimate is mapped back to the user's units. It is no confidence bound.

    Args:
        smoothing: λ; by default 1/√n. As it goes to 0, the estimate becomes the IPS of u.
    """

    @strict_keywords
    def __init__(self, smoothing: float | None = None) -> None:
        self.smoothing = None if smoothing is None else number("smoothing", smoothing)
        if self.smoothing == 0:
            raise ValueError("smoothing must be above 0; without any, use IPS()")

    def fit(self, sample: Sample) -> None:
        super().fit(sample)
        worst, spread = sample.gains.min(0), np.ptp(sample.gains, axis=0)
        unit = np.where(spread > 0, spread, 1) / (self.smoothing or sample.n**-0.5)
        self.gains = sample.tensor(((sample.gains - worst) / unit).T)
        self.worst, self.unit = torch.tensor(np.array([worst, unit]), device=sample.device)

    def statistics(self, choices: Choices, rows: slice) -> Tensor:
        terms = (self.weights(choices, rows)[:, None] * self.gains[:, rows]).log1p()
        return choices.weighted(terms).sum(2)

    def values(self, means: Tensor) -> Tensor:
        return self.worst + self.unit * means
