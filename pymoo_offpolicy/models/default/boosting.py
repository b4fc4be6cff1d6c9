"""Boosted trees, for rewards that jump."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from pymoo_offpolicy.models.default.stack import FOLDS, Fit, Stack, Stage, stacking_weights
from pymoo_offpolicy.serving.terms import Trees

# Thresholds for each feature, the learning rate, and the L2 penalty on a leaf, counted in rows.
BINS, RATE, PRIOR_ROWS = 64, 0.3, 15.0
# Trees are as deep, within these limits, as leaves so many rows in a leaf on average.
DEPTHS, ROWS_IN_A_LEAF = (3, 5), 50
# Boosting is not begun for fewer rounds than the first, is given up if the second bring no weight,
# and stops after the third without a lower held-out loss, or after the fourth in all.
LEAST_ROUNDS, TRIAL, PATIENCE, MAX_ROUNDS = 10, 20, 10, 200
# Below the first, trees only fit noise. Beyond the others, they would be most of the fitting time.
LEAST_ROWS_OF_AN_ACTION, MAX_ROWS, MAX_FEATURES = 100, 2**15, 16
# These bound the cost of one round, of one forecast, and of forecasting the whole log.
MAX_BINNED, MAX_TREES, MAX_LEAVES = 2**22, 2**14, 2**32


class BoostedTrees(Stage):
    """Stacks trees on the forecasts so far, if held-out rows show that they help."""

    name, learns = "trees", True

    def __call__(self, stack: Stack) -> None:
        enough = len(stack.scores) >= LEAST_ROWS_OF_AN_ACTION * stack.rows.n_actions
        if enough and len(stack.relevant) and not stack.is_smooth():
            stack.fit = Booster(stack).stacked_on(stack.fit, stack.relevant[:MAX_FEATURES])


class Booster:
    """Boosts one sum of trees for each objective, action and fold, which that sum never sees."""

    def __init__(self, stack: Stack) -> None:
        self.scores, self.n_rows = stack.scores[stack.judged], len(stack.scores)
        self.targets, self.importance = stack.judged_rows()
        self.actions = torch.from_numpy(stack.rows.actions[stack.judged])
        self.folds = torch.from_numpy(stack.folds[stack.judged])
        self.frequencies, self.n_actions = torch.from_numpy(stack.frequencies), stack.rows.n_actions

    def stacked_on(self, base: Fit, features: np.ndarray) -> Fit:
        """`base`, blended with trees on the columns `features` if they get any weight."""
        (n, m), d = self.targets.shape, len(features)
        size = min(n, MAX_ROWS, MAX_BINNED // (FOLDS * m * d))
        most = min(MAX_TREES, MAX_LEAVES // self.n_rows)
        rounds = min(MAX_ROUNDS, most // (FOLDS * m * self.n_actions))
        if rounds < LEAST_ROUNDS or size < LEAST_ROWS_OF_AN_ACTION * self.n_actions:
            return base
        columns = self.scores[:size, features].T.contiguous()
        thresholds = torch.stack([_thresholds(column) for column in columns])
        targets, importance = self.targets[:size], self.importance[:size]
        grown, least, best, share = [], np.inf, 0, torch.zeros(1)
        bins = torch.searchsorted(thresholds, columns)
        for questions, leaves, forecasts in islice(self._grow(bins), rounds):
            grown.append((questions, leaves))
            loss = float(importance @ (forecasts - targets).square().sum(1))
            if loss < least:
                least, best = loss, len(grown)
                share = stacking_weights(forecasts, base.held_out[:size], targets, importance)
            if len(grown) >= best + PATIENCE or (len(grown) >= TRIAL and not share.any()):
                break
        if not share.any():
            return base
        trees = Trees(
            torch.from_numpy(features).repeat_interleave(BINS),
            thresholds.flatten(),
            *(torch.stack(each, dim=3) for each in zip(*grown[:best], strict=True)),
        )
        return base.blend(self._fit(trees), share)

    def _grow(self, bins: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """From the d×rows bins of the first rows, yields each round's trees and forecasts.

        Questions and leaves are m×A×folds×…, and the held-out forecasts so far are rows×m.
        """
        size, A = bins.shape[1], self.n_actions
        targets, actions, folds = self.targets[:size].T, self.actions[:size], self.folds[:size]
        errors = targets.expand(FOLDS, -1, -1).clone()
        weights = self.importance[:size] * (folds != torch.arange(FOLDS)[:, None, None])
        weights, row = weights.expand_as(errors), torch.arange(size)
        depth = int(np.clip(np.log2(size / A / ROWS_IN_A_LEAF), *DEPTHS))
        cells = bins.new_empty(FOLDS, len(targets), *bins.shape)
        while True:
            node, pulls, asked = actions.expand_as(errors), errors * weights, []
            # As the two parts of one number, both are summed in one pass over the cells.
            both = torch.complex(pulls.float(), weights.float())[:, :, None]
            for level in range(depth):
                torch.add(bins, node[:, :, None], alpha=BINS, out=cells)
                sums = _sums(both.expand_as(cells), cells, A * 2**level * BINS)
                sums = sums.unflatten(3, (A, -1, BINS)).cumsum_(5)
                left, count = sums.real.contiguous(), sums.imag.contiguous()
                gains = left.square() / (count + PRIOR_ROWS)
                gains += (left[..., -1:] - left).square() / (count[..., -1:] - count + PRIOR_ROWS)
                asked.append(gains.sum(4).transpose(2, 3).flatten(3).argmax(3))
                feature, cut = (x[..., actions] for x in (asked[-1] // BINS, asked[-1] % BINS))
                node = 2 * node + (bins.gather(0, feature.flatten(0, 1)).view_as(cut) > cut)
            leaves = RATE * _sums(pulls, node, A * 2**depth)
            leaves /= _sums(weights, node, A * 2**depth) + PRIOR_ROWS
            errors -= leaves.gather(2, node)
            yield (
                torch.stack(asked, dim=3).movedim(0, 2),
                leaves.unflatten(2, (A, -1)).movedim(0, 2),
                targets.T - errors[folds, :, row],
            )

    def _fit(self, trees: Trees) -> Fit:
        """From trees with an axis for the folds, m×A×folds×rounds×…"""
        held_out, level = self.targets.clone(), self.targets.clone()
        questions, leaves = trees.questions, trees.leaves
        for fold in range(FOLDS):
            member = replace(trees, questions=questions[:, :, fold], leaves=leaves[:, :, fold])
            for rows in (self.folds == fold).nonzero()[:, 0].split(MAX_ROWS):
                sums = member.sums(self.scores[rows])
                held_out[rows] = sums[:, self.actions[rows], torch.arange(len(rows))].T
                level[rows] = (self.frequencies @ sums).T
        mean = replace(
            trees, questions=questions.flatten(2, 3), leaves=leaves.flatten(2, 3) / FOLDS
        )
        return Fit.of(mean, held_out, level)


def _thresholds(column: Tensor) -> Tensor:
    """Quantiles, each moved halfway to the next larger value, so that rounding decides nothing."""
    ordered = column.sort().values
    quantiles = ordered[torch.arange(1, BINS + 1) * len(ordered) // BINS - 1]
    beyond = torch.cat([ordered, ordered.new_tensor([torch.inf])])
    return (quantiles + beyond[torch.searchsorted(ordered, quantiles, right=True)]) / 2


def _sums(values: Tensor, cells: Tensor, n_cells: int) -> Tensor:
    """…×n_cells totals of …×rows values."""
    return values.new_zeros(*cells.shape[:-1], n_cells).scatter_add_(-1, cells, values)
