"""A policy's importance weights in a log, and the part of them that has no useful limit."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pymoo_offpolicy.evaluation.design import Design
from pymoo_offpolicy.stats.bounds import OneSidedStatistic

SHORTFALL_LEVEL = 0.005
"""How often chance alone makes a mean weight look too small."""
OUTWEIGHS = 1.5
"""An unseen row moves a bound by so many times its weight, relative to the weights' own noise."""
SURPLUS = 2
"""A block's weights may exceed their due by so many standard errors, which others make up for."""


@dataclass(frozen=True)
class Doubt:
    """The decisions whose weight could be of any size, or so large as to outweigh the log.

    Bounds assume of them only that their `weights` (n) average to no more than their `mass` (n).
    That also holds for actions that the logger could not take. `table` (n×A) is the policy's rest.
    """

    mass: np.ndarray
    weights: np.ndarray
    table: np.ndarray


class Weighting:
    """The policy with a `table` of probabilities (n×A, or 1×A for all rows) under a `design`.

    The table may be a part of a policy, whose rows sum to less than 1. None is the logger itself.

    Attributes:
        used: the actions to which it gives any probability.
        mass, unsupported: n or 1, its probability in all, and on what the logger could not take.
        weights: n ratios of its probability to the logger's, for the logged actions.
        ratios: 2×A, the least and the largest weight that each action could have outside `doubt`.
        doubt: None if every weight has a useful limit.
        safe: the `weights` outside `doubt`.
    """

    def __init__(self, table: np.ndarray | None, design: Design) -> None:
        self.design, self.is_logger, self.doubt = design, table is None, None
        self.table = design.distribution if table is None else table
        self.mass, self.unsupported = np.ones(1), np.zeros(1)
        self.weights = self.safe = np.ones(len(design.actions))
        self.ratios = np.ones((2, design.n_actions))
        self.used = np.arange(design.n_actions)
        if table is not None:
            self.used = np.flatnonzero(table.any(axis=0))
            self.mass = table.sum(axis=1)
            if not design.supported.all():
                self.unsupported = self.expected(~design.supported)
            self.weights = self.safe = design.logged(table) / design.propensities
            self.doubt = self._doubt(table)

    def _doubt(self, table: np.ndarray) -> Doubt | None:
        design, units = self.design, self.design.units
        noise = np.linalg.norm(units.totals(self.weights + self.unsupported - self.mass))
        overall = noise / np.sqrt(design.share)
        limit = self.mass.max() * (1 + 1e-9) + overall / (OUTWEIGHS * units.largest)
        rest, self.ratios = table, np.zeros_like(self.ratios)
        for action in self.used:
            share, least = table[:, action], design.least[:, action]
            if (doubtful := share > limit * least).any():
                if rest is table:
                    rest = np.array(np.broadcast_arrays(table, design.least)[0], order="F")
                share = rest[:, action] = np.where(doubtful, 0, share)
            ratios = share / np.where(least > 0, least, 1)
            self.ratios[:, action] = ratios.min(), ratios.max()
        if rest is table:
            return None
        self.safe = design.logged(rest) / design.propensities
        mass = np.broadcast_to((self.mass - rest.sum(axis=1)).clip(0), self.safe.shape)
        weights = self.weights - self.safe
        weights[design.irregular] = 0
        due = (mass - self.unsupported).clip(0).sum() + SURPLUS * noise * (1 - design.share)
        return Doubt(mass, capped(weights, due), rest)

    def expected(self, values: np.ndarray, table: np.ndarray | None = None) -> np.ndarray:
        """n or 1: the sum of `values` (n×A or 1×A) under its probabilities, or a part of them."""
        table = self.table if table is None else table
        assert table is not None
        return sum((table[:, a] * values[:, a] for a in self.used), np.zeros(1))

    @cached_property
    def shares(self) -> np.ndarray:
        """A: how often it takes each action."""
        if self.table is None:
            counts = np.bincount(self.design.actions, minlength=self.design.n_actions)
            return counts / counts.sum()
        return self.table.mean(axis=0)

    @cached_property
    def ess(self) -> float:
        return effective_rows(self.weights.sum(), float(self.weights @ self.weights))

    @cached_property
    def shortfall(self) -> float:
        """How far the mean weight falls below its due, if that shows a hidden gap in support."""
        if self.doubt is None or self.design.distribution is not None:
            return 0.0
        units, lacking = self.design.units, self.mass - self.unsupported - self.weights
        mean, size = float(lacking.mean()), units.rows / len(units)
        unseen = units.largest * (min(lacking.min(), 0) - mean)
        side = OneSidedStatistic.of(mean, units.totals(lacking - mean) / size).with_support_bound(
            unseen / size
        )
        return mean if side.lower_bound(SHORTFALL_LEVEL) > 1e-6 else 0.0

    @cached_property
    def reliance(self) -> float:
        """From 0 to 1: how much of the actions' forecast effects its scores use.

        The logger's scores are its outcomes, so a policy near it pairs best without them. Nor may
        they give credit for a hidden gap in support.
        """
        if self.shortfall or not self.mass.any():
            return 0.0
        return min(float(np.mean((self.weights - self.mass) ** 2) / np.mean(self.mass**2)), 1.0)

    def noise(self, stakes: float) -> np.ndarray:
        """A: the variance that each action adds to the mean, were that of the outcomes 1.

        The spread of the weights in doubt counts `stakes` times, as does a gap that they leave.
        """
        design, n, table = self.design, len(self.weights), self.table
        assert table is not None

        def moments(weights: np.ndarray) -> list[np.ndarray]:
            powers = weights / n, (weights / n) ** 2
            return [np.bincount(design.actions, each, design.n_actions) for each in powers]

        if (p := design.distribution) is not None:
            noise = (table**2 / np.where(p > 0, p, np.inf)).mean(axis=0) / n
        else:
            seen, squares = moments(self.weights)
            each = np.divide(squares, seen**2, out=np.ones_like(seen), where=seen > 1e-100)
            noise = self.shares**2 * each
        if self.doubt is None:
            return noise
        seen, squares = moments(self.weights - self.safe)
        gap = self.shares - self.doubt.table.mean(axis=0) - seen - SURPLUS * np.sqrt(squares)
        spread = (squares - seen * seen.sum() / n).clip(0)
        return noise + (stakes - 1) * spread + stakes * (2 * gap.clip(0)) ** 2

    def agrees_with(self, other: "Weighting") -> bool:
        """Whether both decide alike in every row, but for rounding."""
        if np.abs(self.weights[:64] - other.weights[:64]).max() > 1e-3:
            return False
        if self.table is None or other.table is None:
            return bool(np.abs(self.weights - other.weights).max() < 1e-9)
        return all(
            np.abs(self.table[:, a] - other.table[:, a]).max() < 1e-9
            for a in np.union1d(self.used, other.used)
        )


def effective_rows(total: float, squares: float) -> float:
    """Kish's, from the sum of the weights and that of their squares."""
    return float(total**2 / squares) if squares else 0.0


def capped(weights: np.ndarray, total: float) -> np.ndarray:
    """The `weights` (n), with the largest cut down until they sum to no more than `total`.

    Smaller weights only widen a bound, and these keep the lower one below the upper.
    """
    if weights.sum() <= total:
        return weights
    ordered = np.sort(weights[weights > 0])
    caps = (total - (ordered.cumsum() - ordered)) / np.arange(len(ordered), 0, -1)
    return np.minimum(weights, caps.max())
