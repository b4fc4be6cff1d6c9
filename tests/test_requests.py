"""Searching and reporting on requests that bring their own candidates."""

import re
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.optimize import minimize
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge

from pymoo_offpolicy import (
    Logs,
    OffPolicyProblem,
    PessHVI,
    SimulatedFilms,
    evaluate,
    learn,
    load_policy,
)
from pymoo_offpolicy.cli import main
from pymoo_offpolicy.evaluation.rankings import ranking_table

COLUMNS = {
    "request": "request",
    "action": "film",
    "slot": "slot",
    "context": ["age", "device"],
    "features": ["genre", "length"],
    "propensity": "propensity",
    "maximize": "click",
    "costs": {"fee": "fee"},
}
BOTH = COLUMNS | {"maximize": ["click", "minutes"], "features": ["genre", "length", "buzz"]}


@pytest.fixture(scope="module")
def service():
    return SimulatedFilms(0)


@pytest.fixture(scope="module")
def table(service):
    return service.trial(1500)


@pytest.fixture(scope="module")
def logs(table):
    return Logs.from_frame(table, **BOTH)


@pytest.fixture(scope="module")
def problem(logs):
    return OffPolicyProblem(logs=logs, model=Ridge(), at_most={"fee": 0.1})


class By:
    """A user's own ranking, by a formula."""

    def __init__(self, formula, slots=3):
        self.formula, self.slots = formula, slots

    def predict_proba(self, table):
        places = table.eval(self.formula).groupby(table.request).rank("first", ascending=False)
        return places.to_numpy()[:, None] == 1 + np.arange(self.slots)


def test_the_search_values_the_ranking_that_is_served(service, table, problem):
    X = np.random.default_rng(0).uniform(0, 3, (3, problem.n_var))
    for policy, F in zip(problem.policies(X), problem.evaluate(X)[0], strict=True):
        assert F[2] == pytest.approx(service.value(table, policy.predict_proba(table)).fee, 1e-3)


def test_a_learned_ranking_and_its_wrapper_get_the_same_reassigned_users(logs):
    (policy,) = OffPolicyProblem(logs=logs).policies(np.ones(3))
    wrapper = SimpleNamespace(predict_proba=policy.predict_proba)
    ours, theirs = (ranking_table(each, logs, "it", reassigned=True) for each in (policy, wrapper))
    assert np.array_equal(ours, theirs)
    assert not np.array_equal(ours, ranking_table(policy, logs, "it"))


