"""The numbered list of all split candidates, and trees that are written with those numbers."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from pymoo_offpolicy.serving.tree import Branch, Leaf
from pymoo_offpolicy.stats.screening import split_relevance
from pymoo_offpolicy.tables.column import Column
from pymoo_offpolicy.tables.encoding import Encoding
from pymoo_offpolicy.trees.candidates import (
    LEAST_ROWS,
    SplitCandidates,
    category_candidates,
    numeric_candidates,
)
from pymoo_offpolicy.trees.nodes import Fork, Node

# Forecasts are free of the rewards' noise, so this many rows determine a tree.
SEARCH_ROWS = 2**13
# A column of many categories needs this many rows for each, to tell which of them belong together.
ROWS_FOR_A_CATEGORY = 32
# Neither the scores nor their sums over pairs of splits may have more cells than this.
MOST_CELLS = 2**23
# The exact search pairs at most this many coarse splits, and takes time in their number squared.
MOST_PAIRED = 640
# The most thresholds on a number. Fine ones are under 1% of the rows apart, so a budget can be met.
COARSE_THRESHOLDS, FINE_THRESHOLDS = 15, 127
# Of more columns than this, only those on which the scores depend most are kept.
MOST_COLUMNS = 128

# The candidates of numeric features, by their index. They do not depend on the scores.
NumericCandidates = dict[int, SplitCandidates]


def rows_needed(encoding: Encoding, n_scores: int, effort: float = 1.0) -> int:
    """Give the number of rows that `Splits` should see, if each row has `n_scores` scores."""
    # Every bin of a category has `LEAST_ROWS`, and bins are numbered in 16 bits.
    most = min(int(effort * MOST_CELLS) // n_scores, LEAST_ROWS * np.iinfo(np.int16).max)
    categories = max(encoding.coded.values(), default=0)
    return min(max(int(effort * SEARCH_ROWS), ROWS_FOR_A_CATEGORY * categories), most)


class Splits:
    """The S splits that trees may make. Split 0 is no split: every row answers it with yes.

    Args:
        layout: The columns to split on, each with its slice of the `contexts`.
        contexts, scores: rows×d and rows×c. Thresholds and sets of categories are fitted to them.
        effort: A factor on the numbers of columns, of paired splits and of fine thresholds.
        known: A cache to read and fill, for several sets of scores in the same `contexts`.

    Attributes:
        owners: For each split, the index of its column in `candidates`.
        costs, coarse: For each split, as in `SplitCandidates`.
    """

    def __init__(
        self,
        layout: Sequence[tuple[Column, slice]],
        contexts: np.ndarray,
        scores: np.ndarray,
        effort: float = 1.0,
        known: NumericCandidates | None = None,
    ) -> None:
        parts = [(c, own, j) for c, own in layout for j in _components(c, contexts[:, own], scores)]
        if len(parts) > (room := int(effort * MOST_COLUMNS)):
            each = split_relevance(contexts, scores)
            relevance = [
                np.inf if c.coded else each[own][[j] if c.length else ...].max()
                for c, own, j in parts
            ]
            parts = [parts[k] for k in np.sort(np.argsort(relevance)[-room:])]
        paired = min(effort * MOST_PAIRED, (MOST_CELLS / scores.shape[1]) ** 0.5)
        n_coarse = np.clip(paired // max(len(parts), 1), 1, COARSE_THRESHOLDS)
        most = int(n_coarse), int(effort * FINE_THRESHOLDS)
        numbers = {} if known is None else known

        def numeric(column: Column, features: slice, component: int) -> SplitCandidates:
            if (key := features.start + component) not in numbers:
                numbers[key] = numeric_candidates(column, features, component, contexts, most)
            return numbers[key]

        found = [
            numeric(column, features, component)
            if column.categories is None
            else category_candidates(column, features, scores, contexts, most)
            for column, features, component in parts
        ]
        found = [each for each in found if each.conditions]
        self.candidates = found
        self.conditions = [None, *(condition for each in found for condition in each.conditions)]
        self.owners = np.array([0, *(j for j, each in enumerate(found) for _ in each.conditions)])
        self.costs = np.concatenate([[0], *(each.costs for each in found)])
        self.coarse = np.concatenate([[False], *(each.coarse for each in found)])
        self._answers = [None, *(row for each in found for row in each.answers)]

    def __len__(self) -> int:
        return len(self.conditions)

    def bins(self, contexts: np.ndarray) -> np.ndarray:
        """Give the columns×rows bins of rows×d encoded contexts, which determine every answer."""
        bins = [each.bins(contexts) for each in self.candidates]
        return np.array(bins, dtype=np.int16).reshape(len(bins), len(contexts))

    def answers(self, split: int, bins: np.ndarray) -> np.ndarray:
        """Answer a split with a boolean for each of the rows in `bins`."""
        if (by_bin := self._answers[split]) is None:
            return np.ones(bins.shape[1], dtype=bool)
        return by_bin.take(bins[self.owners[split]])

    def actions(self, tree: Node, bins: np.ndarray) -> np.ndarray:
        """Give the index of the action that a tree takes in each of the rows in `bins`."""
        if not isinstance(tree, Fork):
            return np.full(bins.shape[1], tree, dtype=np.int32)
        yes, no = self.actions(tree.yes, bins), self.actions(tree.no, bins)
        return no + self.answers(tree.split, bins) * (yes - no)

    def factors(self, bins: np.ndarray) -> tuple[sparse.csr_array, sparse.csr_array]:
        """Factorise the S×rows answers into an S×B and a rows×B matrix, over all columns' B bins.

        Sums over the rows are much faster through these histograms than through the answers.
        """
        blocks = [np.ones((1, 1)), *(each.answers for each in self.candidates)]
        starts = np.cumsum([0, *(block.shape[1] for block in blocks)])
        places = np.c_[np.zeros(bins.shape[1], dtype=int), bins.T] + starts[:-1]
        pointers = np.arange(0, places.size + 1, len(blocks))
        members = sparse.csr_array(
            (np.ones(places.size), places.ravel(), pointers), shape=(len(places), starts[-1])
        )
        return sparse.block_diag(list(map(sparse.coo_array, blocks)), "csr", float), members

    def cost(self, tree: Node) -> float:
        """Give a tree's complexity, the sum of its splits' costs."""
        if not isinstance(tree, Fork):
            return 0.0
        return self.costs[tree.split] + self.cost(tree.yes) + self.cost(tree.no)

    def pruned(self, tree: Node, bins: np.ndarray, actions: Sequence[int]) -> Node:
        """Replace each action by its entry in `actions`, and remove the splits that do nothing."""
        if not isinstance(tree, Fork):
            return actions[tree]
        answers = self.answers(tree.split, bins)
        if answers.all() or not answers.any():
            return self.pruned(tree.yes if answers.all() else tree.no, bins, actions)
        yes = self.pruned(tree.yes, bins[:, answers], actions)
        no = self.pruned(tree.no, bins[:, ~answers], actions)
        return yes if yes == no else Fork(tree.split, yes, no)

    def spelled_out(self, tree: Node, bins: np.ndarray, n: int | None = None) -> Branch | Leaf:
        """Convert a tree to the form that is served, with each leaf's share of the `n` rows."""
        n = n or bins.shape[1]
        if not isinstance(tree, Fork):
            return Leaf(tree, bins.shape[1] / n)
        question, answers = self.conditions[tree.split], self.answers(tree.split, bins)
        assert question is not None
        return Branch(
            question,
            self.spelled_out(tree.yes, bins[:, answers], n),
            self.spelled_out(tree.no, bins[:, ~answers], n),
        )


def _components(column: Column, features: np.ndarray, scores: np.ndarray) -> list[int]:
    """Choose the components of a vector that correlate most with the scores (marginal screening).

    A vector gets as many as a number gets coarse thresholds. Any other column has component 0.
    """
    if not column.length:
        return [0]
    centred = features[:, : column.length] - features[:, : column.length].mean(0)
    covariances = np.square(centred.T @ (scores - scores.mean(0))).sum(1)
    relevance = covariances / np.square(centred).sum(0).clip(min=1e-300)
    return np.sort(np.argsort(relevance)[-COARSE_THRESHOLDS:]).tolist()
