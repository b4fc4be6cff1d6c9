"""The search for the tree that maximises a table of scores, less a penalty for each split.

Two levels are solved exactly, from the scores' sums over all pairs of coarse splits, as in MurTree
(Demirović et al. 2022). A deeper tree tries a few roots, each with such a search below it. Last,
each node in turn takes its best change among all splits, the fine ones too.
"""

from collections.abc import Iterable

import numpy as np

from pymoo_offpolicy.trees.candidates import BEAM_WIDTH
from pymoo_offpolicy.trees.nodes import Fork, Node, Path, at, fork_of, height, paths, replaced
from pymoo_offpolicy.trees.splits import Splits

DEFAULT_DEPTH = 3
# What should only break ties gets this weight, which is too little to pay for a split.
TIE_WEIGHT = 1e-3
# Sums over pairs are in single precision, so a gain below this share of the scores is rounding.
ROUNDING = 1e-5


class TreeSearch:
    """Finds the best tree for any weights on m objectives.

    Args:
        bins: `splits.bins` of the rows.
        scores: rows×A×m, what each action earns in each row.
        penalties: m, what a plain split must add to an objective's mean to be worth making.

    Attributes:
        ranges: 2×m, the least and the most that any choice of actions earns.
    """

    def __init__(
        self, splits: Splits, bins: np.ndarray, scores: np.ndarray, penalties: np.ndarray
    ) -> None:
        self.splits, self.bins = splits, bins
        self.scores = (scores - scores.min(1, keepdims=True)) / len(scores)
        self.ranges = np.array([self.scores.min(1).sum(0), self.scores.max(1).sum(0)])
        self.penalties = penalties + ROUNDING * np.abs(self.scores).sum(0).max(0)
        self._by_bin, self._members = splits.factors(bins)
        self._coarse = np.flatnonzero(splits.coarse)
        answers = [splits.answers(split, bins) for split in self._coarse.tolist()]
        self._answers = np.array(answers, dtype=np.float32).reshape(len(answers), len(scores))
        self._pairs = _pair_sums(self._answers, self.scores)

    def best(self, weights: np.ndarray, depth: int) -> Node:
        """Search for the best tree of at most `depth` levels, under m weights."""
        scores, penalty = self.scores @ weights, self.penalties @ weights
        tree: Node = int(scores.sum(0).argmax())
        if depth >= 2 and len(self._coarse):
            pairs = np.tensordot(weights.astype(np.float32), self._pairs, (0, 1))
            tree = self._grown(self._coarse, self._answers, scores, pairs, penalty, depth)[1]
        actions = range(scores.shape[1])
        for path in paths(depth):
            if (node := at(tree, path)) is not None:
                rows, room = self.reaching(tree, path), depth - len(path)
                parts, yes, no = self.changes(node, rows, room, weights[:, None], actions)
                values = yes.max((1, 2)) + no.max((1, 2)) - penalty * self.splits.costs
                s = int(values.argmax())
                tree = replaced(
                    tree, path, fork_of(s, parts[yes[s].argmax()], parts[no[s].argmax()])
                )
        return tree

    def value(self, tree: Node) -> np.ndarray:
        """Give a tree's m mean scores less its penalties, relative to the worst actions."""
        return self.earned(tree).sum(0) - self.penalties * self.splits.cost(tree)

    def earned(self, tree: Node) -> np.ndarray:
        """Give each row's contribution to a tree's mean scores (rows×m)."""
        return self.scores[np.arange(len(self.scores)), self.splits.actions(tree, self.bins)]

    def _grown(
        self,
        splits: np.ndarray,
        answers: np.ndarray,
        scores: np.ndarray,
        pairs: np.ndarray,
        penalty: float,
        depth: int,
    ) -> tuple[float, Node]:
        """Give the penalised value of the best tree of some splits on some rows, and that tree."""
        total = scores.sum(0)
        values, fork = _two_levels(splits, pairs, total, penalty * self.splits.costs[splits])
        found: list[tuple[float, Node]] = [(total.max(), int(total.argmax())), (values.max(), fork)]
        if depth > 2:
            order, owners = np.argsort(-values, kind="stable"), self.splits.owners[splits]
            roots = order[np.sort(np.unique(owners[order], return_index=True)[1])]
            # Below the root, the search keeps to the columns that did best at two levels.
            short = np.isin(owners, owners[roots[: 2 * BEAM_WIDTH]])
            for root in roots[: BEAM_WIDTH if len(scores) == len(self.scores) else 1]:
                sides = []
                for rows in answers[root] > 0, answers[root] == 0:
                    own = answers[short][:, rows], scores[rows]
                    sides.append(
                        self._grown(splits[short], *own, _pair_sums(*own), penalty, depth - 1)
                    )
                (first, yes), (second, no) = sides
                value = first + second - penalty * self.splits.costs[splits[root]]
                found.append((value, Fork(int(splits[root]), yes, no)))
        return max(found, key=lambda each: each[0])

    def reaching(self, tree: Node, path: Path) -> np.ndarray:
        """Give the indices of the rows that reach the node at the end of a path."""
        rows = np.ones(len(self.scores), dtype=bool)
        for answer in path:
            assert isinstance(tree, Fork)
            rows &= self.splits.answers(tree.split, self.bins) == answer
            tree = tree.yes if answer else tree.no
        return np.flatnonzero(rows)

    def changes(
        self, node: Node, rows: np.ndarray, room: int, weights: np.ndarray, actions: Iterable[int]
    ) -> tuple[list[Node], np.ndarray, np.ndarray]:
        """Value the local search's moves, which replace a node by any split with two subtrees.

        The P subtrees are the `actions`, the node's children, and the node itself if the `room`
        (in levels) allows. So a move can prune, grow, shift a threshold or switch an action.

        Returns:
            The subtrees, and their penalised values on the yes side and on the no side of every
            split, each S×P×c for m×c `weights`.
        """
        forks = [node, node.yes, node.no] if isinstance(node, Fork) else []
        parts: list[Node] = [*actions, *(fork for fork in forks if 0 < height(fork) < room)]
        taken = np.array([self.splits.actions(part, self.bins)[rows] for part in parts])
        earned = self.scores[rows[:, None], taken.T] @ weights
        by_bin = self._members[rows].T @ earned.reshape(len(rows), len(parts) * weights.shape[1])
        sums = (self._by_bin @ by_bin).reshape(-1, *earned.shape[1:])
        costs = np.outer([self.splits.cost(part) for part in parts], self.penalties @ weights)
        return parts, sums - costs, sums[0] - sums - costs


