"""The settings of one evaluation."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pymoo_offpolicy._util.arguments import error_chance
from pymoo_offpolicy.evaluation.candidates import LOGGING
from pymoo_offpolicy.logs import Logs


@dataclass(frozen=True)
class EvaluationConfig:
    """The data, the comparisons and the confidence level of an evaluation.

    Attributes:
        logs: the held-out logs.
        confidence, baseline, joint: as for `evaluate`.
        training: the logs on which the policies were fitted, if any. The outcome model is then
            fitted on them, and is otherwise cross-fitted.
        split: whether `logs` and `training` are the two parts of one log. Constant actions are then
            judged on both.
        references: further policies, by name, with which every candidate and every constant action
            is compared. They must not have been fitted on `logs`.
        allowed: A booleans, if only some actions may be taken from now on. The others are not
            evaluated as constant actions.
        items: the same for requests: the labels of the items that may be shown.
    """

    logs: Logs
    confidence: float = 0.95
    baseline: Any = LOGGING
    joint: bool = True
    training: Logs | None = None
    split: bool = False
    references: Mapping[str, Any] = field(default_factory=dict)
    allowed: np.ndarray | None = None
    items: list | None = None

    def __post_init__(self) -> None:
        error_chance(self.confidence)
        if not isinstance(self.joint, bool | np.bool_):
            raise ValueError(f"joint must be True or False, not {self.joint!r}")

    @property
    def parts(self) -> list[Logs]:
        """The logs on which constant actions are judged, the held-out ones first."""
        return [self.logs, self.training] if self.split and self.training else [self.logs]
