import pickle
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from pymoo_offpolicy import Logs, evaluate
from pymoo_offpolicy.evaluation.config import EvaluationConfig
from pymoo_offpolicy.reports.evaluation import report_on

COSTS = {"cost": [0, 1, 4]}


def row(report, policy, objective="y1"):
    return report.table.set_index(["policy", "objective"]).loc[policy, objective]


def tilted(x):
    return 1 / 3 + x[:, 1:2] * [0.2, 0, -0.2]


def gapped(x):
    return np.where(x[:, 1:2] > 0, [0.5, 0.5, 0], 1 / 3)


def test_the_table_equals_an_independent_computation(world):
    logs = world.draw(logger=tilted, costs=COSTS)
    report = evaluate({"targeted": world.targeted}, logs)
    chosen = np.where(logs.contexts[:, 0] > 0, 2, 0)
    weights = (chosen == logs.actions) / logs.logged_propensities
    y, means = logs.rewards[:, 0], 0.5 + 0.3 * np.sign(logs.contexts[:, 0]) * (logs.actions - 1)
    scores, today = 0.8 + weights * (y - means), y.mean()
    value, error = scores.mean(), scores.std() / np.sqrt(len(y))

    columns = "policy objective estimate lower upper diff diff_lower diff_upper ess"
    assert list(report.table) == columns.split()
    assert list(report.table.policy) == ["targeted"] * 2 + ["logging"] * 2
    found = row(report, "targeted")
    assert found[["estimate", "diff"]].tolist() == pytest.approx(
        [value, value - today], abs=error / 2
    )
    assert found.lower < 0.8 < found.upper
    assert found.diff_lower < 0.3 < found.diff_upper
    assert found.ess == pytest.approx(weights.sum() ** 2 / (weights**2).sum())
    assert row(report, "targeted", "cost").estimate == pytest.approx(4 * np.mean(chosen == 2))
    assert row(report, "logging").estimate == pytest.approx(today)
    assert report.shares.loc["targeted", 2] == pytest.approx(np.mean(chosen == 2))


@pytest.mark.parametrize("logged_only", [False, True])
def test_recoding_a_reward_recodes_its_intervals(world, logged_only):
    logs = world.draw(logger=tilted, logged_only=logged_only)
    both = np.column_stack([logs.rewards, 1000 - 10 * logs.rewards])
    logs = Logs(
        logs.contexts,
        logs.actions,
        both,
        logs.propensities,
        maximize=[True, False],
        bounds={"y2": (990, 1000)},
    )
    report = evaluate({"p": world.targeted}, logs)
    one, other = row(report, "p"), row(report, "p", "y2")
    mirrored = 1000 - 10 * one[["estimate", "upper", "lower"]]
    assert other[["estimate", "lower", "upper"]].tolist() == pytest.approx(mirrored.tolist())
    assert other.diff_lower == pytest.approx(-10 * one.diff_upper)


@pytest.mark.parametrize("logged_only", [False, True])
def test_the_logging_policy_differs_from_itself_by_nothing(world, logged_only):
    report = evaluate(
        {"same": world.Rule(tilted)}, world.draw(logger=tilted, logged_only=logged_only)
    )
    same = row(report, "same")
    assert same[["diff", "diff_lower", "diff_upper"]].tolist() == [0, 0, 0]


def test_known_costs_vary_only_with_the_contexts(world):
    report = evaluate({"dear": world.always(2)}, world.draw(costs=COSTS, logged_only=True))
    dear = row(report, "dear", "cost")
    assert (dear.estimate, dear.upper) == (4, 4)
    assert dear.lower > 3.99
    assert row(report, "logging", "cost").estimate == pytest.approx(5 / 3)


def test_a_fixed_price_is_exact_beside_one_that_differs_by_row():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"price": rng.lognormal(size=600), "y": rng.random(600)})
    table["a"] = rng.choice(["call", "mail", "none"], 600)
    costs = {"cost": {"call": "price", "mail": 0.2, "none": 0}}
    logs = Logs.from_frame(
        table, context=["price"], action="a", propensity=1 / 3, maximize="y", costs=costs
    )
    report = evaluate({"fit": LogisticRegression().fit(table[["price"]], table.a)}, logs)
    call, mail, none = report.constant_table.query("objective == 'cost'")[["lower", "upper"]].values
    assert (mail.tolist(), none.tolist()) == ([0.2, 0.2], [0, 0])
    assert call[0] < table.price.mean() < call[1]


