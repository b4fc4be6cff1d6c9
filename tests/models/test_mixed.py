import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from pymoo.optimize import minimize

from pymoo_offpolicy import Logs, OffPolicyProblem, PessHVI, load_policy

SHOPS = np.array([f"shop {k}" for k in range(60)])
SIGNS, LEVELS = np.resize([1.0, -1.0, -1.0, 1.0], 60), np.random.default_rng(0).normal(size=60)
GRID = pd.DataFrame({"shop": np.repeat(SHOPS, 2), "x": np.resize([-1.0, 1.0], 120)})


def table(effect, chances=None, n=4800):
    rng = np.random.default_rng(1)
    shop, x = rng.integers(60, size=n), rng.normal(size=n)
    e = np.full(n, 0.5) if chances is None else chances[shop]
    sent = 1 * (rng.random(n) < e)
    y = LEVELS[shop] + sent * effect(SIGNS[shop], x) + 0.5 * rng.normal(size=n)
    return pd.DataFrame({"shop": SHOPS[shop], "x": x, "sent": sent, "e": e, "y": y})


def logs_of(frame, **changes):
    options = {"context": ["shop", "x"], "action": "sent", "propensity": {1: "e"}, "maximize": "y"}
    return Logs.from_frame(frame, **options | changes)


def effects(logs):
    model = OffPolicyProblem(logs=logs, model="ridge").forecasts.fitted
    return np.diff(model.mean(logs.encoding.transform(GRID))[0], axis=0)[0], model


def by_shop(signs, x):
    return signs


def test_many_categories_take_two_features():
    logs = logs_of(table(by_shop))
    assert logs.encoding.feature_names == ["shop", "shop is missing", "x"]
    row = {"shop": "shop 10", "x": 2.0}
    code = sorted(SHOPS).index("shop 10")
    assert logs.encoding.transform(row).tolist() == [[code, 0, 2]]
    with pytest.warns(UserWarning, match="1 of 2 rows"):
        encoded = logs.encoding.transform([row | {"shop": "SHOP 10"}, row | {"shop": "new"}])
    assert encoded.tolist() == [[code, 0, 2], [60, 1, 2]]
    np.testing.assert_array_equal(logs.encoding.transform(logs.contexts), logs.contexts)


@pytest.mark.parametrize("effect", [by_shop, lambda signs, x: signs * x])
def test_effects_and_slopes_that_differ_by_category_are_found(effect):
    truth = effect(np.repeat(SIGNS, 2), GRID.x)
    np.testing.assert_allclose(effects(logs_of(table(effect)))[0], truth, atol=0.5)


def test_categories_that_differ_only_in_their_level_get_no_effects():
    found, model = effects(logs_of(table(lambda signs, x: 0.3)))
    assert model.effects == ()
    np.testing.assert_allclose(found, 0.3, atol=0.1)


def test_a_few_noisy_categories_hide_no_effect_in_the_others():
    frame, noisy = table(lambda signs, x: 0.4 * signs), SHOPS[:6]
    frame["y"] += frame.shop.isin(noisy) * np.random.default_rng(2).normal(0, 15, len(frame))
    right = np.sign(effects(logs_of(frame))[0]) == np.repeat(SIGNS, 2)
    assert right[~GRID.shop.isin(noisy)].mean() > 0.9


def targeted(by_category):
    """The logger follows x, on which the outcome depends: alike everywhere, or by category."""
    frame, rng = table(lambda signs, x: 0), np.random.default_rng(2)
    score = frame.x * (frame.shop.map(dict(zip(SHOPS, SIGNS, strict=True))) if by_category else 1)
    frame["e"] = np.where(score > 0, 0.85, 0.15)
    frame["sent"] = 1 * (rng.random(len(frame)) < frame.e)
    frame["y"] += frame.x * frame.shop.map(dict(zip(SHOPS, LEVELS, strict=True)))
    return frame


@pytest.mark.parametrize("by_category", [False, True])
def test_a_logger_that_follows_a_category_s_own_slope_makes_no_large_effects(by_category):
    assert np.abs(effects(logs_of(targeted(by_category)))[0]).mean() < 0.3


def test_an_action_that_a_category_never_got_is_not_chosen_there():
    chances = np.where(np.arange(60) < 40, 0.0, 0.5)
    logs = logs_of(table(lambda signs, x: 1.0, chances))
    lower = effects(logs)[1].lower(logs.encoding.transform(GRID))[0]
    np.testing.assert_array_equal(lower.argmax(0), np.repeat(chances > 0, 2))


def test_a_logger_that_goes_by_the_category_is_estimated():
    frame = table(by_shop, 0.5 + 0.3 * SIGNS, n=2400)
    logged = logs_of(frame, propensity="estimate").logged_propensities
    assert np.abs(logged - np.where(frame.sent, frame.e, 1 - frame.e)).mean() < 0.06


@pytest.mark.parametrize("kind", [None, "bilinear", torch.nn.Linear(3, 2)])
def test_each_class_uses_the_categories_and_is_saved_whole(kind, tmp_path):
    problem = OffPolicyProblem(logs=logs_of(table(by_shop)), policy=kind, model="ridge")
    (policy,) = problem.policies(minimize(problem, PessHVI(K=1), ("n_gen", 60), seed=1).X)
    chances = policy.predict_proba(GRID)
    np.testing.assert_array_equal(chances.argmax(1), np.repeat(SIGNS > 0, 2))
    policy.save(tmp_path / "policy.npz")
    own = isinstance(kind, torch.nn.Module)
    loaded = load_policy(tmp_path / "policy.npz", kind if own else None)
    np.testing.assert_array_equal(loaded.predict_proba(GRID), chances)
    if not own:
        rows = GRID.replace("shop 0", "new")
        policy.to_onnx(tmp_path / "policy.onnx")
        session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
        (exported,) = session.run(None, {name: rows[name].to_numpy() for name in rows})
        with pytest.warns(UserWarning, match="unseen"):
            np.testing.assert_allclose(exported, policy.predict_proba(rows), atol=1e-9)


def test_a_stray_value_hides_no_effect():
    frame = table(by_shop)
    frame.loc[7, "y"] = 999_999
    logs = logs_of(frame)
    model = OffPolicyProblem(logs=logs).forecasts.fitted
    found = np.diff(model.mean(logs.encoding.transform(GRID))[0], axis=0)[0]
    assert np.mean(np.sign(found) == np.repeat(SIGNS, 2)) > 0.95
