"""The numbered list of all questions, and trees that are written with those numbers."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from pymoo_offpolicy.serving.tree import Branch, Leaf
from pymoo_offpolicy.tables.encoding import Column, Encoding
from pymoo_offpolicy.trees.nodes import Fork, Node
from pymoo_offpolicy.trees.questions import Questions, about_categories, about_numbers

# The exact search keeps splits² sums for each column of scores, each of which passes over the rows.
MOST_PAIRED, PAIRED_CELLS, COARSE_THRESHOLDS = 640, 2**23, 15
# Neighbouring fine thresholds hold under 1% of the rows between them, so a budget can be met.
FINE_THRESHOLDS = 127
# Of more columns than this, only those on which the scores depend most are asked about.
MOST_COLUMNS = 128
# So many rows for each of a column's categories tell which belong together, up to a limit that
# leaves fewer bins than an int16 counts.
ROWS_FOR_A_CATEGORY, MOST_ROWS = 32, 2**17


def rows_needed(encoding: Encoding, at_least: int) -> int:
    """How many rows `Splits` should see. The search itself needs no more for many categories."""
    categories = max(encoding.coded.values(), default=0)
    return max(at_least, min(ROWS_FOR_A_CATEGORY * categories, MOST_ROWS))


class Splits:
    """The S questions that trees may ask. Split 0 is none: every row answers it with yes.

    Args:
        layout: The columns to ask about, and where their features stand in `contexts`.
        contexts, scores: rows×d and rows×c. Thresholds and sets of categories are fitted to them.
        paired: About how many of the questions may be coarse.
        n_fine: The most fine thresholds on a number.

    Attributes:
        owners: S, the index in `asked` of each split's column.
        costs, coarse: S, as in `Questions`.
    """

    def __init__(
        self,
        layout: Sequence[tuple[Column, slice]],
        contexts: np.ndarray,
        scores: np.ndarray,
        *,
        paired: int = MOST_PAIRED,
        n_fine: int = FINE_THRESHOLDS,
    ) -> None:
        paired = min(paired, int((PAIRED_CELLS / scores.shape[1]) ** 0.5))
        n_coarse = int(
            np.clip(paired // np.clip(len(layout), 1, MOST_COLUMNS), 1, COARSE_THRESHOLDS)
        )
        asked = [
            about_numbers(column, features, contexts, n_coarse, n_fine)
            if column.categories is None
            else about_categories(column, features, contexts, n_coarse, scores)
            for column, features in layout
        ]
        asked = [each for each in asked if each.questions]
        if len(asked) > MOST_COLUMNS:
            relevance = [_relevance(each, contexts, scores) for each in asked]
            asked = [asked[j] for j in np.sort(np.argsort(relevance)[-MOST_COLUMNS:])]
        self.asked = asked
        self.questions = [None, *(question for each in asked for question in each.questions)]
        self.owners = np.array([0, *(j for j, each in enumerate(asked) for _ in each.questions)])
        self.costs = np.concatenate([[0], *(each.costs for each in asked)])
        self.coarse = np.concatenate([[False], *(each.coarse for each in asked)])
        self._answers = [None, *(row for each in asked for row in each.answers)]

    def __len__(self) -> int:
        return len(self.questions)

    def bins(self, contexts: np.ndarray) -> np.ndarray:
        """columns×rows: all that the splits need to know of rows×d encoded contexts."""
        bins = [each.bins(contexts) for each in self.asked]
        return np.array(bins, dtype=np.int16).reshape(len(bins), len(contexts))

    def answers(self, split: int, bins: np.ndarray) -> np.ndarray:
        """A boolean for each row of `bins`."""
        if (by_bin := self._answers[split]) is None:
            return np.ones(bins.shape[1], dtype=bool)
        return by_bin.take(bins[self.owners[split]])

    def actions(self, tree: Node, bins: np.ndarray) -> np.ndarray:
        """The index of the action that a tree takes in each row of `bins`."""
        if not isinstance(tree, Fork):
            return np.full(bins.shape[1], tree, dtype=np.int32)
        yes, no = self.actions(tree.yes, bins), self.actions(tree.no, bins)
        return no + self.answers(tree.split, bins) * (yes - no)

    def factors(self, bins: np.ndarray) -> tuple[sparse.csr_array, sparse.csr_array]:
        """S×B and rows×B, for all columns' B bins. The first times the second's transpose holds
        every split's answer in every row, but sums over the rows are far quicker through the bins.
        """
        blocks = [np.ones((1, 1)), *(each.answers for each in self.asked)]
        starts = np.cumsum([0, *(block.shape[1] for block in blocks)])
        places = np.c_[np.zeros(bins.shape[1], dtype=int), bins.T] + starts[:-1]
        pointers = np.arange(0, places.size + 1, len(blocks))
        members = sparse.csr_array(
            (np.ones(places.size), places.ravel(), pointers), shape=(len(places), starts[-1])
        )
        return sparse.block_diag(list(map(sparse.coo_array, blocks)), "csr", float), members

    def cost(self, tree: Node) -> float:
        """What a tree takes to read."""
        if not isinstance(tree, Fork):
            return 0.0
        return self.costs[tree.split] + self.cost(tree.yes) + self.cost(tree.no)

    def pruned(self, tree: Node, bins: np.ndarray) -> Node:
        """The same decisions in the rows of `bins`, without the splits that change none of them."""
        if not isinstance(tree, Fork):
            return tree
        answers = self.answers(tree.split, bins)
        if answers.all() or not answers.any():
            return self.pruned(tree.yes if answers.all() else tree.no, bins)
        yes, no = self.pruned(tree.yes, bins[:, answers]), self.pruned(tree.no, bins[:, ~answers])
        return yes if yes == no else Fork(tree.split, yes, no)

    def spelled_out(self, tree: Node, bins: np.ndarray, n: int | None = None) -> Branch | Leaf:
        """The tree in the user's terms, with each leaf's share of the rows of `bins`, or of `n`."""
        n = n or bins.shape[1]
        if not isinstance(tree, Fork):
            return Leaf(tree, bins.shape[1] / n)
        question, answers = self.questions[tree.split], self.answers(tree.split, bins)
        assert question is not None
        return Branch(
            question,
            self.spelled_out(tree.yes, bins[:, answers], n),
            self.spelled_out(tree.no, bins[:, ~answers], n),
        )


def _relevance(asked: Questions, contexts: np.ndarray, scores: np.ndarray) -> float:
    """The most that one question on a column tells about the scores."""
    sums = np.zeros((asked.answers.shape[1], scores.shape[1]))
    np.add.at(sums, asked.bins(contexts), scores - scores.mean(0))
    return float(np.square(asked.answers @ sums).sum(1).max())
