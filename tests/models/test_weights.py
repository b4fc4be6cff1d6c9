"""Sampling weights in the reward models."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor

from pymoo_offpolicy import Logs
from pymoo_offpolicy.models import as_model
from pymoo_offpolicy.sample import Sample

RNG, ENDS = np.random.default_rng(0), np.array([[-0.8], [0.8]])
CONTEXTS, ACTIONS = RNG.uniform(-1, 1, (20_000, 1)), RNG.integers(2, size=20_000)
CLICKS = RNG.random(20_000) < 0.05 + 0.03 * ACTIONS * CONTEXTS[:, 0]
KEPT = CLICKS | (RNG.random(20_000) < 0.1)
ROWS = Sample(Logs(CONTEXTS[KEPT], ACTIONS[KEPT], 1.0 * CLICKS[KEPT], 0.5)).observations
WEIGHTED = replace(ROWS, weights=np.where(ROWS.gains[:, 0], 1.0, 10.0))


@pytest.mark.parametrize("model", [None, "ridge", Ridge()])
def test_weights_undo_the_thinning_of_a_log_whatever_their_scale(model):
    found = as_model(model).fit(WEIGHTED, 0).mean(ENDS)
    np.testing.assert_allclose(found[0], [[0.05, 0.05], [0.026, 0.074]], atol=0.012)
    rescaled = as_model(model).fit(replace(WEIGHTED, weights=WEIGHTED.weights / 1024), 0)
    np.testing.assert_allclose(rescaled.mean(ENDS), found, atol=1e-6)


def test_a_regressor_that_takes_no_weights_is_refused():
    with pytest.raises(ValueError, match="takes no sample_weight"):
        as_model(KNeighborsRegressor()).fit(WEIGHTED, 0)
