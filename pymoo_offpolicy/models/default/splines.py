"""The spline basis of the sparse regression, and the candidate effects that it spans."""

from collections import Counter
from collections.abc import Sequence
from functools import cache, partial
from itertools import combinations, pairwise, product

import numpy as np
from scipy.sparse import block_diag, csr_array, eye_array

from pymoo_offpolicy._util.cores import mapped
from pymoo_offpolicy.models.default.basis import PROBED_ROWS
from pymoo_offpolicy.serving.arrays import in_chunks
from pymoo_offpolicy.serving.effects import HingeProducts

# Knots lie at a feature's octiles. Values beyond REACH standard deviations are clipped.
PIECES, REACH = 8, 3.0
# The prior probability of each family of effects. A binary feature's line gets the first three.
LINE, STEP, BEND, PAIR = 0.4, 0.12, 0.13, 0.35
# One search adds this many products of two hinges, and only a few for any two features.
NEW_PAIRS, OF_THE_SAME_FEATURES = 40, 6
# These limit the time. The most relevant features are kept, and fewer of them for many actions.
MOST_FEATURES, MAX_GRAM_CELLS = 64, 2**22
# Insignificant features are kept up to this number, and beyond it while rows × features² allows.
SPARE_FEATURES, SPARE_WORK = 24, 2**25
# Columns are evaluated on this many rows at a time, and never stored.
CHUNK = 2048
# The feature, lower knot, upper knot and offset of the hinge that is always 1.
ONE = (0, 1.0, 1.0, 0.0)
CONSTANT = np.array([(ONE, ONE)])

# A C×2×4 table of columns, and …×C weights on them.
Spline = tuple[np.ndarray, np.ndarray]


