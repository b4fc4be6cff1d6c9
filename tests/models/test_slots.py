import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import Ridge

from pymoo_offpolicy.models import Observations, as_model
from pymoo_offpolicy.models.mixed.model import MixedModel
from pymoo_offpolicy.models.slots import SlotModel

ITEMS, ATTENTION = 40, np.array([1.0, 0.6, 0.3])
OWN, STYLE = np.random.default_rng(0).normal(size=(2, ITEMS))


def chances(taste, style, own):
    return expit(-1.5 + 0.6 * taste * style + 0.5 * style + 0.7 * own)


def inputs(taste, style, code):
    return np.column_stack(np.broadcast_arrays(taste, style, code, code == ITEMS)).astype(float)


def fitted(model=None, n=15_000):
    rng = np.random.default_rng(1)
    taste, item, slot = rng.normal(size=n), rng.integers(ITEMS, size=n), rng.integers(3, size=n)
    clicks = rng.random(n) < ATTENTION[slot] * chances(taste, STYLE[item], OWN[item])
    given = inputs(taste, STYLE[item], item), slot, 1.0 * clicks[:, None], np.full(n, 1 / ITEMS)
    others = np.ones(1), np.arange(n), None, None, np.zeros((1000, 3), bool), {2: ITEMS + 1}
    return SlotModel(MixedModel(as_model(model))).fit(Observations(*given, *others), 0)


@pytest.fixture(scope="module")
def model():
    return fitted()


@pytest.mark.parametrize("taste", [-1.0, 1.0])
def test_forecasts_follow_the_item_its_match_with_the_user_and_the_slot(model, taste):
    forecasts = model.mean(inputs(taste, STYLE, np.arange(ITEMS)))[0]
    truth = ATTENTION[:, None] * chances(taste, STYLE, OWN)
    assert np.abs(forecasts - truth).mean() < 0.025
    np.testing.assert_allclose(forecasts.mean(1) / forecasts[0].mean(), ATTENTION, atol=0.07)


def test_an_unseen_item_goes_by_its_features(model):
    taste, style = np.reshape(np.meshgrid([-1, 0, 1], [-1, 0, 1]), (2, -1))
    forecasts = model.mean(inputs(taste, style, ITEMS))[0, 0]
    np.testing.assert_allclose(forecasts, chances(taste, style, OWN.mean()), atol=0.08)


def test_a_regressor_of_the_user_s_own_knows_the_items_and_the_slots():
    forecasts = fitted(Ridge()).mean(inputs(0.0, STYLE, np.arange(ITEMS)))[0]
    assert np.corrcoef(forecasts[0], chances(0.0, STYLE, OWN))[0, 1] > 0.9
    assert (np.diff(forecasts.mean(1)) < -0.04).all()
