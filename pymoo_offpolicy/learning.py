"""From logs to a report on a few policies, in one call."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from pymoo.core.algorithm import Algorithm
from pymoo.core.callback import Callback
from pymoo.core.termination import Termination

from pymoo_offpolicy._util import registry
from pymoo_offpolicy._util.arguments import strict_keywords, whole
from pymoo_offpolicy._util.cores import borrowed_threads
from pymoo_offpolicy._util.limits import ByObjective, as_limits
from pymoo_offpolicy._util.tasks import progress_bar, release_memory, showing_progress
from pymoo_offpolicy._util.torch_modes import standard_modes
from pymoo_offpolicy.esr.distribution import Utility
from pymoo_offpolicy.estimators import Estimator
from pymoo_offpolicy.evaluation.candidates import LOGGING, check_baseline, numbered
from pymoo_offpolicy.evaluation.config import EvaluationConfig
from pymoo_offpolicy.evaluation.margins import Margins
from pymoo_offpolicy.evaluation.objectives import measures_of
from pymoo_offpolicy.evaluation.probabilities import Predictor, action_columns
from pymoo_offpolicy.evaluation.subgroups import check_subgroups
from pymoo_offpolicy.logs import Logs
from pymoo_offpolicy.logs.audit import repeats_decisions
from pymoo_offpolicy.logs.disk.scanned import ScannedLogs
from pymoo_offpolicy.logs.sizing import rows_to_fit
from pymoo_offpolicy.models import ModelLike
from pymoo_offpolicy.policies.custom import PolicyLike
from pymoo_offpolicy.problem import OffPolicyProblem
from pymoo_offpolicy.reports import Report
from pymoo_offpolicy.reports.esr.report import check_criterion
from pymoo_offpolicy.reports.evaluation import check_logs, report_on
from pymoo_offpolicy.returns import default_utilities
from pymoo_offpolicy.returns.expected_utility import Utilities, as_objective, named_utilities
from pymoo_offpolicy.returns.lattice import MAX_OBJECTIVES
from pymoo_offpolicy.returns.result import MEANS_SHARE
from pymoo_offpolicy.selection.candidates import searching, select_candidates
from pymoo_offpolicy.selection.improvement import safe_improvement
from pymoo_offpolicy.selection.references import reference_policies, reference_rankings
from pymoo_offpolicy.tables.unknown import UnknownValues

ALGORITHMS = {"ser": "pesshvi", "esr": "esr"}


@strict_keywords
@standard_modes()
@borrowed_threads()
def learn(
    logs: Logs | ScannedLogs,
    K: int = 5,
    *,
    at_most: ByObjective | None = None,
    at_least: ByObjective | None = None,
    every_subgroup: bool = False,
    actions: Iterable[Hashable] | None = None,
    criterion: str = "ser",
    utilities: Utilities | None = None,
    holdout: float = 0.3,
    test: Logs | ScannedLogs | None = None,
    sample: int | None = None,
    confidence: float = 0.95,
    baseline: Hashable | Predictor = LOGGING,
    joint: bool = True,
    seed: int | None = None,
    algorithm: str | Algorithm | None = None,
    termination: Termination | tuple[str, float | str] | None = None,
    estimator: str | Estimator | None = None,
    policy: PolicyLike | None = None,
    model: ModelLike | None = None,
    progress: bool = False,
) -> Report:
    """Learn up to K policies on one part of the logs, and evaluate them on the other.

    The policies are named policy-1, policy-2, …, from the best on the first objective or utility
    to the worst, as it seemed in training. There are fewer than K where more would add nothing, as
    for a single objective. With the default search, one aims to beat the logging policy at no more
    cost.

    Args:
        at_most, at_least: limits on the objectives' means, by name. One policy lies just far
            enough inside them for the report's bounds to meet them, and the report recommends the
            best one that does.
        every_subgroup: whether the recommended policy must meet those limits in each of the logs'
            subgroups. Without limits, it must then be shown to lose on no outcome in any. This
            affects the choice among the policies, and not the search.
        actions: the labels of the actions that a policy may take, also when it explores; by default
            all. The rows of the other actions still serve for learning.
        criterion: "ser" if the objectives' means count. "esr" if each single outcome does: then
            the policies are the best for `utilities`, and the result is an `ESRReport`.
        utilities: monotone functions of the reward vector, in a list or by name; by default
            `returns.default_utilities` of the training rows.
        holdout: the share of the rows that is kept for the report.
        test: separate logs for the report; then all of `logs` serve for learning.
        sample: the most training rows to fit on. By default all; or of scanned logs, as many as
            fit in memory, up to a million. The report rests on all held-out rows either way.
        confidence, baseline, joint: as for `evaluate`.
        seed: fixes the split and the search.
        algorithm: any pymoo algorithm, or a registered name; by default `PessHVI(K)`, or
            `PessESR(K)`. Of a larger result, K policies are chosen by that default's score.
        termination: as for pymoo's `minimize`; by default the algorithm's own.
        estimator, policy, model: as for `OffPolicyProblem`. The report does not rest on them.
        progress: whether to print each stage, and bars on standard error.

    Raises:
        ValueError: naming the nearest miss, where no policy's estimates meet the limits.
    """
    K = whole("K", K)
    seed = None if seed is None else whole("seed", seed, at_least=0)
    sample = None if sample is None else whole("sample", sample)
    check_criterion(criterion)
    check_logs("logs", logs, esr=criterion == "esr")
    if criterion == "ser" and utilities is not None:
        raise ValueError("utilities need criterion='esr'")
    search = _as_algorithm(ALGORITHMS[criterion] if algorithm is None else algorithm, K)
    if (split := test is None) and _has_given_start(search):
        raise ValueError(
            "algorithm starts from given policies, which may have learned from the rows that are "
            "now held out; leave its sampling out, or give as test logs that they have not seen"
        )
    with showing_progress(progress):
        sides: tuple[Any, Any] = logs.split(holdout, seed=seed) if split else (logs, test)
    train, held_out = sides
    check_logs("test", held_out, esr=criterion == "esr")
    if every_subgroup:
        check_subgroups("every_subgroup", len(held_out.subgroup_names))
    fitted = train.sample(rows_to_fit(train, sample))
    if not split:
        _check_separate(fitted, held_out.sample(len(fitted)) if held_out.on_disk else held_out)
    config = EvaluationConfig(held_out, confidence, baseline, joint, training=train, split=split)
    check_baseline(baseline, numbered(K), held_out)
    limits = tuple(as_limits(held_out.names, at_most, at_least))
    named = _utilities(utilities, fitted, held_out) if criterion == "esr" else None

    def announce(stage: str) -> None:
        if progress:
            print(stage, flush=True)

    share = f"a sample of {len(fitted):,} of " * (len(fitted) < len(train))
    announce(f"Fitting on {share}{len(train):,} rows")
    functions: Any = named and list(named.values())
    parts: dict[str, Any] = {"estimator": estimator, "policy": policy, "model": model}
    release_memory()
    problem = OffPolicyProblem(
        logs=fitted,
        at_most=at_most,
        at_least=at_least,
        actions=actions,
        utilities=functions,
        seed=seed,
        **parts,
    )
    release_memory()
    problem.valuation = problem.valuation.abridged()
    margins = Margins(
        config, fitted, K, further=len(named or ()), share=MEANS_SHARE if named else 1.0
    )
    shown = {"display": _Bar()} if progress else {}
    full = searching(search, termination=termination, seed=seed, **shown)
    pilot = searching(_as_algorithm(ALGORITHMS[criterion], K), termination=("n_gen", 1), seed=seed)
    improves = algorithm is None and criterion == "ser"
    rival = partial(safe_improvement, margins=margins, seed=seed) if improves else None
    policies = problem.policies(select_candidates(problem, K, full, pilot, margins, rival))
    for each, name in zip(policies, numbered(len(policies)), strict=True):
        each.name = name
    allowed = problem.valuation.sample.allowed
    if logs.n_slots:
        config = replace(config, items=problem.valuation.sample.items)
    elif actions is not None:
        columns = np.array(action_columns("logs", fitted.action_names, held_out))[allowed]
        config = replace(config, allowed=np.isin(np.arange(held_out.n_actions), columns))
    if limits and str(baseline) == LOGGING and logs.n_slots:
        config = replace(config, references=reference_rankings(fitted, limits, config.items))
    elif limits and str(baseline) == LOGGING:
        config = replace(config, references=reference_policies(fitted, limits, allowed))
    announce(f"Evaluating on {len(held_out):,} rows\n")
    fitted_rows = len(fitted)
    del problem, margins, fitted  # The report needs their memory.
    release_memory()
    with showing_progress(progress):
        report = report_on({each.name: each for each in policies}, config, named)
    report = replace(report, limits=limits, every_subgroup=every_subgroup)
    return replace(report, fitted_rows=fitted_rows, training_rows=len(train))


class _Bar(Callback):
    """Counts the steps of each search on standard error, as the passes over scanned logs do."""

    def initialize(self, algorithm: Algorithm) -> None:
        with showing_progress(True):
            self._bar = progress_bar("Searching", unit=" steps")

    def notify(self, algorithm: Algorithm) -> None:
        self._bar.update()

    def finalize(self) -> None:
        self._bar.close()
        self.is_initialized = False


def _as_algorithm(algorithm: str | Algorithm, K: int) -> Algorithm:
    if isinstance(algorithm, str):
        return registry.load("algorithms", algorithm)(K=K)
    if not isinstance(algorithm, Algorithm):
        raise ValueError(f"algorithm must be a name or a pymoo algorithm, not {algorithm!r}")
    if algorithm.problem is not None:
        raise ValueError(
            "algorithm has already run on a problem, and its policies may have learned from the "
            f"rows that are now held out; give a new one, such as {type(algorithm).__name__}(...)"
        )
    return algorithm


def _has_given_start(algorithm: Algorithm) -> bool:
    """Tell whether `sampling` is a population or rows of X, and not a way to draw them."""
    sampling = getattr(getattr(algorithm, "initialization", algorithm), "sampling", None)
    return sampling is not None and not callable(sampling)


def _check_separate(train: Logs, test: Logs) -> None:
    """Refuse now, and not after the search, a `test` on which its policies cannot be judged."""
    if train.n_slots != test.n_slots:
        raise ValueError("test and logs must both have requests, with as many slots, or neither")
    taken = np.array(action_columns("logs", train.action_names, test))[train.actions]
    try:
        # New items are expected among requests, and get no warning.
        unknown = UnknownValues() if test.n_slots else None
        contexts = train.encoding.transform(test.given_contexts, unknown)
    except ValueError as error:
        raise ValueError(f"test: {error}") from None
    logged = test.actions, test.logged_propensities, test.groups, test.weights
    if train.provenance.overlaps(test.provenance) or (
        not test.n_slots and repeats_decisions(train.contexts, taken, contexts, *logged)
    ):
        raise ValueError("test shares rows with logs, so its intervals would not hold")


def _utilities(given: Utilities | None, train: Logs, test: Logs) -> dict[str, Utility]:
    """The utilities by name, once it is clear that the report can measure them."""
    if len(train.names) > MAX_OBJECTIVES:
        raise ValueError(
            f"criterion='esr' takes at most {MAX_OBJECTIVES} objectives, not {len(train.names)}"
        )
    if (test.names, test.maximize) != (train.names, train.maximize):
        raise ValueError(
            f"test must have the objectives of logs, {train.names}, in their order and directions"
        )
    named = named_utilities(default_utilities(train) if given is None else given, train.names)
    if given is not None:
        objectives = list(measures_of(test))
        for name, utility in named.items():
            as_objective(name, utility, test.rewards, objectives)
    return named
