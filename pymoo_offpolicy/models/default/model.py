"""The default model: a smooth regression, and whatever held-out rows show it to need besides."""

from collections.abc import Sequence

import numpy as np

from pymoo_offpolicy._util.arguments import strict_keywords
from pymoo_offpolicy._util.cores import borrowed_threads
from pymoo_offpolicy.models.base import RewardModel
from pymoo_offpolicy.models.default.baseline import SparseBaseline
from pymoo_offpolicy.models.default.boosting import BoostedTrees
from pymoo_offpolicy.models.default.effects import SparseEffects
from pymoo_offpolicy.models.default.labels import OrderedLabels
from pymoo_offpolicy.models.default.networks import NeuralNetworks
from pymoo_offpolicy.models.default.propensity import (
    ImportanceWeighting,
    Overlap,
    Pessimism,
    PropensityScores,
)
from pymoo_offpolicy.models.default.pursuit import ProjectionPursuit
from pymoo_offpolicy.models.default.regression import (
    BayesianRegression,
    KernelFeatures,
    SharedEffects,
    check_size,
)
from pymoo_offpolicy.models.default.stack import Stack, Stage
from pymoo_offpolicy.models.observations import Observations
from pymoo_offpolicy.serving.arrays import converted
from pymoo_offpolicy.serving.model import StackedForecast


def default_stages(*learners: Stage) -> list[Stage]:
    """List the stages in order. Any `learners` replace those that forecast the rewards."""
    learners = learners or (
        SparseBaseline(),
        SharedEffects(),
        ProjectionPursuit(),
        BayesianRegression(),
        SparseEffects(),
        NeuralNetworks(),
        BoostedTrees(),
        ImportanceWeighting(),
    )
    return [
        OrderedLabels(),
        KernelFeatures(),
        PropensityScores(),
        *learners,
        Pessimism(),
        Overlap(),
    ]


class StackedModel(RewardModel):
    """The default model: a Bayesian regression, stacked with networks and trees where they help.

    Args:
        stages: What is fitted, in order. By default, these are all the stages.
        without: The names of stages to leave out.

    >>> [stage.name for stage in StackedModel(without=["networks", "trees"]).stages][3:7]
    ['baseline', 'shared-effects', 'projection-pursuit', 'regression']
    """

    @strict_keywords
    def __init__(self, stages: Sequence[Stage] | None = None, *, without: Sequence[str] = ()):
        stages = default_stages() if stages is None else stages
        without = [without] if isinstance(without, str) else without
        names = [stage.name for stage in stages]
        if unknown := [name for name in without if name not in names]:
            raise ValueError(f"without: {unknown[0]!r} is not among the stages: {', '.join(names)}")
        self.stages = [stage for stage in stages if stage.name not in without]
        if not any(stage.learns for stage in self.stages):
            raise ValueError("the model needs a stage that forecasts, such as 'regression'")

    @borrowed_threads()
    def fit(self, rows: Observations, seed: int) -> StackedForecast:
        if any(isinstance(stage, BayesianRegression) for stage in self.stages):
            check_size(rows)
        stack = Stack(rows, self.stages, seed)
        for stage in self.stages:
            stage(stack)
        model = StackedForecast(
            stack.expansion.basis,
            stack.propensity,
            stack.fit.terms,
            stack.fit.weights,
            stack.adjustments,
            stack.centre,
            stack.scale,
            stack.baseline,
            stack.effects(stack),
        )
        return converted(model, lambda array: np.asarray(array).copy())
