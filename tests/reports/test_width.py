"""Intervals allow only for the worst cases that the policy and the log leave possible."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from pymoo_offpolicy import Logs, evaluate


def width(policy, logs, **options):
    found = evaluate([policy], logs, joint=False, **options).table.iloc[0]
    return found.diff_upper - found.diff_lower


@pytest.mark.parametrize(
    ("size", "by_row", "most"), [(16, True, 1.35), (100, True, 1.35), (16, False, 1.6)]
)
def test_uneven_villages_get_nearly_the_cluster_robust_width(world, size, by_row, most):
    rng = np.random.default_rng(0)
    village = np.repeat(np.arange(120), (size * rng.lognormal(0, 0.9, 120)).astype(int) + 2)
    n = len(village)
    treated = rng.integers(2, size=n) if by_row else rng.integers(2, size=120)[village]
    y = 1.0 * (rng.random(n) < 0.35 + 0.15 * treated + rng.uniform(-0.15, 0.15, 120)[village])
    influence = (4 * treated - 2) * (y - pd.Series(y).groupby(treated).transform("mean"))
    robust = 2 * 1.96 * np.linalg.norm(np.bincount(village, influence)) / n
    logs = Logs(rng.random((n, 1)), treated, y, 0.5, groups=village)
    assert 1 < width(world.always(1, 2), logs, baseline=0) / robust < most


def test_actions_that_are_balanced_within_groups_have_bounded_weights(world):
    rng, rows = np.random.default_rng(0), np.arange(2000)
    logs = Logs(rng.random((2000, 1)), rows % 2, rng.normal(size=2000), 0.5, groups=rows // 2)
    assert width(world.always(1, 2), logs, baseline=0) < 1.2 * 2 * 1.96 * np.sqrt(4 / 2000)


@pytest.mark.parametrize(
    "scores",
    [
        lambda x: np.zeros((len(x), 4)),
        lambda x: np.log([1, 2, 3, 4]) + 0 * x[:, :1],
        lambda x: x @ np.linspace(-1, 1, 20).reshape(5, 4) ** 3,
    ],
    ids=["uniform", "fixed odds", "softmax"],
)
@pytest.mark.parametrize("decimals", [3, 15])
def test_logged_propensities_of_a_logit_serve_as_well_as_its_distribution(world, scores, decimals):
    rng, n = np.random.default_rng(0), 2000
    x, available = rng.uniform(-1, 1, (n, 5)), rng.random((n, 4)) < [1, 1, 0.7, 0.5]
    p = softmax(np.where(available, scores(x), -np.inf), axis=1)
    actions, y = rng.multinomial(1, p).argmax(axis=1), rng.normal(size=n)
    column, whole = (
        width(world.always(1, 4), Logs(x, actions, y, given, available=available))
        for given in (p[np.arange(n), actions].round(decimals), p)
    )
    assert column == pytest.approx(whole, rel=0.05)


def test_a_policy_is_not_charged_a_price_that_it_never_pays(world):
    rng, n = np.random.default_rng(0), 3000
    price = rng.lognormal(0, 2, (n, 1))
    logs = Logs(price, rng.integers(3, size=n), rng.random(n), 1 / 3, costs={"c": [0, "x1", 900]})
    policies = {"thrifty": world.Rule(lambda x: 1 * (x[:, 0] < 1)), "none": world.always(0)}
    thrifty, none, _ = evaluate(policies, logs).table.query("objective == 'c'").itertuples()
    assert thrifty.lower < np.exp(2) * 0.02275 < thrifty.upper < 1.15 * thrifty.estimate
    # It could still pay a typical price in a context that these rows lack.
    assert 1 / n < none.upper < 10 / n
