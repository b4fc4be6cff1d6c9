"""The split candidates of one column, and the bins that determine all of their answers."""

import math
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from itertools import pairwise, product

import numpy as np
from scipy import sparse

from pymoo_offpolicy.serving.tree import Condition, Membership, Threshold
from pymoo_offpolicy.tables.column import Column

# A rule does not single out fewer rows than this, so rarer categories go where unseen ones do.
LEAST_ROWS = 5
# Each greedy step of the search keeps this many of its best alternatives.
BEAM_WIDTH = 3
# A plain split has a complexity of 1. These are added for each digit more than the column needs,
# and for the square root of the number of labels.
DIGIT_COST, LABEL_COST = 0.4, 0.1


@dataclass(frozen=True)
class SplitCandidates:
    """S splits on a column whose values fall into B bins. The last bin is for missing values.

    Attributes:
        features: The column's slice of the encoded contexts.
        edges: A number's thresholds in order, or else each category's bin.
        answers: S×B booleans.
        costs: The complexity of each split, by which its penalty is multiplied.
        coarse: S booleans, which mark the few splits that the exact search pairs with each other.
        component: The number's index in its vector, if the column holds vectors.
    """

    column: Column
    features: slice
    edges: np.ndarray
    conditions: list[Condition]
    answers: np.ndarray
    costs: np.ndarray
    coarse: np.ndarray
    component: int = 0

    def bins(self, contexts: np.ndarray) -> np.ndarray:
        """Give the bin of each of rows×d encoded contexts."""
        own, missing = contexts[:, self.features], self.answers.shape[1] - 1
        if self.column.categories is not None:
            return self.edges[self.column.positions(own)]
        bins = np.searchsorted(self.edges, own[:, self.component])
        return np.where(own[:, -1] > 0, missing, bins) if self.column.missing else bins


def numeric_candidates(
    column: Column, features: slice, component: int, contexts: np.ndarray, counts: tuple[int, int]
) -> SplitCandidates:
    """Propose round thresholds near the quantiles, up to the `counts` of coarse and of fine ones.

    Missing values may join either side of a threshold, or be split off alone.
    """
    feature, indicator = features.start + component, features.stop - 1 if column.missing else None
    known = contexts[:, feature]
    known = np.sort(known if indicator is None else known[contexts[:, indicator] == 0])
    coarse, fine = (_thresholds(known, count) for count in counts)
    # Of thresholds that divide the rows alike, the coarse one comes last, and so stays.
    alike = {np.searchsorted(known, t, "right"): t for t in fine + coarse}
    edges = np.array(sorted(alike.values()))
    bins = np.arange(len(edges) + 2)
    present = bins < bins[-1]
    threshold = partial(
        Threshold,
        column.name,
        feature,
        indicator,
        binary=not column.length and bool(np.isin(known, (0, 1)).all()),
        component=component if column.length else None,
    )
    splits = [
        (threshold(float(t), above), present & ((bins > j) == above))
        for j, t in enumerate(edges)
        for above in ((False, True) if column.missing else (bool((column.fill or 0) <= t),))
    ]
    if column.missing:
        splits.append((threshold(None, True), present))
    is_coarse = np.array([s.value is None or s.value in coarse for s, _ in splits], dtype=bool)
    answers = np.array([row for _, row in splits], dtype=bool).reshape(-1, len(bins))
    spread = float(np.ptp(coarse)) / 2 if coarse else 0.0
    digits = np.array([_digits(s.value or 0.0, spread) for s, _ in splits])
    least = min((_digits(t, spread) for t in coarse), default=1)
    costs = 1 + DIGIT_COST * (digits - least).clip(0, 2)
    conditions: list[Condition] = [s for s, _ in splits]
    return SplitCandidates(
        column, features, edges, conditions, answers, costs, is_coarse, component
    )


