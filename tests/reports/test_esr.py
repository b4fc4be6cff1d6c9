import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from pymoo.algorithms.moo.nsga2 import NSGA2

from pymoo_offpolicy import Logs, evaluate, learn, learning
from pymoo_offpolicy.cli import main
from pymoo_offpolicy.returns import default_utilities


def both(y):
    return np.minimum(y[..., 0], 1 - y[..., 1])


def draw(n=3000, seed=0, names=("cure", "pain")):
    """The two-context example, with the second objective minimised."""
    rng = np.random.default_rng(seed)
    x, actions = rng.integers(2, size=(n, 1)), rng.integers(2, size=n)
    gamble = rng.permuted(np.where(x, [0.9, 0.5], [1, 0]), axis=1)
    rewards = np.where(actions[:, None], gamble, 0.4) * [1, -1] + [0, 1]
    bounds = dict.fromkeys(names, (0, 1))
    return Logs(x, actions, rewards, 0.5, names=names, maximize=[True, False], bounds=bounds)


@pytest.fixture(scope="module")
def policies(world):
    careful = world.Rule(lambda x: x[:, 0].astype(int), 2)
    return {"gamble": world.always(1, 2), "careful": careful, "safe": world.always(0, 2)}


@pytest.fixture(scope="module")
def report(policies):
    return evaluate(policies, draw(), utilities=[both, lambda y: y[..., 0]])


def words(report):
    return " ".join(repr(report).split())


def test_the_table_is_the_plain_one_with_wider_intervals(report, policies):
    plain = evaluate(policies, draw()).table
    assert list(report.table) == list(plain)
    same = ["policy", "objective", "estimate", "diff", "ess"]
    assert report.table[same].equals(plain[same])
    assert (report.table.lower <= plain.lower).all()
    assert report.table.lower[0] < plain.lower[0]
    assert list(report.utilities) == ["both", "utility-2"]
    assert (report.confidence, report.approximate_utilities) == (0.95, ())


def test_the_bounds_hold_together(policies):
    truth = {"esr": [0.25, 0.45, 0.4, 0.325], "ser": [0.6, 0.55, 0.4, 0.5]}
    shortfalls, failures = np.array([[0, 0.5, 0.5], [0.5, 0, 0], [1, 0.5, 0]]), 0
    for seed in range(20):
        report = evaluate(policies, draw(300, seed), utilities=[both])
        held = (report.shortfalls.to_numpy() >= shortfalls - 1e-9).all()
        for utility, criterion in (both, "esr"), (both, "ser"), (lambda y: both(y), "esr"):
            worth = report.worth(utility, criterion=criterion)
            held &= ((worth.lower <= truth[criterion]) & (truth[criterion] <= worth.upper)).all()
            assert (worth.upper - worth.lower).max() < 0.5
        failures += not held
    assert failures <= 2


@pytest.mark.parametrize("utility", ["both", both, lambda y: 100 * both(y) - 7])
def test_the_criteria_choose_differently(report, policies, utility):
    assert report.select(utility=utility) is policies["careful"]
    assert report.select(utility=utility, criterion="ser") is policies["gamble"]


def test_limits_apply_with_or_without_a_utility(report, policies):
    assert report.select(minimize="pain", at_least={"cure": 0.5}) is policies["gamble"]
    capped = report.select(utility=both, criterion="ser", at_most={"cure": 0.45})
    assert capped is policies["safe"]
    with pytest.raises(ValueError, match="nearest miss is 'gamble'"):
        report.select(utility=both, at_least={"cure": 0.9})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"utility": "neither"}, r"one of \['both', 'utility-2'\]"),
        ({"utility": both, "maximize": "cure"}, "exactly one of"),
        ({"utility": both, "criterion": "mean"}, "criterion must be"),
        ({"utility": lambda y: y.sum(-1), "criterion": "ser"}, "falls as 'pain' improves"),
        ({"utility": lambda y: y[0]}, "last axis"),
        ({"utility": lambda y: np.where(y[..., 0], 1, -np.inf)}, "is infinite at"),
    ],
)
def test_a_bad_choice_is_explained(report, options, message):
    with pytest.raises(ValueError, match=message):
        report.select(**options)


def test_a_utility_beyond_its_corners_is_approximate(policies):
    utilities = {"fine": both, "humped": lambda y: y[..., 0] * (1.1 - y[..., 0])}
    assert evaluate(policies, draw(300), utilities=utilities).approximate_utilities == ("humped",)


def test_dominance_is_put_in_words(policies):
    report = evaluate(policies, draw(20_000), utilities=[both])
    assert report.prune(0.05).covered_by == {"safe": "careful"}
    assert "safe can be dropped" in words(report)
    assert "gamble: Dominated by none" in words(report)
    assert "careful: Dominated by none" in words(report)
    few = words(evaluate(policies, draw(30), utilities=[both]))
    assert "None is shown to" in few
    assert "Dominated by none" not in few


