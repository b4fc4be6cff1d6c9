"""Gradient boosting of oblivious trees (as in CatBoost), for rewards that jump."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from pymoo_offpolicy.models.default.stack import (
    FITTED_ROWS,
    LEAST_ROWS,
    Fit,
    Stack,
    Stage,
    stacking_weights,
)
from pymoo_offpolicy.serving.terms import Trees
from pymoo_offpolicy.stats.clusters import FOLDS

# Thresholds for each feature, the learning rate, and the L2 penalty on a leaf, counted in rows.
BINS, RATE, PRIOR_ROWS = 64, 0.3, 15.0
# Boosting stops after PATIENCE rounds without a lower held-out loss, or twice that without a share.
PATIENCE, MAX_ROUNDS, MAX_FEATURES = 10, 200, 16
# This limits the trees in all, and so the time of a forecast.
MAX_TREES = 2**14


class BoostedTrees(Stage):
    """Stacks trees on the forecasts so far, if held-out rows show that they help.

    There is one ensemble for each objective, action and fold, which never sees that fold. All are
    grown together, on the features that pass the screening.
    """

    name, learns = "trees", True

    def __call__(self, stack: Stack) -> None:
        (n, m), A = stack.targets.shape, stack.rows.n_actions
        # A long log is forecast row by row later, so it gets fewer trees.
        rounds = min(MAX_ROUNDS, int(MAX_TREES * min(1, 8 * FITTED_ROWS / n)) // (FOLDS * m * A))
        size = min(len(stack.validated), 2 * FITTED_ROWS // max(2, m))
        if rounds < PATIENCE or size < LEAST_ROWS * A or stack.is_smooth or not len(stack.relevant):
            return
        rows, features = stack.validated[:size], stack.relevant[:MAX_FEATURES]
        columns = stack.scores[np.ix_(rows, features)].T.astype(float)
        thresholds = np.array([_thresholds(column) for column in columns])
        bins = np.array(list(map(np.searchsorted, thresholds, columns)))
        known, targets, weights = (x[:size] for x in (stack.fit.held_out, *stack.validation()))
        given = bins, stack.rows.actions[rows], stack.folds[rows], targets.T, weights
        grown, least, best, share = [], np.inf, 0, np.zeros(1)
        for *tree, forecasts in islice(_grow(A, *map(torch.from_numpy, given)), rounds):
            grown.append(tree)
            if (loss := weights @ np.square(forecasts - targets).sum(1)) < least:
                least, best = loss, len(grown)
                share = stacking_weights(forecasts, known, targets, weights)
            if len(grown) >= best + PATIENCE or (len(grown) >= 2 * PATIENCE and not share.any()):
                break
        if share.any():
            splits, leaves = (np.stack(each, axis=3) for each in zip(*grown[:best], strict=True))
            trees = Trees(features.repeat(BINS), thresholds.ravel(), splits, leaves)
            stack.fit = stack.fit.blend(_averaged(stack, trees), share)


def _grow(
    A: int, bins: Tensor, actions: Tensor, folds: Tensor, targets: Tensor, weights: Tensor
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Boost by least squares, on d×n bin numbers and m×n targets.

    Yields:
        Each round's splits and leaves (m×A×folds×…), and the held-out forecasts so far (n×m).
    """
    n, errors = bins.shape[1], targets.expand(FOLDS, -1, -1).clone()
    weights = (weights * (folds != torch.arange(FOLDS)[:, None, None])).expand_as(errors)
    depth = int(np.clip(np.log2(2 * n / A / LEAST_ROWS), 3, 5))
    cells = bins.new_empty(FOLDS, len(targets), *bins.shape)
    while True:
        node, gradients, splits = actions.expand_as(errors), errors * weights, []
        # As the parts of a complex number, gradients and weights are summed in a single pass.
        both = torch.complex(gradients.float(), weights.float())[:, :, None]
        for level in range(depth):
            torch.add(bins, node[:, :, None], alpha=BINS, out=cells)
            sums = _sums(both.expand_as(cells), cells, A * 2**level * BINS)
            sums = sums.unflatten(3, (A, -1, BINS)).cumsum_(5)
            left, count = sums.real.contiguous(), sums.imag.contiguous()
            gains = left.square() / (count + PRIOR_ROWS)
            gains += (left[..., -1:] - left).square() / (count[..., -1:] - count + PRIOR_ROWS)
            splits.append(gains.sum(4).transpose(2, 3).flatten(3).argmax(3))
            feature, cut = (x[..., actions] for x in (splits[-1] // BINS, splits[-1] % BINS))
            node = 2 * node + (bins.gather(0, feature.flatten(0, 1)).view_as(cut) > cut)
        leaves = RATE * _sums(gradients, node, A * 2**depth)
        leaves /= _sums(weights, node, A * 2**depth) + PRIOR_ROWS
        errors -= leaves.gather(2, node)
        yield (
            torch.stack(splits, dim=3).movedim(0, 2).numpy(),
            leaves.unflatten(2, (A, -1)).movedim(0, 2).numpy(),
            (targets.T - errors[folds, :, torch.arange(n)]).numpy(),
        )


def _averaged(stack: Stack, trees: Trees) -> Fit:
    """Average trees that have an axis for the folds (m×A×folds×rounds×…) over that axis."""
    held_out, level = np.empty((2, *stack.fit.held_out.shape))
    for fold in range(FOLDS):
        member = replace(trees, splits=trees.splits[:, :, fold], leaves=trees.leaves[:, :, fold])
        own = stack.folds[stack.validated] == fold
        rows = stack.validated[own]
        sums = member.sums(stack.scores[rows])
        held_out[own] = sums[:, stack.rows.actions[rows], np.arange(len(rows))].T
        level[own] = (stack.frequencies @ sums).T
    splits, leaves = (x.reshape(*x.shape[:2], -1, x.shape[4]) for x in (trees.splits, trees.leaves))
    return Fit.of(replace(trees, splits=splits, leaves=leaves / FOLDS), held_out, level)


def _thresholds(column: np.ndarray) -> np.ndarray:
    """Give quantiles, each moved halfway to the next value, so that rounding decides no split."""
    ordered = np.sort(column)
    quantiles = ordered[np.arange(1, BINS + 1) * len(ordered) // BINS - 1]
    following = np.append(ordered, np.inf)[np.searchsorted(ordered, quantiles, "right")]
    return (quantiles + following) / 2


def _sums(values: Tensor, cells: Tensor, n_cells: int) -> Tensor:
    """Sum …×rows values by their cells (…×n_cells)."""
    return values.new_zeros(*cells.shape[:-1], n_cells).scatter_add_(-1, cells, values)
