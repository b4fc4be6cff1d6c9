"""Scoring the estimands on one block of a log. The result is small, and merges with other blocks'.

A log in memory is cut into blocks just as one on disk is, and no cluster spans two blocks.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from pymoo_offpolicy.evaluation.candidates import Candidate
from pymoo_offpolicy.evaluation.context_free import ContextUse, Rivals, situations_of
from pymoo_offpolicy.evaluation.design import Design
from pymoo_offpolicy.evaluation.diagnostics import PolicyTotals, with_items
from pymoo_offpolicy.evaluation.earlier_loggers import EarlierLoggers
from pymoo_offpolicy.evaluation.estimands import Comparisons, Estimand, Summaries
from pymoo_offpolicy.evaluation.estimator import PolicyEstimator
from pymoo_offpolicy.evaluation.first_pass import fingerprint
from pymoo_offpolicy.evaluation.layout import Layout
from pymoo_offpolicy.evaluation.outcome_model import OutcomeModel
from pymoo_offpolicy.evaluation.strata import StratifiedSample, Stratum
from pymoo_offpolicy.evaluation.subgroups import Subgroup
from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.serving.sharing import sharing_forecasts
from pymoo_offpolicy.stats.clusters import Clusters
from pymoo_offpolicy.stats.intervals import MeanSummary
from pymoo_offpolicy.stats.scores import Scores
from pymoo_offpolicy.trees.explanation import Explanation, explain
from pymoo_offpolicy.trees.splits import NumericCandidates


class RowSubset(NamedTuple):
    """Some rows of a log: their `label` in a report, and a function that marks them in a block."""

    label: str
    select: Callable[[Logs], np.ndarray]


@dataclass(frozen=True)
class Nuisances:
    """The fitted models, and the facts about the whole log, with which every block is scored.

    Attributes:
        rows: the size of the log.
        current_logger, several: the name of the logger in use now, and whether there are others.
        earlier_loggers: the models of the earlier loggers.
    """

    rows: int
    outcome_model: OutcomeModel
    current_logger: str
    several: bool
    earlier_loggers: EarlierLoggers = field(default_factory=EarlierLoggers)

    def sample(self, block: Logs) -> StratifiedSample:
        """Apply the models to a `block`."""
        clusters, share = Clusters(len(block), block.groups, block.weights), len(block) / self.rows
        strata, stop, end = [], 0, 0
        for name, own in block.loggers.items():
            rows, design = slice(stop, stop := stop + len(own)), Design.of(own, share)
            earlier = name != self.current_logger
            imitation = self.earlier_loggers.table(name, design, block) if earlier else None
            entries = slice(end, end := end + len(design.layout.spread(design.actions)))
            strata.append(Stratum(name, rows, design, imitation, entries))
        # Training rows may hold a later logger than the held-out ones, which define the current.
        strata.sort(key=lambda each: each.logger == self.current_logger)
        outcomes = self.outcome_model.outcomes(block, clusters)
        return StratifiedSample(
            strata,
            self.current_logger,
            clusters,
            outcomes,
            share,
            self.several,
            block.subgroups,
            layout=Layout.of(block),
        )


@dataclass
class BlockScores:
    """What is kept of one block, or of several.

    Attributes:
        summaries: those of the estimands on all the rows, and then on each subset.
        totals: each policy's sums over all the rows, and under (name, subgroup), over a subgroup.
        explanations: each policy's, from one block alone.
    """

    summaries: list[Summaries]
    totals: dict[Hashable, PolicyTotals] = field(default_factory=dict)
    explanations: dict[Any, Explanation] = field(default_factory=dict)

    @classmethod
    def merged(cls, blocks: Sequence["BlockScores"]) -> "BlockScores":
        """Merge the estimands and the subsets that the last of the `blocks` has."""
        summaries = [
            {key: MeanSummary.merged(*(b.summaries[k][key] for b in blocks)) for key in estimands}
            for k, estimands in enumerate(blocks[-1].summaries)
        ]
        totals = {
            name: PolicyTotals.merged([block.totals[name] for block in blocks])
            for name in blocks[-1].totals
        }
        return cls(summaries, totals, max((block.explanations for block in blocks), key=len))


@dataclass(frozen=True)
class BlockScorer:
    """Scores the `estimands` on a block, when it is called with one.

    Attributes:
        candidates: the policies that the estimands name.
        references: the policies that `FromReference` compares with.
        subsets: the rows on which every estimand is scored again, after all the rows.
        rivals: the context-free ones, for all the rows and then for each subset. Their tables are
            those of the `constants`.
        subgroups: those that the estimands name.
        explain_on: the `fingerprint` of the block on which the policies are explained, if any.
    """

    nuisances: Nuisances
    candidates: Sequence[Candidate]
    estimands: Sequence[Estimand]
    references: Sequence[Candidate] = ()
    subsets: Sequence[RowSubset] = ()
    rivals: Sequence[Rivals] = ()
    subgroups: Sequence[Subgroup] = ()
    explain_on: bytes | None = None
    constants: Sequence[Candidate] = ()

    def __call__(self, block: Logs) -> BlockScores:
        whole, situations = self.nuisances.sample(block), situations_of(block)
        samples = [whole, *(whole.within(subset.select(block)) for subset in self.subsets)]
        tables = {each: each.table(block) for each in self.references}
        references = [
            [PolicyEstimator(tables[each], sample, each.learned) for each in self.references]
            for sample in samples
        ]
        shared = {each.name: each.policy for each in self.candidates}
        shared = shared if block.n_slots else sharing_forecasts(shared)
        constants = np.array([each.table(block) for each in self.constants])
        result = BlockScores([{} for _ in samples])
        sums: list[dict[Estimand, Scores]] = [{} for _ in samples]
        thresholds: NumericCandidates = {}

        def score(candidate: Candidate, table: np.ndarray | None) -> None:
            name, use = candidate.name, None
            if table is not None:
                marginal = candidate.reassigned(block) if block.n_slots else None
                use = ContextUse(table, situations, whole.clusters, whole.layout, marginal)
            for k, sample in enumerate(samples):
                policy = PolicyEstimator(table, sample, candidate.learned)
                rivals = replace(self.rivals[k], tables=constants) if self.rivals else None
                comparisons = Comparisons(policy, references[k], use, rivals)
                result.summaries[k] |= self._add_terms(name, comparisons, sums[k])
                if sample is whole:
                    result.totals[name] = PolicyTotals.of(policy, use.share if use else 0.0)
                    for each in self.subgroups:
                        result.totals[name, each] = PolicyTotals.of(policy.within(each), 0.0)
            if block.n_slots:
                result.totals[name] = with_items(result.totals[name], table, block, whole)
            elif table is not None and fingerprint(block) == self.explain_on:
                result.explanations[name] = explain(candidate.policy, table, block, thresholds)

        for each in self.candidates:
            own = replace(each, policy=shared[each.name])
            score(each, tables[each] if each in tables else own.table(block))
        return result

    def _add_terms(
        self, name: Hashable, comparisons: Comparisons, sums: dict[Estimand, Scores]
    ) -> Summaries:
        """Add one policy's terms to the running `sums`, and summarise those that are complete."""
        sample, complete = comparisons.policy.sample, {}
        outcomes = {each.objective: each for each in sample.outcomes}
        for estimand in self.estimands:
            if name in estimand.policies:
                term = estimand.scores(comparisons, outcomes[estimand.objective])
                sums[estimand] = sums[estimand] + term if estimand in sums else term
                if name == estimand.policies[-1]:
                    complete[estimand] = sample.summary(sums.pop(estimand))
        return complete
