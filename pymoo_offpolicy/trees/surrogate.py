"""The short rule that comes nearest to any policy."""

import numpy as np

from pymoo_offpolicy.serving.tree import Tree
from pymoo_offpolicy.tables.encoding import Encoding
from pymoo_offpolicy.trees.search import TreeSearch, with_fallbacks
from pymoo_offpolicy.trees.splits import Splits

DEPTH, ROWS, CELLS = 3, 2**12, 2**20
# A split must mend this share of the decisions that the best single action gets wrong, and never
# fewer than this share of all decisions.
SPLIT_SHARE, LEAST_SHARE = 0.04, 0.003


def surrogate(
    probabilities: np.ndarray,
    contexts: np.ndarray,
    encoding: Encoding,
    available: np.ndarray | None,
) -> Tree:
    """The tree that most often takes the action which a policy draws.

    It is fitted to at most half of the n×A `probabilities` and n×d `contexts`, evenly spaced, so
    that its agreement on all of them is little flattered.
    """
    n, A = probabilities.shape
    rows = slice(None, None, max(2, -(-n // min(ROWS, CELLS // A))))
    scores = probabilities[rows, :, None]
    fallbacks = np.argsort(-probabilities.mean(0), kind="stable")
    restricted = available is not None and not available.all()
    if available is not None:
        scores = with_fallbacks(scores, available[rows], fallbacks)
    mendable = scores.max(1).mean() - scores.mean(0).max()
    splits = Splits(
        encoding.layout if mendable > LEAST_SHARE else [], contexts[rows], scores[..., 0]
    )
    bins = splits.bins(contexts)
    penalty = np.array([max(SPLIT_SHARE * mendable, LEAST_SHARE)])
    tree = TreeSearch(splits, bins[:, rows], scores, penalty).best(np.ones(1), DEPTH)
    return Tree(splits.spelled_out(tree, bins), tuple(fallbacks.tolist()), restricted)
