"""The shapes that a sparse regression chooses among: lines, steps, bends, and pairs of them."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import combinations, pairwise

import numpy as np
from scipy.sparse import block_diag, csr_array, eye_array

from pymoo_offpolicy.serving.arrays import in_chunks
from pymoo_offpolicy.serving.effects import Ramps

# A feature is cut at its eighths, found in so many rows. Values beyond 3 deviations add nothing.
PIECES, PROBED_ROWS, REACH = 8, 4096, 3.0
# The prior chance of each family. A feature with two values has only a line, with all three's.
LINE, STEP, BEND, PAIR = 0.4, 0.12, 0.13, 0.35
# Of the ramps in a pair, this share are lines, and the rest steps at the quartiles.
LINES_IN_PAIRS = 0.4
# One search adds so many pairs, and so few of the same two features that it finds several others.
NEW_PAIRS, OF_THE_SAME_FEATURES = 40, 6
# These bound the time. The clearest features are kept, and fewer of them for many actions.
MOST_FEATURES, MAX_GRAM_CELLS = 64, 2**22
# The feature, low, high and zero of the ramp that is always 1.
ONE = (0, 1.0, 1.0, 0.0)
CONSTANT = np.array([(ONE, ONE)])

# A C×2×4 table of columns, and …×C weights on them.
Sum = tuple[np.ndarray, np.ndarray]


class Dictionary:
    """Candidates for an effect. Each is a fixed sum of columns, so that they share one Gram matrix.

    Args:
        values: d×n, in single precision.
        chances: d prior chances that an effect is of each feature. Those with 0 are left out.

    Attributes:
        table: C×2×4. The feature, low, high and zero of both ramps of a column. The first is 1.
        columns: C×n.
        shapes: candidates×C.
        prior: Each candidate's chance, which is as if all pairs were there.
        lines: The candidates that are straight lines.
    """

    def __init__(self, values: np.ndarray, chances: np.ndarray) -> None:
        singles, shapes, priors, halves = [ONE], [np.zeros((0, 1))], [np.zeros(0)], []
        for feature in np.flatnonzero(chances).tolist():
            column = values[feature].astype(float)
            reach = column.mean() + REACH * column.std() * np.array([-1, 1])
            inner = np.quantile(column[:PROBED_ROWS], np.arange(1, PIECES) / PIECES, method="lower")
            knots = np.unique(np.r_[column.min(), inner, column.max()].clip(*reach).round(5))
            if len(knots) < 2:
                continue
            ranges = [(knots[0], knots[-1]), *(pairwise(knots) if len(knots) > 2 else ())]
            singles += [(feature, low, high, low) for low, high in ranges]
            rises, prior = _shapes(len(knots) - 1)
            shapes.append(rises / np.diff(ranges).T)
            priors.append(chances[feature] * prior)
            halves += [(*x, chances[feature] * p) for *x, p in _halves(feature, column, knots)]
        self.values, self.table = values, np.array([(ramp, ONE) for ramp in singles])
        self.columns = ramps(self.table, np.float32).side(0, values)
        self.shapes, self.prior = csr_array(block_diag(shapes)), np.concatenate(priors)
        self.lines = np.cumsum([len(prior) for prior in priors])[:-1]
        self._halves, self._paired = np.reshape(halves, (-1, 5)), set[tuple[int, int]]()

    def sums(self, weights: np.ndarray, blocks: Sequence[slice]) -> np.ndarray:
        """n sums of the columns, by the blocks×C weights of each row's block."""
        parts = zip(weights.astype(np.float32), blocks, strict=True)
        return np.concatenate([own @ self.columns[:, rows] for own, rows in parts])

    def sums_at(self, weights: np.ndarray, values: np.ndarray) -> np.ndarray:
        """…×rows sums by …×C weights, at other d×rows values."""
        used = weights.reshape(-1, len(self.table)).any(0)
        columns, kept = ramps(self.table[used], np.float32), np.float32(weights[..., used])
        return in_chunks(lambda part: kept @ columns(part.T), values.T, PROBED_ROWS)

    def add_pairs(self, errors: np.ndarray, weights: np.ndarray, blocks: Sequence[slice]) -> None:
        """Add the pairs that best explain the n `errors`, or how they differ between blocks."""
        features, chances = self._halves[:, 0], self._halves[:, 4]
        halves = ramps(self._halves[:, None, :4], np.float32).side(0, self.values)
        totals, sums = np.array([weights[rows].sum() for rows in blocks]), []
        for rows in blocks:
            pulls = weights[rows] * (errors[rows] - np.average(errors[rows], weights=weights[rows]))
            sums.append((halves[:, rows] * pulls.astype(np.float32)) @ halves[:, rows].T)
        contrast = contrasts(totals)
        evidence = np.tensordot(contrast, sums, 1) ** 2 / (contrast**2 @ totals)[:, None, None]

        probed = slice(None, None, -(-len(errors) // PROBED_ROWS))
        some, shares = halves[:, probed], np.float32(weights[probed] / weights[probed].sum())
        squares = (some**2 * shares) @ some.T**2
        # The floor keeps a few odd rows, in a corner that is nearly empty, from filling the list.
        floor = 0.01 * np.outer(some**2 @ shares, some**2 @ shares) + 1e-30
        variances = np.maximum(squares - ((some * shares) @ some.T) ** 2, floor)
        first, second = np.nonzero(features[:, None] < features)
        prior = 2 * PAIR * chances[first] * chances[second]
        odds = (evidence.max(0) / variances)[first, second] / 2 + np.log(prior)

        new, counts = [], Counter[tuple[float, float]]()
        for k in np.argsort(-odds.round(2), kind="stable"):
            pair, of = (first[k], second[k]), (features[first[k]], features[second[k]])
            if pair not in self._paired and counts[of] < OF_THE_SAME_FEATURES:
                self._paired.add(pair)
                counts[of] += 1
                new.append(k)
            if len(new) == NEW_PAIRS:
                break
        first, second = first[new], second[new]
        self.table = np.concatenate([self.table, self._halves[np.c_[first, second], :4]])
        self.columns = np.concatenate([self.columns, halves[first] * halves[second]])
        self.shapes = csr_array(block_diag([self.shapes, eye_array(len(new))]))
        self.prior = np.r_[self.prior, prior[new]]


def clearest(
    values: np.ndarray, chances: np.ndarray, pulls: np.ndarray, blocks: Sequence[slice]
) -> np.ndarray:
    """`chances`, set to 0 for features that do not fit the budget: those least tied to `pulls`."""
    room = min(MOST_FEATURES, int((MAX_GRAM_CELLS / len(blocks)) ** 0.5) // (PIECES + 2))
    if np.count_nonzero(chances) <= room:
        return chances
    evidence = np.zeros(len(values))
    for shape in values, np.abs(values):
        for rows in blocks:
            centred = shape[:, rows] - shape[:, rows].mean(1, keepdims=True)
            noise = np.square(centred).mean(1) * (pulls[rows] @ pulls[rows]) + 1e-30
            evidence = np.maximum(evidence, (centred @ np.float32(pulls[rows])) ** 2 / noise)
    ranks = np.argsort(-evidence * (chances > 0), kind="stable").argsort()
    return chances * (ranks < room)


def joined(sums: dict[tuple[int, int], Sum], shape: tuple[int, ...]) -> tuple[Ramps, np.ndarray]:
    """The columns that any sum uses, with the constant first, and `shape`×…×C weights on them."""
    places = {tuple(CONSTANT.flat): 0}
    found = {}
    for key, (table, weights) in sums.items():
        used = weights.reshape(-1, len(table)).any(0)
        index = [places.setdefault(tuple(column.flat), len(places)) for column in table[used]]
        found[key] = index, weights[..., used]
    joined = np.zeros((*shape, *weights.shape[:-1], len(places)))
    for key, (index, weights) in found.items():
        np.add.at(joined[key].T, index, weights.T)
    return ramps(np.reshape(list(places), (-1, 2, 4))), joined


def ramps(table: np.ndarray, dtype: type = float) -> Ramps:
    """The columns of a C×2×4 table."""
    features, *ranges = np.ascontiguousarray(table.T)
    return Ramps(features.astype(np.int64), *(each.astype(dtype)[..., None] for each in ranges))


def contrasts(totals: np.ndarray) -> np.ndarray:
    """Each block against all, from the blocks' total weights. One block is taken by itself.

    With a control among the actions, its contrast holds what all the treatments have in common.
    """
    if len(totals) == 1:
        return np.ones((1, 1))
    each = np.eye(len(totals)) - (totals / totals.sum())[:, None]
    return each[:1] if len(totals) == 2 else each


@cache
def _shapes(k: int) -> tuple[np.ndarray, np.ndarray]:
    """Each shape's rise over a feature's line and over its k pieces, and its prior chance."""
    if k == 1:
        return np.ones((1, 1)), np.array([LINE + STEP + BEND])
    knots = np.arange(k + 1)
    ranges = [ends for ends in combinations(knots, 2) if ends != (0, k)]
    # A threshold is likelier than a long slope, which the line nearly is.
    sharp = np.array([3 if high - low <= 2 else 1 for low, high in ranges])
    tips = np.arange(1.5, k - 1, 0.5)
    bends = [np.abs(knots - tip).clip(tip % 1, width) for tip in tips for width in (1.5, 2.5, k)]
    turns = [(turn, phase / 8) for turn in (1, 1.5) for phase in range(4) if k > 5]
    bends += [np.sin(2 * np.pi * (turn * knots / k + phase)) for turn, phase in turns]
    rises = np.diff([knots.clip(*ends) for ends in ranges] + bends)
    prior = np.r_[LINE, STEP * sharp / sharp.sum(), BEND * np.ones(len(bends)) / len(bends)]
    return block_diag([np.ones((1, 1)), rises]).toarray(), prior


def _halves(feature: int, column: np.ndarray, knots: np.ndarray) -> list[tuple[float, ...]]:
    """The ramps of a feature that can be half of a pair, each followed by its chance."""
    quartiles = np.quantile(column[:PROBED_ROWS], [0.25, 0.5, 0.75], method="lower").round(5)
    steps = []
    for k in np.unique(np.searchsorted(knots, quartiles, "right").clip(1, len(knots) - 1)):
        # A step spans a piece: the next one after a value that many rows share, else half of each.
        shared = k == 1 or np.mean(np.abs(column[:PROBED_ROWS] - knots[k - 1]) < 1e-5) > 0.05
        ends = knots[k - 1 : k + 1] if shared else (knots[k - 2 : k] + knots[k - 1 : k + 1]) / 2
        steps += [(feature, *ends, zero) for zero in ends]
    line = feature, knots[0], knots[-1], column.clip(knots[0], knots[-1]).mean(), LINES_IN_PAIRS
    return [line, *((*step, (1 - LINES_IN_PAIRS) / len(steps)) for step in steps)]
