import math
from itertools import combinations

import moocore
import numpy as np
import pytest
import torch

from pymoo_offpolicy.indicators.selection import SetScore, VolumeScore, greedy_subset


def volume_in(m):
    return VolumeScore(torch.zeros(m))


def test_exchanges_undo_a_greedy_first_choice():
    points = torch.tensor([[3.0, 5.0], [4.0, 4.0], [4.9, 3.0], [1.0, 1.0]])
    assert greedy_subset(points, 2, volume_in(2)) == [1, 0]
    assert sorted(greedy_subset(points, 2, volume_in(2), sweeps=2)) == [0, 2]


@pytest.mark.parametrize("m", [2, 3, 4])
def test_greedy_meets_its_guarantee_and_exchanges_never_lose(m):
    rng, score = np.random.default_rng(m), volume_in(m)
    for _ in range(30):
        points = torch.tensor(rng.dirichlet(np.ones(m), 10))
        best = score(points[torch.tensor(list(combinations(range(10), 3)))]).max()
        greedy, exchanged = (
            score(points[greedy_subset(points, 3, score, sweeps=sweeps)]) for sweeps in (0, 3)
        )
        assert (1 - 1 / math.e) * best <= greedy <= exchanged + 1e-15 <= best + 2e-15


@pytest.mark.parametrize("sweeps", [0, 2])
@pytest.mark.parametrize("value", [1.0, -1.0])
@pytest.mark.parametrize(("N", "K"), [(5, 3), (3, 3), (2, 5), (0, 2), (4, 1)])
def test_no_index_is_chosen_twice_even_when_nothing_is_gained(N, K, value, sweeps):
    chosen = greedy_subset(torch.full((N, 2), value), K, volume_in(2), sweeps=sweeps)
    assert len(chosen) == len(set(chosen)) == min(N, K)


class BestOfEach(SetScore):
    def __call__(self, gains):
        return gains.amax(-2).sum(-1) - 100


def test_any_score_serves():
    points = torch.tensor([[0.0, 5.0], [3.0, 3.0], [4.0, 0.0]])
    assert greedy_subset(points, 3, BestOfEach()) == [1, 0, 2]
    assert sorted(greedy_subset(points, 2, BestOfEach(), sweeps=2)) == [0, 2]


def sphere(N, m):
    points = abs(np.random.default_rng(m).normal(size=(N, m))) + 0.3
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def plain_greedy(points, K):
    chosen = []
    for _ in range(K):
        volumes = [moocore.hypervolume(-points[[*chosen, k]], ref=0) for k in range(len(points))]
        chosen.append(np.argmax(volumes))
    return chosen


@pytest.mark.parametrize("m", [2, 3, 6])
def test_lazy_evaluation_chooses_what_plain_greedy_does(m):
    points = sphere(50, m)
    assert greedy_subset(torch.tensor(points), 8, volume_in(m)) == plain_greedy(points, 8)


def test_estimated_gains_lose_little_in_many_objectives():
    points = sphere(50, 6)
    subsets = greedy_subset(torch.tensor(points), 16, volume_in(6)), plain_greedy(points, 16)
    ours, exact = (moocore.hypervolume(-points[each], ref=0) for each in subsets)
    assert ours > 0.99 * exact
