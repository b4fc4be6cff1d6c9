"""Sampling weights, from the audit to the bounds. The population is known in each test."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest

from pymoo_offpolicy import Logs, OffPolicyProblem, evaluate, learn
from pymoo_offpolicy.estimators import Estimator
from pymoo_offpolicy.evaluation.thinning import kept_events
from pymoo_offpolicy.returns import default_utilities, estimate_returns, shortfall_bounds
from pymoo_offpolicy.stats.clusters import Clusters
from pymoo_offpolicy.stats.importance import truncated
from pymoo_offpolicy.stats.intervals import MeanSummary, joint_level
from pymoo_offpolicy.stats.scores import Scores

OPTIONS = {"context": ["u", "v"], "action": "offer", "propensity": 0.5, "maximize": "y"}


class Always:
    def predict_proba(self, contexts):
        return np.tile([0.0, 1.0], (len(contexts), 1))


def clicks(n=100_000, share=0.5):
    """Offer 1 triples the rate of 1% where u > 0. The log keeps 2% of the rows with no click."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(n, 2)), columns=["u", "v"])
    table["offer"] = 1 * (rng.random(n) < share)
    table["y"] = 1 * (rng.random(n) < 0.01 + 0.02 * table.offer * (table.u > 0))
    return table[(table.y == 1) | (rng.random(n) < 0.02)].assign(w=50 - 49 * table.y)


def survey(n=3000):
    """Offer 1 gains 1 in the fifth of the rows that stands for 69% of the people, else loses 1."""
    rng = np.random.default_rng(1)
    u, offer = 1 * (rng.random(n) < 0.2), rng.integers(2, size=n)
    y = offer * (2 * u - 1) + rng.normal(size=n)
    return pd.DataFrame({"u": u, "v": rng.normal(size=n), "offer": offer, "y": y, "w": 1 + 8 * u})


def test_a_thinned_log_passes_only_with_its_weights_and_gives_narrow_true_intervals():
    with pytest.raises(ValueError, match="contradict"):
        Logs.from_frame(clicks(), **OPTIONS)
    table = evaluate([Always()], Logs.from_frame(clicks(), **OPTIONS, weight="w")).table
    assert ((table.lower < [0.02, 0.015]) & (table.upper > [0.02, 0.015])).all()
    assert (table.upper - table.lower).max() < 0.0055
    assert 0.003 < table.diff_lower[0] < 0.005 < table.diff_upper[0]


def test_wrong_propensities_are_caught_despite_weights():
    with pytest.raises(ValueError, match=r"1 was logged 1\.2"):
        Logs.from_frame(clicks(share=0.62), **OPTIONS, weight="w")
    leaking = survey().assign(v=lambda table: table.v + table.offer)
    with pytest.raises(ValueError, match="through 'v'"):
        Logs.from_frame(leaking, **OPTIONS, weight="w")


def test_propensities_are_estimated_for_the_population():
    table = survey()
    table = table[(table.offer == 1) | (table.index % 4 == 0)].assign(w=4 - 3 * table.offer)
    logs = Logs.from_frame(table, **OPTIONS | {"propensity": "estimate"}, weight="w")
    assert np.abs(logs.logged_propensities - 0.5).mean() < 0.04


def test_neither_equal_weights_nor_their_scale_change_anything():
    def report(weights):
        table = survey(800).assign(w=weights)
        logs = Logs.from_frame(table, **OPTIONS, weight=None if weights is None else "w")
        return learn(logs, K=1, seed=1, termination=("n_gen", 2)).table

    pd.testing.assert_frame_equal(report(7.0), report(None))
    pd.testing.assert_frame_equal(report(lambda t: 1e-9 * t.w), report(lambda t: t.w))


@pytest.mark.parametrize("name", ["ips", "snips", "pessimistic-ips", "log-smoothing", "dr", None])
def test_estimators_and_known_costs_describe_the_population(name):
    costs = {"fee": {0: 0, 1: "u"}}
    logs = Logs.from_frame(table := survey(), **OPTIONS, weight="w", costs=costs)
    model = {} if name is None else {"model": "ridge"}
    problem = OffPolicyProblem(logs=logs, estimator=name, policy="mixture", **model)
    X = problem.valuation.policy_class.parameters(np.eye(2))
    (first, _), (second, fee) = problem.valuation.estimate(X).numpy()
    share = np.average(table.u, weights=table.w)
    assert -fee == pytest.approx(share, abs=1e-3)
    assert second - first == pytest.approx(2 * share - 1, abs=0.25)


