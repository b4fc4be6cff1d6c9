"""Decision trees as a policy class."""

import moocore
import numpy as np
import torch
from torch import Tensor

from pymoo_offpolicy._util.arguments import whole
from pymoo_offpolicy.forecasts import ModelBased
from pymoo_offpolicy.models import ModelLike
from pymoo_offpolicy.policies.base import PolicyClass
from pymoo_offpolicy.sample import Sample
from pymoo_offpolicy.serving.tree import Tree
from pymoo_offpolicy.trees.evidence import Evidence
from pymoo_offpolicy.trees.search import TreeSearch, with_fallbacks
from pymoo_offpolicy.trees.splits import Fork, Node, Splits

# A row of X doubles with each level, and nobody reads a rule of more than 64 leaves.
MAX_DEPTH = 6
# Forecasts are free of the rewards' noise, so this many rows settle a tree.
SEARCH_ROWS, SEARCH_CELLS = 2**13, 2**22
# Logits lie so far apart that the softmax takes the first available action of a ranking.
RANK_GAP = 100.0
# Where the weighted objectives leave a tie, the others decide it.
LEAST_WEIGHT = 1e-4
# The objectives' ranges are divided into so many levels in all, and each may have its own tree.
LEVELS = 512
# A tree's neighbours are the 1st, 2nd, … nearest, in ever longer strides: so many of them.
NEIGHBOURS = 24


