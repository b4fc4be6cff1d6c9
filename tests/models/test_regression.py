import numpy as np

from pymoo_offpolicy import Logs
from pymoo_offpolicy.models.default.posterior import Moments, Posterior, SharedMoments
from pymoo_offpolicy.models.default.prior import Prior
from pymoo_offpolicy.models.ridge import RidgeModel
from pymoo_offpolicy.sample import Sample


def test_the_block_solution_is_the_dense_posterior():
    rng, n, A, own, D, S = np.random.default_rng(0), 60, 4, 3, 5, 7
    features, actions = np.c_[np.ones(n), rng.normal(size=(n, D - 1))], rng.integers(A, size=n)
    y, ratios, codes = rng.normal(size=n), rng.random(own + S), np.eye(A)[actions]
    kinds = np.zeros(own + S, int)
    prior = Prior(np.arange(S) % D, rng.normal(size=(A, S)), kinds, kinds, np.ones(1))
    gram = np.einsum("na,ni,nj->aij", codes, features, features)
    moments = Moments(gram, ((codes.T * y) @ features)[None], np.array([y @ y]))
    posterior = Posterior(moments, SharedMoments.of(moments, prior), 0, prior, ratios)

    shared = (np.eye(D)[:, prior.columns] * prior.loadings[:, None]).reshape(A * D, S)
    covariance = np.diag(np.tile(np.pad(ratios[:own], (0, D - own)), A))
    covariance += shared * ratios[own:] @ shared.T
    design = (codes[..., None] * features[:, None]).reshape(n, -1)
    gain = covariance @ design.T @ np.linalg.inv(design @ covariance @ design.T + np.eye(n))
    np.testing.assert_allclose(posterior.weights.ravel(), gain @ y, atol=1e-10)
    frequencies, rows = rng.dirichlet(np.ones(A)), actions == 2
    averaged = (frequencies[:, None] * features[:, None]).reshape(n, -1)
    expected = [np.diag(each @ gain)[rows] for each in (design, averaged)]
    found = np.vecdot(features[rows] @ posterior.leverages(2, frequencies), features[rows])
    np.testing.assert_allclose(found, expected, atol=1e-10)


def test_the_ridge_baseline_does_not_believe_a_lucky_row():
    rng = np.random.default_rng(0)
    actions = np.r_[np.arange(1000) % 10, 10]
    rewards = np.r_[0.1 * actions[:-1] + rng.standard_normal(1000), 3.0]
    rows = Sample(Logs(rng.random((1001, 2)), actions, rewards, 1 / 11)).observations
    forecasts = RidgeModel().fit(rows, 0).mean(rows.contexts)[0].mean(1)
    assert forecasts[10] < forecasts[:10].max()
    np.testing.assert_allclose(forecasts[:10], 0.1 * np.arange(10), atol=0.3)
