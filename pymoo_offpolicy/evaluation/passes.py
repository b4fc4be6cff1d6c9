"""The passes over a log's blocks, which end in a summary of every estimand.

The first pass gathers what the nuisance models need. The second scores the constant actions, whose
values determine each candidate's best context-free rival. The third scores the candidates. If the
held-out rows were split from a longer log, a fourth scores the constant actions on the training
rows too. This module touches no row, so a log on disk gives just what it would in memory.
"""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeGuard

import numpy as np

from pymoo_offpolicy._util.cores import mapped
from pymoo_offpolicy._util.tasks import release_memory
from pymoo_offpolicy.evaluation import drift
from pymoo_offpolicy.evaluation.blocks import BlockScorer, BlockScores, Nuisances
from pymoo_offpolicy.evaluation.candidates import LOGGING, Candidate, baseline_of, constant_policies
from pymoo_offpolicy.evaluation.config import EvaluationConfig
from pymoo_offpolicy.evaluation.context_free import Rivals
from pymoo_offpolicy.evaluation.earlier_loggers import EarlierLoggers
from pymoo_offpolicy.evaluation.estimands import (
    Estimand,
    FromLogger,
    FromMarginal,
    FromReference,
    GainOverRival,
    PolicyEstimand,
    PooledGain,
    SubgroupEstimand,
    Summaries,
    Value,
    subgroup_of,
)
from pymoo_offpolicy.evaluation.first_pass import FirstPass
from pymoo_offpolicy.evaluation.objectives import Measures, Objective, measures_from
from pymoo_offpolicy.evaluation.outcome_model import OutcomeModel
from pymoo_offpolicy.evaluation.probabilities import check_held_out
from pymoo_offpolicy.evaluation.subgroups import FEWEST_CLUSTERS, subgroups_of
from pymoo_offpolicy.evaluation.unpersonalised import unpersonalised_rankings
from pymoo_offpolicy.stats.intervals import MeanSummary