def category_candidates(
    column: Column, features: slice, scores: np.ndarray, contexts: np.ndarray, most: tuple[int, int]
) -> SplitCandidates:
    """Propose sets of categories, about as many as a number gets thresholds (`most`).

    A few categories give every set. More are ranked by the rows×c `scores`, and cut in two.
    """
    labels, positions = column.categories or [], column.positions(contexts[:, features])
    counts = np.bincount(positions, minlength=len(labels) + 1)
    listed = np.flatnonzero(counts[:-1] >= LEAST_ROWS)
    C, counts = len(listed), counts[listed]
    edges = np.full(len(labels) + 1, C)
    edges[listed] = np.arange(C)
    # A set and its complement divide the rows alike, so C categories give 2^(C − 1) − 1 splits.
    if 1 + math.log2(1 + most[0]) >= C:
        sets = np.array([*product((False, True), repeat=C)], dtype=bool)[1:]
        coarse = np.ones(len(sets), dtype=bool)
    else:
        others = np.delete(contexts, features, axis=1)
        rankings = _rankings(edges[positions], counts, others, scores)
        sets, coarse = _sets(rankings, counts, most[0], (most[1] + 1) // 2)
    if counts.sum() == len(contexts):
        # Keeping the smaller of a set and its complement sends unseen categories with the majority.
        excess = 2 * (sets @ counts) - len(contexts)
        minority = (excess < 0) | ((excess == 0) & sets[:, 0])
        sets, coarse = sets[minority], coarse[minority]
    conditions: list[Condition] = [
        Membership(
            column.name, features.start, column.coded, tuple(own), tuple(labels[c] for c in own)
        )
        for own in (listed[members].tolist() for members in sets)
    ]
    answers, costs = np.pad(sets, [(0, 0), (0, 1)]), 1 + LABEL_COST * (np.sqrt(sets.sum(1)) - 1)
    return SplitCandidates(column, features, edges, conditions, answers, costs, coarse)


def roundest(low: float, high: float) -> float:
    """Give the number with the fewest digits from `low` up to but not including `high`.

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
    """Give at most `count` thresholds for `ordered` values, one in a window around each quantile.

    A value of 0.3 is a little larger in single precision, and would then cross a threshold of 0.3.
    So a threshold lies strictly between the observed values, in both precisions, unless it is a
    number such as 6 that both hold exactly.

    >>> tenths = np.array([0.0, 0.3, 0.4, 0.7, 0.8])
    >>> _thresholds(tenths, 4), _thresholds(tenths.astype(np.float32).astype(float), 4)
    ([0.0, 0.35, 0.5, 0.75], [0.0, 0.35, 0.5, 0.75])
    """
    edges = np.unique(ordered)
    if len(edges) > count + 1:
        edges = np.unique(ordered[(2 * np.arange(count + 1) + 1) * len(ordered) // (2 * count + 2)])
    largest = np.finfo(np.float32).max
    singles = ordered.clip(-largest, largest).astype(np.float32)

    def between(low: float, high: float) -> float:
        """Round the threshold within the window, and then move it off any observed value."""
        below_high = float(np.nextafter(singles[ordered.searchsorted(high)], -largest))
        if not -float(largest) < low < below_high:
            return roundest(low, high)  # Single precision cannot tell these values apart.
        single = np.float32(threshold := roundest(low, below_high))
        last = singles.searchsorted(single, "right") - 1
        if singles[last] != single or ordered[last] == threshold == float(single):
            return threshold
        start, stop = np.nextafter(singles[last : last + 2], [largest, -largest]).tolist()
        return roundest(start, stop) if start < stop else threshold

    return [between(low, high) for low, high in pairwise(edges.tolist())]


def _digits(number: float, spread: float) -> float:
    """Count a number's digits in a column of this `spread`. A last 5 counts as half a digit.

    >>> [_digits(number, spread=1) for number in (0, 0.3, 0.01, 250, 2019)]
    [1, 1, 2.0, 1.5, 4.0]
    """
    _, digits, exponent = Decimal(repr(number)).normalize().as_tuple()
    fineness = math.log10(spread) - int(exponent) if spread and number else 0
    return max(1, max(len(digits), fineness) - (digits[-1] == 5) / 2)


def _rankings(
    bins: np.ndarray, counts: np.ndarray, others: np.ndarray, scores: np.ndarray
) -> np.ndarray:
    """Rank the C categories with these `counts` along the principal components of their profiles.

    A category's profile holds its mean scores, and their slopes on each of the `others` features.
    """
    n, centred = len(bins), scores - scores.mean(0)
    leading = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -BEAM_WIDTH:]
    members = sparse.csr_array((np.ones(n), (bins, np.arange(n))), shape=(len(counts) + 1, n))
    sizes = members.sum(1).clip(min=1)[:, None]
    means, above = members @ leading / sizes, others > others.mean(0)
    contrasts = 2 * (above - above.mean(0))
    slopes = [members @ (y[:, None] * contrasts) / sizes for y in (leading - means[bins]).T]
    profiles = np.hstack([means, *slopes])[:-1]
    profiles -= np.average(profiles, axis=0, weights=counts)
    directions = np.linalg.svd(np.sqrt(sizes[:-1]) * profiles, full_matrices=False)[2]
    return np.argsort(directions[:BEAM_WIDTH] @ profiles.T, axis=1, kind="stable")


def _sets(
    rankings: np.ndarray, counts: np.ndarray, n_coarse: int, n_cuts: int
) -> tuple[np.ndarray, np.ndarray]:
    """Give S sets of categories as S×C booleans, and tell which of them are coarse.

    The sets are all categories, each frequent one alone, and either side of each cut of a ranking.
    """
    C = len(counts)
    frequent = np.argsort(-counts, kind="stable")[:n_cuts]
    blocks = [np.ones((1, C), dtype=bool), frequent[:, None] == np.arange(C)]
    marks = [np.ones(1, dtype=bool), np.arange(len(frequent)) < n_coarse]
    for ranking in rankings:
        shares = counts[ranking].cumsum()[:-1] / counts.sum()
        cuts = np.arange(C - 1)
        if n_cuts < C:
            cuts = np.unique(shares.searchsorted(np.arange(1, n_cuts) / n_cuts).clip(max=C - 2))
        first = ranking.argsort() <= cuts[:, None]
        blocks += [first, ~first]
        marks += 2 * [np.arange(1, len(cuts) + 1) % -(-len(cuts) // (2 * n_coarse)) == 0]
    sets, coarse = np.concatenate(blocks), np.concatenate(marks)
    # Of equal sets, a coarse one comes last, and so stays.
    kept = sorted({sets[s].tobytes(): s for s in np.argsort(coarse, kind="stable")}.values())
    return sets[kept], coarse[kept]
