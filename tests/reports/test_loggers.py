import runpy
from pathlib import Path

import numpy as np
import pytest

from pymoo_offpolicy import Logs, evaluate

ROUNDS = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "loggers.py"))
draw, greedy, shares, widths = map(ROUNDS.get, ["draw", "greedy", "shares", "widths"])
POLICIES, UNIFORM, MEANS, BEST = map(ROUNDS.get, ["POLICIES", "UNIFORM", "MEANS", "BEST"])


def words(report):
    return " ".join(repr(report).split())


def parts_of(name):
    rng = np.random.default_rng(0)
    return [draw(rng, logger, rows, **options) for logger, rows, options in ROUNDS["PARTS"][name]]


@pytest.mark.parametrize(
    ("name", "most"),
    [
        ("two equal parts", 0.8),
        ("the same, logged propensities only", 0.8),
        ("uniform, then 5% exploration", 1.05),
        ("the same, logged only", 1.05),
        ("an action dropped, one added", 1.05),
        ("groups of 50, then single rows", 1.05),
    ],
)
def test_more_rounds_never_widen_a_difference(name, most):
    parts = parts_of(name)
    alone = widths(evaluate(POLICIES, parts[-1], joint=False).table)
    table = evaluate(POLICIES, Logs.concat(parts), joint=False).table
    assert (widths(table) <= [[1.05], [most]] * alone).all()
    strict = evaluate(POLICIES, Logs.concat(parts), confidence=0.999).table
    assert ROUNDS["holds"](strict, ROUNDS["PARTS"][name][-1][0], MEANS).all()


def test_a_value_is_the_current_loggers_mean_plus_the_difference():
    parts = parts_of("opposite shares")
    report = evaluate(POLICIES, Logs.concat(parts))
    for table in report.table, report.constant_table:
        assert np.allclose(table.estimate, parts[-1].rewards.mean() + table["diff"])
    assert report.shares.loc["logging"].tolist() == pytest.approx([0.05, 0.05, 0.9])


def test_a_fall_of_all_outcomes_is_no_gain_over_todays_logger():
    rng, flat = np.random.default_rng(0), ROUNDS["FLAT"]
    parts = [draw(rng, UNIFORM, 4000, flat), draw(rng, greedy(BEST, 0.3), 4000, flat - 0.15)]
    report = evaluate(POLICIES, Logs.concat(parts))
    assert ROUNDS["holds"](report.table, greedy(BEST, 0.3), flat - 0.15).all()
    assert report.steady


@pytest.mark.parametrize("baseline", ["logging", 0, 2])
@pytest.mark.parametrize("name", ["two equal parts", "an action dropped, one added"])
def test_a_shift_of_all_outcomes_moves_every_value_and_no_difference(name, baseline):
    def report(shift):
        earlier, current = parts_of(name)
        parts = [
            Logs(
                each.contexts,
                each.actions,
                each.rewards + by,
                each.propensities,
                n_actions=3,
                bounds={"y1": (0, 2)},
            )
            for each, by in [(earlier, 0), (current, shift)]
        ]
        return evaluate(POLICIES, Logs.concat(parts), baseline=baseline).table

    level, shifted = report(0), report(0.5)
    assert np.allclose(shifted.estimate, level.estimate + 0.5, atol=0.02)
    assert np.allclose(shifted["diff"], level["diff"], atol=0.02)


def test_a_known_cost_is_that_at_the_current_prices(world):
    def part(seed, rise):
        drawn = world.draw(1000, seed=seed)
        contexts = drawn.contexts + np.array([0, 0, 2 + rise])
        costs = {"cost": [0, 0, "x3"]}
        return Logs(contexts, drawn.actions, drawn.rewards, 1 / 3, costs=costs)

    parts = [part(0, 0.0), part(1, 0.03)]
    table = evaluate([world.always(2)], Logs.concat(parts)).table
    assert table.estimate[1] == pytest.approx(parts[1].contexts[:, 2].mean())


def test_todays_logger_differs_from_itself_by_nothing():
    parts = parts_of("the same, logged only")
    table = evaluate([ROUNDS["Lookup"](greedy(BEST, 0.05))], Logs.concat(parts)).table
    assert not table.filter(like="diff").any(axis=None)
    assert table.estimate[1] == pytest.approx(parts[1].rewards.mean())


class Learned(ROUNDS["Lookup"]):
    def __init__(self, logs):
        vars(self).update(probabilities=greedy(BEST), provenance=logs.provenance)


@pytest.mark.parametrize("seen", [0, 1])
def test_a_policy_is_not_judged_on_a_part_that_it_learned_from(seen):
    parts = parts_of("two equal parts")
    policies = {"learned": Learned(parts[seen]), "fixed": POLICIES["best"]}
    report = evaluate(policies, Logs.concat(parts))
    assert report.rows_used.loc["learned"].tolist() == [2000 * seen, 2000 * (1 - seen)]
    assert report.rows_used.loc["fixed"].tolist() == [2000, 2000]
    assert f"The rows of logger-{seen + 1} served for learning" in words(report)

    other = parts[1 - seen]
    weights = 3 * (other.actions == BEST[other.contexts[:, 0].astype(int)])
    own = np.average(other.rewards[:, 0], weights=weights)
    assert report.table["diff"][0] == pytest.approx(own - other.rewards.mean(), abs=0.005)
    assert report.diagnostics.ess["learned"] == pytest.approx(weights.sum() / 3)