def test_large_requests_are_shortlisted_without_changing_the_value(service):
    table = service.trial(4000, slots=1)
    table = table.assign(request=table.request // 20, age=30, device="phone")
    table["slot"] *= table.groupby("request").slot.cumsum() == 1
    table["propensity"] = 1 / table.groupby("request").film.transform("size")
    problem = OffPolicyProblem(logs=Logs.from_frame(table, **COLUMNS), model=Ridge())
    assert problem.forecasts.table.shape == (1, 12, 200)
    for x in [0, 0], [3, 0], [0, 3]:
        served = service.value(table, problem.policies(x)[0].predict_proba(table))
        assert problem.evaluate(np.array(x))[1] == pytest.approx(served.fee, abs=1e-6)


@pytest.mark.parametrize("algorithm", [PessHVI(3), NSGA2(pop_size=12)])
def test_algorithms_keep_a_limit_on_a_cost(service, table, problem, algorithm):
    result = minimize(problem, algorithm, ("n_gen", 3), seed=0)
    values = [service.value(table, p.predict_proba(table)) for p in problem.policies(result.X)]
    assert max(value.fee for value in values) <= 0.1 + 1e-4
    cheapest = service.value(table, By("-fee").predict_proba(table))
    assert max(value.minutes for value in values) > 1.05 * cheapest.minutes


def test_importance_weighting_uses_the_chance_in_the_logged_slot(table, logs):
    problem = OffPolicyProblem(logs=logs, model=Ridge(), estimator="ips")
    chances, shown = problem.policies([1, 1, 0])[0].predict_proba(table), table[table.slot > 0]
    expected = (chances[shown.index, shown.slot - 1] / shown.propensity * shown.click).mean()
    assert problem.evaluate(np.array([1, 1, 0]))[0] == pytest.approx(-expected)


def test_slots_stay_empty_where_the_allowed_items_run_out(service, logs):
    allowed = [f"F{k:04}" for k in range(1, 40)] + ["to come"]
    report = learn(logs, 2, actions=allowed, model=Ridge(), seed=0)
    fresh = service.requests(20_000)
    for name, policy in report.policies.items():
        slots, _ = policy.sample(fresh[:2000], explore=0.5, seed=0)
        assert set(fresh.film[:2000][slots > 0]) == set(allowed[:-1])
        truth = service.value(fresh, policy.predict_proba(fresh))
        for row in report.table[report.table.policy == name].itertuples():
            assert row.lower <= truth[row.objective] <= row.upper
    assert policy.predict_proba(fresh[:1].assign(film="to come"))[0, 0] == 1


def test_a_ranking_of_ones_own_is_evaluated_per_slot(service, table, logs):
    policy, fresh = By("buzz + fee"), service.requests(20_000)
    report, truth = (
        evaluate({"own": policy}, logs),
        service.value(fresh, policy.predict_proba(fresh)),
    )
    own = report.table[report.table.policy == "own"].set_index("objective")
    assert own.lower.lt(truth).all()
    assert own.upper.gt(truth).all()
    assert own.estimate.fee == pytest.approx(service.value(table, policy.predict_proba(table)).fee)
    assert own.diff_lower.click > 0
    assert (report.rows, report.groups, report.slots) == (4500, 1500, 3)
    assert report.diagnostics.personalised["own"] == 0
    assert "item-position model" in " ".join(str(report).split())
    assert report.select(minimize="fee") is policy


def test_a_rare_weight_is_not_paired_with_the_record_of_the_whole_log(service):
    table, rng = service.requests(4000), np.random.default_rng(0)
    sizes = table.groupby("request").film.transform("size")
    chances = 0.9 * By("buzz", 1).predict_proba(table)[:, 0] + 0.1 / sizes
    slots = 1 * ((rng.exponential(size=len(table)) / chances).groupby(table.request).rank() == 1)
    table = service.show(table, slots.to_numpy(), chances.to_numpy())
    table["minutes"] = rng.lognormal(0, 1, len(table))
    report = evaluate([By("length", 1)], Logs.from_frame(table, **BOTH))
    row = report.table.query("objective == 'minutes'").iloc[0]
    assert row.lower < np.exp(0.5) < row.upper < 8


@pytest.mark.parametrize("personal", [False, True])
def test_personalising_is_worth_it_only_if_the_user_matters(table, personal):
    rng = np.random.default_rng(0)
    table = table.assign(affinity=rng.normal(size=len(table)))
    signal = table.affinity if personal else table.buzz
    table["click"] = 1 * (rng.random(len(table)) < 0.1 + 0.7 * (signal > 0.5))
    logs = Logs.from_frame(table, **COLUMNS | {"features": ["buzz", "affinity"], "costs": None})
    formula = "affinity" if personal else "buzz + affinity / 10"
    assert evaluate([By(formula)], logs).context_helped == personal


def test_a_logger_that_breaks_the_limit_is_not_the_first_comparison(service, logs):
    report = learn(logs, 2, at_most={"fee": 0.1}, model=Ridge(), seed=0)
    (best, rows), (logger, _) = report.contrasts(report.recommended_name).items()
    assert best == "the best unpersonalised ranking within the limits"
    assert logger == "the logging policy"
    first, second = re.findall(r"click by .*? in ([\d,]+) decisions", " ".join(str(report).split()))
    assert first == second
    fresh, cheapest = service.requests(10_000), report.constant_policies["unpersonalised: fee 100%"]
    ours, least = (
        service.value(fresh, p.predict_proba(fresh)) for p in (report.recommended, cheapest)
    )
    assert least.fee + 0.01 < ours.fee - rows["diff"].iloc[-1] < 0.11


def test_every_policy_leaves_the_room_that_its_bound_on_a_cost_needs(logs):
    report = learn(logs, 3, at_most={"fee": 0.18}, model=Ridge(), seed=0)
    fees = report.table.query("objective == 'fee' and policy != 'logging'")
    assert 0.17 < fees.upper.max() < 0.185


def test_a_ranking_is_described_by_the_features_that_it_favours(table, logs):
    report, chances = evaluate({"own": By("buzz")}, logs), By("buzz").predict_proba(table)
    means = table.buzz[chances.any(1)].mean(), table.buzz[table.slot > 0].mean()
    expected = "ignores the user. Compared with the logging policy's, its picks have a higher buzz"
    assert "{} ({:.2f} against {:.2f})".format(expected, *means) in " ".join(str(report).split())


def test_an_unpersonalised_ranking_is_chosen_and_served_where_it_is_plainly_better(table, tmp_path):
    clicks = np.random.default_rng(0).random(len(table)) < 0.1 + 0.7 * (table.buzz > 0.5)
    logs = Logs.from_frame(table.assign(click=1 * clicks), **BOTH | {"maximize": "click"})
    policy = learn(logs, 2, model=DummyRegressor(), seed=0).select(maximize="click")
    assert policy.name.startswith("unpersonalised: click")
    chances = policy.predict_proba(table)
    assert clicks[chances[:, 0] == 1].mean() > 0.6
    np.testing.assert_array_equal(
        policy.predict_proba(table.assign(age=20, device="phone")), chances
    )
    policy.save(tmp_path / "policy.npz")
    np.testing.assert_array_equal(
        load_policy(tmp_path / "policy.npz").predict_proba(table), chances
    )
    policy.to_onnx(tmp_path / "policy.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    typed = table.astype({"request": str, "age": float, "length": float})
    inputs = {each.name: typed[each.name].to_numpy() for each in session.get_inputs()}
    np.testing.assert_allclose(session.run(None, inputs)[0], chances)
    with pytest.raises(ValueError, match="was fitted on rows of these logs"):
        evaluate([policy], logs)


def test_a_policy_on_what_the_logger_never_showed_gets_no_credit(table):
    shown = table[table.slot > 0]
    never = shown.assign(film=shown.film + " 3D", buzz=9.0, slot=0, click=np.nan)
    with pytest.warns(UserWarning, match="the others had no chance of being shown"):
        logs = Logs.from_frame(pd.concat([table, never]), **BOTH)
    report = evaluate({"3D": By("buzz")}, logs)
    assert report.diagnostics.unsupported["3D"] == pytest.approx(1)
    assert report.table.loc[0, ["lower", "upper"]].tolist() == [0, 1]


def test_what_needs_fixed_actions_is_refused(logs, problem):
    with pytest.raises(ValueError, match="estimator: requests with their own candidates"):
        OffPolicyProblem(logs=logs, estimator="dr")
    with pytest.raises(ValueError, match="actions: none of"):
        OffPolicyProblem(logs=logs, actions=["unheard of"])
    with pytest.raises(ValueError, match="baseline must be 'logging', one of the policies"):
        evaluate([By("buzz")], logs, baseline=1)
    with pytest.raises(ValueError, match=r"gave the shape .* and 3 slots"):
        evaluate([By("buzz", slots=1)], logs)
    with pytest.raises(ValueError, match="was fitted on rows of these logs"):
        evaluate(problem.policies([0, 0, 0]), logs)


def test_the_command_learns_from_one_file_and_reports_on_another(table, tmp_path, capsys):
    table.to_csv(tmp_path / "log.csv", index=False)
    (later := SimulatedFilms(1)).release(50)
    later.trial(500).to_csv(tmp_path / "later.csv", index=False)
    flags = (
        "--request request --action film --slot slot --context age,device --features genre,buzz "
        "--propensity propensity --maximize click --cost fee:fee --at-most fee=0.15 --model ridge"
    )
    files = [tmp_path / "log.csv", "--test", tmp_path / "later.csv", "--out", tmp_path / "out"]
    assert main(["learn", *map(str, files), *flags.split(), "--seed", "0"]) == 0
    assert "warning" not in capsys.readouterr().err
    policy, fresh = load_policy(tmp_path / "out" / "selected.npz"), later.requests(2000)
    assert later.value(fresh, policy.predict_proba(fresh)).fee <= 0.15


def test_the_command_needs_a_context_only_without_requests(table, tmp_path, capsys):
    table.to_csv(log := tmp_path / "log.csv", index=False)
    flags = "--action film --propensity propensity --maximize click --model ridge --quiet"
    command = ["learn", str(log), "--out", str(tmp_path / "out"), *flags.split()]
    assert main(command) == 2
    assert "--context is required" in capsys.readouterr().err
    assert main([*command, "--request", "request", "--slot", "slot"]) == 0


def test_the_open_bandit_sample_supports_no_change(public_data, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["", str(public_data("open_bandit_women.csv"))])
    runpy.run_path(str(Path(__file__).parents[1] / "examples" / "open_bandit.py"))
    assert "Keep the logging policy" in capsys.readouterr().out
