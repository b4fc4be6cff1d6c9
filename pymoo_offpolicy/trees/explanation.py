"""Explaining a policy by a short tree: its own if it is one, and otherwise a surrogate tree."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.serving.policy import Policy
from pymoo_offpolicy.serving.tree import Branch, Leaf, Tree, as_tree
from pymoo_offpolicy.stats.importance import resampled
from pymoo_offpolicy.tables.encoding import Encoding
from pymoo_offpolicy.tables.labels import Labels
from pymoo_offpolicy.tables.unknown import UnknownValues
from pymoo_offpolicy.trees.candidates import LEAST_ROWS
from pymoo_offpolicy.trees.search import DEFAULT_DEPTH, TreeSearch, with_fallbacks
from pymoo_offpolicy.trees.splits import SEARCH_ROWS, NumericCandidates, Splits, rows_needed

# A report explains many policies, so a sketch gets this share of a tree's rows and candidates.
EFFORT = 0.4
# A split must correct this share of the decisions that the best single action gets wrong.
SPLIT_SHARE = 0.04
# A sketch has no split unless the context changes this share of the policy's decisions.
LEAST_SHARE = 0.005
# A policy is said to draw at random if this share of its decisions is not its likeliest action.
RANDOM_SHARE = 0.05


@dataclass(frozen=True)
class Explanation:
    """A rule that describes a policy. `str` gives it with its caption.

    Attributes:
        exact: Whether the rule is the policy. If not, it is a sketch, for which no interval holds.
        agreement: How often the two take the same action, in rows that the rule was not fitted to.
        random: Whether the policy draws at random, so that no rule could always agree with it.
        drivers: Each feature's share in the variation that the rule's splits explain (the mean
            decrease in impurity). A column of vectors counts as one feature.
    """

    tree: Tree
    action_names: list
    exact: bool = True
    agreement: float = 1.0
    random: bool = False
    drivers: dict[str, float] = field(default_factory=dict)

    @property
    def caption(self) -> str:
        """A sentence that says whether the rule is the policy, or how well it agrees with it."""
        if self.exact:
            return "It is this rule:"
        # Only full agreement reads as 100%.
        percent = round(100 * self.agreement)
        percent = min(percent, 99) if self.agreement < 1 - 1e-9 else percent
        return (
            f"{'It draws partly at random. ' * self.random}This sketch, which was not itself "
            f"evaluated, agrees with {percent}% of its decisions:"
        )

    def __str__(self) -> str:
        return "\n".join([self.caption, *self.tree.lines(self.action_names)])


def explain(
    policy: object, probabilities: np.ndarray, logs: Logs, known: NumericCandidates | None = None
) -> Explanation:
    """Explain a policy that gives the n×A `probabilities` in the contexts of `logs`.

    `known` is a cache, which the explanations of several policies in these logs may share.
    """
    n, A = probabilities.shape
    half_step = -(-n // (2 * rows_needed(logs.encoding, A, EFFORT)))
    starts = 0, min(half_step, n - 1)
    fitted, checked = (resampled(np.arange(k, n, 2 * half_step), logs.weights) for k in starts)
    contexts, scores = logs.contexts[fitted], probabilities[fitted, :, None]
    fallbacks = np.argsort(-np.average(probabilities, 0, logs.weights), kind="stable")
    restricted = [False] * A
    if logs.available is not None:
        restricted = [not column.all() for column in logs.available.T]
        scores = with_fallbacks(scores, logs.available[fitted], fallbacks)

    if isinstance(policy, Policy) and (tree := as_tree(policy.rule)):
        names, encoding = policy.action_names, policy.encoding
        if encoding != logs.encoding:
            contexts = encoding.transform(logs.given_contexts, UnknownValues())[fitted]
        seldom = Labels(compress(logs.action_names, restricted))
        tree = tree.restricted_by([seldom.find(name) is not None for name in names])
        return Explanation(tree, names, drivers=_drivers(tree, encoding, contexts, scores[..., 0]))

    root = _surrogate(logs.encoding, contexts, scores, known)
    tree = Tree(root, tuple(fallbacks.tolist())).restricted_by(restricted)
    offered = None if logs.available is None else logs.available[checked].T
    taken = tree.probabilities(logs.contexts[checked], offered).T
    agreement = float((taken * probabilities[checked]).sum(1).mean())
    random = bool(probabilities[checked].max(1).mean() < 1 - RANDOM_SHARE)
    drivers = _drivers(tree, logs.encoding, contexts, scores[..., 0])
    return Explanation(tree, list(logs.action_names), False, agreement, random, drivers)


def _surrogate(
    encoding: Encoding, contexts: np.ndarray, scores: np.ndarray, known: NumericCandidates | None
) -> Branch | Leaf:
    """Fit the tree that most often takes the action which rows×A×1 probabilities draw."""
    correctable = scores.max(1).mean() - scores.mean(0).max()
    personalised = np.abs(scores - scores.mean(0)).sum(1).mean() / 2
    one_row = np.ptp(scores, axis=1).mean() / len(scores)
    penalty = max(SPLIT_SHARE * correctable, LEAST_ROWS * one_row)
    layout = encoding.layout if correctable > penalty and personalised >= LEAST_SHARE else []
    splits = Splits(layout, contexts, scores[..., 0], EFFORT, known)
    bins = splits.bins(contexts)
    searched = slice(None, None, -(-len(scores) // int(EFFORT * SEARCH_ROWS)))
    search = TreeSearch(splits, bins[:, searched], scores[searched], np.array([penalty]))
    return splits.spelled_out(search.best(np.ones(1), DEFAULT_DEPTH), bins)


def _drivers(
    tree: Tree, encoding: Encoding, contexts: np.ndarray, scores: np.ndarray
) -> dict[str, float]:
    """Give each feature's share in the sum of squares of rows×A `scores` that the tree explains."""
    drivers = dict.fromkeys(encoding.display_names, 0.0)
    for feature, gain in _gains(tree.root, contexts, scores):
        drivers[encoding.display_names[feature]] += gain
    total = sum(drivers.values()) or 1.0
    return {name: gain / total for name, gain in drivers.items()}


def _gains(
    node: Branch | Leaf, contexts: np.ndarray, scores: np.ndarray
) -> Iterator[tuple[int, float]]:
    """Yield the features of each split, with equal parts of its between-groups sum of squares."""
    if isinstance(node, Leaf) or not len(scores):
        return
    yes, features = node.question.holds(contexts), node.question.features
    if yes.any() and not yes.all():
        gap = scores[yes].mean(0) - scores[~yes].mean(0)
        gain = float(gap @ gap * yes.sum() * (1 - yes.mean()))
        yield from ((feature, gain / len(features)) for feature in features)
    yield from _gains(node.yes, contexts[yes], scores[yes])
    yield from _gains(node.no, contexts[~yes], scores[~yes])