class EvaluationPasses:
    """Scores the `policies` on the logs of a `config`, for their objectives or other `measures`.

    Attributes:
        first_pass: the first pass over the held-out rows.
        training_pass: that over the training rows if both were split from one log, else None.
        candidates, constants: the policies, and the constant actions that are evaluated.
            For requests, rankings that ignore the user take the place of constant actions.
        actions, tried: the label of each constant action, and how many were screened.
        baseline: the name of what the main table compares with.
        references: the policies of `FromReference`: those of the `config`, and then the baseline
            unless it is the logger.
        rivals: the indices of the context-free rivals in `GainOverRival`.
        subgroups: those that have enough of the current logger's rows to be estimated.
        nuisances, training_nuisances: the models for the held-out rows, and for the training rows
            if those were split from the same log and are not older.
        summaries: those of all estimands, revised for drift.
        held_out: the same on the held-out rows alone, before that revision.
        totals, explanations: as in `BlockScores`.
        latest: the label of the rows that are compared with the rest, or None if there are none.
        shifts, moved: the estimates, and the context columns, that differ in the latest rows.
    """

    def __init__(
        self,
        policies: Mapping[Any, Any],
        config: EvaluationConfig,
        measures: Measures | None = None,
    ) -> None:
        self.config, logs = config, config.logs
        first = FirstPass.of(logs)
        if config.allowed is not None:
            first = replace(first, offered=first.offered & config.allowed)
        self.first_pass = first
        self.candidates = [self._candidate(*each) for each in policies.items()]
        self.references = [self._candidate(*each) for each in config.references.items()]
        self.baseline, rule = baseline_of(config.baseline, policies, logs)
        self.references += [] if rule is None else [self._baseline(rule)]
        self.rivals = range(3 if first.uneven or logs.n_slots else 2)
        sizes = first.loggers[first.current].subgroups
        self.subgroups = [each for each in subgroups_of(logs) if sizes[each] >= FEWEST_CLUSTERS]

        # The training rows serve only if they have the same objectives.
        alike = config.training is not None and config.training.names == logs.names
        trained = FirstPass.of(config.training) if config.training and alike else None
        self.training_pass = split = trained if config.split else None
        tails = first.tails + (split.tails if split else [])
        self.measures = measures or measures_from(logs, tails)
        source = config.training if config.training and trained else logs
        subsample = (trained or first).subsample
        # Each side of a split gets an outcome model that is fitted on the other side.
        fits = [(logs, self.measures, source, subsample)]
        if split and not logs.n_slots:
            fits.append((source, self.measures, logs, first.subsample))
        models = mapped(lambda each: OutcomeModel.fit(*each), fits, len(logs))
        several = len(first.loggers | (split.loggers if split else {})) > 1
        earlier = EarlierLoggers.fit(logs, first)
        self.nuisances = Nuisances(len(logs), models[0], first.current, several, earlier)
        if logs.n_slots:
            self.constants = unpersonalised_rankings(
                logs, source, subsample, config.items, policies
            )
            self.actions, self.tried = [each.name for each in self.constants], len(self.constants)
            split = None  # These rankings were fitted on the training rows.
        else:
            chosen = first.leading_constants(logs)
            every = constant_policies(logs.action_names, policies)
            self.constants = [every[action] for action in chosen]
            self.actions = [logs.action_names[action] for action in chosen]
            self.tried = max(len(first.constants), 1)

        windows = drift.latest_windows(logs, first)
        estimands = self._basic_estimands(self.constants)
        scorer = BlockScorer(
            self.nuisances,
            self.constants,
            estimands,
            self.references,
            windows,
            subgroups=self.subgroups,
        )
        constants = BlockScores.merged(logs.map_blocks(scorer))
        release_memory()
        candidates = BlockScores.merged(
            logs.map_blocks(self._scorer_of_candidates(scorer, constants))
        )

        # For drift, each window is compared with the one around it, starting from all the rows.
        nested = [a | b for a, b in zip(constants.summaries, candidates.summaries, strict=True)]
        steps = [(nested[k], nested[k + 1], window.label) for k, window in enumerate(windows)]
        self.held_out = nested[0]
        self.latest = windows[0].label if windows else None
        older = split if split and split.precedes(first) else None
        self.training_nuisances: Nuisances | None = None
        if split:
            constants = self._with_training(scorer, constants, models[1], older=older is not None)
        if older:
            steps.insert(0, (constants.summaries[0], self.held_out, "the held-out rows"))
            self.latest = self.latest or steps[0][2]
        self.totals = constants.totals | candidates.totals
        self.explanations = candidates.explanations
        overall = self.held_out | constants.summaries[0]
        self.summaries, self.shifts = drift.allow_for_drift(
            overall, steps, list(filter(self._is_watched, overall)), timed=first.timed
        )
        self.moved = drift.moved_columns(first, older, logs.encoding.context)

    @property
    def estimated(self) -> list[Objective]:
        """The objectives that are not known costs."""
        return [each for each in self.measures if not each.known]

    def from_baseline(self, name: Hashable, objective: Objective) -> SubgroupEstimand:
        """Give the estimand of a policy's difference from the baseline."""
        if self.baseline == LOGGING:
            return FromLogger(name, objective)
        return FromReference(name, objective, len(self.references) - 1)

    def rivals_from(self, summaries: Summaries) -> Rivals:
        """Give the rivals with their values in `summaries`. Each block fills in their tables."""
        values = {o: [summaries[Value(c.name, o)] for c in self.constants] for o in self.estimated}
        return Rivals(np.empty(0), values)

    def least(self, gain: GainOverRival | PooledGain) -> MeanSummary:
        """Summarise a `gain` over the best context-free rival: the least over all the rivals."""
        summaries = [self.summaries[replace(gain, rival=rival)] for rival in self.rivals]
        return MeanSummary.minimum(summaries, self.tried)

    def _candidate(self, name: Hashable, policy: Any) -> Candidate:
        """Find the loggers that a policy was fitted on, and refuse it if that leaves no rows."""
        own, loggers = getattr(policy, "provenance", None), self.first_pass.loggers
        learned = {n for n, each in loggers.items() if own and own.overlaps(each.provenance)}
        if len(learned) in (0, len(loggers)):
            check_held_out(f"policy {name!r}", policy, self.config.logs)
        return Candidate(name, policy, frozenset(learned))

    def _baseline(self, rule: Any) -> Candidate:
        same = [each for each in self.candidates if each.policy is rule]
        baseline = same[0] if same else self._candidate(self.baseline, rule)
        for each in self.candidates:
            if len(each.learned | baseline.learned) == len(self.first_pass.loggers):
                raise ValueError(
                    f"baseline: {self.baseline!r} and {each.name!r} were between them fitted on "
                    "the rows of every logger, so none are left to compare them on; use newer logs"
                )
        return baseline

    def _basic_estimands(self, policies: Iterable[Candidate]) -> list[Estimand]:
        """List each policy's value, and its differences from the logger and the references.

        Subgroups get the value, and the differences from the logger and the baseline.
        """
        estimands: list[Estimand] = []
        for name, objective in ((each.name, o) for each in policies for o in self.measures):
            estimands += [Value(name, objective), FromLogger(name, objective)]
            estimands += [FromReference(name, objective, r) for r in range(len(self.references))]
            if objective.name in self.config.logs.names:
                kinds = dict.fromkeys(
                    of(name, objective) for of in (Value, FromLogger, self.from_baseline)
                )
                estimands += [replace(each, subgroup=s) for s in self.subgroups for each in kinds]
        return estimands

    def _scorer_of_candidates(self, scorer: BlockScorer, constants: BlockScores) -> BlockScorer:
        """Add the comparisons with context-free rivals, which are mixed from the `constants`."""
        policies = [*self.candidates, Candidate(LOGGING, None)]
        names, estimands = tuple(c.name for c in self.candidates), self._basic_estimands(policies)
        for objective in self.estimated:
            estimands += [FromMarginal(name, objective) for name in names]
            estimands += [GainOverRival(n, objective, r) for n in names for r in self.rivals]
            estimands += [PooledGain(names, objective, r) for r in self.rivals]
        rivals = [self.rivals_from(own) for own in constants.summaries]
        block = self.first_pass.first_block
        return replace(
            scorer,
            candidates=policies,
            estimands=estimands,
            rivals=rivals,
            explain_on=block,
            constants=self.constants,
        )

    def _with_training(
        self, scorer: BlockScorer, held_out: BlockScores, model: OutcomeModel, *, older: bool
    ) -> BlockScores:
        """Add the training rows to those estimands of the constants that involve no fitted policy.

        Training rows that are `older` than the held-out ones say nothing about today's values.
        """
        training = self.config.parts[1]
        estimands = [
            each
            for each in scorer.estimands
            if not (isinstance(each, Value) and older)
            and not (
                isinstance(each, FromReference) and not self.references[each.reference].unfitted
            )
        ]
        nuisances = replace(self.nuisances, rows=len(training), outcome_model=model)
        self.training_nuisances = None if older else nuisances
        # A fitted policy must not be asked about these rows, so the logger fills its place.
        references = [
            each if each.unfitted else Candidate(LOGGING, None) for each in self.references
        ]
        scorer = BlockScorer(
            nuisances, self.constants, estimands, references, subgroups=self.subgroups
        )
        return BlockScores.merged([held_out, BlockScores.merged(training.map_blocks(scorer))])

    def _is_watched(self, estimand: Estimand) -> TypeGuard[PolicyEstimand]:
        """Say whether drift is tested in it: the value of a known cost, or a gain in an outcome."""
        if subgroup_of(estimand):
            return False
        if estimand.objective.known:
            return isinstance(estimand, Value)
        if isinstance(estimand, FromReference):
            return estimand == self.from_baseline(estimand.policy, estimand.objective)
        return isinstance(estimand, FromLogger | FromMarginal)