class DecisionTree(ModelBased, PolicyClass):
    """Deterministic rules that people can read, such as "if recency <= 6: newsletter".

    For weights on the objectives, the class finds the tree that earns the most of the reward
    model's lower forecasts, and prunes it to what the logs support. A row of X holds the number of
    each node's question, level by level, and then each leaf's action; fractions are dropped.

    Args:
        depth: The most questions on the way to an action, from 1 to 6.
        model: A reward model for the trees alone; by default the problem's.
    """

    differentiable = False
    disposable_logits = True

    def __init__(self, depth: int = 3, *, model: ModelLike | None = None) -> None:
        super().__init__(model)
        self.depth = whole("depth", depth)
        if self.depth > MAX_DEPTH:
            raise ValueError(f"depth must be at most {MAX_DEPTH}, not {depth}")

    def fit(self, sample: Sample) -> None:
        A, m = sample.n_actions, len(sample.signs)
        rows = slice(min(SEARCH_ROWS, SEARCH_CELLS // (A * m)))
        self._evidence, scores = self._scores(sample, rows)
        means = scores.mean(0)
        e = len(self._evidence.errors)
        # The cheapest action comes first, so that standing in for another breaks no budget.
        self._fallbacks = np.lexsort([*-means.T[:e][::-1], *-means.T[e:][::-1]])
        self._restricted = sample.available is not None
        if sample.available is not None:
            scores = with_fallbacks(
                scores, sample.available[:, rows].cpu().numpy().T, self._fallbacks
            )
        gaps = np.ptp(scores, axis=1).mean(0)
        self._units = np.where(gaps > 0, gaps, 1.0)
        penalties, scores = self._evidence.penalties(scores) / self._units, scores / self._units
        worth_asking = self._evidence.effect.any() or self._varies
        layout = sample.encoding.layout if worth_asking else []
        self.splits = Splits(layout, sample.contexts[rows], scores.reshape(len(scores), -1))
        self._bins = self.splits.bins(sample.contexts)
        self._search = TreeSearch(self.splits, self._bins[:, rows], scores, penalties)
        self._best: dict[tuple[float, ...], Node] = {}
        self._variants: dict[Node, dict[Node, np.ndarray]] = {}
        self.n_var = 2 ** (self.depth + 1) - 1

    def _scores(self, sample: Sample, rows: slice) -> tuple[Evidence, np.ndarray]:
        """The evidence, and the rows×A×m gains that it supports."""
        model, contexts, actions = (
            self.forecasts.fitted,
            sample.contexts[rows],
            sample.actions[rows],
        )
        means = model.mean(contexts).T
        residuals = sample.gains[rows] - means[np.arange(len(means)), actions]
        evidence = Evidence.of(
            means, residuals, np.bincount(sample.actions, minlength=sample.n_actions)
        )
        gains = evidence.supported(model.lower(contexts).T)
        self._varies = bool(evidence.heterogeneity.any())
        if sample.supported is not None:
            gains[~sample.supported[:, rows].cpu().numpy().T] = sample.gains.min(0)
        known = np.broadcast_to(
            sample.known(contexts).T, (*gains.shape[:2], len(sample.known_gains))
        )
        return evidence, np.concatenate([gains, known], axis=2)

    def features(self, contexts: np.ndarray) -> Tensor:
        return torch.from_numpy(self.splits.bins(contexts))

    def logged_features(self, sample: Sample, rows: slice) -> Tensor:
        return torch.from_numpy(self._bins[:, rows])

    def logits(self, X: Tensor, features: Tensor) -> Tensor:
        bins = features.byte().cpu().numpy()
        actions = np.array([self.splits.actions(self._decoded(x), bins) for x in X.tolist()])
        places = X.new_tensor(-RANK_GAP * (1 + self._fallbacks.argsort()))
        logits = places[:, None].repeat(len(X), 1, bins.shape[1])
        return logits.scatter_(1, torch.from_numpy(actions).to(X.device, torch.long)[:, None], 0.0)

    def box(self) -> tuple[np.ndarray, np.ndarray]:
        is_split = np.arange(self.n_var) < self.n_var // 2
        return np.zeros(self.n_var), np.where(
            is_split, len(self.splits), len(self._fallbacks)
        ) * 1.0

    def random(self, K: int, rng: np.random.Generator) -> np.ndarray:
        return rng.uniform(*self.box(), (K, self.n_var))

    def scalarised(self, weights: np.ndarray) -> np.ndarray:
        keys = list(map(tuple, weights.tolist()))
        for key in keys:
            if key not in self._best:
                self._best[key] = self._search.best(np.maximum(key, LEAST_WEIGHT), self.depth)
        return self._encoded([self._best[key] for key in keys])

    def neighbours(self, x: np.ndarray, *, limited: bool = False) -> np.ndarray:
        """Trees near and far along the front, each one change from the best for some weights.

        Where the context does not matter, only a limit is a reason to split.
        """
        if not (self._varies or limited) or not self._best:
            return np.empty((0, self.n_var))
        trees, values = self._front()
        steps = values - self._search.value(self._decoded(x.tolist()))
        order = np.argsort(np.abs(steps).sum(1), kind="stable")
        strides = np.geomspace(1, len(order), NEIGHBOURS).round().astype(int) - 1
        next_ones = (np.c_[steps, -steps][order] > 0).argmax(0)
        return self._encoded([trees[k] for k in order[np.union1d(strides, next_ones)]])

    def rule(self, x: np.ndarray) -> Tree:
        tree = self.splits.pruned(self._decoded(x.tolist()), self._bins)
        root = self.splits.spelled_out(tree, self._bins)
        return Tree(root, tuple(self._fallbacks.tolist()), self._restricted)

    def _front(self) -> tuple[list[Node], np.ndarray]:
        """Of the variants of all best trees so far, those that are worth their splits."""
        for weights, tree in self._best.items():
            if tree not in self._variants:
                m = len(weights)
                # Every objective keeps some weight, or it would be left to chance.
                blend = 0.9 * np.array(weights) + 0.1 / m
                self._variants[tree] = self._search.variants(
                    tree, blend, self.depth, LEVELS // m + 1
                )
        found = {tree: value for each in self._variants.values() for tree, value in each.items()}
        trees, values = list(found), np.array(list(found.values()))
        kept = np.flatnonzero(moocore.is_nondominated(values, maximise=True))
        return [trees[k] for k in kept], values[kept]

    def _encoded(self, trees: list[Node]) -> np.ndarray:
        X = []
        for tree in trees:
            level, splits = [tree], []
            for _ in range(self.depth):
                forks = [node if isinstance(node, Fork) else Fork(0, node, node) for node in level]
                splits += [fork.split for fork in forks]
                level = [child for fork in forks for child in (fork.yes, fork.no)]
            X.append([*splits, *level])
        return np.array(X, dtype=float) + 0.5

    def _decoded(self, x: list[float], node: int = 0) -> Node:
        if node >= self.n_var // 2:
            return min(max(int(x[node]), 0), len(self._fallbacks) - 1)
        split, yes = min(max(int(x[node]), 0), len(self.splits) - 1), self._decoded(x, 2 * node + 1)
        return Fork(split, yes, self._decoded(x, 2 * node + 2)) if split else yes
