"""The softmax over actions: the hot loop of every evaluation, gradient and prediction.

Tensors are laid out K×A×rows, so that every reduction over actions is vectorised over the rows.
"""

import math
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from pymoo_offpolicy.serving.rules import LOWEST_POWER

Context = Any
"""The object on which torch lets a `Function` keep anything for its backward pass."""
Entries = tuple[Tensor, Tensor]
"""A multiple of one action's odds for each policy and row, and those actions. Both are K×1×rows."""


class Choices:
    """The action probabilities of K policies on some rows, differentiable in the logits.

    Args:
        logits: K×A×rows.
        available: A×rows booleans, or None. Other actions get a probability of exactly 0.
        weights: The rows' sampling weights, or None if all are equal.
        overwrite: Whether the logits' memory may be reused, which is faster.
    """

    def __init__(
        self,
        logits: Tensor,
        available: Tensor | None = None,
        weights: Tensor | None = None,
        *,
        overwrite: bool = False,
    ) -> None:
        self._logits, self._weights = logits, weights
        scores = logits.detach()
        out = scores if overwrite else None
        if available is not None:
            scores = torch.add(scores, available.to(scores.dtype).log(), out=out)
        # In torch, exp2 is several times as fast as exp and softmax.
        powers = torch.sub(scores, scores.amax(1, keepdim=True), out=out).mul_(math.log2(math.e))
        self._odds = powers.clamp_(min=LOWEST_POWER).exp2_()
        if available is not None:
            self._odds.mul_(available)
        self._norm = self._odds.sum(1, keepdim=True).reciprocal_()

    @cached_property
    def probabilities(self) -> Tensor:
        """The K×A×rows probabilities of all actions."""
        return _Softmax.apply(self._logits, self._odds * self._norm)

    def of(self, actions: Tensor) -> Tensor:
        """Give the K×rows probabilities of one action in each row, such as the logged one."""
        return self._attached(self._entries(actions))[0]

    def of_and_peak(self, actions: Tensor, factors: Tensor) -> tuple[Tensor, ...]:
        """Give `of(actions)`, and each row's largest probability times its A×rows factor."""
        # Pooling over channels-last images is a vectorised argmax, which `Tensor.max` is not.
        images = (self._odds * factors).unsqueeze(2).permute(0, 3, 1, 2)
        peaks, where = torch.nn.functional.max_pool2d(
            images, (len(factors), 1), return_indices=True
        )
        peak = peaks.permute(0, 2, 3, 1)[:, 0], where.permute(0, 2, 3, 1)[:, 0]
        return self._attached(self._entries(actions), peak)

    def total(self, table: Tensor) -> Tensor:
        """Give the K×j expectations of a j×A×rows table, summed over the `weighted` rows."""
        return (self.probabilities.transpose(0, 1) @ self.weighted(table).permute(1, 2, 0)).sum(0)

    def weighted(self, terms: Tensor) -> Tensor:
        """Multiply …×rows terms by the rows' sampling weights."""
        return terms if self._weights is None else terms * self._weights

    def _entries(self, actions: Tensor) -> Entries:
        index = actions.expand(len(self._odds), 1, -1)
        return self._odds.gather(1, index), index

    def _attached(self, *entries: Entries) -> tuple[Tensor, ...]:
        return _SoftmaxAt.apply(self._logits, self._odds, self._norm, entries)


class _Softmax(torch.autograd.Function):
    """Attaches the gradient to a softmax that is already computed."""

    @staticmethod
    def forward(ctx: Context, logits: Tensor, softmax: Tensor) -> Tensor:
        ctx.save_for_backward(softmax)
        return softmax.view_as(softmax)

    @staticmethod
    def backward(ctx: Context, gradient: Tensor) -> tuple[Tensor, None]:
        (softmax,) = ctx.saved_tensors
        weighted = softmax * gradient
        return weighted.addcmul_(softmax, weighted.sum(1, keepdim=True), value=-1), None


class _SoftmaxAt(torch.autograd.Function):
    """Attaches the gradient to scaled entries of a softmax, with one pass over the logits."""

    @staticmethod
    def forward(
        ctx: Context, logits: Tensor, odds: Tensor, norm: Tensor, entries: tuple[Entries, ...]
    ) -> tuple[Tensor, ...]:
        picked = [multiples * norm for multiples, _ in entries]
        ctx.actions = [actions for _, actions in entries]
        ctx.save_for_backward(odds, norm, *picked)
        return tuple(each[:, 0] for each in picked)

    @staticmethod
    def backward(ctx: Context, *gradients: Tensor) -> tuple[Tensor, None, None, None]:
        odds, norm, *picked = ctx.saved_tensors
        pulls = [each * gradient[:, None] for each, gradient in zip(picked, gradients, strict=True)]
        total = odds * (sum(pulls[1:], pulls[0]) * norm).neg_()
        for actions, pull in zip(ctx.actions, pulls, strict=True):
            total.scatter_add_(1, actions, pull)
        return total, None, None, None
