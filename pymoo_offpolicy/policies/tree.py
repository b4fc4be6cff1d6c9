"""Decision trees as a policy class."""

import numpy as np
import torch
from scipy.spatial.distance import cdist
from torch import Tensor

from pymoo_offpolicy._util.arguments import strict_keywords, whole
from pymoo_offpolicy.forecasts import ModelBased
from pymoo_offpolicy.models import ModelLike
from pymoo_offpolicy.policies.base import PolicyClass
from pymoo_offpolicy.sample import Sample
from pymoo_offpolicy.serving.tree import Tree
from pymoo_offpolicy.stats.importance import resampled
from pymoo_offpolicy.trees.effects import EffectTests, targeting_gains
from pymoo_offpolicy.trees.front import front
from pymoo_offpolicy.trees.search import DEFAULT_DEPTH, TIE_WEIGHT, TreeSearch, with_fallbacks
from pymoo_offpolicy.trees.splits import SEARCH_ROWS, Splits, rows_needed

# The search doubles with each level, and nobody reads a rule of more than 64 leaves.
MAX_DEPTH = 6
# A split must gain this share of what targeting could gain.
SPLIT_SHARE = 0.01
# Logits lie this far apart, so that the softmax takes the first available action of a ranking.
RANK_GAP = 100.0
# A tree has this many neighbours, whose ranks by distance are spaced geometrically.
NEIGHBOURS = 10


