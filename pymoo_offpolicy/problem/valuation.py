"""The one numerical path: from rows of X, through the logged rows in chunks, to estimated gains."""

import copy
from itertools import pairwise
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from pymoo_offpolicy._util.cores import keep_freed_memory
from pymoo_offpolicy.estimators import Estimator
from pymoo_offpolicy.policies import Choices, PolicyClass
from pymoo_offpolicy.sample import Sample

# More policies in a chunk would leave it too few rows to vectorise over.
POLICIES_AT_ONCE = 32
# Probabilities in one chunk: few enough to stay in a processor's cache, or enough to fill a GPU.
CHUNK_CELLS = {"cpu": 2**21, "other": 2**25}
# This keeps a chunk short enough to be summed in single precision.
LEAST_CELLS_IN_A_ROW = 64
# The backward pass keeps this many chunks, and computes any further ones again.
KEPT_CHUNKS = 4
# On so many fixed minibatches, estimates are steady enough to tell policies apart.
STEADY_BATCHES = 4
# And on so many, more rows would not change which policy is the best.
ENOUGH_BATCHES = 64
# So many rows give a share of 2% of the decisions to within a tenth of itself.
COMPARED_ROWS = 2**12


class Valuation:
    """An estimator applied to a policy class, both fitted. Immutable, so copies share it."""

    def __init__(self, sample: Sample, policy_class: PolicyClass, estimator: Estimator) -> None:
        self.sample, self.policy_class, self.estimator = sample, policy_class, estimator
        self.steady_rows = slice(STEADY_BATCHES * estimator.batch_size)
        self._all_rows = sample.n
        self._known = torch.tensor(sample.known.weights, device=sample.device)
        self._features_per_row = policy_class.logged_features(sample, slice(0, 1)).numel()

    def __deepcopy__(self, memo: dict) -> Self:
        return self

    def abridged(self) -> Self:
        """The same, but for a long log "all rows" are only as many as a search needs."""
        other = copy.copy(self)
        other._all_rows = min(self.sample.n, ENOUGH_BATCHES * self.estimator.batch_size)
        return other

    def tensor(self, X: np.ndarray) -> Tensor:
        """X in double precision on the device."""
        return torch.tensor(np.ascontiguousarray(X), dtype=torch.float64, device=self.sample.device)

    def estimate(self, X: np.ndarray, rows: slice = slice(None)) -> Tensor:
        """K×m gains on the CPU, without a gradient."""
        return self(self.tensor(X), rows).cpu()

    def __call__(self, X: Tensor, rows: slice = slice(None)) -> Tensor:
        """K×m gains in double precision, estimated on `rows` and differentiable in X."""
        keep_freed_memory()
        start, stop, _ = rows.indices(self._all_rows if rows.stop is None else self.sample.n)
        groups = X.to(self.sample.dtype).split(POLICIES_AT_ONCE)
        return torch.cat([self._gains(group, start, stop) for group in groups])

    def logits(self, X: Tensor, rows: slice) -> Tensor:
        """K×A×rows."""
        return self.policy_class.logits(
            X, self.policy_class.logged_features(self.sample, rows).to(X)
        )

    def probabilities(self, x: np.ndarray) -> np.ndarray:
        """n×A for one row of X, in the order of the log."""
        sample = self.sample
        X, table = self.tensor(x[None]).to(sample.dtype), np.empty((sample.n, sample.n_actions))
        for rows in self._chunks(X, 0, sample.n):
            table[sample.order[rows]] = self.choices(X, rows).probabilities[0].T.cpu().numpy()
        return table / table.sum(1, keepdims=True)

    def disagreement(self, X: np.ndarray) -> Tensor:
        """K×K: the share of decisions in which two policies differ, on one chunk of rows."""
        parameters = self.tensor(X).to(self.sample.dtype)
        rows = self._chunks(parameters, 0, min(self.sample.n, COMPARED_ROWS))[0]
        decisions = self.choices(parameters, rows).probabilities.flatten(1)
        return torch.cdist(decisions, decisions, p=1).cpu() / (2 * rows.stop)

    def choices(self, X: Tensor, rows: slice) -> Choices:
        """What K policies do in some rows, among the actions that are available."""
        available = None if self.sample.available is None else self.sample.available[:, rows]
        disposable = self.policy_class.disposable_logits
        return Choices(self.logits(X, rows), available, overwrite=disposable)

    def _chunks(self, X: Tensor, start: int, stop: int) -> list[slice]:
        per_row = max(len(X) * self.sample.n_actions, self._features_per_row, LEAST_CELLS_IN_A_ROW)
        chunk_rows = max(1, CHUNK_CELLS["cpu" if X.is_cpu else "other"] // per_row)
        n_chunks = -(-(stop - start) // chunk_rows)
        edges = [start + (stop - start) * i // n_chunks for i in range(n_chunks + 1)]
        return [slice(*pair) for pair in pairwise(edges)]

    def _gains(self, X: Tensor, start: int, stop: int) -> Tensor:
        chunks = self._chunks(X, start, stop)
        sums = self._sums(X, chunks[:KEPT_CHUNKS])
        if chunks[KEPT_CHUNKS:]:
            sums = sums + _Recomputed.apply(X, self, chunks[KEPT_CHUNKS:])
        means = sums / (stop - start)
        if len(self._known) == 0:
            return self.estimator.values(means)
        means, shares = means.tensor_split([-self._known[0].numel()], dim=1)
        # Each action's own share comes first among its features, and these shares must sum to 1.
        total = shares[:, :: self._known.shape[2]].sum(1, keepdim=True)
        known = shares / total @ self._known.flatten(1).T
        return torch.cat([self.estimator.values(means), known], dim=1)

    def _sums(self, X: Tensor, chunks: list[slice]) -> Tensor:
        """The estimator's statistics, then each action's total of `known.features`, as doubles."""
        total = X.new_zeros((), dtype=torch.float64)
        for rows in chunks:
            choices = self.choices(X, rows)
            sums = self.estimator.statistics(choices, rows)
            if len(self._known):
                counts = choices.probabilities.sum(2, keepdim=True)
                if len(self.sample.known.columns):
                    priced = choices.probabilities @ self.sample.cost_columns[:, rows].T
                    counts = torch.cat([counts, priced], dim=2)
                sums = torch.cat([sums, counts.flatten(1)], dim=1)
            total = total + sums.double()
        return total


class _Recomputed(torch.autograd.Function):
    """Sums over chunks whose graphs are not kept: the backward pass builds them one at a time."""

    @staticmethod
    def forward(ctx: Any, X: Tensor, valuation: Valuation, chunks: list[slice]) -> Tensor:
        ctx.save_for_backward(X)
        ctx.valuation, ctx.chunks = valuation, chunks
        return valuation._sums(X, chunks)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        X = ctx.saved_tensors[0].detach().requires_grad_()
        total = torch.zeros_like(X, dtype=torch.float64)
        with torch.enable_grad():
            for rows in ctx.chunks:
                total += torch.autograd.grad(ctx.valuation._sums(X, [rows]), X, gradient)[0]
        return total.to(X), None, None
