from dataclasses import replace

import numpy as np
import pytest
import torch

from pymoo_offpolicy.serving.arrays import converted
from pymoo_offpolicy.serving.model import Margin
from pymoo_offpolicy.serving.terms import Regression, Trees


@pytest.mark.parametrize("convert", [np.array, torch.tensor])
def test_a_sum_of_trees_is_read_off_their_leaves(convert):
    leaves = np.array([[[[1.0, 2, 3, 4], [20, 40, 60, 80]]]])
    questions = np.arange(4).reshape(1, 1, 2, 2)
    trees = Trees(np.array([0, 1, 1, 0]), np.array([0.5, 1, 1, 5]), questions, leaves)
    scores = np.tile([[0.0, 0], [0, 2], [1, 0], [1, 2]], (20_000, 1))
    sums = converted(trees, convert).sums(convert(scores))
    assert sums.tolist() == [[[21, 62, 23, 64] * 20_000]]


def test_weights_folded_into_the_model_leave_the_differences_between_actions(
    default_problem, simulated
):
    rng = np.random.default_rng(0)
    model = default_problem.policies(np.zeros(default_problem.n_var))[0].rule.model
    shape = *model.scale.shape, simulated.n_actions, model.propensity.weights.shape[1] + 1
    model = replace(
        model,
        terms=tuple(Regression(rng.normal(size=shape)) for _ in range(2)),
        weights=rng.normal(size=(2, shape[0])),
        adjustments=(Margin(rng.random(shape[0]), 100.0, 10.0, 0.5),),
        effects=None,
    )
    weights, contexts = rng.random(shape[0]), simulated.contexts
    folded = model.weighted(weights).lower(contexts)[0]
    shared = np.tensordot(weights, model.lower(contexts), 1) - folded
    np.testing.assert_allclose(np.ptp(shared, axis=0), 0, atol=1e-12)
