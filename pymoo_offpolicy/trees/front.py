"""The Pareto front of trees, by their scores less the penalties for their splits."""

from itertools import product

import moocore
import numpy as np

from pymoo_offpolicy.stats.simplex import WeightGraph, weight_lattice
from pymoo_offpolicy.trees.candidates import BEAM_WIDTH
from pymoo_offpolicy.trees.nodes import Fork, Node, at, fork_of, paths, replaced
from pymoo_offpolicy.trees.search import TIE_WEIGHT, TreeSearch

# A tree is searched for under at most this many weights for each objective.
SEARCHES = 7
# The objectives' ranges are divided into this many levels in all, and each may have its own tree.
LEVELS = 512
# When variants are ranked, the weights are mixed with this share of equal weights.
EVEN_SHARE = 0.1


def front(search: TreeSearch, depth: int) -> dict[Node, np.ndarray]:
    """Find the non-dominated trees, each with its m penalised values.

    Weighted sums reach only the supported points of a front, on its convex hull. The best single
    changes to those trees fill the gaps, at every level of each objective.
    """
    corners = _corners(search, depth)
    found = {tree: search.value(tree) for tree in corners}
    for tree, weights in corners.items():
        blend = (1 - EVEN_SHARE) * weights + EVEN_SHARE / len(weights)
        found |= _variants(search, tree, blend, depth)
    kept = moocore.is_nondominated(np.array(list(found.values())), maximise=True)
    return {tree: value for (tree, value), keep in zip(found.items(), kept, strict=True) if keep}


def _corners(search: TreeSearch, depth: int) -> dict[Node, np.ndarray]:
    """Find the supported trees by a dichotomic search, each with the weights that gave it.

    After a lattice of weights, the two neighbouring trees that lie furthest apart give the next
    weights, at which they tie. If no third tree is better there, none is anywhere between them.
    """
    m = search.scores.shape[2]
    graph = WeightGraph(np.maximum(weight_lattice(m, (m - 1) * (m + 2) // 2 + 1), TIE_WEIGHT))
    trees = [search.best(each, depth) for each in graph.weights]
    values = [search.value(tree) for tree in trees]
    extent = np.ptp(values, axis=0).clip(min=1e-300)
    while len(graph.edges) and len(trees) < SEARCHES * m:
        gaps = [(abs(values[i] - values[j]) / extent).max() for i, j in graph.edges]
        i, j = graph.edges[widest := int(np.argmax(gaps))]
        lead, lag = graph.weights[[i, j]] @ (values[i] - values[j])
        if not lead > 0 > lag:
            graph.drop([widest])
            continue
        trees.append(search.best(graph.split([widest], lead / (lead - lag))[0], depth))
        values.append(search.value(trees[-1]))
        if trees[-1] in trees[:-1]:
            graph.drop([-2, -1])
    return dict(zip(trees[::-1], graph.weights[::-1], strict=True))


def _variants(
    search: TreeSearch, tree: Node, weights: np.ndarray, depth: int
) -> dict[Node, np.ndarray]:
    """Find the single changes to a tree that are best by `weights`, at each level of the front."""
    m, splits = len(weights), search.splits
    earned, whole = search.earned(tree), search.value(tree)
    changes, values = [], []
    for path in paths(depth):
        if (node := at(tree, path)) is None:
            continue
        rows, old = search.reaching(tree, path), {node, *(node[1:] if type(node) is Fork else ())}
        likely = _likely(search.scores[rows], weights)
        actions = sorted(likely | {part for part in old if not isinstance(part, Fork)})
        parts, yes, no = search.changes(node, rows, depth - len(path), np.eye(m), actions)
        rest = whole - earned[rows].sum(0)
        rest = rest + np.outer(splits.cost(node) - splits.costs, search.penalties)
        for (p, first), (q, second) in product(enumerate(parts), repeat=2):
            if first != second and not old.isdisjoint((first, second)):
                changes.append((path, first, second))
                values.append(rest + yes[:, p] + no[:, q])
    if not changes:
        return {}
    table, variants = np.concatenate(values), {}
    for k in _best_of_each_level(table, table @ weights, search.ranges).tolist():
        (path, first, second), split = changes[k // len(splits)], k % len(splits)
        variants[replaced(tree, path, fork_of(split, first, second))] = table[k].copy()
    return variants


def _likely(scores: np.ndarray, weights: np.ndarray) -> set[int]:
    """Choose the actions that most often win in rows×A×m scores, and each objective's best."""
    wins = np.bincount((scores @ weights).argmax(1), minlength=scores.shape[1])
    often = np.argsort(-wins, kind="stable")[:BEAM_WIDTH]
    return {*often.tolist(), *scores.sum(0).argmax(0).tolist()}


def _best_of_each_level(values: np.ndarray, worth: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """Give the index of the N×m `values` of most `worth` in each level of the 2×m `ranges`."""
    (lowest, highest), levels, best = ranges, LEVELS // values.shape[1] + 1, []
    steps = (highest - lowest).clip(min=1e-300) / levels
    for cells in ((values - lowest).clip(0, highest - lowest) / steps).astype(int).T:
        records = np.full(levels + 1, -np.inf)
        np.maximum.at(records, cells, worth)
        holders = np.flatnonzero(worth == records[cells])
        best.append(holders[np.unique(cells[holders], return_index=True)[1]])
    return np.unique(np.concatenate(best))
