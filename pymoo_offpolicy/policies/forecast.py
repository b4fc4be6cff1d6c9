"""The default policy class: a softmax of weighted reward forecasts."""

import numpy as np
import torch
from torch import Tensor

from pymoo_offpolicy.forecasts import ModelBased
from pymoo_offpolicy.logs.selection import unloaded_contexts
from pymoo_offpolicy.policies.base import PolicyClass
from pymoo_offpolicy.sample import Sample
from pymoo_offpolicy.serving.rules import WeightedForecasts

# Weights with this sum make a policy nearly greedy, and still leave it a gradient.
SHARPNESS = 200.0
# The log-weights range from ignoring an objective to following it greedily. A bias multiplies the
# odds of an action by up to e⁵.
LOWEST_LOG_WEIGHT, HIGHEST_LOG_WEIGHT, LARGEST_BIAS = -4.0, 7.0, 5.0
# The median gaps between actions are estimated from this many rows.
PROBED_ROWS = 1024
# A gap between actions below NO_GAP standard deviations is a rounding error. A scale is at least
# LEAST_GAP times the forecasts themselves, since single precision would lose a smaller gap.
NO_GAP, LEAST_GAP = 1e-9, 1e-4
# A scale may differ from the trade-off's own gap by this factor. Policies are then still nearly
# greedy, and three bisections of the weights make up for it.
MISMATCH = 8.0
# This weight on a second objective breaks the ties between actions in the first.
TIE_BREAK = 1e-6


class ForecastSoftmax(ModelBased, PolicyClass):
    """π(a | x) ∝ exp(Σⱼ exp(θⱼ) · fⱼ(x, a) / sⱼ + bₐ), and a row of X is θ ⊕ b.

    fⱼ is the reward model's lower forecast of objective j, or its known value, and sⱼ is how much
    that varies between actions. With right forecasts, this class holds the whole Pareto front.
    """

    disposable_logits = True
    step = 0.05

    def fit(self, sample: Sample) -> None:
        self.known, self.n_features = sample.known, unloaded_contexts(sample).shape[1]
        # What all actions share cancels in the softmax, and would only use up its precision.
        self.known_weights = self.known.weights - self.known.weights.mean(1, keepdims=True)
        probed, e = unloaded_contexts(sample)[:PROBED_ROWS], len(self.forecasts.scale)
        known = self.known_weights @ self.known.features(probed) / sample.spread[e:, None, None]
        gains = np.concatenate([self.forecasts.standardised(probed).numpy(), known])
        self.spread = objective_scales(gains[:, sample.allowed])
        self.spread[e:] *= sample.spread[e:]
        self.n_var = len(self.spread) + sample.n_actions

    def features(self, contexts: np.ndarray) -> Tensor:
        costs = torch.from_numpy(contexts[:, self.known.columns].T)
        return _stacked(self.forecasts.standardised(contexts), costs)

    def logged_features(self, sample: Sample, rows: slice) -> Tensor:
        return _stacked(self.forecasts.table[..., rows], sample.cost_columns[:, rows])

    def logits(self, X: Tensor, features: Tensor) -> Tensor:
        weights, biases, slopes = self._coefficients(X)
        forecasts, costs = features.tensor_split([weights.shape[1]])
        logits = (weights @ forecasts.flatten(1)).unflatten(1, features.shape[1:])
        if len(costs):
            logits.add_(slopes @ costs[:, 0])
        return logits.add_(biases[..., None])

    def rule(self, x: np.ndarray) -> WeightedForecasts:
        weights, biases, slopes = (c[0].numpy() for c in self._coefficients(torch.tensor(x)[None]))
        own, on_contexts = self.forecasts, None
        if slopes.size:
            on_contexts = np.zeros((len(biases), self.n_features))
            on_contexts[:, self.known.columns] = slopes
        return WeightedForecasts(own.fitted, own.centre, weights / own.scale, biases, on_contexts)

    def _coefficients(self, X: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Give K×e weights on the forecasts, K×A biases, and K×A×u slopes on the cost columns."""
        e, m = len(self.forecasts.scale), len(self.spread)
        weights = X[:, :m].exp() / X.new_tensor(self.spread)
        known = torch.tensordot(weights[:, e:], X.new_tensor(self.known_weights), dims=1)
        return weights[:, :e], X[:, m:] + known[..., 0], known[..., 1:]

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
    """Make the default policy class with the model "ridge", as an entry point."""
    return ForecastSoftmax("ridge")


def _stacked(forecasts: Tensor, costs: Tensor) -> Tensor:
    """Stack e×A×rows forecasts and u×rows cost columns into (e + u)×A×rows features."""
    if len(costs) == 0:
        return forecasts
    return torch.cat([forecasts, costs[:, None].expand(-1, forecasts.shape[1], -1)])


def objective_scales(gains: np.ndarray) -> np.ndarray:
    """Estimate how much each of m objectives differs between actions, from m×A×rows gains.

    The scale is the median gap to the best action, which is robust to the few actions that are
    given the worst gain. That median misleads if most actions are equal, or far worse than the
    rest. So it is clipped to within a factor `MISMATCH` of the trade-off's gap: what the objective
    loses at the action that is best for another objective.
    """
    gaps = gains.max(1, keepdims=True) - gains
    scales = np.array([_median_gap(each) or 1.0 for each in gaps])
    units = gaps / scales[:, None, None]
    for j, own in enumerate(gaps):
        rivals = (units + TIE_BREAK * units[j] / (1 + units[j])).argmin(1)
        if traded := max(map(_median_gap, np.take_along_axis(own, rivals, axis=0))):
            scales[j] = scales[j].clip(traded / MISMATCH, traded * MISMATCH)
    return np.maximum(scales, LEAST_GAP * np.median(abs(gains), axis=(1, 2)))


def _median_gap(gaps: np.ndarray) -> float:
    real = gaps[gaps > NO_GAP]
    return float(np.median(real)) if len(real) else 0.0
