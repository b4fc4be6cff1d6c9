"""No objective's units, offset, rounding or stray value makes the front collapse."""

import numpy as np
import pytest
from moocore import is_nondominated
from pymoo.optimize import minimize

from pymoo_offpolicy import Logs, OffPolicyProblem, PessESR, PessHVI
from pymoo_offpolicy.returns import default_utilities

N, K = 900, 5
# Each gives a further outcome, from the contexts and the actions' prices.
BYSTANDERS = {
    "a fixed cost": lambda x, price: np.full(N, 0.1),
    "a large one": lambda x, price: np.full(N, 1e17 / 3),
    "zeros": lambda x, price: np.zeros(N),
    "a sum that rounds": lambda x, price: (0.7 + x[:, 0]) - x[:, 0],
    "single precision": lambda x, price: (np.float32(0.7) * np.float32(x[:, 0])) / x[:, 0],
    "the context itself": lambda x, price: x[:, 1],
    "the price again": lambda x, price: 0.1 * price,
}
# Each turns the sales into what was logged.
DISGUISES = {
    "tiny": lambda y: 1e-12 * y,
    "huge": lambda y: 1e12 * y,
    "far from 0": lambda y: 1e9 + y,
}


def world(seed, bystander=None, disguise=lambda y: y, **costs):
    """Dearer actions sell more, by an amount that depends on the context."""
    rng = np.random.default_rng(seed)
    prices = np.r_[0, np.sort(rng.uniform(0.2, 1, rng.integers(1, 4)))]
    x, taken = rng.uniform(0.1, 1, (N, 2)), rng.integers(len(prices), size=N)
    sales = disguise(np.sqrt(prices[taken]) * (1 + x[:, 0]) + rng.normal(0, 0.1, N))
    rewards = np.column_stack([sales, *([bystander(x, prices[taken])] if bystander else [])])
    costs = {"price": prices} | {name: np.full(len(prices), each) for name, each in costs.items()}
    maximize = [True, False][: rewards.shape[1]]
    return Logs(x, taken, rewards, 1 / len(prices), maximize=maximize, costs=costs)


def assert_every_constant_action_is_matched(logs, **options):
    problem = OffPolicyProblem(logs=logs, **options)
    F = minimize(problem, PessHVI(K), ("n_gen", 5), seed=1).F
    A = logs.n_actions
    X = np.hstack([np.full((A, problem.n_obj), -50), 50 * np.eye(A)])
    constants = problem.evaluate(X)
    traded = [0, logs.names.index("price")]
    efficient = constants[is_nondominated(constants[:, traded])]
    spacing = np.ptp(efficient[:, traded], axis=0) / (K - 1)
    assert len(F) == K
    assert (F[:, None, traded] <= constants[:, traded] + spacing).all(2).any(0).all()


@pytest.mark.parametrize(("seed", "name"), list(enumerate(BYSTANDERS)))
@pytest.mark.parametrize("model", [None, "ridge"])
def test_an_outcome_that_no_action_trades_off(seed, name, model):
    assert_every_constant_action_is_matched(world(seed, BYSTANDERS[name]), model=model)


@pytest.mark.parametrize(("seed", "name"), list(enumerate(DISGUISES)))
def test_any_units(seed, name):
    assert_every_constant_action_is_matched(world(seed, disguise=DISGUISES[name]), model="ridge")


@pytest.mark.parametrize("seed", range(3))
def test_a_known_cost_that_all_actions_share(seed):
    assert_every_constant_action_is_matched(world(seed, rent=0.1), model="ridge")


@pytest.mark.parametrize(
    ("prices", "lifts"),
    [
        ([0] * 10 + [1], [0] * 10 + [1]),
        ([0.1] * 6 + [0.7], [0] * 6 + [1]),
        ([*np.linspace(0, 1e-7, 8), 1], [0] * 8 + [1]),
        ([0, 1] + [1e4] * 6, [0, 1] + [0] * 6),
    ],
    ids=["most are free", "most cost the same", "nearly the same", "most are hopeless"],
)
@pytest.mark.parametrize("known", [False, True])
def test_the_price_of_most_actions_does_not_set_the_scale(prices, lifts, known):
    rng = np.random.default_rng(0)
    x, taken = rng.uniform(0.1, 1, (N, 2)), rng.integers(len(prices), size=N)
    sales = np.take(lifts, taken) * (1 + x[:, 0]) + rng.normal(0, 0.1, N)
    if known:
        logs = Logs(x, taken, sales, 1 / len(prices), costs={"price": prices})
    else:
        options = {"names": ["sales", "price"], "maximize": [True, False]}
        logs = Logs(x, taken, np.c_[sales, np.take(prices, taken)], 1 / len(prices), **options)
    assert_every_constant_action_is_matched(logs)


def test_a_fixed_cost_gets_no_weight_in_the_default_utilities():
    logs = world(0, BYSTANDERS["a sum that rounds"])
    utilities = default_utilities(logs)
    assert not any(utility.weights[1] for utility in utilities)
    problem = OffPolicyProblem(logs=logs, utilities=utilities, model="ridge")
    assert len(minimize(problem, PessESR(K), ("n_gen", 5), seed=1).X) > 1
