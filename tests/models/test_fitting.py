import numpy as np
import pytest

from pymoo_offpolicy import Logs, simulate_logs
from pymoo_offpolicy.models import StackedModel
from pymoo_offpolicy.models.default import regression
from pymoo_offpolicy.models.default.screening import relevant_features
from pymoo_offpolicy.sample import Sample
from pymoo_offpolicy.serving.terms import Regression, Trees


def fitted(logs):
    sample = Sample(logs)
    return StackedModel().fit(sample.observations, sample.seed)


def test_the_margin_is_widest_for_the_rarest_action():
    rng = np.random.default_rng(0)
    chances = np.array([0.9, 0.09, 0.01])
    actions = rng.choice(3, 2000, p=chances)
    logs = Logs(
        rng.random((2000, 2)), actions, rng.standard_normal(2000) - actions, chances[actions]
    )
    model = fitted(logs)
    margins = (model.mean(logs.contexts) - model.lower(logs.contexts)).mean(2)[0]
    np.testing.assert_allclose(margins, 1.5 / np.sqrt(2000 * chances + 10), rtol=0.15)
    assert {type(term) for term in model.terms} == {Regression}


@pytest.mark.parametrize(("logger", "weight"), [("pareto", 1), ("misleading", 0)])
def test_the_margin_follows_only_a_logger_that_beats_chance(dtlz2, logger, weight):
    logs = simulate_logs(dtlz2, 1000, epsilon=0.3, sigma=0.2, logger=logger, seed=0)
    assert fitted(logs).adjustments[0].local_weight == pytest.approx(weight, abs=0.01)


def test_screening_finds_a_feature_of_any_shape():
    rng = np.random.default_rng(0)
    scores, actions = rng.standard_normal((2000, 10)), rng.integers(4, size=2000)
    targets = (actions == 2) * np.abs(scores[:, 6]) + actions + rng.standard_normal(2000) / 2
    assert relevant_features(scores, actions, targets[:, None]).tolist() == [6]


@pytest.mark.parametrize("share", [0.15, 0.85])
def test_screening_finds_a_flag_however_it_is_coded(share):
    rng = np.random.default_rng(0)
    flags, actions = rng.random((2000, 3)) < share, rng.integers(2, size=2000)
    targets = actions * flags[:, 1] + rng.standard_normal(2000) / 2
    assert relevant_features(flags * 1.0, actions, targets[:, None]).tolist() == [1]


def test_screening_finds_a_pair_that_matters_only_together():
    rng = np.random.default_rng(0)
    scores, actions = rng.standard_normal((4000, 40)), rng.integers(4, size=4000)
    targets = (actions == 2) * np.sign(scores[:, 6] * scores[:, 31]) + rng.standard_normal(4000)
    *by_chance, first, second = relevant_features(scores, actions, targets[:, None])
    assert (first, second) == (6, 31)
    assert len(by_chance) <= 1


def test_trees_follow_a_jump_in_one_of_many_features():
    rng = np.random.default_rng(0)
    contexts, actions = rng.uniform(-1, 1, (4000, 20)), rng.integers(2, size=3000)
    means = np.column_stack([contexts[:, 4] > 0.3, contexts[:, 9] < -0.5])
    rewards = means[np.arange(3000), actions] + 0.3 * rng.standard_normal(3000)
    model = fitted(Logs(contexts[:3000], actions, rewards, 0.5))
    forecasts = model.mean(contexts[3000:])[0].T
    assert Trees in map(type, model.terms)
    assert np.mean((forecasts - means[3000:]) ** 2) < 0.01
    assert model.adjustments[0].widths * model.scale / 1.5 == pytest.approx(0.31, abs=0.02)


def test_a_noiseless_reward_on_collinear_features_is_fitted_exactly():
    rng = np.random.default_rng(0)
    x, actions = rng.normal(size=(20_000, 1)), rng.integers(6, size=20_000)
    contexts, doses = np.hstack([x, x, x > 0, x <= 0]), np.arange(6.0)[:, None]
    rows = Sample(Logs(contexts, actions, x[:, 0] * actions, 1 / 6, action_features=doses))
    model = StackedModel(without=["baseline", "networks", "trees"]).fit(rows.observations, 0)
    np.testing.assert_allclose(model.mean(contexts[:99])[0], doses * x[:99].T, atol=0.01)


def test_a_group_stays_in_one_fold():
    groups = np.arange(90) // 3
    logs = Logs(np.zeros((90, 1)), np.arange(90) % 2, np.ones(90), 0.5, groups=groups)
    rows = Sample(logs).observations
    folds = rows.folds(3)
    assert len(set(zip(rows.units, folds, strict=True))) == 30
    assert np.bincount(folds).tolist() == [30, 30, 30]


def test_too_many_features_are_refused(simulated, monkeypatch):
    monkeypatch.setattr(regression, "MAX_GRAM_CELLS", 100)
    with pytest.raises(ValueError, match="8 actions and 3 features would take 200"):
        fitted(simulated)
