import numpy as np
import pytest
import torch

from pymoo_offpolicy.serving.arrays import converted
from pymoo_offpolicy.serving.terms import Trees


@pytest.mark.parametrize("convert", [np.array, torch.tensor])
def test_a_sum_of_trees_is_read_off_their_leaves(convert):
    leaves = np.array([[[[1.0, 2, 3, 4], [20, 40, 60, 80]]]])
    questions = np.arange(4).reshape(1, 1, 2, 2)
    trees = Trees(np.array([0, 1, 1, 0]), np.array([0.5, 1, 1, 5]), questions, leaves)
    scores = np.tile([[0.0, 0], [0, 2], [1, 0], [1, 2]], (20_000, 1))
    sums = converted(trees, convert).sums(convert(scores))
    assert sums.tolist() == [[[21, 62, 23, 64] * 20_000]]
