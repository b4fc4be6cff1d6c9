"""What a tree may ask of one column, and the bins that settle all of those questions."""

import math
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np

from pymoo_offpolicy.serving.tree import Membership, Question, Threshold
from pymoo_offpolicy.tables.encoding import Column

# Neighbouring fine thresholds hold under 1% of the rows between them, so a budget can be met.
FINE_THRESHOLDS = 127
# Rarer categories go where unseen ones do: no reader wants them listed.
MOST_CATEGORIES, LEAST_ROWS = 60, 5
# Up to so many categories, every set is tried. More are ranked in a few ways, and cut in two.
FEW_CATEGORIES, RANKINGS = 5, 3
# What a question costs its reader, beyond the 1 of a plain one.
FINE_COST, LABEL_COST = 0.3, 0.05


@dataclass(frozen=True)
class Questions:
    """S questions on a column whose values fall into B bins. The last bin is for missing values.

    Attributes:
        features: The column's place among the encoded contexts.
        edges: A number's thresholds in order, or else each category's bin.
        answers: S×B booleans.
        costs: S, how much each question takes to read.
        coarse: S booleans, for the few that the exact search pairs with each other.
    """

    column: Column
    features: slice
    edges: np.ndarray
    questions: list[Question]
    answers: np.ndarray
    costs: np.ndarray
    coarse: np.ndarray

    def bins(self, contexts: np.ndarray) -> np.ndarray:
        """The bin of each of rows×d encoded contexts."""
        own, missing = contexts[:, self.features], self.answers.shape[1] - 1
        if self.column.categories is not None:
            return missing + (own[:, : len(self.edges)] @ (self.edges - missing)).astype(int)
        bins = np.searchsorted(self.edges, own[:, 0])
        return np.where(own[:, -1] > 0, missing, bins) if self.column.missing else bins


def about_numbers(
    column: Column, features: slice, contexts: np.ndarray, n_coarse: int
) -> Questions:
    """Round thresholds near the quantiles. Missing values may join either side, or stand alone."""
    own = contexts[:, features]
    known = own[own[:, -1] == 0, 0] if column.missing else own[:, 0]
    known = np.sort(known)
    coarse = _thresholds(known, n_coarse)
    # Of thresholds that divide the rows alike, the coarse one comes last, and so stays.
    alike = {
        np.searchsorted(known, t, "right"): t for t in _thresholds(known, FINE_THRESHOLDS) + coarse
    }
    edges = np.array(sorted(alike.values()))
    bins = np.arange(len(edges) + 2)
    present = bins < bins[-1]
    indicator = features.stop - 1 if column.missing else None
    asked = [
        (
            Threshold(column.name, features.start, indicator, float(t), above),
            present & ((bins > j) == above),
        )
        for j, t in enumerate(edges)
        for above in ((False, True) if column.missing else (bool((column.fill or 0) <= t),))
    ]
    if column.missing:
        asked.append((Threshold(column.name, features.start, indicator, None, True), present))
    plain = np.array([q.value is None or q.value in coarse for q, _ in asked], dtype=bool)
    answers = np.array([row for _, row in asked], dtype=bool).reshape(-1, len(bins))
    return Questions(
        column, features, edges, [q for q, _ in asked], answers, 1 + FINE_COST * ~plain, plain
    )


def about_categories(
    column: Column, features: slice, contexts: np.ndarray, n_coarse: int, scores: np.ndarray
) -> Questions:
    """Sets of categories. The rows×c `scores` tell which categories belong together."""
    assert column.categories is not None
    indicators = contexts[:, features][:, : len(column.categories)]
    counts = indicators.sum(0)
    listed = np.argsort(-counts, kind="stable")[:MOST_CATEGORIES]
    listed = np.sort(listed[counts[listed] >= LEAST_ROWS])
    C = len(listed)
    if C <= FEW_CATEGORIES:
        sets = coarse = [s for size in range(C) for s in combinations(range(C), size + 1)]
    else:
        others = np.delete(contexts, features, axis=1)
        rankings = _rankings(indicators[:, listed], others, scores)
        halves = [[*_sides(ranking, cut)] for ranking in rankings for cut in range(1, C)]
        frequent = [(c,) for c in np.argsort(-counts[listed], kind="stable")]
        step = -(-len(halves) // (3 * n_coarse))
        coarse = [*frequent[:n_coarse], *(s for pair in halves[::step] for s in pair)]
        sets = [*frequent, *(s for pair in halves for s in pair), tuple(range(C))]
        coarse.append(sets[-1])
    n = len(contexts)
    rows = {s: counts[listed[list(s)]].sum() for s in sets}
    # Where a set and the rest divide the rows alike, unseen categories go with the majority.
    alike = counts[listed].sum() == n
    sets = [s for s in sorted(rows) if not alike or (2 * rows[s], 0 not in s) <= (n, False)]
    edges = np.full(len(counts), C)
    edges[listed] = np.arange(C)
    questions: list[Question] = [
        Membership(
            column.name,
            tuple(features.start + int(listed[c]) for c in s),
            tuple(column.categories[listed[c]] for c in s),
        )
        for s in sets
    ]
    return Questions(
        column,
        features,
        edges,
        questions,
        np.array([np.isin(np.arange(C + 1), s) for s in sets], dtype=bool).reshape(-1, C + 1),
        np.array([1 + LABEL_COST * (len(s) - 1) for s in sets]),
        np.array([s in coarse for s in sets], dtype=bool),
    )


def roundest(low: float, high: float) -> float:
    """The number from `low` up to but not including `high` that is the shortest to say.

    >>> roundest(183.2, 247.9), roundest(0.31, 0.38), roundest(-3.2, 0.4), roundest(3, 4)
    (200.0, 0.35, 0.0, 3.0)
    """
    middle = low / 2 + high / 2
    first = -math.floor(math.log10(max(abs(low), abs(high)))) - 1
    for digits in range(first, first + 17):
        halves = round(round(2 * middle, digits) / 2, digits + 1)
        for number in round(middle, digits), round(low, digits), halves:
            if low <= number < high:
                return number + 0.0
    return low


def _thresholds(ordered: np.ndarray, count: int) -> list[float]:
    """At most `count`, one in each window around a quantile, or between any two distinct values."""
    edges = np.unique(ordered)
    if len(edges) > count + 1:
        edges = np.unique(ordered[(2 * np.arange(count + 1) + 1) * len(ordered) // (2 * count + 2)])
    return [roundest(low, high) for low, high in pairwise(edges.tolist())]


def _rankings(indicators: np.ndarray, others: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Orders of the categories, along the main ways in which their scores differ.

    That is in the scores' means, and in how they change with each of the `others` features.
    """
    centred = scores - scores.mean(0)
    leading = centred @ np.linalg.svd(centred, full_matrices=False)[2][:RANKINGS].T
    above = others > others.mean(0)
    contrasts = np.c_[np.ones(len(others)), 2 * (above - above.mean(0))]
    counts = indicators.sum(0)[:, None]
    profiles = np.hstack([indicators.T @ (y[:, None] * contrasts) for y in leading.T]) / counts
    profiles -= np.average(profiles, axis=0, weights=counts[:, 0])
    directions = np.linalg.svd(np.sqrt(counts) * profiles, full_matrices=False)[2][:RANKINGS]
    return np.argsort(directions @ profiles.T, axis=1, kind="stable")


def _sides(ranking: np.ndarray, cut: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    return tuple(sorted(ranking[:cut].tolist())), tuple(sorted(ranking[cut:].tolist()))
