import hashlib
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest

from pymoo_offpolicy import Logs, OffPolicyProblem

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame({"u": RNG.normal(size=2000), "town": RNG.choice(["Bath", "York"], 2000)})
IDS = np.arange(2000)


def policy_on(columns, sharpness):
    """It prefers "b" by so many logits, whatever the context."""
    logs = Logs(ROWS[columns], ["a", "b"] * 1000, ROWS.u, 0.5)
    problem = OffPolicyProblem(logs=logs, estimator="ips", policy="per-action")
    return problem.policies(sharpness * np.eye(problem.n_var)[problem.n_var // 2])[0]


@pytest.fixture(scope="module")
def coin():
    return policy_on(["u", "town"], 0)


@pytest.mark.parametrize("size", [1, 4])
def test_one_seed_for_every_request_explores_as_the_log_says(size):
    policy, rows = policy_on(["u", "town"], 50), ROWS.to_dict("records")
    drawn = [policy.sample(rows[i : i + size], 4, explore=0.3) for i in range(0, 2000, size)]
    actions, propensities = map(np.concatenate, zip(*drawn, strict=True))
    assert np.mean(actions == "a") == pytest.approx(0.15, abs=0.025)
    np.testing.assert_allclose(propensities[actions == "a"], 0.15)


@pytest.mark.parametrize("columns", [["town"], ["u", "town"]])
def test_one_seed_explores_even_where_the_requests_are_all_alike(columns):
    policy, row = policy_on(columns, 50), {"u": 0.0, "town": "York"}
    with pytest.warns(UserWarning, match="Give keys"):
        actions = np.array([policy.sample(row, seed=4, explore=1)[0] for _ in range(2000)])
    assert len(set(actions[:16, 0])) == 1
    # These draws take no seed, so the margin is nine standard errors.
    assert np.mean(actions == "a") == pytest.approx(0.5, abs=0.1)


def test_a_first_request_is_warned_if_contexts_repeated_in_training():
    policy, row = policy_on(["town"], 50), {"town": "York"}
    with pytest.warns(UserWarning, match="always get the same action"):
        policy.sample([row] * 3, seed=4, explore=0.3)
    with warnings.catch_warnings(action="error"):
        assert {policy.sample(row, seed=4)[0][0] for _ in range(50)} == {"b"}
        together = policy.sample([row] * 2000, seed=4, explore=0.3)[0]
        keyed = np.array([policy.sample(row, seed=4, explore=0.3, keys=key)[0] for key in IDS])
    for actions in together, keyed:
        assert np.mean(actions == "a") == pytest.approx(0.15, abs=0.025)


def test_a_key_gives_the_stated_draw(coin):
    keys = ["007", "7", "Zoë", " 7", *map(str, range(2**60, 2**60 + 40))]
    first_bits = [hashlib.sha256(f"3:{key}".encode()).digest()[0] >> 7 for key in keys]
    actions, _ = coin.sample(ROWS[: len(keys)], seed=3, keys=keys)
    assert actions.tolist() == ["ab"[bit] for bit in first_bits]


def test_a_key_draws_the_same_in_any_batch_order_and_type(coin):
    expected, order = coin.sample(ROWS, keys=IDS)[0], RNG.permutation(2000)[:100]
    rows = ROWS.iloc[order]
    for keys in (
        order.tolist(),
        order.astype(float),
        order.astype(str),
        pd.Series(order, rows.index, "Int32"),
        pl.Series(order),
        pl.Series(order).to_arrow(),
    ):
        np.testing.assert_array_equal(coin.sample(rows, seed=0, keys=keys)[0], expected[order])


def test_neighbouring_keys_and_seeds_are_independent(coin):
    first, second = (coin.sample(ROWS, seed, keys=IDS)[0] == "a" for seed in (1, 2))
    for agree in first, first == second, first[1:] == first[:-1], first[1:] == second[:-1]:
        assert agree.mean() == pytest.approx(0.5, abs=0.035)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keys": [1, 2, 3]}, "each of the 2 rows"),
        ({"keys": ["a", None]}, "row 1: the key is missing"),
        ({"keys": pd.Series([None, 1], dtype="Int64")}, "row 0: the key is missing"),
        ({"keys": pd.Series([1, 2], [1, 0])}, "index"),
        ({"keys": [1.0, 2.0**60]}, "row 1: .* has lost digits"),
        ({"seed": "one"}, "seed must be"),
        ({"keys": "town"}, r"keys=rows\['town'\]"),
        ({"keys": [1, 2], "seed": RNG}, "seed must be a whole number"),
    ],
)
def test_bad_keys_are_refused(coin, options, message):
    with pytest.raises(ValueError, match=message):
        coin.sample(ROWS[:2], **options)


def test_threads_share_a_policy(default_problem, simulated):
    (policy,) = default_problem.policies(np.zeros(default_problem.n_var))

    def decide(row):
        return np.ravel(policy.sample(row, seed=1, explore=0.1))

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(decide, simulated.contexts))
    np.testing.assert_array_equal(together, list(map(decide, simulated.contexts)))