@pytest.mark.parametrize("logged_only", [False, True])
@pytest.mark.parametrize("maximize", [True, False])
def test_actions_that_the_logger_could_not_take_earn_nothing(world, logged_only, maximize):
    def means(x, actions):
        return np.where((actions == 2) == maximize, 0.9, 0.1)

    logs = world.draw(logger=gapped, means=means, logged_only=logged_only, maximize=maximize)
    report = evaluate({"last": world.always(2)}, logs)
    last = row(report, "last")
    good, worst = (last.estimate, last.lower) if maximize else (1 - last.estimate, 1 - last.upper)
    assert 0.35 < worst < 0.45
    assert good < 0.65
    assert report.diagnostics.unsupported["last"] == pytest.approx(0.5, abs=0.05)
    assert "earn no credit" in repr(report)


@pytest.mark.parametrize("logged_only", [False, True])
def test_an_action_that_was_never_logged_could_be_worth_anything(world, logged_only):
    logs = world.draw(logger=lambda x: np.tile([0.5, 0.5, 0], (len(x), 1)), logged_only=logged_only)
    never = row(evaluate({"never": world.always(2)}, logs), "never")
    assert (never.lower, never.upper) == (0, 1)
    assert never["diff"] == pytest.approx(0, abs=1e-12)


def test_rewards_that_ignore_the_action_yield_no_claim(world):
    policies = {"targeted": world.targeted, **{f"always {a}": world.always(a) for a in range(3)}}
    for seed in range(5):
        logs = world.draw(1000, seed=seed, means=lambda x, actions: 0.5 + 0.4 * x[:, 0])
        report = evaluate(policies, logs)
        assert (report.table.diff_lower <= 0).all()
        assert "None is shown to beat" in repr(report)
        assert "No gain from context" in repr(report)


def test_an_event_that_never_happened_may_yet_happen(world):
    def never(**options):
        logs = world.draw(300, means=lambda x, actions: 0 * actions, **options)
        return row(evaluate({"p": world.targeted}, logs), "p")

    assert never().upper == np.inf
    bounded = never(bounds={"y1": (0, 1)})
    assert bounded.lower == 0
    assert 0.03 < bounded.upper < 0.1


def test_open_bandit_cannot_tell(world, public_data):
    logs = Logs.read(
        public_data("open_bandit_women.csv"),
        context="position",
        action="item_id",
        propensity="propensity_score",
        maximize="click",
    )
    report = evaluate({"uniform": world.Rule(lambda x: np.full((len(x), 46), 1 / 46))}, logs)
    uniform, today = row(report, "uniform", "click"), row(report, "logging", "click")
    assert uniform.upper - uniform.lower > 10 * (today.upper - today.lower)
    assert uniform.lower < uniform.estimate < uniform.upper
    assert uniform.ess < 3
    assert "Too few logged decisions" in repr(report)


def test_more_policies_or_more_confidence_widen_the_intervals(world):
    logs = world.draw()
    alone = row(evaluate({"p": world.targeted}, logs), "p")
    assert row(evaluate({"p": world.targeted, "q": world.always(0)}, logs), "p").lower < alone.lower
    assert row(evaluate({"p": world.targeted}, logs, confidence=0.999), "p").lower < alone.lower


def test_what_is_read_off_the_log_is_labelled(world):
    logs = world.draw(600)
    x, actions, rewards = logs.contexts, logs.actions, 3 * logs.rewards
    policies, bounds = {"p": world.targeted}, {"y1": (0, 3)}
    exact = evaluate(policies, Logs(x, actions, rewards, 1 / 3, bounds=bounds, costs=COSTS))
    unbounded = evaluate(policies, Logs(x, actions, rewards, 1 / 3, costs=COSTS))
    estimated = evaluate(policies, Logs(x, actions, rewards, "estimate", bounds=bounds))
    assert exact.approximate == ()
    assert "approximate" not in repr(exact)
    assert unbounded.approximate == estimated.approximate == ("y1",)
    assert "No bounds were given for y1" in repr(unbounded)
    assert "propensities were estimated" in repr(estimated)


@pytest.mark.parametrize(("swing", "driven"), [(0.004, False), (0.006, True)])
@pytest.mark.parametrize("n_actions", [2, 40])
def test_a_feature_drives_a_policy_if_it_changes_enough_decisions(world, n_actions, swing, driven):
    x = np.linspace(-1, 1, 400)
    sides = np.resize([1, -1], n_actions)
    policy = world.Rule(lambda x: (1 + 2 * swing * np.sign(x) * sides) / n_actions)
    actions = np.random.default_rng(0).integers(n_actions, size=400)
    report = evaluate({"p": policy}, Logs(x, actions, x > 0, 1 / n_actions))
    assert report.drivers.loc["p", "x1"] == driven


