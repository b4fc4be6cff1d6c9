import numpy as np
import pytest

from pymoo_offpolicy.stats.simplex import WeightGraph, weight_lattice


@pytest.mark.parametrize(
    ("m", "at_most", "rows"), [(1, 9, 1), (2, 101, 101), (3, 101, 91), (3, 105, 105), (5, 2, 5)]
)
def test_the_lattice_is_the_finest_that_fits(m, at_most, rows):
    weights = weight_lattice(m, at_most)
    assert weights.shape == np.unique(weights, axis=0).shape == (rows, m)
    np.testing.assert_allclose(weights.sum(1), 1)
    assert (weights >= 0).all()
    assert (weights.max(0) == 1).all()


def test_halving_every_edge_gives_the_lattice_of_twice_the_steps():
    graph = WeightGraph(weight_lattice(3, 6))
    assert len(graph.edges) == 9
    graph.split(np.arange(9))
    assert sorted(graph.weights.tolist()) == sorted(weight_lattice(3, 15).tolist())
    assert np.ptp(graph.weights[graph.edges], axis=1).max(axis=1).tolist() == [0.25] * 18
