import numpy as np
import pytest

from pymoo_offpolicy.logs import Logs, read_table


def check(contexts, actions, propensities, **options):
    logs = Logs(contexts, actions, np.zeros(len(actions)), propensities, **options)
    logs.check_propensities()
    return logs


@pytest.mark.parametrize("logger", ["skewed", "softmax", "heavy", "epsilon-greedy", "gap"])
@pytest.mark.parametrize("n", [30, 300, 3000])
def test_honest_propensities_pass(decisions, logger, n):
    for seed in range(4):
        assert len(check(*decisions(logger, n, seed))) == n


@pytest.mark.parametrize(
    ("logger", "spoil", "message"),
    [
        ("skewed", lambda p: {0: 0.3, 1: 0.6, 2: 0.1}, "0 was logged .* times as often"),
        ("softmax", lambda p: p * 0.7, "times as often"),
        ("softmax", lambda p: p[::-1], "contradict"),
        ("softmax", lambda p: 1 / 3, "the context predicts the action"),
        ("fixed line", lambda p: 1 / 3, "the context predicts the action"),
        ("checkerboard", lambda p: 1 / 2, "the context predicts the action"),
        ("skewed", lambda p: p * 1.5, "too large"),
        ("checkerboard", lambda p: np.minimum(p * 1.5, 0.99), "too large"),
        ("checkerboard", lambda p: np.minimum(p * 1.5, 1), "times as often"),
        ("skewed", np.ones_like, "deterministic"),
    ],
)
def test_wrong_propensities_are_refused(decisions, logger, spoil, message):
    contexts, actions, p = decisions(logger, 3000)
    with pytest.raises(ValueError, match=message):
        check(contexts, actions, spoil(p))


def test_evidence_is_pooled_over_many_rare_actions():
    actions = np.random.default_rng(0).integers(500, size=3000)
    with pytest.raises(ValueError, match="too small"):
        check(np.zeros((3000, 0)), actions, np.full(3000, 0.001))


def test_a_gap_in_support_must_show_in_the_context_or_in_available(decisions):
    contexts, _, _ = decisions("skewed", 3000)
    available = ~np.eye(3, dtype=bool)[np.arange(3000) % 3]
    actions = np.random.default_rng(0).multinomial(1, available / 2).argmax(axis=1)
    p = np.full(3000, 0.5)
    check(contexts, actions, p, available=available)
    check(available, actions, p)
    with pytest.raises(ValueError, match="impossible in some rows"):
        check(contexts, actions, p)


def test_actions_drawn_once_for_a_group_are_not_counted_for_each_row(decisions):
    contexts, actions, p = (np.repeat(v, 100, axis=0) for v in decisions("skewed", 30))
    check(contexts, actions, p, groups=np.repeat(np.arange(30), 100))
    with pytest.raises(ValueError, match="contradict"):
        check(contexts, actions, p)


@pytest.mark.parametrize(
    ("name", "action", "propensity", "outcome", "context"),
    [
        ("open_bandit_women.csv", "item_id", "propensity_score", "click", ["user_feature_0"]),
        ("stroke_trial.csv", "arm", "propensity", "clot", ["AGE", "SEX", "RATRIAL"]),
    ],
)
def test_sound_public_logs_pass(public_data, name, action, propensity, outcome, context):
    path = public_data(name)
    logs = Logs.read(path, context=context, action=action, propensity=propensity, maximize=outcome)
    assert len(logs) == len(path.read_text().splitlines()) - 1


def test_hillstrom_passes_only_with_a_third(public_data):
    table = read_table(public_data("hillstrom.csv")).assign(half=0.5, quarter=0.25, one=1)
    options = {"context": ["recency", "channel"], "action": "segment", "maximize": "visit"}
    assert len(Logs.from_frame(table, propensity=0.333, **options)) == 64_000
    uneven = {"No E-Mail": 0.4, "Mens E-Mail": 0.3, "Womens E-Mail": 0.3}
    for wrong in (0.5, 0.25, 1, "half", "quarter", "one", uneven):
        with pytest.raises(ValueError, match="propensit"):
            Logs.from_frame(table, propensity=wrong, **options)
