"""The posterior of a hierarchical Bayesian linear regression, from its sufficient statistics.

Each action's own weights are integrated out first, which leaves a small system for the shared
terms, so the cost is linear in the number of actions. The variances maximise the marginal
likelihood, by the fixed-point updates of MacKay (1992).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg.lapack import dtrtri

from pymoo_offpolicy.models.default.prior import Prior

# The updates converge in a few iterations.
ITERATIONS = 6
# The strength of the hyperpriors, as a number of well-determined coefficients.
KIND_STRENGTH, GROUP_STRENGTH = 1.0, 4.0


@dataclass(frozen=True)
class Moments:
    """Weighted sums over the rows of each action, for D features φ and m targets y."""

    gram: np.ndarray  # A×D×D: φφᵀ, where φ begins with a 1
    cross: np.ndarray  # m×A×D: yφ
    squares: np.ndarray  # m: y², over all actions


@dataclass(frozen=True)
class SharedMoments:
    """The weighted sums of products that involve the S shared terms."""

    gram: np.ndarray  # S×S, over all actions
    coupling: np.ndarray  # A×D×S: with the features on which each action has its own weights

    @classmethod
    def of(cls, moments: Moments, prior: Prior) -> Self:
        columns, loadings = prior.columns, prior.loadings
        products = moments.gram[:, :, columns] * loadings[:, None]
        gram = np.einsum("ast,as->st", products[:, columns], loadings)
        return cls(gram, products[:, : len(prior.kinds) - len(columns)].copy())


class Posterior:
    """The Gaussian posterior for one target, given the D + S `ratios` of prior to noise variance.

    Each action has weights of its own on the first D features. Any others enter only shared terms.

    Attributes:
        weights: Each action's posterior mean on all features, with the shared terms added in.
        sizes: D + S. Each term's sum of squared coefficients.
        determined: D + S. Each term's number of well-determined coefficients (MacKay's γ).
        noise: The estimated variance of the noise.
    """

    def __init__(
        self,
        moments: Moments,
        shared_moments: SharedMoments,
        target: int,
        prior: Prior,
        ratios: np.ndarray,
    ) -> None:
        gram, cross, squares = moments.gram, moments.cross[target], moments.squares[target]
        columns, loadings, n = prior.columns, prior.loadings, gram[:, 0, 0].sum()
        D = len(ratios) - len(columns)
        # The limit keeps the system of a noiseless reward well conditioned.
        own_prior, shared_prior = np.split(ratios.clip(max=1e10 / n), [D])
        root = _inverse_root(gram[:, :D, :D] + np.diag(1 / own_prior))
        whitened = root @ shared_moments.coupling
        # `absorbed` is the part of each shared term that an action's own weights explain, A×D×S.
        self._root, self.absorbed = root, root.mT @ whitened
        whitened = whitened.reshape(-1, len(columns))
        root = _inverse_root(
            shared_moments.gram - whitened.T @ whitened + np.diag(1 / shared_prior)
        )
        self.shared_covariance = root.T @ root
        alone = np.vecmat(np.matvec(self._root, cross[:, :D]), self._root)
        explained = np.tensordot(alone, shared_moments.coupling, 2)
        shared = self.shared_covariance @ ((cross[:, columns] * loadings).sum(0) - explained)
        own = alone - self.absorbed @ shared
        self.prior, self.weights = prior, np.pad(own, [(0, 0), (0, cross.shape[1] - D)])
        np.add.at(self.weights.T, columns, (loadings * shared).T)

        carried = (self.absorbed @ self.shared_covariance * self.absorbed).sum(2)
        own_variances = np.einsum("aij,aij->aj", self._root, self._root) + carried
        self.determined = np.append(
            (1 - own_variances / own_prior).sum(0),
            1 - self.shared_covariance.diagonal() / shared_prior,
        ).clip(min=0)
        self.sizes = np.append(np.square(own).sum(0), np.square(shared))
        errors = squares - np.vdot(self.weights, 2 * cross - np.matvec(gram, self.weights))
        self.noise = max(errors / max(n - self.determined.sum(), 1), 1e-6)

    def leverages(self, action: int, frequencies: np.ndarray) -> np.ndarray:
        """Give two quadratic forms (2×F×F) in all F features of a row that took the `action`.

        They are the derivatives of two forecasts with respect to the row's own weighted target:
        that for the `action`, and the mean over the actions under the A `frequencies`.
        """
        D, loadings = self.absorbed.shape[1], self.prior.loadings
        shared = np.arange(self.weights.shape[1])[:, None] == self.prior.columns
        sides = shared * np.array([loadings[action], frequencies @ loadings])[:, None]
        sides[:, :D] -= self.absorbed[action], np.tensordot(frequencies, self.absorbed, 1)
        forms = sides[0] @ self.shared_covariance @ sides.mT
        root = self._root[action]
        forms[:, :D, :D] += np.multiply.outer([1, frequencies[action]], root.T @ root)
        return forms


def fit_posteriors(moments: Moments, prior: Prior) -> list[Posterior]:
    """Fit the m targets' posteriors, and the variances of their priors.

    A term's variance is that of its kind for this target, times a factor for its group that all
    targets share: a feature that matters to one objective is likely to matter to the others.
    """
    kinds, groups, m = prior.kinds, prior.groups, len(moments.squares)
    of_kinds, of_groups = np.tile(prior.variances, (m, 1)), np.ones(groups.max() + 1)
    noises = (moments.squares / moments.gram[:, 0, 0].sum()).clip(min=1e-6)
    shared_moments = SharedMoments.of(moments, prior)
    for _ in range(ITERATIONS):
        ratios = of_kinds[:, kinds] * of_groups[groups] / noises[:, None]
        fits = [Posterior(moments, shared_moments, j, prior, ratios[j]) for j in range(m)]
        noises = np.array([fit.noise for fit in fits])
        for j, fit in enumerate(fits):
            sizes, counts = (
                np.bincount(kinds, each, len(prior.variances))
                for each in (fit.sizes, fit.determined)
            )
            of_kinds[j] = (sizes + KIND_STRENGTH * prior.variances) / (counts + KIND_STRENGTH)
        sizes = np.bincount(groups, (np.array([f.sizes for f in fits]) / of_kinds[:, kinds]).sum(0))
        counts = np.bincount(groups, np.sum([fit.determined for fit in fits], axis=0))
        of_groups = (sizes + GROUP_STRENGTH) / (counts + GROUP_STRENGTH)
    return fits


def _inverse_root(matrices: np.ndarray) -> np.ndarray:
    """Invert the Cholesky factors of positive definite matrices (…×D×D)."""
    factors = np.linalg.cholesky(matrices)
    for index in np.ndindex(factors.shape[:-2]) if factors.size else ():
        factors[index] = dtrtri(factors[index].T, overwrite_c=True)[0].T
    return factors