class SplineBasis:
    """A piecewise linear basis, and candidate effects: lines, steps, bends and products.

    A column of the basis is a product of two hinge functions, as in MARS (Friedman 1991). Each
    candidate is a fixed linear combination of columns, so that all share one Gram matrix.

    Args:
        values: d×n, in single precision.
        chances: d prior probabilities that an effect is of each feature. Those of 0 are left out.

    Attributes:
        table: C×2×4. The feature, knots and offset of both hinges of a column. The first is 1.
        shapes: candidates×C.
        prior: Each candidate's probability, in a prior over all products, also those not added.
        lines: The candidates that are straight lines.
    """

    def __init__(self, values: np.ndarray, chances: np.ndarray) -> None:
        singles, shapes, priors, hinges = [ONE], [np.zeros((0, 1))], [np.zeros(0)], []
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
            hinges += [(*x, chances[feature] * p) for *x, p in _hinges(feature, column, knots)]
        self.values, self.table = values, np.array([(hinge, ONE) for hinge in singles])
        self._singles = hinge_products(self.table, np.float32)
        self.shapes, self.prior = csr_array(block_diag(shapes)), np.concatenate(priors)
        self.lines = np.cumsum([len(prior) for prior in priors])[:-1]
        self._hinges, self._paired = np.reshape(hinges, (-1, 5)), set[tuple[int, int]]()

    def columns(self, rows: slice) -> np.ndarray:
        """Evaluate the columns in some rows (C×rows)."""
        singles = self._singles.side(0, values := self.values[:, rows].copy())
        products = hinge_products(self.table[len(singles) :], np.float32)
        return np.concatenate([singles, products(values)])

    def sums(self, weights: np.ndarray, blocks: Sequence[slice]) -> np.ndarray:
        """Combine the columns (n), by the blocks×C weights of each row's block."""
        parts = zip(weights, blocks, strict=True)
        return np.concatenate([self.sums_at(own, self.values[:, rows]) for own, rows in parts])

    def sums_at(self, weights: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Combine the columns by …×C weights, at any d×rows values (…×rows)."""
        used = weights.reshape(-1, len(self.table)).any(0)
        columns, kept = hinge_products(self.table[used], np.float32), np.float32(weights[..., used])
        return in_chunks(lambda part: kept @ columns(part.T.copy()), values.T, CHUNK)

    def add_pairs(self, errors: np.ndarray, weights: np.ndarray, blocks: Sequence[slice]) -> None:
        """Add the products that best explain the n `errors`, or their differences by block."""
        features, chances = self._hinges[:, 0], self._hinges[:, 4]
        evidence = _product_tests(self._hinges[:, :4], self.values, errors, weights, blocks)
        first, second = np.nonzero(features[:, None] < features)
        prior = 2 * PAIR * chances[first] * chances[second]
        odds = evidence[first, second] / 2 + np.log(prior)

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
        self.table = np.concatenate([self.table, self._hinges[np.c_[first, second], :4]])
        self.shapes = csr_array(block_diag([self.shapes, eye_array(len(new))]))
        self.prior = np.r_[self.prior, prior[new]]


def prescreened(
    values: np.ndarray,
    chances: np.ndarray,
    errors: np.ndarray,
    weights: np.ndarray,
    blocks: Sequence[slice],
) -> np.ndarray:
    """Set `chances` to 0 for surplus features: those whose lines and products explain least."""
    (d, n), room = values.shape, int((MAX_GRAM_CELLS / len(blocks)) ** 0.5) // (PIECES + 2)
    room, spare = min(room, MOST_FEATURES), max(SPARE_FEATURES, int((SPARE_WORK / n) ** 0.5))
    if np.count_nonzero(chances) <= min(room, spare):
        return chances
    means = values.mean(1)
    lines = np.c_[np.arange(d), means - REACH, means + REACH, means]
    tests = _product_tests(np.vstack([lines, ONE]), values, errors, weights, blocks)[:d]
    # A product of two different features is one of d, and pays for that.
    tests[:, :d] -= 2 * np.log(d) * (1 - np.eye(d))
    odds = np.where(
        chances > 0, tests.max(1) / 2 + np.log(chances.clip(1e-9) / len(blocks)), -np.inf
    )
    ranks = np.argsort(-odds, kind="stable").argsort()
    return chances * (ranks < min(room, max(spare, int((odds > 0).sum()))))


def _product_tests(
    hinges: np.ndarray,
    values: np.ndarray,
    errors: np.ndarray,
    weights: np.ndarray,
    blocks: Sequence[slice],
) -> np.ndarray:
    """Give the H×H score statistics (χ²) of the products of H×4 hinges, for the best contrast."""
    evaluate = partial(hinge_products(hinges[:, None], np.float32).side, 0)
    totals = np.array([weights[rows].sum() for rows in blocks])

    def signed_sum(task: tuple[slice, int]) -> np.ndarray:
        """Sum over the rows whose errors have one sign. A symmetric product takes half the time."""
        rows, sign = task
        own, total = weights[rows], np.zeros((len(hinges),) * 2, np.float32)
        gradients = sign * own * (errors[rows] - np.average(errors[rows], weights=own))
        for start in range(0, len(gradients), 2 * CHUNK):
            kept = gradients[part := slice(start, start + 2 * CHUNK)] > 0
            scaled = evaluate(values[:, rows][:, part].compress(kept, axis=1))
            scaled *= np.sqrt(gradients[part][kept], dtype=np.float32)
            total += scaled @ scaled.T
        return sign * total

    sums = mapped(signed_sum, [*product(blocks, (1, -1))])
    contrast = contrasts(totals)
    contrast = (contrast / np.sqrt(contrast**2 @ totals)[:, None]).astype(np.float32)
    evidence = np.square(np.tensordot(contrast, np.add(sums[::2], sums[1::2]), 1)).max(0)

    probed = slice(None, None, -(-len(errors) // PROBED_ROWS))
    some = evaluate(values[:, probed].copy())
    roots = np.sqrt(np.float32(weights[probed] / weights[probed].sum()))
    squares, means = (each @ each.T for each in (some**2 * roots, some * roots))
    # The floor keeps products that are nonzero in only a few rows from filling the list.
    floor = 0.01 * np.outer(means.diagonal(), means.diagonal()) + 1e-30
    return evidence.astype(float) / np.maximum(squares - means**2, floor)


def joined(
    sums: dict[tuple[int, int], Spline], shape: tuple[int, ...]
) -> tuple[HingeProducts, np.ndarray]:
    """Gather the columns that any spline uses, the constant first, with `shape`×…×C weights."""
    places = {tuple(CONSTANT.flat): 0}
    found = {}
    for key, (table, weights) in sums.items():
        used = weights.reshape(-1, len(table)).any(0)
        index = [places.setdefault(tuple(column.flat), len(places)) for column in table[used]]
        found[key] = index, weights[..., used]
    joined = np.zeros((*shape, *weights.shape[:-1], len(places)))
    for key, (index, weights) in found.items():
        np.add.at(joined[key].T, index, weights.T)
    return hinge_products(np.reshape(list(places), (-1, 2, 4))), joined


def hinge_products(table: np.ndarray, dtype: type = float) -> HingeProducts:
    """Turn a C×2×4 table into the columns that are served."""
    features, *ranges = np.ascontiguousarray(table.T)
    return HingeProducts(
        features.astype(np.int64), *(each.astype(dtype)[..., None] for each in ranges)
    )


def contrasts(totals: np.ndarray) -> np.ndarray:
    """Contrast each block with all, given the blocks' total weights. A single block stands alone.

    With a control among the actions, its contrast holds what all the treatments have in common.
    """
    if len(totals) == 1:
        return np.ones((1, 1))
    each = np.eye(len(totals)) - (totals / totals.sum())[:, None]
    return each[:1] if len(totals) == 2 else each


@cache
def _shapes(k: int) -> tuple[np.ndarray, np.ndarray]:
    """List each candidate's rise over a feature's range and its k pieces, and its probability."""
    if k == 1:
        return np.ones((1, 1)), np.array([LINE + STEP + BEND])
    knots = np.arange(k + 1)
    ranges = [ends for ends in combinations(knots, 2) if ends != (0, k)]
    # A sharp step gets more prior weight than a gradual one, which resembles the line.
    sharp = np.array([3 if high - low <= 2 else 1 for low, high in ranges])
    tips = np.arange(1.5, k - 1, 0.5)
    bends = [np.abs(knots - tip).clip(tip % 1, width) for tip in tips for width in (1.5, 2.5, k)]
    turns = [(turn, phase / 8) for turn in (1, 1.5) for phase in range(4) if k > 5]
    bends += [np.sin(2 * np.pi * (turn * knots / k + phase)) for turn, phase in turns]
    rises = np.diff([knots.clip(*ends) for ends in ranges] + bends)
    prior = np.r_[LINE, STEP * sharp / sharp.sum(), BEND * np.ones(len(bends)) / len(bends)]
    return block_diag([np.ones((1, 1)), rises]).toarray(), prior


def _hinges(feature: int, column: np.ndarray, knots: np.ndarray) -> list[tuple[float, ...]]:
    """List a feature's hinges that may enter a product, each followed by its probability."""
    quartiles = np.quantile(column[:PROBED_ROWS], [0.25, 0.5, 0.75], method="lower").round(5)
    steps = []
    for k in np.unique(np.searchsorted(knots, quartiles, "right").clip(1, len(knots) - 1)):
        # A step is centred on its knot, unless many rows have that value: it then starts there.
        shared = k == 1 or np.mean(np.abs(column[:PROBED_ROWS] - knots[k - 1]) < 1e-5) > 0.05
        ends = knots[k - 1 : k + 1] if shared else (knots[k - 2 : k] + knots[k - 1 : k + 1]) / 2
        steps += [(feature, *ends, zero) for zero in ends]
    line = feature, knots[0], knots[-1], column.clip(knots[0], knots[-1]).mean(), LINE
    return [line, *((*step, (1 - LINE) / len(steps)) for step in steps)]