def test_what_is_on_offer_is_not_put_down_to_a_feature(world):
    rng = np.random.default_rng(0)
    available = np.column_stack([rng.random(300) < 0.5, np.ones((300, 2), dtype=bool)])
    even = available / available.sum(axis=1, keepdims=True)
    actions = rng.multinomial(1, even).argmax(axis=1)
    logs = Logs(rng.normal(size=(300, 3)), actions, rng.random(300), even, available=available)
    assert not evaluate({"p": world.Rule(lambda x: even)}, logs).drivers.any(axis=None)


def test_context_helps_only_beyond_every_mixture_of_constants(world):
    helped = evaluate({"p": world.targeted}, world.draw())
    assert helped.context_helped
    assert helped.blind.diff_lower[0] > 0
    assert helped.drivers.loc["p", "x1"] > 0.99

    def means(x, actions):
        return np.where(actions == 1, 0.95, 0.5 + 0.3 * np.sign(x[:, 0]) * (actions - 1))

    outdone = evaluate({"p": world.targeted}, world.draw(means=means))
    assert outdone.context.diff_lower[0] > 0
    assert outdone.constants.y1[1] == pytest.approx(0.95, abs=0.03)
    assert not outdone.context_helped
    assert outdone.blind.diff_upper[0] < 0


def test_heeding_availability_is_not_a_gain_from_context(world):
    class Heeding:
        def predict_proba(self, contexts, available=None):
            return np.eye(3)[np.where(available[:, 2], 2, 0)]

    logs = world.draw(logger=gapped, means=lambda x, actions: 0.1 + 0.4 * actions)
    logs = Logs(
        logs.contexts, logs.actions, logs.rewards, logs.propensities, available=logs.supported
    )
    report = evaluate(Heeding(), logs)
    assert report.diagnostics.unsupported.iloc[0] == 0
    assert report.context["diff"][0] == pytest.approx(0, abs=1e-12)
    assert list(report.constants.index) == [0, 1]


def test_a_classifier_gets_the_frame_and_is_matched_by_its_classes(world):
    drawn = world.draw()
    frame = pd.DataFrame(drawn.contexts, columns=["a", "b", "c"])
    logs = Logs(frame, drawn.actions, drawn.rewards, 1 / 3, action_names=["z", "y", "x"])
    classifier = LogisticRegression(C=1e4).fit(frame, np.where(frame.a > 0, "x", "z"))
    report = evaluate([classifier], logs)
    assert report.policies == {"policy-1": classifier}
    assert row(report, "policy-1").estimate == pytest.approx(0.8, abs=0.04)
    assert report.shares.loc["policy-1", "y"] == 0


@pytest.mark.parametrize(
    ("decide", "message"),
    [
        (lambda x: np.full((len(x), 2), 0.5), r"'p' gave the shape \(100, 2\)"),
        (lambda x: np.full((len(x), 3), 0.5), "'p', row 0.*sum to 1"),
        (lambda x: np.tile([2.0, -1, 0], (len(x), 1)), "'p', row 0.*at least 0"),
        (lambda x: np.where(np.arange(len(x))[:, None] == 7, np.nan, [1, 0, 0]), "'p', row 7"),
    ],
)
def test_bad_probabilities_are_refused(world, decide, message):
    with pytest.raises(ValueError, match=message):
        evaluate({"p": world.Rule(decide)}, world.draw(100))


def test_bad_arguments_are_refused(world):
    logs, stranger = world.draw(600), world.always(0)
    stranger.action_names = [0, 1, "fax"]
    for policies, message in [
        ({}, "not empty"),
        ({"logging": world.targeted}, "'logging' is kept"),
        ({(1, 2): world.targeted}, "text or a number"),
        ({"p": object()}, "no method predict_proba"),
        ({"p": stranger}, "the action 'fax'"),
    ]:
        with pytest.raises(ValueError, match=message):
            evaluate(policies, logs)
    with pytest.raises(ValueError, match="confidence"):
        evaluate([world.targeted], logs, confidence=95)
    with pytest.raises(ValueError, match="logs must be a Logs"):
        evaluate([world.targeted], pd.DataFrame())
    for wrong, message in (0.05, "contradict"), (1.0, "deterministic"):
        with pytest.raises(ValueError, match=message):
            evaluate(
                [world.targeted],
                Logs(logs.contexts, logs.actions, logs.rewards, np.full(600, wrong)),
            )


def test_a_plain_report_imports_nothing_of_esr():
    program = "import sys; from pymoo_offpolicy import evaluate; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "pymoo_offpolicy.reports.report" in modules
    assert not [name for name in modules if re.match(r"pymoo_offpolicy.*\.(esr|returns)", name)]


