"""The default model: a smooth regression, and then whatever held-out rows show it to need."""

from collections.abc import Sequence

import numpy as np

from pymoo_offpolicy._util.arguments import strict_keywords
from pymoo_offpolicy._util.cores import borrowed_threads
from pymoo_offpolicy.models.base import RewardModel
from pymoo_offpolicy.models.default.baseline import SparseBaseline
from pymoo_offpolicy.models.default.boosting import BoostedTrees
from pymoo_offpolicy.models.default.effects import SparseEffects
from pymoo_offpolicy.models.default.kernel import with_kernel
from pymoo_offpolicy.models.default.networks import NeuralNetworks
from pymoo_offpolicy.models.default.propensity import (
    ImportanceWeights,
    Overlap,
    Pessimism,
    PropensityScores,
)
from pymoo_offpolicy.models.default.regression import BayesianRegression, SharedEffects
from pymoo_offpolicy.models.default.stack import Stack, Stage
from pymoo_offpolicy.models.observations import Observations
from pymoo_offpolicy.serving.arrays import converted
from pymoo_offpolicy.serving.model import StackedForecast

# A dozen curved features follow any smooth shape in one dimension, and each needs a few rows.
CURVED_PER_FEATURE, MOST_CURVED, ROWS_PER_CURVED = 12, 48, 8
# The regression costs A·D³ in each iteration.
MAX_REGRESSION_WORK = 2**27


class KernelFeatures(Stage):
    """As many curved features as the context needs, the rows can inform and time allows."""

    name = "kernel-features"

    def __call__(self, stack: Stack) -> None:
        n, d = stack.scores.shape
        affordable = int((MAX_REGRESSION_WORK / stack.rows.n_actions) ** (1 / 3)) - d
        rank = max(0, min(CURVED_PER_FEATURE * d, MOST_CURVED, n // ROWS_PER_CURVED, affordable))
        stack.basis = with_kernel(stack.basis, stack.scores, rank, stack.rng)


def default_stages(*learners: Stage) -> list[Stage]:
    """The stages in order. Any `learners` take the place of those that forecast the rewards."""
    terms = SharedEffects, BayesianRegression, NeuralNetworks, BoostedTrees, ImportanceWeights
    learners = learners or tuple(kind() for kind in (SparseBaseline, *terms, SparseEffects))
    return [KernelFeatures(), PropensityScores(), *learners, Pessimism(), Overlap()]


class StackedModel(RewardModel):
    """The default: a Bayesian regression, stacked with networks and trees where they help.

    Args:
        stages: What is fitted, in order; by default all that we have.
        without: The names of stages to leave out.

    >>> [stage.name for stage in StackedModel(without=["networks", "trees"]).stages][2:-2]
    ['baseline', 'shared-effects', 'regression', 'importance-weights', 'effects']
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
        stack = Stack(rows, self.stages, seed)
        for stage in self.stages:
            stage(stack)
        model = StackedForecast(
            stack.basis,
            stack.propensity,
            stack.fit.terms,
            stack.fit.weights,
            stack.adjustments,
            stack.centre,
            stack.scale,
            stack.baseline,
            stack.effects,
        )
        return converted(model, lambda array: np.asarray(array).copy())
