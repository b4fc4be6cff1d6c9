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
# In standard deviations, a smaller gap between actions is rounding. A real one that is below this
# share of the forecasts themselves would be drowned by single precision, and sets no scale either.
NO_GAP, LEAST_GAP = 1e-9, 1e-4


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
        scales = sample.spread[len(forecasts) :]
        known = [
            scale * _typical_gap(gains[:, None] / scale)
            for gains, scale in zip(self.known_gains, scales, strict=True)
        ]
        self.spread = np.array([*map(_typical_gap, forecasts.numpy()), *known])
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


def _typical_gap(gains: np.ndarray) -> float:
    """The median gap to the best action, from A×rows standardised gains; 1 if they are all alike.

    A median ignores the few actions that are given the worst gain.
    """
    gaps = gains.max(0) - gains
    real = gaps[gaps > NO_GAP]
    least = LEAST_GAP * np.median(abs(gains))
    return float(max(np.median(real), least)) if len(real) else 1.0
