"""Estimates the gains of rows of X from the logged rows, in chunks and differentiably."""

import copy
from itertools import pairwise
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from pymoo_offpolicy._util.cores import keep_freed_memory
from pymoo_offpolicy.estimators import Estimator
from pymoo_offpolicy.policies import Choices, PolicyClass
from pymoo_offpolicy.policies.ranking import ForecastRanking
from pymoo_offpolicy.sample import Sample

# More policies in a chunk would leave it too few rows to vectorise over.
POLICIES_AT_ONCE = 32
# A chunk holds this many probabilities, which fit in a processor's cache or keep a GPU busy.
CHUNK_CELLS = {"cpu": 2**21, "other": 2**25}
# A row counts as at least this many cells, so that a chunk is short enough to be summed in single
# precision.
LEAST_CELLS_IN_A_ROW = 64
# The graphs of this many chunks are kept for the backward pass. Further chunks are recomputed by
# gradient checkpointing.
KEPT_CHUNKS = 4
# On this many fixed minibatches, estimates are precise enough to compare policies.
STEADY_BATCHES = 4
# Beyond this many minibatches or rows × actions, more rows do not change which policy is the best.
ENOUGH_BATCHES, ENOUGH_CELLS = 64, 2**21
# This many rows estimate a disagreement of 2% with a relative error of a tenth.
COMPARED_ROWS = 2**12


