"""Costs that differ by row, from the table through the search to a saved policy."""

import numpy as np
import pandas as pd
import pytest
from pymoo.optimize import minimize

from pymoo_offpolicy import Logs, OffPolicyProblem, PessHVI, load_policy

COSTS = {"price": {"small": 0.1, "large": "tokens"}}


@pytest.fixture(scope="module")
def prompts():
    """The large model is better by the same amount everywhere, so only its price should matter."""
    rng, n = np.random.default_rng(0), 1500
    large = rng.random(n) < 0.5
    return pd.DataFrame(
        {
            "topic": rng.choice(["law", "art"], n),
            "tokens": rng.uniform(0.1, 4, n),
            "model": np.where(large, "large", "small"),
            "score": large + rng.normal(0, 0.1, n),
        }
    )


def logs_of(frame, **options):
    defaults = {"context": ["topic"], "maximize": "score", "costs": COSTS}
    return Logs.from_frame(frame, action="model", propensity=0.5, **defaults | options)


@pytest.mark.parametrize("context", [["topic"], ["Tokens", "topic"], []])
def test_a_cost_is_a_number_or_a_column(prompts, context):
    logs = logs_of(prompts, context=context)
    np.testing.assert_array_equal(logs.costs["price"], np.c_[prompts.tokens, np.full(1500, 0.1)])
    assert (logs.rewards[:, 1] == prompts.tokens.where(prompts.model == "large", 0.1)).all()
    assert "price" not in logs.bounds
    for part in logs.split(seed=0):
        assert (part.costs["price"][np.arange(len(part)), part.actions] == part.rewards[:, 1]).all()


def test_the_columns_of_an_array_are_numbered():
    logs = Logs([[5, 1], [7, 2]], [0, 1], [0, 1], 0.5, costs={"c": ["x2", "3"]})
    assert logs.costs["c"].tolist() == [[1, 3], [2, 3]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"costs": {"c": [0, "token"]}}, r"costs\['c'\]: there is no column 'token'; did you mean"),
        ({"costs": {"c": [0, "topic"]}}, "column 'topic', row 0: .* is not a plain number"),
        ({"costs": {"c": [0, "score"]}}, r"costs\['c'\]: 'score' is the action or an outcome"),
        ({"costs": {"c": [0, np.ones(1500)]}}, "a number, or the name of a column"),
        ({"categorical": "tokens"}, "'tokens' holds a cost"),
    ],
)
def test_what_is_no_cost_is_refused(prompts, options, message):
    with pytest.raises(ValueError, match=message):
        logs_of(prompts, **options)


@pytest.mark.parametrize("policy", [None, "per-action"])
def test_the_search_computes_it_and_a_saved_policy_uses_it(prompts, policy, tmp_path):
    options = {"model": "ridge", "policy": policy, "at_most": {"price": 0.5}}
    problem = OffPolicyProblem(logs=logs_of(prompts), **options)
    res = minimize(problem, PessHVI(3), ("n_gen", 10), seed=1)
    problem.policies(res.X)[0].save(tmp_path / "policy.npz")
    served = load_policy(tmp_path / "policy.npz")
    large = served.predict_proba(prompts)[:, 0]
    assert np.mean(large * prompts.tokens + (1 - large) * 0.1) == pytest.approx(res.F[0, 1])
    assert res.F[0, 1] == pytest.approx(0.5, abs=1e-3)
    # Blind to the price, that budget would buy a share of 0.205. The cheapest prompts give 0.453.
    assert large.mean() == pytest.approx(0.453, abs=0.03)
    with pytest.raises(ValueError, match="no column 'tokens'"):
        served.predict_proba(prompts[["topic"]])
    with pytest.raises(ValueError, match="column 'tokens', row 0: nan is missing"):
        served.predict_proba({"topic": "law", "tokens": np.nan})


def test_a_missing_cost_is_refused_and_not_filled_in(prompts):
    with pytest.raises(ValueError, match="column 'tokens', row 7: nan is missing"):
        logs_of(prompts.assign(tokens=prompts.tokens.mask(prompts.index == 7)))