def test_a_rare_outcome_is_not_called_negligible(world):
    logs = world.draw(30_000, means=lambda x, actions: 0.01 + 0.01 * actions)
    policies = {"low": world.always(0), "high": world.always(2)}
    report = evaluate(policies, logs, utilities=default_utilities(logs))
    assert report.shortfalls.to_numpy().max() < 0.05
    assert "high: Can be dropped" not in words(report)
    assert "to within 0.2" in words(report)


def test_the_plots_show_the_distributions(report):
    cure, pain = report.plot_distributions(Figure()).axes
    assert np.interp([0.2, 0.45, 0.95], *cure.lines[1].get_data()) == pytest.approx(
        [1, 0.5, 0], abs=0.05
    )
    assert pain.lines[1].get_ydata()[0] == pytest.approx(1)
    panels = report.plot_joint(Figure(), objectives=["pain", "cure"]).axes
    assert [axes.get_title() for axes in panels] == ["gamble", "careful", "safe", "logging"]
    assert np.allclose(panels[2].collections[0].get_offsets(), [[0.4, 0.6]])
    with pytest.raises(ValueError, match="objectives must be two of"):
        report.plot_joint(Figure(), objectives=["cure"])


def test_an_outcome_of_two_values_is_drawn_as_the_better_ones_chance(world):
    logs = world.draw(means=lambda x, actions: 0.1 + 0.1 * actions, maximize=False)
    report = evaluate([world.always(0)], logs, utilities=default_utilities(logs))
    (axes,) = report.plot_distributions(Figure()).axes
    assert axes.get_xlabel() == "y1 = 0"
    assert axes.lines[0].get_ydata()[0] == pytest.approx(0.9, abs=0.03)


def test_labels_stay_text(policies):
    logs = draw(300, names=("<b>$x^{$", "pain"))
    page = evaluate(policies, logs, utilities={"<script>": both})._repr_html_()
    assert "<script>" not in page
    assert "<b>" not in page
    assert page.count("<img") == 2


def test_learning_scales_the_utilities_by_the_training_rows_alone():
    rng = np.random.default_rng(0)
    train, test = (
        Logs(rng.random((200, 1)), rng.integers(2, size=200), scale * rng.random((200, 2)), 0.5)
        for scale in (1, 100)
    )
    report = learn(train, test=test, criterion="esr", seed=0)
    assert list(report.utilities.values()) == default_utilities(train)


def test_learning_with_a_utility_of_ones_own_or_another_algorithm():
    report = learn(draw(600), criterion="esr", utilities=[both], seed=0)
    (policy,) = report.policies.values()
    assert policy.predict_proba([[0], [1]]).argmax(axis=1).tolist() == [0, 1]
    options = {"algorithm": NSGA2(pop_size=20), "termination": ("n_gen", 3)}
    assert len(learn(draw(600), K=2, criterion="esr", seed=0, **options).policies) == 2


def test_bad_arguments_are_refused_before_the_search(monkeypatch):
    monkeypatch.delattr(learning, "OffPolicyProblem")
    for options, message in [
        ({"criterion": "ESR"}, "criterion must be"),
        ({"criterion": "ser", "utilities": [both]}, "utilities need criterion='esr'"),
        ({"utilities": both}, "utilities must be a list"),
        ({"utilities": []}, "utilities must be a list"),
        ({"utilities": {"cure": both}}, "no objective's"),
        ({"utilities": [np.min]}, "the utility 'min' turned shape"),
        ({"test": draw(100, 1, names=("pain", "cure"))}, "test must have the objectives of logs"),
    ]:
        with pytest.raises(ValueError, match=message):
            learn(draw(200), **{"criterion": "esr"} | options)
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match="at most 14 objectives"):
        learn(Logs(np.empty((40, 0)), [0, 1] * 20, rng.random((40, 15)), 0.5), criterion="esr")


def test_the_command_line_with_a_cost_and_a_constant(tmp_path, capsys):
    logs = draw(600)
    frame = {"x": logs.contexts[:, 0], "a": logs.actions, "cure": logs.rewards[:, 0], "dead": 0}
    pd.DataFrame(frame).to_csv(tmp_path / "logs.csv", index=False)
    options = "--context x --action a --propensity 1/2 --maximize cure --minimize dead --seed 0"
    options += " --cost price:0=0,1=3 --criterion esr --out"
    assert main(["learn", str(tmp_path / "logs.csv"), *options.split(), str(tmp_path)]) == 0
    assert "Does any dominate another?" in capsys.readouterr().out
    assert set(pd.read_csv(tmp_path / "report.csv").objective) == {"cure", "dead", "price"}
    assert "linear(price 1)" in set(pd.read_csv(tmp_path / "utilities.csv").utility)


def test_the_example_chooses_differently_under_each_criterion(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "esr.py"))
    ser, esr = capsys.readouterr().out.split("If what counts")[1:]
    assert "the strong drug for the frail, and the strong one" in ser
    assert "the mild drug for the frail, and the strong one" in esr
