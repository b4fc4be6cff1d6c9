import numpy as np
import pytest

from pymoo_offpolicy import Logs, learn

NO_WORSE = {"maximize": "sales", "no_worse_than_logging": ["sales", "calls"]}


@pytest.mark.parametrize("policy", [None, "tree"])
def test_where_context_matters_it_ranks_and_spends_nearly_as_the_logger(calls, policy):
    logs = calls()
    report = learn(logs, K=2, model="ridge", policy=policy, seed=1)
    called = report.select(**NO_WORSE).predict_proba(logs.contexts)[:, 1]
    assert 0.38 < called.mean() < 0.5
    assert np.mean(called * (1 - called)) < 0.01


def test_a_faint_gain_is_shown_by_staying_near_the_logger():
    """One of two calls is a little better. Ranking would gain more, but be less sure."""
    rng, n = np.random.default_rng(0), 30_000
    x, action = rng.random((n, 1)), rng.integers(3, size=n)
    sales = np.array([0, 0.2, 0.3])[action] * (1 + 0.2 * x[:, 0]) + rng.normal(size=n)
    logs = Logs(x, action, sales, 1 / 3, names=["sales"], costs={"calls": [0, 1, 1]})
    chosen = learn(logs, model="ridge", seed=1).select(**NO_WORSE).predict_proba(x)
    assert chosen[:, 0].mean() == pytest.approx(1 / 3, abs=0.01)
    assert chosen[:, 2].mean() > 2 * chosen[:, 1].mean()
    assert chosen[:, 0].std() < 0.2


def test_without_known_costs_it_gains_on_every_outcome(calls):
    given = calls(harm=True)
    options = {"names": ["sales", "harm"], "maximize": [True, False]}
    logs = Logs(given.contexts, given.actions, given.rewards[:, :2], 0.5, **options)
    report = learn(logs, K=1, model="ridge", seed=1)
    assert report.select(maximize="sales", no_worse_than_logging=logs.names).name == "policy-1"
