"""Self-normalised inverse propensity scoring (Swaminathan and Joachims 2015)."""

import torch
from torch import Tensor

from pymoo_offpolicy._util.arguments import strict_keywords
from pymoo_offpolicy.estimators.ips import ImportanceWeighted
from pymoo_offpolicy.policies import Choices
from pymoo_offpolicy.sample import Sample


class SNIPS(ImportanceWeighted):
    """Σ w·y / Σ w. Unlike IPS, it stays in the rewards' range, and is equivariant to shifts."""

    @strict_keywords
    def __init__(self) -> None:
        """It has no options."""

    def fit(self, sample: Sample) -> None:
        super().fit(sample)
        self.gains = torch.nn.functional.pad(self.gains, (0, 1), value=1.0)

    def statistics(self, choices: Choices, rows: slice) -> Tensor:
        return choices.weighted(self.weights(choices, rows)) @ self.gains[rows]

    def values(self, means: Tensor) -> Tensor:
        return means[:, :-1] / means[:, -1:]