def with_fallbacks(scores: np.ndarray, available: np.ndarray, fallbacks: np.ndarray) -> np.ndarray:
    """Give each unavailable action the rows×A×m scores of the first available fallback."""
    stand_ins = fallbacks[available[:, fallbacks].argmax(1)]
    return np.where(available[..., None], scores, scores[np.arange(len(scores)), stand_ins, None])


def _pair_sums(answers: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Sum rows×… scores of at least 0 over the rows that answer two splits with yes (…×S×S)."""
    S = len(answers)
    sums = np.zeros((*scores.shape[1:], S, S), dtype=np.float32)
    for index in np.ndindex(scores.shape[1:]):
        column = scores[:, *index].astype(np.float32)
        own = answers[:, rows := np.flatnonzero(column > ROUNDING * column.max(initial=0))]
        sums[index] = (own * column[rows]) @ own.T
    return sums


def _stumps(
    pairs: np.ndarray, totals: np.ndarray, penalties: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Find the best stump for each of R sets of rows: its penalised value, and its split or -1.

    `totals` (A×R) are the sets' sums of scores, and `pairs` (A×R×S) those on each split's yes side.
    """
    values = pairs.max(0) + (totals[..., None] - pairs).max(0) - penalties
    split, unsplit = values.max(1), totals.max(0)
    return np.maximum(split, unsplit), np.where(split > unsplit, values.argmax(1), -1)


def _two_levels(
    splits: np.ndarray, pairs: np.ndarray, total: np.ndarray, penalties: np.ndarray
) -> tuple[np.ndarray, Fork]:
    """Give the best penalised value of two levels under each of S roots, and the best tree."""
    yes, penalties = np.einsum("ass->as", pairs), penalties.astype(np.float32)
    sides = (pairs, yes), (yes[:, None] - pairs, total.astype(np.float32)[:, None] - yes)
    stumps = [_stumps(within, totals, penalties) for within, totals in sides]
    values = stumps[0][0] + stumps[1][0] - penalties
    root, children = values.argmax(), list[Node]()
    for (within, totals), (_, best) in zip(sides, stumps, strict=True):
        whole, part = totals[:, root], within[:, root, best[root]]
        fork = Fork(int(splits[best[root]]), int(part.argmax()), int((whole - part).argmax()))
        children.append(fork if best[root] >= 0 else int(whole.argmax()))
    return values, Fork(int(splits[root]), *children)
