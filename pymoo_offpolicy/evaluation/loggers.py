"""A policy's scores from the rows of one logger or of several.

Each logger's rows estimate a share of what the policy gets from each action. The shares follow the
precision that the propensities allow, and the outcomes only where a part's are clearly noisier, so
a poor part adds a little and costs nothing. For loggers that ignore the context this is weighting
by their mixture: the balance heuristic of Veach and Guibas. No logger is ever asked about another's
rows, since it may have been learned from them.

A difference gives each logger one share for all actions. It then compares like with like, and
holds even if all outcomes were higher under one logger.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pymoo_offpolicy.evaluation.design import rows_of
from pymoo_offpolicy.evaluation.outcomes import Outcome
from pymoo_offpolicy.evaluation.parts import Part, joined
from pymoo_offpolicy.evaluation.scores import Contrast, Scorer, Scores
from pymoo_offpolicy.evaluation.weights import Weighting
from pymoo_offpolicy.stats.clusters import Clusters

Terms = Sequence[tuple[Part, Callable[[Outcome], Scores]]]
LEAST_NOISE = 1e-9
"""For each row. Parts that add no noise at all then count by their rows."""
LEAST_IN_DOUBT = 0.2
"""Weights in doubt widen a bound in proportion to their share, while a small share hardly narrows
it. So parts that have such weights are left out, unless together they merit this much."""


@dataclass(frozen=True)
class Panel:
    """Some `parts` of a block that has these `units`, and the name of the `current` logger.

    If the log has `several`, blocks count by their precision, and otherwise by their rows.
    """

    parts: list[Part]
    units: Clusters
    current: str
    several: bool

    @property
    def rows(self) -> int:
        return self.units.rows

    @cached_property
    def today(self) -> list[Part]:
        """The current logger's part, and those of loggers that are known to be the same."""
        own = [part for part in self.parts if part.name == self.current]
        return [part for part in self.parts if own and part.is_like(own[0])]

    @property
    def logging(self) -> "Estimate":
        """The current logger's own value. Kept, it would hold the block in a circle."""
        return self.by_rows([(part, part.logger) for part in self.today])

    def by_rows(self, terms: Terms) -> "Estimate":
        """The mean of the `terms` over all their rows."""
        rows = sum(len(part) for part, _ in terms)
        return Estimate(self, terms, 1 / rows if rows else np.inf, terms)


@dataclass(frozen=True, eq=False)
class Estimate:
    """Scores for a `panel`'s block, on any outcome.

    Attributes:
        terms: what each part adds to an estimated outcome, or its own estimate if all are `plain`.
        noise: the variance of their sum, in no particular unit.
        plain: the parts' own estimates, whose mean by rows serves for a known cost.
    """

    panel: Panel
    terms: Terms
    noise: float
    plain: Terms

    def __call__(self, outcome: Outcome) -> Scores:
        n, terms = self.panel.rows, self.terms if outcome.costs is None else self.plain
        if not terms:
            return Scores.exact(0.0, n, weight=0.0)
        scores = [(part, term(part.outcomes[outcome])) for part, term in terms]
        ends = np.sort([end for _, each in scores for end in each.ends])[[0, -1]]
        rows = sum(len(part) for part, _ in terms)
        if len(terms) > 1 and terms is self.plain:
            scores = [(part, each * (len(part) / rows)) for part, each in scores]
        total = (
            Scores.exact(ends[0], n)
            if ends[0] == ends[1]
            else joined(scores, self.panel.units, ends)
        )
        by_precision = self.panel.several and outcome.costs is None
        worth = 1 / (self.noise + LEAST_NOISE / rows) if by_precision else rows
        return replace(total, weight=worth / n)


