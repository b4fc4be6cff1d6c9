"""The search, against trying every tree."""

from itertools import product

import numpy as np
import pytest

from pymoo_offpolicy.tables.encoding import Encoding
from pymoo_offpolicy.trees.front import front
from pymoo_offpolicy.trees.nodes import Fork, height
from pymoo_offpolicy.trees.search import TreeSearch
from pymoo_offpolicy.trees.splits import Splits


def search_for(contexts, scores, penalty):
    splits = Splits(Encoding.fit(contexts).layout, contexts, scores.reshape(len(scores), -1))
    return TreeSearch(splits, splits.bins(contexts), scores, np.full(scores.shape[2], penalty))


@pytest.mark.parametrize(("seed", "penalty"), list(product(range(3), [0, 0.03])))
def test_two_levels_are_exact(seed, penalty):
    rng = np.random.default_rng(seed)
    search = search_for(1.0 * rng.integers(4, size=(200, 3)), rng.normal(size=(200, 3, 1)), penalty)
    splits, scores = search.splits, search.scores[..., 0]

    def best(rows, depth):
        values = [scores[rows].sum(0).max()]
        for split in range(1, len(splits)) if depth else ():
            yes = splits.answers(split, search.bins)
            below = best(rows & yes, depth - 1) + best(rows & ~yes, depth - 1)
            values.append(below - search.penalties[0] * splits.costs[split])
        return max(values)

    found = search.value(search.best(np.ones(1), 2))
    assert found == pytest.approx(best(np.ones(200, dtype=bool), 2))


def test_a_pair_is_found_among_many_columns_that_each_tell_nothing():
    contexts = np.random.default_rng(0).uniform(-1, 1, (2000, 30))
    lift = np.sign(contexts[:, 7] * contexts[:, 21])
    search = search_for(contexts, np.c_[0 * lift, lift][..., None], 0.001)
    tree = search.best(np.ones(1), 3)
    assert height(tree) == 2
    np.testing.assert_array_equal(search.splits.actions(tree, search.bins), lift > 0)


@pytest.mark.parametrize("step", [0.1, 0.01, 1 / 3, 1, 12.34])
@pytest.mark.parametrize("precision", [np.float32, np.float64])
def test_single_and_double_precision_answer_every_split_alike(step, precision):
    doubles = (step * np.random.default_rng(0).integers(-20, 180, (3000, 1))).round(9)
    contexts = doubles.astype(precision).astype(float)
    splits = Splits(Encoding.fit(contexts).layout, contexts, contexts)
    assert len(splits) > 100
    for condition in splits.conditions[1:]:
        expected = condition.holds(doubles)
        for other in doubles.astype(np.float32), doubles.astype(np.float32).astype(float):
            np.testing.assert_array_equal(condition.holds(other), expected)


@pytest.mark.parametrize(
    "values", [[1.7e9, 1.7e9 + 1], [-1e300, 0], [0, 1e300], [1e-300, 2e-300], [0.3, 0.1 + 0.2]]
)
def test_values_beyond_single_precision_can_still_be_split(values):
    contexts = np.array(values)[:, None]
    _, condition = Splits(Encoding.fit(contexts).layout, contexts, np.eye(2)).conditions
    assert condition.holds(contexts).sum() == 1


@pytest.mark.parametrize(("share", "wording"), [(0.3, "x1 is yes"), (0.7, "x1 is no")])
def test_a_column_of_0_and_1_is_worded_as_no_and_yes(share, wording):
    contexts = 1.0 * (np.linspace(0, 1, 100)[:, None] < share)
    _, condition = Splits(Encoding.fit(contexts).layout, contexts, contexts).conditions
    assert condition.worded() == wording
    assert condition.holds(np.ones((1, 1))) == wording.endswith("yes")


@pytest.mark.parametrize("depth", [1, 2, 4])
def test_the_front_is_dense_and_its_values_are_those_of_its_trees(depth):
    contexts = np.random.default_rng(0).uniform(0, 1, (1000, 2))
    scores = np.zeros((1000, 2, 2))
    scores[:, 1] = np.c_[contexts.sum(1), -np.ones(1000)]
    search = search_for(contexts, scores, 0.0005)
    trees = front(search, depth)
    assert max(map(height, trees)) <= depth
    assert any(isinstance(tree, Fork) for tree in trees)
    np.testing.assert_allclose([*map(search.value, trees)], [*trees.values()], atol=1e-12)
    shares = np.sort([search.splits.actions(tree, search.bins).mean() for tree in trees])
    assert (shares[0], shares[-1]) == (0, 1)
    assert np.diff(shares).max() < 0.025