class DecisionTree(ModelBased, PolicyClass):
    """Deterministic rules that people can read, such as "if recency <= 6: newsletter".

    The class holds the trees that trade the objectives off best by the reward model's lower
    forecasts, each pruned to what the logs support, and a single leaf for every action. A row of X
    is a point among the objectives, from 0 for the worst tree to 1 for the best, and stands for the
    tree that comes nearest to it.

    Args:
        depth: The most splits on the way to an action, from 1 to 6.
        model: A reward model for the trees alone; by default the problem's.
    """

    differentiable = False
    disposable_logits = True

    @strict_keywords
    def __init__(self, depth: int = DEFAULT_DEPTH, *, model: ModelLike | None = None) -> None:
        super().__init__(model)
        self.depth = whole("depth", depth)
        if self.depth > MAX_DEPTH:
            raise ValueError(f"depth must be at most {MAX_DEPTH}, not {depth}")

    def fit(self, sample: Sample) -> None:
        self.n_var = len(sample.signs)
        count = rows_needed(sample.encoding, sample.n_actions * self.n_var)
        rows = resampled(np.arange(sample.n), sample.weights)[:count]
        tests, scores = self._scores(sample, rows)
        means, e = scores.mean(0), len(tests.effect)
        # The cheapest action comes first, so that standing in for another breaks no budget.
        self._fallbacks = np.lexsort([*-means.T[:e][::-1], *-means.T[e:][::-1], ~sample.allowed])
        # A leaf whose action is not allowed decides just as one with the first fallback does.
        first = int(self._fallbacks[0])
        self._leaves = [a if kept else first for a, kept in enumerate(sample.allowed)]
        self._restricted = [False] * sample.n_actions
        if sample.available is not None:
            offered = sample.available[:, rows].cpu().numpy().T
            self._restricted = (~sample.available.all(1)).tolist()
            scores = with_fallbacks(scores, offered, self._fallbacks)
        # Costs by row, and rows in which the logger left an action out, are known to matter.
        known = len(sample.known.columns) or sample.observations.blocked.any()
        self._informed = bool(tests.heterogeneity.any() or (known and tests.effect.any()))
        gaps = np.ptp(scores, axis=1).mean(0)
        units = np.where(gaps > 0, gaps, 1.0)
        penalties, scores = SPLIT_SHARE * targeting_gains(scores) / units, scores / units
        # An even effect is a reason to split too: only so can a tree spend part of a budget.
        layout = sample.encoding.layout if self._informed or tests.effect.any() else []
        self._splits = Splits(layout, sample.contexts[rows], scores.reshape(len(scores), -1))
        self._bins = self._splits.bins(sample.contexts)
        scores = scores[:SEARCH_ROWS]
        search = TreeSearch(self._splits, self._bins.take(rows[:SEARCH_ROWS], 1), scores, penalties)
        trees = {action: search.value(action) for action in range(sample.n_actions)}
        found = trees | front(search, self.depth)
        self._trees, self._values = list(found), np.array(list(found.values()))
        extent = np.ptp(self._values, axis=0)
        self._points = (self._values - self._values.min(0)) / np.where(extent > 0, extent, 1.0)

    def _scores(self, sample: Sample, rows: np.ndarray) -> tuple[EffectTests, np.ndarray]:
        """Test the effects, and give the rows×A×m gains that pass those tests."""
        model, contexts, actions = (
            self.forecasts.fitted,
            sample.contexts[rows],
            sample.actions[rows],
        )
        means = model.mean(contexts).T
        residuals = sample.gains[rows] - means[np.arange(len(means)), actions]
        # The rows were drawn by weight, and a row of weight w adds w times the noise to a mean.
        residuals *= 1 if sample.weights is None else np.sqrt(sample.weights[rows, None])
        counts = np.bincount(sample.actions, sample.weights, sample.n_actions)
        tests = EffectTests.of(means, residuals, counts)
        gains = tests.supported(model.lower(contexts).T)
        if sample.supported is not None:
            gains[~sample.supported[:, rows].cpu().numpy().T] = sample.gains.min(0)
        known = np.broadcast_to(
            sample.known(contexts).T, (*gains.shape[:2], len(sample.known_gains))
        )
        return tests, np.concatenate([gains, known], axis=2)

    def features(self, contexts: np.ndarray) -> Tensor:
        return torch.from_numpy(self._splits.bins(contexts))

    def logged_features(self, sample: Sample, rows: slice) -> Tensor:
        return torch.from_numpy(self._bins[:, rows])

    def logits(self, X: Tensor, features: Tensor) -> Tensor:
        bins = features.cpu().numpy().astype(self._bins.dtype)
        trees = [self._trees[k] for k in self._nearest(X.detach().cpu().numpy())]
        actions = torch.from_numpy(np.array([self._splits.actions(tree, bins) for tree in trees]))
        places = X.new_tensor(-RANK_GAP * (1 + self._fallbacks.argsort()))
        logits = places[:, None].repeat(len(X), 1, bins.shape[1])
        return logits.scatter_(1, actions.to(X.device, torch.long)[:, None], 0.0)

    def box(self) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros(self.n_var), np.ones(self.n_var)

    def random(self, K: int, rng: np.random.Generator) -> np.ndarray:
        return rng.random((K, self.n_var))

    def scalarised(self, weights: np.ndarray) -> np.ndarray:
        return self._points[(np.maximum(weights, TIE_WEIGHT) @ self._values.T).argmax(1)]

    def neighbours(self, x: np.ndarray) -> np.ndarray:
        """Give trees near and far, and the next one in either direction of each objective."""
        steps = self._points - self._points[self._nearest(x[None])]
        order = np.argsort(np.abs(steps).sum(1), kind="stable")
        strides = np.geomspace(1, len(order), NEIGHBOURS).round().astype(int) - 1
        next_ones = (np.c_[steps, -steps][order] > 0).argmax(0)
        return self._points[order[np.union1d(strides, next_ones)]]

    def rule(self, x: np.ndarray) -> Tree:
        tree = self._splits.pruned(self._trees[self._nearest(x[None])[0]], self._bins, self._leaves)
        root = self._splits.spelled_out(tree, self._bins)
        served = Tree(root, tuple(self._fallbacks.tolist()), informed=self._informed)
        return served.restricted_by(self._restricted)

    def _nearest(self, X: np.ndarray) -> np.ndarray:
        """Give the index of each row's tree, which is the same in single and double precision."""
        return cdist(X.astype(np.float32), self._points).argmin(1)
