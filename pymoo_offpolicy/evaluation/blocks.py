"""All that is computed on the rows of one block of a log. What leaves it is small, and merges."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pymoo_offpolicy.evaluation.blind import BlindRivals, same_shares
from pymoo_offpolicy.evaluation.candidates import LOGGING
from pymoo_offpolicy.evaluation.design import Design
from pymoo_offpolicy.evaluation.drivers import feature_importances
from pymoo_offpolicy.evaluation.first_pass import choices_of, mark_of
from pymoo_offpolicy.evaluation.forecasting import Forecaster
from pymoo_offpolicy.evaluation.habits import Habits
from pymoo_offpolicy.evaluation.intervals import Summary
from pymoo_offpolicy.evaluation.loggers import Estimate, Judged, Panel
from pymoo_offpolicy.evaluation.objectives import Objective
from pymoo_offpolicy.evaluation.parts import Part, noisiness_of
from pymoo_offpolicy.evaluation.probabilities import action_probabilities
from pymoo_offpolicy.evaluation.scores import Scores
from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.serving.sharing import sharing_forecasts
from pymoo_offpolicy.stats.clusters import Clusters
from pymoo_offpolicy.trees.explanation import Explanation, explain

Result = TypeVar("Result")


class Key(NamedTuple):
    """A quantity: a policy's "value", its "change" from the logger or its "diff" from the baseline;
    its gain from "context", or over one `rival` that is "blind"; or the "pool" of those gains."""

    kind: str
    policy: Any
    objective: Objective
    rival: int = 0


Summaries = dict[Key, Summary]


@dataclass(frozen=True)
class Plan:
    """How to score every block of a log that has so many `rows`.

    Attributes:
        current, several: the name of the current logger, and whether there are others.
        latest, apart: the times from which ever later rows begin, or none if the latest are the
            current logger's; and whether they are also judged apart from the rest.
    """

    rows: int
    forecaster: Forecaster
    current: str
    several: bool
    latest: tuple[float, ...] = ()
    apart: bool = False
    habits: Habits = field(default_factory=Habits)


@dataclass(frozen=True)
class Subject:
    """A `policy` under evaluation, and the loggers from whose rows it has `learned`."""

    name: Any
    policy: Any
    learned: frozenset[str] = frozenset()

    def table(self, logs: Logs) -> np.ndarray:
        if isinstance(self.policy, np.ndarray):
            return self.policy
        return action_probabilities(self.policy, logs, name=f"policy {self.name!r}", fresh=True)


class Tally(NamedTuple):
    """Sums over the rows for one policy. `largest` is its largest weight."""

    rows: float
    shares: np.ndarray
    judged: float
    weights: float
    squares: float
    unsupported: float
    doubted: float
    use: float
    largest: float


@dataclass
class Scored:
    """The `summaries` of all rows and then of the latest, and what else is known of each policy."""

    summaries: list[Summaries]
    tallies: dict[Any, Tally] = field(default_factory=dict)
    descriptions: dict[Any, tuple[np.ndarray, Explanation]] = field(default_factory=dict)

    @classmethod
    def merged(cls, blocks: Sequence["Scored"]) -> "Scored":
        summaries = []
        for period in zip(*(block.summaries for block in blocks), strict=True):
            columns = [[each[key] for key in period[0]] for each in period]
            summaries.append(dict(zip(period[0], once_each(Summary.merged, *columns), strict=True)))
        tallies = {}
        for name in blocks[0].tallies:
            *sums, largest = zip(*(block.tallies[name] for block in blocks), strict=True)
            tallies[name] = Tally._make([*map(sum, sums), max(largest)])
        return cls(summaries, tallies, max((block.descriptions for block in blocks), key=len))


class Block:
    """The `outcomes` in a block of a log, and `panels` of all its rows and then of the latest."""

    def __init__(self, plan: Plan, logs: Logs) -> None:
        self.units, self.share = Clusters(len(logs), logs.groups), len(logs) / plan.rows
        self.outcomes = plan.forecaster.outcomes(logs, self.units)

        def part(name: str, rows: np.ndarray | slice, design: Design) -> Part:
            whole = len(design.actions) == len(logs)
            outcomes = {o: o if whole else o.within(rows, design) for o in self.outcomes}
            return Part(name, rows, design, outcomes, habits[name], noisiness[name])

        loggers = logs.loggers
        ends = accumulate(map(len, loggers.values()), initial=0)
        spans = [slice(start, stop) for start, stop in pairwise(ends)]
        designs = [Design.of(own, self.share) for own in loggers.values()]
        sizes = [(rows, design.units) for rows, design in zip(spans, designs, strict=True)]
        noisiness = dict(zip(loggers, noisiness_of(sizes, self.outcomes), strict=True))
        parts, habits = [], {}
        latest: list[list[Part]] = [[] for _ in plan.latest]
        for (name, own), rows, design in zip(loggers.items(), spans, designs, strict=True):
            habits[name] = cache(partial(plan.habits.table, name, design, logs))
            parts.append(part(name, rows, design))
            for time, each in zip(plan.latest, latest, strict=True):
                if (late := np.asarray(own.times) >= time).any():
                    each.append(part(name, rows.start + np.flatnonzero(late), design.within(late)))
        latest = latest or [[each for each in parts if each.name == plan.current]]
        periods = [parts, *latest] if plan.apart else [parts]
        self.panels = [Panel(each, self.units, plan.current, plan.several) for each in periods]

    def summary(self, scores: Scores) -> Summary:
        return Summary.of(scores, self.units, self.share)

    def summaries(self, name: Any, **estimates: Estimate) -> Summaries:
        """Those of the `estimates`, by kind, on every outcome."""
        return {
            Key(kind, name, outcome.objective): self.summary(estimate(outcome))
            for outcome in self.outcomes
            for kind, estimate in estimates.items()
        }


def score_constants(plan: Plan, constants: Sequence[Subject], logs: Logs) -> Scored:
    """The values of the `constants`, and their changes from the logger."""
    block = Block(plan, logs)
    scored = Scored([{} for _ in block.panels])
    for subject in constants:
        judged = [Judged(subject.policy, panel) for panel in block.panels]
        for summaries, each in zip(scored.summaries, judged, strict=True):
            summaries |= block.summaries(subject.name, value=each.value, change=each.change)
        scored.tallies[subject.name] = _tally(judged[0])
    return scored


@dataclass(frozen=True)
class Candidates:
    """Scores the `subjects` in a block, one at a time, so that memory is that of a few n×A arrays.

    Attributes:
        baseline: None for the logger.
        rivals: the blind ones, for each of a block's panels.
        described: the `mark_of` the block in which the policies are explained.
    """

    plan: Plan
    subjects: Sequence[Subject]
    baseline: Subject | None
    rivals: Sequence[BlindRivals]
    described: bytes

    def __call__(self, logs: Logs) -> Scored:
        block, choices = Block(self.plan, logs), choices_of(logs)
        scored = Scored([{} for _ in block.panels])
        asked = None if self.baseline is None else self.baseline.table(logs)
        periods = [
            _Period(block, panel, rivals, summaries)
            for panel, rivals, summaries in zip(
                block.panels, self.rivals, scored.summaries, strict=True
            )
        ]
        if self.baseline is not None and asked is not None:
            for period in periods:
                period.baseline = Judged(asked, period.panel, self.baseline.learned)
        shared = sharing_forecasts({subject.name: subject.policy for subject in self.subjects})
        for subject in self.subjects:
            if asked is not None and subject is self.baseline:
                table = asked
            else:
                table = replace(subject, policy=shared[subject.name]).table(logs)
            dealt = same_shares(table, choices)
            use = sum(np.abs(table[:, a] - dealt[:, a]).mean() for a in range(logs.n_actions)) / 2
            judged = [period.add(subject, table, dealt, use) for period in periods]
            scored.tallies[subject.name] = _tally(judged[0], use)
            if mark_of(logs) == self.described:
                drivers = feature_importances(table, logs)
                scored.descriptions[subject.name] = drivers, explain(subject.policy, table, logs)
            del table, dealt, judged
        for period in periods:
            period.close()
        today = block.panels[0].today
        rows = sum(map(len, today))
        shares = sum((len(p) * p.logger.weighting.shares for p in today), np.zeros(logs.n_actions))
        scored.tallies[LOGGING] = Tally(rows, shares, rows, rows, rows, 0, 0, 0, 1)
        return scored


class _Period:
    """Gathers the `summaries` of one `panel` of a `block`."""

    def __init__(
        self, block: Block, panel: Panel, rivals: BlindRivals, summaries: Summaries
    ) -> None:
        self.block, self.panel, self.rivals, self.summaries = block, panel, rivals, summaries
        self.baseline: Judged | None = None
        self._use = 0.0
        nothing = Scores.exact(0.0, panel.rows, weight=np.inf)
        estimated = [each for each in block.outcomes if each.costs is None]
        self._pools = dict.fromkeys(estimated, [nothing] * rivals.places)

    def add(self, subject: Subject, table: np.ndarray, dealt: np.ndarray, use: float) -> Judged:
        """Judge a policy, whose decisions differ by the share `use` from its shares `dealt` out."""
        block, name = self.block, subject.name
        policy = Judged(table, self.panel, subject.learned)
        versus = {} if self.baseline is None else {"diff": policy.versus(self.baseline)}
        self.summaries |= block.summaries(name, value=policy.value, change=policy.change, **versus)
        comparison = self.rivals.against(policy, dealt, block.outcomes, block.share)
        for outcome, pools in self._pools.items():
            shuffled = comparison.shuffled(outcome)
            self.summaries[Key("context", name, outcome.objective)] = own = block.summary(shuffled)
            gains = comparison.gains(outcome, shuffled, own)
            self._keep("blind", name, outcome.objective, gains)
            if use > 1e-9:
                self._pools[outcome] = once_each(lambda pool, gain: pool + gain * use, pools, gains)
        self._use += use * (use > 1e-9)
        return policy

    def close(self) -> None:
        """Add the logger, and the candidates' mean gains over their blind rivals."""
        panel, nothing = self.panel, Scores.exact(0.0, self.panel.rows)
        self.summaries |= self.block.summaries(LOGGING, value=panel.logging)
        for outcome in self.block.outcomes:
            self._keep("change", LOGGING, outcome.objective, [nothing])
            if self.baseline is not None:
                self._keep("diff", LOGGING, outcome.objective, [self.baseline.change(outcome) * -1])
        for outcome, pools in self._pools.items():
            if self._use:
                pools = once_each(lambda pool: pool * (1 / self._use), pools)
            else:
                pools = [Scores.exact(0.0, panel.rows, weight=0.0)] * len(pools)
            self._keep("pool", None, outcome.objective, pools)

    def _keep(self, kind: str, name: Any, objective: Objective, scores: list[Scores]) -> None:
        for rival, summary in enumerate(once_each(self.block.summary, scores)):
            self.summaries[Key(kind, name, objective, rival)] = summary


def once_each(function: Callable[..., Result], *columns: Iterable[Any]) -> list[Result]:
    """As `map`, but the very same arguments give the very same result, and cost nothing again."""
    rows = [(tuple(map(id, row)), row) for row in zip(*columns, strict=True)]
    results = {identity: function(*row) for identity, row in dict(rows).items()}
    return [results[identity] for identity, _ in rows]


def _tally(policy: Judged, use: float = 0.0) -> Tally:
    n, judged = policy.panel.rows, sum(map(len, policy.scorers))
    sums, largest = np.zeros(4), 0.0
    for part, own in policy.weightings.items():
        weights = own.weights * (judged / len(part))
        doubted = 0.0 if own.doubt is None else own.doubt.mass.mean() - own.unsupported.mean()
        unsupported = own.unsupported.mean() + own.shortfall
        sums += np.r_[weights.sum(), weights @ weights, judged * unsupported, judged * doubted]
        largest = max(largest, weights.max())
    return Tally._make([n, n * policy.table.mean(axis=0), judged, *sums, n * use, largest])