def test_an_estimator_that_ignores_weights_is_refused():
    class Unweighted(Estimator):
        def fit(self, sample):
            pass

        def statistics(self, choices, rows):
            return choices.probabilities[:, 0].sum(1, keepdim=True)

    logs = Logs.from_frame(survey(200), **OPTIONS, weight="w")
    with pytest.raises(ValueError, match="Unweighted does not apply them"):
        OffPolicyProblem(logs=logs, estimator=Unweighted(), policy="mixture")


@pytest.mark.parametrize("policy", [None, "tree"])
def test_a_budget_is_spent_where_a_thinned_log_shows_a_gain(policy):
    logs = Logs.from_frame(clicks(), **OPTIONS, weight="w", costs={"fee": {0: 0, 1: 1}})
    report = learn(logs, K=2, at_most={"fee": 0.5}, policy=policy, seed=1, termination=("n_gen", 3))
    fresh = pd.DataFrame(np.random.default_rng(2).normal(size=(4000, 2)), columns=["u", "v"])
    offered = report.recommended.predict_proba(fresh)[:, 1]
    assert offered.mean() < 0.5
    assert offered[fresh.u > 0].mean() > 0.65


def test_distributions_and_shortfalls_describe_the_population():
    logs = Logs.from_frame(clicks(), **OPTIONS, weight="w")
    band = estimate_returns([0, 1], logs).attainment([1.0])
    assert band.estimate == pytest.approx(0.02, abs=0.002)
    assert 0.012 < band.lower < 0.02 < band.upper < 0.05
    bounds = shortfall_bounds({"no": [1, 0], "yes": [0, 1]}, logs)
    assert bounds.loc["yes", "no"] < 0.01 < bounds.loc["no", "yes"] < 0.05


def test_events_count_as_light_only_if_the_weights_separate_them():
    weights, rewards = np.repeat([1.0, 50.0], 40), np.zeros((80, 2))
    rewards[:20, 0] = 1
    assert kept_events(rewards, Clusters(80, None, weights)) is None
    rewards[20:40, 1] = 3
    assert kept_events(rewards, Clusters(80, None, weights)).tolist() == list(weights == 1)


def test_truncation_counts_a_weight_as_that_many_copies():
    weights, counts = np.array([1.0, 9, 0, 5]), np.array([3, 2, 4, 1])
    repeated = truncated(weights.repeat(counts), 15)
    np.testing.assert_allclose(truncated(weights, 15, counts).repeat(counts), repeated)


@pytest.mark.parametrize("confounded", [False, True])
def test_shops_confound_a_thinned_log_only_if_they_do_so_in_the_population(confounded):
    rng = np.random.default_rng(0)
    shop, quality = rng.integers(400, size=60_000), rng.normal(size=400)
    offer = 1 * (rng.logistic(size=60_000) < confounded * quality[shop])
    y = 1 * (rng.logistic(size=60_000) < quality[shop] + 2 * offer - 3.8)
    table = pd.DataFrame({"u": shop, "v": 0, "offer": offer, "y": y, "w": 20 - 19 * y})
    table = table[(y == 1) | (rng.random(60_000) < 0.05)]
    options = OPTIONS | {"propensity": "estimate", "categorical": "u", "weight": "w"}
    with pytest.raises(ValueError, match="confounding") if confounded else nullcontext():
        assert len(Logs.from_frame(table, **options)) == len(table)


def test_utilities_are_scaled_to_the_population():
    y = np.arange(100.0)
    logs = Logs(y, y % 2, y, 0.5, weights=np.where(y < 10, 1000, 1))
    (utility, *_) = default_utilities(logs)
    assert utility.worst[0] < 2 < 7 < utility.best[0] < 10


def test_rounding_errors_of_the_weights_take_no_share_of_the_error():
    def summary(values):
        scores = Scores(values.mean(), values, values, np.zeros(2), np.array([0.0, 1.0]))
        return MeanSummary.of(scores, Clusters(len(values)))

    real, noise = np.random.default_rng(0).random((2, 500))
    alone = joint_level([summary(real)], 0.05)
    assert joint_level([summary(real), summary(0.5 + 1e-15 * noise)], 0.05) == alone
    assert joint_level([summary(real), summary(noise)], 0.05) < 0.6 * alone