def test_any_action_or_policy_can_be_the_baseline(world):
    logs, policies = world.draw(costs=COSTS), {"p": world.targeted, "last": world.always(2)}
    for baseline, itself in (2, "last"), ("p", "p"), (world.always(2), "last"):
        report = evaluate(policies, logs, baseline=baseline)
        assert not row(report, itself)[["diff", "diff_lower", "diff_upper"]].any()
        change = row(report, "logging").estimate - row(report, itself).estimate
        assert row(report, "logging")["diff"] == pytest.approx(change)
    with pytest.raises(ValueError, match="baseline must be 'logging', one of the actions"):
        evaluate(policies, logs, baseline="q")


def test_one_question_gets_the_usual_width_after_a_strong_baseline(world):
    rng = np.random.default_rng(0)
    x, actions = rng.normal(size=(5000, 3)), rng.integers(2, size=5000)
    logs = Logs(x, actions, 3 * x[:, 0] + 0.1 * actions + rng.normal(size=5000), 0.5)
    found = row(evaluate({"p": world.always(1, 2)}, logs, baseline=0, joint=False), "p")
    usual = 2 * 1.96 * np.sqrt(4 / 5000)
    assert found.diff_upper - found.diff_lower == pytest.approx(usual, rel=0.1)


@pytest.mark.filterwarnings("error")
def test_a_few_large_claims_leave_their_side_open(world):
    drawn = world.draw()
    claims = 200.0 * (np.arange(3000) < 6)
    logs = Logs(drawn.contexts, drawn.actions, claims, 1 / 3, costs=COSTS)
    report = evaluate({"p": world.targeted}, logs)
    assert (row(report, "p").lower >= 0, row(report, "p").upper) == (True, np.inf)
    assert "left open" in " ".join(repr(report).split())


def test_of_very_many_actions_the_leading_ones_are_judged(world):
    rng = np.random.default_rng(0)
    actions = rng.integers(150, size=3000)
    costs = {"cost": np.sign(np.arange(150))}
    logs = Logs(rng.random((3000, 1)), actions, actions + rng.random(3000), 1 / 150, costs=costs)
    report = evaluate([world.always(3, 150)], logs)
    assert list(report.constants.index) == [0, *range(87, 150)]
    assert report.select(maximize="y1", at_most={"cost": 0}).name == "always 0"


def test_tables_keep_their_types_when_no_action_is_always_available(world):
    rng = np.random.default_rng(0)
    lacking = rng.integers(3, size=600)
    available = np.arange(3) != lacking[:, None]
    actions = (lacking + rng.integers(1, 3, size=600)) % 3
    logs = Logs(rng.random((600, 1)), actions, rng.random(600), 0.5, available=available)
    report = evaluate([world.Rule(lambda x: available / 2)], logs)
    assert report.constant_table.empty
    for table in report.constant_table, report.options:
        assert (table.loc[:, "estimate":].dtypes == np.float64).all()
    assert report.select(maximize="y1") is report.policies["policy-1"]
    assert "policy-1" in repr(report)


@pytest.mark.parametrize("baseline", [2, "last"])
def test_constant_actions_follow_the_baseline_but_select_compares_with_the_logger(world, baseline):
    logs = world.draw(means=lambda x, actions: 0.2 + 0.1 * actions**2, costs=COSTS)
    report = evaluate({"last": world.always(2)}, logs, baseline=baseline)
    differences = report.constant_table.query("objective == 'y1'")["diff"].tolist()
    assert differences == pytest.approx([-0.4, -0.3, 0], abs=0.05)
    assert differences[2] == 0
    chosen = report.select(maximize="y1", no_worse_than_logging="cost")
    assert chosen.name == "always 1"


def test_every_option_is_compared_with_each_reference(world):
    logs, references = world.draw(), {"always 0": world.always(0), "last": world.always(2)}
    policies = {"p": world.targeted}
    table = report_on(policies, EvaluationConfig(logs, references=references)).comparisons
    assert list(table) == ["reference", "policy", "objective", "diff", "diff_lower", "diff_upper"]
    differences = table.set_index(["reference", "policy"])["diff"]
    assert differences["last", "p"] == row(evaluate(policies, logs, baseline=2), "p")["diff"]
    assert differences["always 0", "always 0"] == differences["last", "always 2"] == 0
    assert evaluate(policies, logs).comparisons.dtypes["diff"] == np.float64


def test_a_report_holds_no_rows(world):
    reports = [evaluate({"p": world.targeted}, world.draw(n)) for n in (500, 4000)]
    small, large = (pickle.dumps(replace(each, policies={})) for each in reports)
    assert len(large) < 1.1 * len(small)


def test_the_personalised_share_is_the_distance_from_the_marginal_policy(world):
    report = evaluate({"p": world.targeted, "first": world.always(0)}, world.draw())
    assert report.diagnostics.personalised.tolist() == pytest.approx([0.5, 0], abs=0.01)
