import numpy as np
import pytest
from pymoo.core.problem import ElementwiseProblem, Problem
from pymoo.core.variable import Binary, Choice, Integer, Real
from pymoo.problems import get_problem

from pymoo_offpolicy import simulate_logs
from pymoo_offpolicy._util import registry


@pytest.mark.parametrize("split", ["interleaved", "shifted", "paper"])
@pytest.mark.parametrize(
    "name", [n for n in registry.registered("problems") if n[:3] in "zdt dtl wfg"]
)
def test_every_problem_of_the_suite_gives_rewards_in_the_unit_box(name, split):
    logs = simulate_logs(
        registry.load("problems", name)(), 30, n_actions=4, sigma=0, split=split, seed=1
    )
    means = logs.truth.mean_rewards(logs.truth.fresh_contexts())
    np.testing.assert_allclose([means.min((0, 1)), means.max((0, 1))], [[0, 0], [1, 1]])
    logged = logs.truth.mean_rewards(logs.contexts)[np.arange(30), logs.actions]
    np.testing.assert_allclose(logs.rewards, logged)


@pytest.mark.parametrize(
    ("split", "d", "q"),
    [("interleaved", 1, 1), ("paper", 1, 1), ("interleaved", 2, 3), ("paper", 3, 4)],
)
def test_any_number_of_variables_from_two(split, d, q):
    logs = simulate_logs(get_problem("zdt1", n_var=d + q), 10, split=split, seed=0)
    assert (logs.contexts.shape, logs.action_features.shape) == ((10, d), (20, q))


def test_the_interleaved_action_holds_the_first_variable():
    logs = simulate_logs(get_problem("zdt1", n_var=4), 5, seed=0)
    f1 = logs.action_features[:, 0]
    expected = (f1.max() - f1) / np.ptp(f1)
    np.testing.assert_allclose(logs.truth.mean_rewards(logs.contexts)[3, :, 0], expected)


def test_the_shifted_split_adds_the_context_to_the_action_and_reflects_it():
    benchmark = get_problem("dtlz2", n_var=5, n_obj=2)
    logs = simulate_logs(benchmark, 1, split="shifted", seed=0)
    (x0, x1), points = logs.contexts[0], np.empty((20, 5))
    points[:, 1::2] = x0, x1
    points[:, ::2] = 1 - abs(1 - (logs.action_features + np.array([x0, x1, x0])))
    rewards, F = logs.truth.mean_rewards(logs.contexts)[0], benchmark.evaluate(points)
    for j in range(2):
        assert np.corrcoef(rewards[:, j], F[:, j])[0, 1] == pytest.approx(-1)


@pytest.mark.parametrize(("logger", "sign"), [("pareto", 1), ("misleading", -1)])
def test_the_logger_is_equation_12_with_strict_dominance(dtlz2, logger, sign):
    logs = simulate_logs(dtlz2, 50, epsilon=0.2, logger=logger, seed=2)
    means = sign * logs.truth.mean_rewards(logs.contexts)
    lead = means[:, None] - means[:, :, None]
    free = ~((lead >= 0).all(3) & (lead > 0).any(3)).any(2)
    np.testing.assert_allclose(logs.propensities, 0.01 + 0.8 * free / free.sum(1, keepdims=True))


def test_actions_follow_the_propensities_and_noise_follows_sigma(dtlz2):
    logs = simulate_logs(dtlz2, 4000, n_actions=5, sigma=2, seed=5)
    np.testing.assert_allclose(
        np.bincount(logs.actions) / 4000, logs.propensities.mean(0), atol=0.02
    )
    noise = logs.rewards - logs.truth.mean_rewards(logs.contexts)[np.arange(4000), logs.actions]
    assert noise.std() == pytest.approx(2, rel=0.03)


def test_a_seed_fixes_the_world_whatever_n_is(dtlz2):
    small, large = (simulate_logs(dtlz2, n, seed=4) for n in (10, 200))
    np.testing.assert_array_equal(
        small.truth.mean_rewards(small.contexts), large.truth.mean_rewards(small.contexts)
    )
    np.testing.assert_array_equal(small.rewards, simulate_logs(dtlz2, 10, seed=4).rewards)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("zdt1", {"n": 0}, "n must"),
        ("zdt1", {"n": 10**9}, "limit"),
        ("zdt1", {"epsilon": 1.5}, "epsilon"),
        ("zdt1", {"sigma": -1}, "sigma"),
        ("zdt1", {"split": "halves"}, "split"),
        ("zdt1", {"logger": "best"}, "logger"),
        ("zdt1", {"actions": 3}, "no argument 'actions'"),
    ],
)
def test_bad_input(name, options, message):
    with pytest.raises(ValueError, match=message):
        simulate_logs(get_problem(name), **{"n": 10, **options})


@pytest.mark.parametrize("split", ["interleaved", "shifted"])
def test_zdt5_is_given_bits(split):
    benchmark = get_problem("zdt5", m=2)
    logs = simulate_logs(benchmark, 50, n_actions=4, split=split, seed=0)
    assert set(logs.contexts.flat) == set(logs.action_features.flat) == {0, 1}
    x, a = logs.contexts[0].astype(int), logs.action_features.astype(int)
    ones = (a[:, :15] ^ x[:15] if split == "shifted" else a[:, :15]).sum(1)
    assert np.corrcoef(logs.truth.mean_rewards(logs.contexts)[0, :, 0], ones)[0, 1] < -0.999


def test_integers_are_drawn_evenly_from_their_own_values():
    class Integers(Problem):
        def _evaluate(self, X, out):
            assert X.dtype.kind == "i"
            assert set(X.flat) <= {3, 4, 5}
            out["F"] = X

    benchmark = Integers(n_var=2, n_obj=2, xl=3, xu=5, vtype=int)
    logs = simulate_logs(benchmark, 3000, split="shifted", seed=0)
    values, counts = np.unique(logs.contexts, return_counts=True)
    assert values.tolist() == [0, 0.5, 1]
    np.testing.assert_allclose(counts, 1000, rtol=0.1)


def test_mixed_variables_reach_the_problem_in_their_own_types():
    seen = set()

    class Mixed(ElementwiseProblem):
        def _evaluate(self, x, out):
            seen.add((x["n"], x["on"], x["kind"], *map(type, x.values())))
            out["F"] = [x["size"] * x["n"]]

    variables = {"size": Real(bounds=(1, 2)), "n": Integer(bounds=(1, 2)), "on": Binary()}
    benchmark = Mixed(vars=variables | {"kind": Choice(options=["a", "b"])})
    simulate_logs(benchmark, 5, n_actions=2, split="shifted", seed=2)
    assert {each[3:] for each in seen} == {(float, int, bool, str)}
    assert {each[:3:2] for each in seen} == {(1, "a"), (1, "b"), (2, "a"), (2, "b")}


def test_a_broken_constraint_is_an_outcome_without_noise():
    benchmark = get_problem("tnk")
    logs = simulate_logs(benchmark, 200, seed=0)
    assert (logs.names, logs.maximize) == (("y1", "y2", "violation"), (True, True, False))
    unit = np.c_[logs.action_features[logs.actions], logs.contexts]
    G = benchmark.evaluate(benchmark.xl + unit * (benchmark.xu - benchmark.xl))[1]
    np.testing.assert_array_equal(logs.rewards[:, 2], (G > 0).any(1))
    assert 0 < logs.rewards[:, 2].mean() < 1
