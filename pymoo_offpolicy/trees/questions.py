"""What a tree may ask of one column, and the bins that settle all of those questions."""

import math
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise, product

import numpy as np
from scipy import sparse

from pymoo_offpolicy.serving.tree import Membership, Question, Threshold
from pymoo_offpolicy.tables.encoding import Column

# Rarer categories go where unseen ones do: no reader wants them listed.
LEAST_ROWS = 5
# Up to so many categories, every set is tried. More are ranked in a few ways, and cut in two.
FEW_CATEGORIES, RANKINGS, CUTS = 5, 3, 64
# A ranking counts if the categories spread along it by this share of their widest spread.
LEAST_SPREAD = 0.25
# What a question costs its reader, beyond the 1 of a plain one: for each digit more than the
# column needs, and for the root of the number of labels.
DIGIT_COST, LABEL_COST = 0.4, 0.1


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
            return self.edges[self.column.positions(own)]
        bins = np.searchsorted(self.edges, own[:, 0])
        return np.where(own[:, -1] > 0, missing, bins) if self.column.missing else bins


def about_numbers(
    column: Column, features: slice, contexts: np.ndarray, n_coarse: int, n_fine: int
) -> Questions:
    """Round thresholds near the quantiles. Missing values may join either side, or stand alone."""
    own = contexts[:, features]
    known = np.sort(own[own[:, -1] == 0, 0] if column.missing else own[:, 0])
    coarse = _thresholds(known, n_coarse)
    # Of thresholds that divide the rows alike, the coarse one comes last, and so stays.
    alike = {np.searchsorted(known, t, "right"): t for t in _thresholds(known, n_fine) + coarse}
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
    spread = float(np.ptp(coarse)) / 2 if coarse else 0.0
    digits = np.array([_digits(q.value or 0.0, spread) for q, _ in asked])
    least = min((_digits(t, spread) for t in coarse), default=1)
    costs = 1 + DIGIT_COST * (digits - least).clip(0, 2)
    return Questions(column, features, edges, [q for q, _ in asked], answers, costs, plain)


def about_categories(
    column: Column, features: slice, contexts: np.ndarray, n_coarse: int, scores: np.ndarray
) -> Questions:
    """Sets of categories. The rows×c `scores` tell which categories belong together."""
    labels, positions = column.categories or [], column.positions(contexts[:, features])
    counts = np.bincount(positions, minlength=len(labels) + 1)
    listed = np.flatnonzero(counts[:-1] >= LEAST_ROWS)
    C, counts = len(listed), counts[listed]
    edges = np.full(len(labels) + 1, C)
    edges[listed] = np.arange(C)
    if C <= FEW_CATEGORIES:
        sets = np.array([*product((False, True), repeat=C)], dtype=bool)[1:]
        coarse = np.ones(len(sets), dtype=bool)
    else:
        others = np.delete(contexts, features, axis=1)
        sets, coarse = _sets(_rankings(edges[positions], counts, others, scores), counts, n_coarse)
    if counts.sum() == len(contexts):
        # A set and the rest divide the rows alike, so unseen categories go with the majority.
        excess = 2 * (sets @ counts) - len(contexts)
        minority = (excess < 0) | ((excess == 0) & sets[:, 0])
        sets, coarse = sets[minority], coarse[minority]
    questions: list[Question] = [
        Membership(
            column.name, features.start, column.coded, tuple(own), tuple(labels[c] for c in own)
        )
        for own in (listed[members].tolist() for members in sets)
    ]
    answers, costs = np.pad(sets, [(0, 0), (0, 1)]), 1 + LABEL_COST * (np.sqrt(sets.sum(1)) - 1)
    return Questions(column, features, edges, questions, answers, costs, coarse)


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


def _digits(number: float, spread: float) -> float:
    """How many digits a number has, in a column of this `spread`. A last 5 counts as half of one.

    >>> [_digits(number, spread=1) for number in (0, 0.3, 0.01, 250, 2019)]
    [1, 1, 2.0, 1.5, 4.0]
    """
    _, digits, exponent = Decimal(repr(number)).normalize().as_tuple()
    fineness = math.log10(spread) - int(exponent) if spread and number else 0
    return max(1, max(len(digits), fineness) - (digits[-1] == 5) / 2)


def _rankings(
    bins: np.ndarray, counts: np.ndarray, others: np.ndarray, scores: np.ndarray
) -> np.ndarray:
    """Orders of the C categories with these `counts`, along the main ways in which they differ.

    That is in the scores' means, and in how those change with each of the `others` features.
    """
    n, centred = len(bins), scores - scores.mean(0)
    leading = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -RANKINGS:]
    members = sparse.csr_array((np.ones(n), (bins, np.arange(n))), shape=(len(counts) + 1, n))
    sizes = members.sum(1).clip(min=1)[:, None]
    means, above = members @ leading / sizes, others > others.mean(0)
    contrasts = 2 * (above - above.mean(0))
    slopes = [members @ (y[:, None] * contrasts) / sizes for y in (leading - means[bins]).T]
    profiles = np.hstack([means, *slopes])[:-1]
    profiles -= np.average(profiles, axis=0, weights=counts)
    _, spreads, directions = np.linalg.svd(np.sqrt(sizes[:-1]) * profiles, full_matrices=False)
    directions = directions[spreads >= LEAST_SPREAD * spreads[0]][:RANKINGS]
    return np.argsort(directions @ profiles.T, axis=1, kind="stable")


def _sets(rankings: np.ndarray, counts: np.ndarray, n_coarse: int) -> tuple[np.ndarray, np.ndarray]:
    """S×C booleans, and which of those sets are coarse.

    They are all categories, each frequent one alone, and either side of each cut of a ranking.
    """
    C = len(counts)
    frequent = np.argsort(-counts, kind="stable")[:CUTS]
    blocks = [np.ones((1, C), dtype=bool), frequent[:, None] == np.arange(C)]
    marks = [np.ones(1, dtype=bool), np.arange(len(frequent)) < n_coarse]
    for ranking in rankings:
        shares = counts[ranking].cumsum()[:-1] / counts.sum()
        cuts = np.arange(C - 1)
        if C > CUTS:
            cuts = np.unique(shares.searchsorted(np.arange(1, CUTS) / CUTS).clip(max=C - 2))
        first = ranking.argsort() <= cuts[:, None]
        blocks += [first, ~first]
        marks += 2 * [np.arange(1, len(cuts) + 1) % -(-len(cuts) // (2 * n_coarse)) == 0]
    sets, coarse = np.concatenate(blocks), np.concatenate(marks)
    # Of equal sets, a coarse one comes last, and so stays.
    kept = sorted({sets[s].tobytes(): s for s in np.argsort(coarse, kind="stable")}.values())
    return sets[kept], coarse[kept]