class Judged:
    """The policy with this `table` (n×A or 1×A), in the parts that it has not `learned` from."""

    def __init__(self, table: np.ndarray, panel: Panel, learned: Collection[str] = ()) -> None:
        self.table, self.panel = table, panel
        self.scorers = {p: p.scorer(table) for p in panel.parts if p.name not in learned}

    @cached_property
    def value(self) -> Estimate:
        plain = list(self.scorers.items())
        if not (plain and self.panel.several):
            return self.panel.by_rows(plain)
        noise = float((self._shares**2 * self._noise).sum())
        if len(plain) == 1:
            return Estimate(self.panel, plain, noise, plain)
        rows = sum(map(len, self.scorers))
        terms = [
            (part, _Forecasting(scorer, rows_of(self.table, part.rows) * (len(part) / rows - own)))
            for (part, scorer), own in zip(self._partial.items(), self._shares, strict=True)
        ]
        return Estimate(self.panel, terms, noise, plain)

    @property
    def weightings(self) -> dict[Part, Weighting]:
        """The share of the policy that each part estimates."""
        scorers = self._partial if len(self.scorers) > 1 else self.scorers
        return {part: scorer.weighting for part, scorer in scorers.items()}

    def versus(self, other: "Judged") -> Estimate:
        """Its difference from an `other` policy, in the parts that may judge both."""
        parts = [part for part in self.scorers if part in other.scorers]
        plain = [(part, Contrast(self.scorers[part], other.scorers[part])) for part in parts]
        if not (plain and self.panel.several):
            return self.panel.by_rows(plain)
        shares, noise = _by_part(parts, np.abs(self.table - other.table))
        if len(parts) == 1:
            return Estimate(self.panel, plain, noise, plain)
        terms = [
            (part, _Balanced(part.scorer(self.table * own), part.scorer(other.table * own)))
            for part, own in zip(parts, shares, strict=True)
        ]
        return Estimate(self.panel, terms, noise, plain)

    @cached_property
    def change(self) -> Estimate:
        """Its difference from the current logger.

        An earlier part compares the policy with its habit, an imitation of its own logger. The
        current one compares that habit with today's logger.
        """
        panel, today = self.panel, [part for part in self.panel.today if part in self.scorers]
        plain = [(part, Contrast(self.scorers[part], part.logger)) for part in today]
        if not (panel.several and panel.today and self.scorers):
            return panel.by_rows(plain)
        if (current := panel.today[-1]) not in self.scorers:
            return self._unpaired(current)
        own = self.scorers[current].weighting
        if own.agrees_with(current.logger.weighting):
            return panel.by_rows(plain)
        if len(self.scorers) == 1:
            return Estimate(panel, plain, _noise_against_logger(current, own), plain)
        return replace(self._bridged(current), plain=plain)

    def _bridged(self, current: Part) -> Estimate:
        earlier = list(self.scorers)[:-1]
        had = np.array([part.had for part in earlier])
        # A habit that today's logger cannot follow is no bridge. Such a part still knows best
        # about the actions that were dropped.
        bridges = ~(had & ~current.had).any(axis=1)
        dropped = self._shares[:-1] * ~current.had
        noise = np.array([_noise_of(part, np.abs(self.table - part.habit())) for part in earlier])
        precision = bridges / (noise * had).sum(axis=1).clip(LEAST_NOISE / self.panel.rows)
        full = had * (precision / (precision.sum() or 1))[:, None]
        usage = np.array([self.scorers[part].weighting.shares for part in earlier])

        def trial(trust: float) -> tuple[float, np.ndarray, list[np.ndarray], Scorer]:
            """With this share of the comparison left to the earlier parts."""
            shares = trust * full
            masses = (shares * usage).sum(axis=1)
            habits = [mass * part.habit() for mass, part in zip(masses, earlier, strict=True)]
            rest = self.table * (1 - (shares + dropped).sum(axis=0)).clip(0)
            scorer = current.scorer(sum(habits, rest))
            total = (shares**2 * noise).sum() + (dropped**2 * self._noise[:-1]).sum()
            total += _noise_against_logger(current, scorer.weighting)
            return total, shares + dropped, habits, scorer

        even = 1 - len(current) / (len(current) + bridges @ [len(part) for part in earlier])
        trusts = {0.0, even / 4, even / 2, even, (1 + even) / 2 * bool(even), 1.0 * bool(even)}
        total, shares, habits, scorer = min(map(trial, sorted(trusts)), key=lambda each: each[0])
        terms = [
            (part, _Balanced(part.scorer(self.table * own), part.scorer(habit)))
            for part, own, habit in zip(earlier, shares, habits, strict=True)
            if own.any()
        ]
        return Estimate(
            self.panel, [*terms, (current, _Balanced(scorer, current.logger))], total, ()
        )

    def _unpaired(self, current: Part) -> Estimate:
        """Its value less the logger's, for a policy that was learned from today's rows."""
        value = self.value
        return _Apart(self.panel, value.terms, value.noise + 1 / len(current), value.plain)

    @cached_property
    def _noise(self) -> np.ndarray:
        """parts × A."""
        return np.array([part.noise(s.weighting, self.table) for part, s in self.scorers.items()])

    @cached_property
    def _shares(self) -> np.ndarray:
        """parts × A: how much of each action's contribution a part estimates."""
        return _shared({p: s.weighting for p, s in self.scorers.items()}, self._noise)

    @cached_property
    def _partial(self) -> dict[Part, Scorer]:
        shares = zip(self.scorers, self._shares, strict=True)
        return {part: part.scorer(self.table * own) for part, own in shares}


