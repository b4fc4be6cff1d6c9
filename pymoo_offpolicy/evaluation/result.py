"""The result of an evaluation: estimates, intervals and diagnostics, as tables."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from pymoo_offpolicy.evaluation.objectives import Objective
from pymoo_offpolicy.trees.explanation import Explanation


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class EvaluationResult:
    """What policies would achieve, in the user's units and signs. It holds no logged row.

    A bound that the log cannot give is infinite. With several loggers, an `estimate` is for today's
    conditions: the current logger's mean, plus the policy's difference from that logger.

    Attributes:
        policies: each candidate, by name.
        objectives: what was measured.
        confidence: the probability that all intervals hold, or if they are not `joint`, that each
            one does.
        baseline: the name of what `table` compares with.
        rows, groups: the size of the log; `groups` is None where the rows are independent.
        slots: None for fixed actions. For requests, a row is one shown slot. Rankings that ignore
            the user then stand for the constant actions, and are `options` only for `learn`. The
            rival in `context` is the candidate itself, given the data of other users.
        weighted: whether the rows differ in their sampling weights.
        rows_used: policies × loggers, the rows that judge each. The current one is last.
        table: a row for each objective and policy, "logging" included, with the `estimate` and its
            `lower` and `upper` bounds, the same for the `diff` from the baseline, and `ess`, the
            effective number of rows.
        against_logging: as `table`, with the `diff` from the logging policy whatever the baseline.
        constant_table: as `table`, for always taking one `action`. It rests on `constant_rows`
            rows, which for `learn` include those of training. With times, those serve only for the
            `diff`; and they do not serve for a `diff` from a baseline that may have been fitted.
            A candidate of `learn` that always takes one action has the same figures.
        options: all that can be chosen, candidates and then constant actions, as in
            `against_logging`.
        standings: an `estimate` and bounds for each candidate and constant action, on an equal
            footing. They rank the options, and are not confidence bounds.
        subgroups: as `table`, for each `subgroup` of each `column` that the logs report by. These
            intervals err with a chance of their own, 1 − `confidence`. A subgroup with under ten
            held-out rows or groups has no estimate, and infinite bounds.
        constant_subgroups, subgroup_options: the same for the constant actions, and for `options`.
        comparisons: each option's `diff`, with bounds, from each further `reference` policy.
        constants: actions × objectives, the estimates of `constant_table`.
        blind: for each candidate and estimated objective, the `diff`, with bounds, from the best
            mixture of constant actions whose known costs are no higher.
        context: the same, from dealing out the candidate's own shares of actions at random.
        context_helped: whether one test shows that some policy, not necessarily a candidate, gains
            on `blind`'s rivals. It errs with a chance of its own, 1 − `confidence`.
        context_rows: the rows behind that answer. Any beyond `rows` are training rows.
        pooled: by objective, that test's mean `diff`, a gain that is `plausible`, and the `rows`
            that would show it.
        shares: policies × actions, how often each is taken.
        favoured: for requests, each `feature`'s `mean` in what a `policy` shows, that in what
            `logging` shows, and the `shift` between them in standard deviations. A feature is a
            `column`'s number, or the `indicator` of one of its categories.
        diagnostics: for each candidate, `ess`, `mean_weight`, `largest_weight`, the `unsupported`
            share of its decisions, whether its estimates are `matched_by_mixture` of constants, and
            the share of its decisions that is `personalised`, or changed by the context.
        explanations: for each candidate, its own rule or the nearest short one.
        weights_unlimited: whether the log leaves some candidate's weights without a useful limit.
        latest: the rows that were compared with the rest, in words: the last third of a log with
            times, or else the current one of several loggers. None if there are no such rows.
        unsteady: each `policy`, `objective` and `kind` of figure whose `overall` estimate differs
            beyond chance from the `latest` one, which is that of the `rows` named. The estimates
            that this concerns are then the latest ones. The intervals of differences and of known
            costs hold for both.
        moved: the context columns whose values differ beyond chance in the latest rows.
        fitted_rows, training_rows: for `learn`, the rows that it fitted on, and all that it might
            have; they differ where it took a sample.
    """

    policies: dict[str, Any]
    objectives: tuple[Objective, ...]
    confidence: float
    joint: bool
    baseline: Any
    rows: int
    groups: int | None
    slots: int | None = None
    rows_used: pd.DataFrame
    propensities_estimated: bool
    weighted: bool = False
    table: pd.DataFrame
    against_logging: pd.DataFrame
    constant_table: pd.DataFrame
    options: pd.DataFrame
    standings: pd.DataFrame
    subgroups: pd.DataFrame
    constant_subgroups: pd.DataFrame
    subgroup_options: pd.DataFrame
    comparisons: pd.DataFrame
    constant_rows: int
    constants: pd.DataFrame
    blind: pd.DataFrame
    context: pd.DataFrame
    context_helped: bool
    context_rows: int
    pooled: pd.DataFrame
    shares: pd.DataFrame
    favoured: pd.DataFrame
    diagnostics: pd.DataFrame
    explanations: dict[str, Explanation]
    weights_unlimited: bool
    latest: str | None
    unsteady: pd.DataFrame
    moved: tuple[Any, ...]
    fitted_rows: int | None = None
    training_rows: int | None = None

    @property
    def steady(self) -> bool | None:
        """Whether no gain was found to differ in the `latest` rows; None if there are none."""
        return None if self.latest is None else bool((self.unsteady.kind == "value").all())

    @property
    def rival(self) -> str:
        """What the rivals in `blind` are called."""
        return "unpersonalised ranking" if self.slots else "context-free policy"

    @property
    def marginal(self) -> str:
        """What the rival in `context` is called."""
        return (
            "itself with other users' data" if self.slots else "its own shares of actions at random"
        )

    @property
    def drivers(self) -> pd.DataFrame:
        """Candidates × features: each feature's share in the splits of the explanation."""
        shares = {name: each.drivers for name, each in self.explanations.items()}
        return pd.DataFrame(shares).T.rename_axis("policy")

    @property
    def approximate(self) -> tuple[str, ...]:
        """The objectives whose intervals rest on a range or propensities read off the log."""
        return tuple(
            objective.name
            for objective in self.objectives
            if objective.approximate or (self.propensities_estimated and not objective.known)
        )