class Valuation:
    """A fitted estimator applied to a fitted policy class. It is immutable, so copies share it.

    Its `steady_rows` are a few fixed minibatches, on which estimates can be compared cheaply.
    """

    def __init__(self, sample: Sample, policy_class: PolicyClass, estimator: Estimator) -> None:
        if sample.weights is not None and not estimator.takes_weights:
            raise ValueError(
                f"the logs have sampling weights, but {type(estimator).__name__} does not apply "
                "them; sum over choices.weighted(terms), and set takes_weights = True"
            )
        self.sample, self.policy_class, self.estimator = sample, policy_class, estimator
        self.steady_rows = slice(STEADY_BATCHES * estimator.batch_size)
        self._all_rows = sample.n
        self._known = torch.tensor(sample.known.weights, device=sample.device)
        self._shortlists = None
        if isinstance(policy_class, ForecastRanking):
            self._shortlists = policy_class.forecasts.shortlists
        self._width = len(self._shortlists.filled) if self._shortlists else sample.n_actions
        self._features_per_row = policy_class.logged_features(sample, slice(0, 1)).numel()

    def __deepcopy__(self, memo: dict) -> Self:
        return self

    def abridged(self) -> Self:
        """Return a copy whose default rows are at most `ENOUGH_BATCHES` minibatches of the log."""
        other = copy.copy(self)
        enough = max(self.steady_rows.stop, ENOUGH_CELLS // self._width)
        other._all_rows = min(self.sample.n, ENOUGH_BATCHES * self.estimator.batch_size, enough)
        return other

    def tensor(self, X: np.ndarray) -> Tensor:
        """Copy X to the device, in double precision."""
        return torch.tensor(np.ascontiguousarray(X), dtype=torch.float64, device=self.sample.device)

    def estimate(self, X: np.ndarray, rows: slice = slice(None)) -> Tensor:
        """Estimate the K×m gains on the CPU, without a gradient."""
        return self(self.tensor(X), rows).cpu()

    def __call__(self, X: Tensor, rows: slice = slice(None)) -> Tensor:
        """Estimate K×m gains on `rows`, in double precision and differentiably in X."""
        keep_freed_memory()
        start, stop, _ = rows.indices(self._all_rows if rows.stop is None else self.sample.n)
        groups = X.to(self.sample.dtype).split(POLICIES_AT_ONCE)
        return torch.cat([self._gains(group, start, stop) for group in groups])

    def logits(self, X: Tensor, rows: slice) -> Tensor:
        """Give the K×A×rows logits of K×n_var parameters."""
        return self.policy_class.logits(
            X, self.policy_class.logged_features(self.sample, rows).to(X)
        )

    def probabilities(self, x: np.ndarray) -> np.ndarray:
        """Give the n×A action probabilities of one row of X, in the order of the log.

        For requests, the result has one column, and a row for each candidate of each decision.
        """
        sample = self.sample
        X, table = self.tensor(x[None]).to(sample.dtype), np.empty((self._width, sample.n)).T
        for rows in self._chunks(X, 0, sample.n):
            table[sample.order[rows]] = self.choices(X, rows).probabilities[0].T.cpu().numpy()
        if self._shortlists is None or sample.candidates is None:
            return np.divide(table, table.sum(1, keepdims=True), out=table)
        own, logged = self._shortlists, sample.order.argsort()
        places, filled = (each.cpu().numpy().T[logged] for each in (own.places, own.filled))
        sizes = sample.candidates.sizes[logged]
        places = places + (sizes.cumsum() - sizes)[:, None]
        return np.bincount(places[filled], table[filled], sizes.sum())[:, None]

    def disagreement(self, X: np.ndarray) -> Tensor:
        """Give the K×K mean total variation distances between policies, on one chunk of rows."""
        parameters = self.tensor(X).to(self.sample.dtype)
        rows = self._chunks(parameters, 0, min(self.sample.n, COMPARED_ROWS))[0]
        decisions = self.choices(parameters, rows).probabilities.flatten(1)
        return torch.cdist(decisions, decisions, p=1).cpu() / (2 * rows.stop)

    def choices(self, X: Tensor, rows: slice) -> Choices:
        """Give the softmax of K policies over the available actions of some rows."""
        available = None if self.sample.available is None else self.sample.available[:, rows]
        disposable = self.policy_class.disposable_logits
        weights = None if self.sample.weight_tensor is None else self.sample.weight_tensor[rows]
        if isinstance(self.policy_class, ForecastRanking):
            return self.policy_class.choices(self.logits(X, rows), rows, weights)
        return Choices(self.logits(X, rows), available, weights, overwrite=disposable)

    def _chunks(self, X: Tensor, start: int, stop: int) -> list[slice]:
        per_row = max(len(X) * self._width, self._features_per_row, LEAST_CELLS_IN_A_ROW)
        chunk_rows = max(1, CHUNK_CELLS["cpu" if X.is_cpu else "other"] // per_row)
        n_chunks = -(-(stop - start) // chunk_rows)
        edges = [start + (stop - start) * i // n_chunks for i in range(n_chunks + 1)]
        return [slice(*pair) for pair in pairwise(edges)]

    def _gains(self, X: Tensor, start: int, stop: int) -> Tensor:
        sums = X.new_zeros((), dtype=torch.float64)
        for index, rows in enumerate(self._chunks(X, start, stop)):
            if X.requires_grad and index >= KEPT_CHUNKS:
                sums = sums + checkpoint(self._sums, X, rows, use_reentrant=False)
            else:
                sums = sums + self._sums(X, rows)
        weights = self.sample.weights
        means = sums / (stop - start if weights is None else weights[start:stop].sum())
        if len(self._known) == 0:
            return self.estimator.values(means)
        if self._shortlists:
            means, known = means.tensor_split([-len(self._known)], dim=1)
            return torch.cat([self.estimator.values(means), known], dim=1)
        means, shares = means.tensor_split([-self._known[0].numel()], dim=1)
        # Each action's own share comes first among its features, and these shares must sum to 1.
        total = shares[:, :: self._known.shape[2]].sum(1, keepdim=True)
        known = shares / total @ self._known.flatten(1).T
        return torch.cat([self.estimator.values(means), known], dim=1)

    def _sums(self, X: Tensor, rows: slice) -> Tensor:
        """Sum the estimator's statistics, and then each action's `known.features`, as doubles."""
        choices = self.choices(X, rows)
        sums = self.estimator.statistics(choices, rows)
        if self._shortlists:
            sums = torch.cat([sums, choices.total(self._shortlists.costs[..., rows])], dim=1)
        elif len(self._known):
            masses = choices.weighted(choices.probabilities)
            counts = masses.sum(2, keepdim=True)
            if len(self.sample.known.columns):
                priced = masses @ self.sample.cost_columns[:, rows].T
                counts = torch.cat([counts, priced], dim=2)
            sums = torch.cat([sums, counts.flatten(1)], dim=1)
        return sums.double()
