"""Three passes over the blocks of a log: a first, one for constant actions, and one for policies.

Nothing here touches a row, so a log on disk gives just what it would in memory.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pymoo_offpolicy.evaluation import drift
from pymoo_offpolicy.evaluation.blind import BlindRivals
from pymoo_offpolicy.evaluation.blocks import (
    Candidates,
    Key,
    Plan,
    Scored,
    Subject,
    Summaries,
    score_constants,
)
from pymoo_offpolicy.evaluation.candidates import baseline_of, constant_names
from pymoo_offpolicy.evaluation.config import EvaluationConfig
from pymoo_offpolicy.evaluation.first_pass import FirstPass, Subsample
from pymoo_offpolicy.evaluation.forecasting import Forecaster
from pymoo_offpolicy.evaluation.habits import Habits
from pymoo_offpolicy.evaluation.intervals import Summary
from pymoo_offpolicy.evaluation.objectives import Measures, measures_from
from pymoo_offpolicy.evaluation.probabilities import check_held_out


class Evidence:
    """What the logs of a `question` show of some `policies`, before any error is shared out.

    Attributes:
        constants: each constant action's label, by its name.
        summaries: by key, for the policies, the logger and the constant actions.
        held_out: the constant actions' on the policies' rows alone.
        unsteady: the rows of `EvaluationResult.unsteady`.
    """

    def __init__(
        self, policies: Mapping[Any, Any], question: EvaluationConfig, measures: Measures | None
    ) -> None:
        self._question, logs, training = question, question.logs, question.training
        self.first_pass = first_pass = FirstPass.of(logs)
        self.baseline, rule = baseline_of(question.baseline, policies, logs)
        self.subjects = {name: self._subject(name, policy) for name, policy in policies.items()}
        baseline = None if rule is None else self._baseline(rule)
        trained = FirstPass.of(training) if training and training.names == logs.names else None
        self._earlier = earlier = trained if question.split else None
        tails = first_pass.tails + (earlier.tails if earlier else [])
        self.measures = measures or measures_from(logs, tails)
        source = (
            (training, trained.subsample) if training and trained else (logs, first_pass.subsample)
        )
        self._plan = plan = Plan(
            len(logs),
            Forecaster.fit(logs, self.measures, *source),
            first_pass.current,
            several=len(first_pass.loggers | (earlier.loggers if earlier else {})) > 1,
            latest=(times := drift.latest_times(first_pass.subsample.times)),
            apart=bool(times) or len(first_pass.loggers) > 1,
            habits=Habits.fit(logs, first_pass),
        )

        names = constant_names(logs.action_names, policies)
        self.constants = {names[a][1]: names[a][0] for a in first_pass.constants}
        tables = [Subject(names[a][1], np.eye(1, len(names), a)) for a in first_pass.constants]
        constants = Scored.merged(logs.map_blocks(partial(score_constants, plan, tables)))
        rivals = [self._rivals(summaries) for summaries in constants.summaries]
        score = Candidates(plan, list(self.subjects.values()), baseline, rivals, first_pass.first)
        scored = Scored.merged(logs.map_blocks(score))
        periods = [
            ours | _least(theirs, max(first_pass.tried, 1))
            for ours, theirs in zip(constants.summaries, scored.summaries, strict=True)
        ]
        self.held_out, self.descriptions = constants.summaries[0], scored.descriptions
        if training and earlier:
            forecaster = Forecaster.fit(training, self.measures, logs, first_pass.subsample)
            plan = replace(plan, rows=len(training), forecaster=forecaster, latest=(), apart=False)
            blocks = training.map_blocks(partial(score_constants, plan, tables))
            constants = Scored.merged(
                [replace(constants, summaries=[self.held_out]), Scored.merged(blocks)]
            )
        self.tallies = scored.tallies | constants.tallies
        self.unsteady: list[tuple[Any, ...]] = []
        self.summaries = self._steadied(constants.summaries[0], *periods)

    @property
    def latest(self) -> str | None:
        """The rows that are compared with the rest, in words."""
        if self._plan.latest:
            return self._since(self._plan.latest[0])
        if len(self.first_pass.loggers) > 1:
            return f"the rows of {self.first_pass.current}"
        return "the held-out rows" if self._earlier and self.first_pass.timed else None

    @property
    def rows_by_logger(self) -> dict[str, int]:
        """The rows that may judge a policy: none of a logger that a split left to training."""
        own = {name: each.rows for name, each in self.first_pass.loggers.items()}
        earlier = self._earlier.loggers if self._earlier else {}
        return {name: 0 for name in earlier if name not in own} | own

    @property
    def moved(self) -> tuple[Any, ...]:
        """The columns that differ in the latest rows, or in all held-out ones of a split."""
        subsample, times = self.first_pass.subsample, self._plan.latest
        if self.latest is None:
            return ()
        late = (
            subsample.times >= times[0] if times else subsample.loggers == self.first_pass.current
        )
        if self._earlier and self.first_pass.timed:
            before = self._earlier.subsample
            before = before._replace(units=before.units + subsample.units.max() + 1)
            late = np.repeat([True, False], [len(subsample.units), len(before.units)])
            subsample = Subsample(*map(np.concatenate, zip(subsample, before, strict=True)))
        return drift.moved_columns(subsample, late, self._question.logs.encoding)

    def _subject(self, name: Any, policy: Any) -> Subject:
        """Refuse a policy that has learned from every logger's rows."""
        own, writers = getattr(policy, "provenance", None), self.first_pass.loggers
        learned = {n for n, each in writers.items() if own and own.overlaps(each.provenance)}
        if len(learned) in (0, len(writers)):
            check_held_out(f"policy {name!r}", policy, self._question.logs)
        return Subject(name, policy, frozenset(learned))

    def _baseline(self, rule: Any) -> Subject:
        baseline = self.subjects.get(self.baseline)
        if baseline is None or baseline.policy is not rule:
            baseline = self._subject(self.baseline, rule)
        for name, subject in self.subjects.items():
            if len(subject.learned | baseline.learned) == len(self.first_pass.loggers):
                raise ValueError(
                    f"baseline: {self.baseline!r} and {name!r} were between them fitted on the "
                    "rows of every logger, so none are left to compare them on; use newer logs"
                )
        return baseline

    def _rivals(self, summaries: Summaries) -> BlindRivals:
        values = {
            objective: [summaries[Key("value", name, objective)] for name in self.constants]
            for objective in self.measures
            if not objective.known
        }
        return BlindRivals(self.first_pass.constants, values, self.first_pass.uneven)

    def _since(self, time: float) -> str:
        return f"the rows from {self._question.logs.time_label(time)} on"

    def _steadied(self, constants: Summaries, held_out: Summaries, *latest: Summaries) -> Summaries:
        """The `held_out` summaries with the `constants` of all rows, spanning whatever changed.

        Each stretch of rows is compared with the one that holds it.
        """
        stretches = [*map(self._since, self._plan.latest)] or [str(self.latest)]
        steps = list(zip([held_out, *latest], latest, stretches, strict=False))
        if self._earlier and self.first_pass.timed:
            # Values compare only within one time, so earlier rows serve for the changes alone.
            constants = {key: each for key, each in constants.items() if key.kind != "value"}
            steps.insert(0, (constants, held_out, "the held-out rows"))
        summaries = overall = held_out | constants
        tests, alarmed = len(steps) - len(latest[1:]), False
        for step, (whole, part, rows) in enumerate(steps):
            gains = [k for k in whole if k.kind in drift.GAINS and not k.objective.known]
            values = [
                k for k in whole if k.kind == "value" and (k.objective.known or self._plan.several)
            ]
            error = drift.GAIN_ALARMS / tests if self.first_pass.timed else drift.OTHER_ALARMS
            error = error if step < tests else drift.CLOSER_ALARMS[alarmed]
            changed = drift.differing(whole, part, gains, error)
            alarmed |= bool(changed)
            changed += drift.differing(whole, part, values, drift.OTHER_ALARMS)
            summaries = drift.spanned(summaries, {key: part[key] for key in whole}, changed)
            self.unsteady[:0] = [
                (k.policy, k.objective.name, k.kind, overall[k].value, part[k].value, rows)
                for k in changed
            ]
        return summaries


def _least(summaries: Summaries, constants: int) -> Summaries:
    """With the gains over several rivals as one: the least, which pays for so many `constants`."""
    rivals: dict[Key, list[Summary]] = {}
    for key, summary in summaries.items():
        rivals.setdefault(key._replace(rival=0), []).append(summary)
    return {
        key: each[0] if len(each) == 1 else Summary.least_of(each, constants)
        for key, each in rivals.items()
    }