def test_a_policy_that_learned_from_every_part_is_refused():
    parts = parts_of("two equal parts")
    logs = Logs.concat(parts)
    with pytest.raises(ValueError, match="'p' was fitted on rows of these logs"):
        evaluate({"p": Learned(logs)}, logs)
    with pytest.raises(ValueError, match="none are left to compare them on"):
        evaluate({"p": Learned(parts[0]), "q": Learned(parts[1])}, logs, baseline="q")


def test_parts_of_every_kind_go_together(world):
    rng, costs = np.random.default_rng(0), {"cost": [0, 1, "x3"]}
    drawn = world.draw(600, seed=1)
    offered = np.column_stack([np.ones((600, 2), bool), rng.random(600) < 0.5])
    even = offered / offered.sum(axis=1, keepdims=True)
    taken = rng.multinomial(1, even).argmax(axis=1)
    parts = [
        Logs(drawn.contexts, drawn.actions, drawn.rewards, "estimate", costs=costs),
        Logs(
            rng.random((600, 3)), taken, rng.random(600) < 0.5, even, available=offered, costs=costs
        ),
        world.draw(1, seed=2, costs=costs, bounds={"y1": (0, 1)}),
        world.draw(600, seed=3, logged_only=True, costs=costs),
    ]
    report = evaluate([world.always(0)], Logs.concat(parts), baseline=1)
    assert np.isfinite(report.table.select_dtypes("number")).all(axis=None)
    assert report.table.lower[0] < 0.5 < report.table.upper[0]
    assert report.table.diff_lower[0] < 0 < report.table.diff_upper[0]


def test_a_short_part_that_never_calls_for_an_action_does_not_decide_its_worth():
    rng, rule = np.random.default_rng(0), greedy(1 * (np.arange(20) == 0))
    means = np.where(rule[:, 1:2] * [0, 1, 0], 1.0, 0.0)
    short = Logs(np.ones((6, 2)), [0, 1, 2] * 2, np.zeros(6), 1 / 3, bounds={"y1": (0, 1)})
    logs = Logs.concat([short, draw(rng, UNIFORM, 4000, means)])
    row = evaluate([ROUNDS["Lookup"](rule)], logs, baseline=0).table.iloc[0]
    assert 0.03 < row.diff_lower < 0.05 < row.diff_upper < 0.07
    assert 0.03 < row.lower < 0.05 < row.upper < 0.07


def normal_part(seed, level=0.0, noise=1.0):
    rng = np.random.default_rng(seed)
    kinds, actions = rng.integers(20, size=(3000, 2)), rng.integers(3, size=3000)
    y = MEANS[kinds[:, 0], actions] + level + noise * rng.normal(size=3000)
    return Logs(1.0 * kinds, actions, y, 1 / 3)


def test_a_far_noisier_round_does_not_drown_a_quiet_one():
    parts = [normal_part(0, noise=4.0), normal_part(1)]
    merged, alone = (evaluate(POLICIES, each).table for each in (Logs.concat(parts), parts[1]))
    assert (widths(merged) < 1.25 * widths(alone)).all()  # By rows alone it would be 2.06.


def test_a_round_at_another_level_narrows_differences_and_leaves_values_to_today():
    parts = [normal_part(2, level=5.0), normal_part(3)]
    merged, alone = (evaluate(POLICIES, each).table for each in (Logs.concat(parts), parts[1]))
    assert (widths(merged) < [[1.05], [0.8]] * widths(alone)).all()
    assert ROUNDS["holds"](merged, UNIFORM, MEANS).all()


def moved_contexts(newer, level):
    """Action 1 gains 0.5 everywhere. From one round to the next, u rises by 1 and y by `level`."""
    rng, parts = np.random.default_rng(0), []
    for late, (rows, other) in enumerate([(6000, 1), (3000, newer)]):
        u, actions = rng.normal(late - 0.5, size=rows), rng.choice([0, other], rows)
        y = 0.5 * u + level * late + 0.5 * (actions == 1) + rng.normal(size=rows)
        parts.append(Logs(u, actions, y, 0.5))
    return Logs.concat(parts)


class Positive:
    action_names = (0, 1)

    def predict_proba(self, contexts):
        return np.eye(2)[1 * (np.asarray(contexts)[:, 0] > 0)]


@pytest.mark.parametrize(("newer", "level"), [(1, 0), (2, 0), (2, 2)])
def test_a_difference_is_that_in_todays_contexts(newer, level):
    report = evaluate([Positive()], moved_contexts(newer, level), joint=False, confidence=0.99)
    change, context = report.table.iloc[0], report.context.iloc[0]
    truth = 0.5 * (0.691 - 0.5 * (newer == 1))
    assert change.diff_lower < truth < change.diff_upper
    assert change["diff"] == pytest.approx(truth, abs=0.06 if newer == 1 else 0.25)
    assert -0.06 < context.diff_lower < 0 < context.diff_upper < 0.06
    assert report.steady
    assert "an earlier logger's rows count less" in words(report)
