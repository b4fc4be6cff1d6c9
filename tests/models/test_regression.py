import numpy as np
import torch

from pymoo_offpolicy import Logs
from pymoo_offpolicy.models.default import regression
from pymoo_offpolicy.models.default.kernel import linear_basis, with_kernel
from pymoo_offpolicy.models.default.prior import Prior
from pymoo_offpolicy.models.ridge import RidgeModel, ridge
from pymoo_offpolicy.sample import Sample


def test_the_block_solution_is_the_dense_posterior(monkeypatch):
    monkeypatch.setattr(regression, "ITERATIONS", 1)
    rng, n, A = np.random.default_rng(0), 60, 4
    contexts, actions = rng.random((n, 2)), rng.integers(A, size=n)
    scores = linear_basis(contexts).scores(torch.tensor(contexts))
    basis = with_kernel(linear_basis(contexts), scores, 3, rng)
    prior = Prior.of(basis, rng.random((A, 2)), torch.tensor(rng.random(A)), rng)
    features = torch.cat([basis.features(scores), torch.tensor(rng.random((n, 1)))], dim=1)
    targets, D = torch.tensor(rng.standard_normal((n, 1))), features.shape[1]
    moments = regression.Moments.zeros(1, A, D)
    for a in range(A):
        rows = actions == a
        moments.add(a, features[rows], targets[rows], targets.new_ones(rows.sum()))
    frequencies = rng.dirichlet(np.ones(A))
    weights, spreads, ties = regression.regress(moments, 0, prior, torch.tensor(frequencies))

    variances = (prior.variances[prior.kinds] / targets.square().mean()).numpy()
    shared = (np.eye(D)[:, prior.columns] * prior.loadings.numpy()[:, None]).reshape(A * D, -1)
    covariance = np.diag(np.tile(variances[:D], A)) + shared * variances[D:] @ shared.T
    design = (np.eye(A)[actions][..., None] * features.numpy()[:, None]).reshape(n, -1)
    gain = covariance @ design.T @ np.linalg.inv(design @ covariance @ design.T + np.eye(n))
    posterior = (covariance - gain @ design @ covariance).reshape(A, D, A, D)
    np.testing.assert_allclose(weights.flatten(), gain @ targets.numpy()[:, 0], atol=1e-8)
    np.testing.assert_allclose(spreads, np.einsum("aiaj->aij", posterior), atol=1e-8)
    np.testing.assert_allclose(ties, np.einsum("b,biaj->aij", frequencies, posterior), atol=1e-8)


def test_ridge_keeps_a_signal_and_shrinks_noise():
    rng = np.random.default_rng(0)
    features = torch.tensor(np.column_stack([np.ones(200), rng.standard_normal((200, 20))]))
    noise = torch.tensor(rng.standard_normal((200, 1)))
    signal = ridge(features, 3 + 2 * features[:, 1:2] + 0.01 * noise)
    np.testing.assert_allclose(signal[0, :3], [3, 2, 0], atol=0.01)
    assert ridge(features, noise)[:, 1:].norm() < torch.linalg.lstsq(features, noise)[0].norm() / 2


def test_the_ridge_baseline_does_not_believe_a_lucky_row():
    rng = np.random.default_rng(0)
    actions = np.r_[np.arange(1000) % 10, 10]
    rewards = np.r_[0.1 * actions[:-1] + rng.standard_normal(1000), 3.0]
    rows = Sample(Logs(rng.random((1001, 2)), actions, rewards, 1 / 11)).observations
    forecasts = RidgeModel().fit(rows, 0).mean(rows.contexts)[0].mean(1)
    assert forecasts[10] < forecasts[:10].max()
    np.testing.assert_allclose(forecasts[:10], 0.1 * np.arange(10), atol=0.3)
