"""A report under ESR gives the same answers as one on the means."""

import numpy as np
import pytest

from pymoo_offpolicy import Logs, evaluate


class Always:
    def __init__(self, action):
        self.action = action

    def predict_proba(self, contexts):
        return np.eye(2)[np.full(len(contexts), self.action)]


def first(y):
    return y[..., 0]


def part(seed, chance, level, n):
    rng = np.random.default_rng(seed)
    taken = 1 * (rng.random(n) < chance)
    rewards = rng.random((n, 1)) < level + 0.4 * taken[:, None]
    return Logs(rng.normal(size=(n, 1)), taken, 1.0 * rewards, {0: 1 - chance, 1: chance})


def test_every_figure_is_for_the_current_logger():
    parts = [part(0, 0.2, 0.1, 3000), part(1, 0.8, 0.4, 1500)]
    report = evaluate({"b": Always(1)}, Logs.concat(parts), utilities=[first])
    today, means = parts[1].rewards.mean(), report.table.estimate.to_numpy()
    assert means == pytest.approx([0.8, today], abs=0.03)
    assert report.logged.esr(first) == pytest.approx(today)
    assert report.returns["b"].distribution.esr(first) == pytest.approx(0.8, abs=0.03)
    for utility in first, lambda y: first(y):
        assert report.worth(utility).estimate.to_numpy() == pytest.approx(means, abs=0.01)


def test_policies_are_ranked_without_the_outliers():
    rng = np.random.default_rng(0)
    actions = rng.integers(2, size=1000)
    y = actions + rng.normal(size=1000)
    y[np.flatnonzero(actions == 0)[:2]] = 999_999
    policies = {"bad": Always(0), "good": Always(1)}
    report = evaluate(policies, Logs(rng.random((1000, 1)), actions, y, 0.5), utilities=[first])
    assert report.table.estimate[0] > report.table.estimate[1]
    assert report.select(maximize="y1") is policies["good"]
    assert report.select(utility=first) is policies["good"]
