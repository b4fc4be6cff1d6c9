"""The settings of one evaluation."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pymoo_offpolicy._util.arguments import error_chance
from pymoo_offpolicy.evaluation.candidates import LOGGING
from pymoo_offpolicy.logs import Logs


@dataclass(frozen=True)
class EvaluationConfig:
    """What to judge policies on and against, and how surely.

    The `training` logs, on which they were fitted, supply the forecasts. If both were `split` from
    one log, constant actions are judged on the two together.
    """

    logs: Logs
    confidence: float = 0.95
    baseline: Any = LOGGING
    joint: bool = True
    training: Logs | None = None
    split: bool = False

    def __post_init__(self) -> None:
        error_chance(self.confidence)
        if not isinstance(self.joint, bool | np.bool_):
            raise ValueError(f"joint must be True or False, not {self.joint!r}")

    @property
    def parts(self) -> list[Logs]:
        """The logs on which constant actions are judged, the held-out ones first."""
        return [self.logs, self.training] if self.split and self.training else [self.logs]