class _Apart(Estimate):
    """A value, less that of the current logger in its own rows."""

    def __call__(self, outcome: Outcome) -> Scores:
        return super().__call__(outcome) - self.panel.logging(outcome)


@dataclass(frozen=True)
class _Forecasting:
    """A `scorer`'s scores, with the forecast for a `table` that sums to 0 over the parts.

    So all rows serve alike for the contexts, however little some say about an action.
    """

    scorer: Scorer
    table: np.ndarray

    def __call__(self, outcome: Outcome) -> Scores:
        level, effects = outcome.common_level, outcome.forecast.effects
        direct = self.table.sum(axis=1) * level + (self.table * effects).sum(axis=1)
        return self.scorer(outcome).shifted(direct)


class _Balanced(Contrast):
    """A contrast of parts of policies, whose masses agree only in the sum over the log's parts."""

    def __call__(self, outcome: Outcome) -> Scores:
        lack = self.second.weighting.mass - self.first.weighting.mass
        return super().__call__(outcome).shifted(lack * outcome.common_level)


def _shared(parts: Mapping[Part, Weighting], noise: np.ndarray) -> np.ndarray:
    """parts × A shares, by the `noise` (parts × A or 1) of those that had each action."""
    had = np.array([part.had for part in parts])
    floor = np.array([[LEAST_NOISE / len(part)] for part in parts])
    precision = (had | ~had.any(axis=0)) / (noise + floor)
    doubted = precision * np.array([[own.doubt is not None] for own in parts.values()])
    precision -= doubted * (doubted.sum(axis=0) < LEAST_IN_DOUBT * precision.sum(axis=0))
    return precision / precision.sum(axis=0)


def _by_part(parts: Sequence[Part], gap: np.ndarray) -> tuple[np.ndarray, float]:
    """parts × A shares of a difference that has the size `gap`, and the noise that they leave."""
    weightings = {part: part.scorer(gap).weighting for part in parts}
    noise = np.array([part.noise(own, gap) for part, own in weightings.items()])
    common = np.all([part.had for part in parts], axis=0)
    shares = _shared(weightings, noise[:, common].sum(axis=1, keepdims=True))
    return shares, float((shares**2 * noise).sum())


def _noise_of(part: Part, table: np.ndarray) -> np.ndarray:
    return part.noise(part.scorer(table).weighting, table)


def _noise_against_logger(part: Part, weighting: Weighting) -> float:
    """The mean of (w − 1)² follows from that of w²."""
    paired = part.design_effect * (2 * weighting.mass.mean() - 1) / len(part)
    return max(float(part.noise(weighting).sum() - paired), 0.0)
