"""The default policy class: a softmax of weighted reward forecasts."""

import numpy as np
import torch
from torch import Tensor

from pymoo_offpolicy.forecasts import ModelBased
from pymoo_offpolicy.policies.base import PolicyClass
from pymoo_offpolicy.sample import Sample
from pymoo_offpolicy.serving.rules import WeightedForecasts

# Weights of this total make a policy nearly greedy, and still leave it a gradient.
SHARPNESS = 200.0
# The box runs from ignoring an objective to following it greedily; a bias shifts odds up to e⁵.
LOWEST_LOG_WEIGHT, HIGHEST_LOG_WEIGHT, LARGEST_BIAS = -4.0, 7.0, 5.0
# Enough for a median.
PROBED_ROWS = 1024


class ForecastSoftmax(ModelBased, PolicyClass):
    """π(a | x) ∝ exp(Σⱼ exp(θⱼ) · fⱼ(x, a) / sⱼ + bₐ), and a row of X is θ ⊕ b.

    fⱼ is the reward model's lower forecast of objective j, or its known value, and sⱼ is how much
    that varies between actions. With right forecasts, this class holds the whole Pareto front.
    """

    disposable_logits = True
    step = 0.05

    def fit(self, sample: Sample) -> None:
        self.known_gains = sample.known_gains - sample.known_gains.mean(1, keepdims=True)
        forecasts = self.features(sample.contexts[:PROBED_ROWS])
        # The median gap to the best action ignores the few that are given the worst gain.
        gaps = (forecasts.amax(1, keepdim=True) - forecasts).flatten(1).numpy()
        known_gaps = self.known_gains.max(1, keepdims=True) - self.known_gains
        self.spread = np.array([_typical(row) for row in (*gaps, *known_gaps)])
        self.n_var = len(self.spread) + sample.n_actions

    def features(self, contexts: np.ndarray) -> Tensor:
        return self.forecasts.standardised(contexts)

    def logged_features(self, sample: Sample, rows: slice) -> Tensor:
        return self.forecasts.table[..., rows]

    def logits(self, X: Tensor, features: Tensor) -> Tensor:
        weights, biases = self._coefficients(X)
        logits = (weights @ features.flatten(1)).unflatten(1, features.shape[1:])
        return logits.add_(biases[..., None])

    def rule(self, x: np.ndarray) -> WeightedForecasts:
        weights, biases = (each[0].numpy() for each in self._coefficients(torch.tensor(x)[None]))
        own = self.forecasts
        return WeightedForecasts(own.fitted, own.centre, weights / own.scale, biases)

    def _coefficients(self, X: Tensor) -> tuple[Tensor, Tensor]:
        """K×e weights on the forecasts, and K×A biases that hold the known gains."""
        e, m = len(self.forecasts.scale), len(self.spread)
        weights = X[:, :m].exp() / X.new_tensor(self.spread)
        return weights[:, :e], X[:, m:] + weights[:, e:] @ X.new_tensor(self.known_gains)

    def box(self) -> tuple[np.ndarray, np.ndarray]:
        is_weight = np.arange(self.n_var) < len(self.spread)
        return (
            np.where(is_weight, LOWEST_LOG_WEIGHT, -LARGEST_BIAS),
            np.where(is_weight, HIGHEST_LOG_WEIGHT, LARGEST_BIAS),
        )

    def scalarised(self, weights: np.ndarray) -> np.ndarray:
        X = np.zeros((len(weights), self.n_var))
        X[:, : len(self.spread)] = np.log((SHARPNESS * weights).clip(np.exp(LOWEST_LOG_WEIGHT)))
        return X


def ridge_policies() -> ForecastSoftmax:
    """The default policy class on the model "ridge"."""
    return ForecastSoftmax("ridge")


def _typical(gaps: np.ndarray) -> float:
    """The median of the gaps that are not mere rounding, or 1 if there are none."""
    real = gaps[gaps > 1e-9 * gaps.max()]
    return float(np.median(real)) if len(real) else 1.0
