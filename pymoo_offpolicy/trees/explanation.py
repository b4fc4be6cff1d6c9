"""What any policy does, as a short rule: its own if it is a tree, and otherwise the nearest."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.serving.tree import Tree, as_tree
from pymoo_offpolicy.trees.search import TreeSearch, with_fallbacks
from pymoo_offpolicy.trees.splits import Splits, rows_needed

DEPTH, ROWS, CELLS = 3, 2**12, 2**20
# A split must mend this share of the decisions that the best single action gets wrong, and never
# fewer than this share of all decisions, or so many of those that it is fitted to.
SPLIT_SHARE, LEAST_SHARE, LEAST_ROWS = 0.04, 0.003, 3
# Few thresholds are tried, since a report explains many policies and wants only their outline.
PAIRED, THRESHOLDS = 256, 31
# A policy is said to draw at random if this share of its decisions is not its likeliest action.
RANDOM_SHARE = 0.05


@dataclass(frozen=True)
class Explanation:
    """A rule that describes a policy. `str` gives it with its caption.

    Attributes:
        exact: Whether the rule is the policy. If not, no interval holds for the rule.
        agreement: How often the two take the same action, in rows that the rule was not fitted to.
        random: Whether the policy draws at random, so that no rule could always agree with it.
    """

    tree: Tree
    action_names: list
    exact: bool = True
    agreement: float = 1.0
    random: bool = False

    @property
    def caption(self) -> str:
        """How the rule stands to the policy."""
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


def explain(policy: Any, probabilities: np.ndarray, logs: Logs) -> Explanation:
    """For a policy that gives the n×A `probabilities` in the contexts of `logs`."""
    if tree := as_tree(getattr(policy, "rule", None)):
        return Explanation(tree, policy.action_names)
    n, A = probabilities.shape
    half_step = -(-n // (2 * min(rows_needed(logs.encoding, ROWS), CELLS // A)))
    fitted, checked = slice(0, n, 2 * half_step), slice(min(half_step, n - 1), n, 2 * half_step)
    tree = _nearest_tree(probabilities, logs, fitted)
    offered = None if logs.available is None else logs.available[checked].T
    taken = tree.probabilities(logs.contexts[checked], offered).T
    agreement = float((taken * probabilities[checked]).sum(1).mean())
    random = bool(probabilities[checked].max(1).mean() < 1 - RANDOM_SHARE)
    return Explanation(tree, list(logs.action_names), False, agreement, random)


def _nearest_tree(probabilities: np.ndarray, logs: Logs, rows: slice) -> Tree:
    """The tree that most often takes the action which the policy draws in some rows."""
    scores, contexts = probabilities[rows, :, None], logs.contexts[rows]
    fallbacks = np.argsort(-probabilities.mean(0), kind="stable")
    if logs.available is not None:
        scores = with_fallbacks(scores, logs.available[rows], fallbacks)
    mendable = scores.max(1).mean() - scores.mean(0).max()
    searched = slice(None, None, -(-len(scores) // ROWS))
    penalty = max(SPLIT_SHARE * mendable, LEAST_SHARE, LEAST_ROWS / len(scores))
    layout = logs.encoding.layout if mendable > penalty else []
    splits = Splits(layout, contexts, scores[..., 0], paired=PAIRED, n_fine=THRESHOLDS)
    bins = splits.bins(contexts)
    search = TreeSearch(splits, bins[:, searched], scores[searched], np.array([penalty]))
    tree = search.best(np.ones(1), DEPTH)
    restricted = logs.available is not None and not logs.available.all()
    return Tree(splits.spelled_out(tree, bins), tuple(fallbacks.tolist()), restricted)
