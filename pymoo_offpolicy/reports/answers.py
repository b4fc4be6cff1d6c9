"""The three questions at the top of a report. Every claim rests on a bound or a test."""

import numpy as np
import pandas as pd

from pymoo_offpolicy.evaluation.candidates import LOGGING
from pymoo_offpolicy.evaluation.result import EvaluationResult
from pymoo_offpolicy.reports.phrases import change_cell, listed, number_style, with_tones
from pymoo_offpolicy.reports.rendering import Section

NO_LOSS = ["better", "no-worse"]


def better_than_today(report: EvaluationResult) -> Section:
    """The candidate or constant action that is surest to improve on the logger, if any is."""
    costs = [each.name for each in report.objectives if each.known]
    if len(costs) == len(report.objectives):
        costs = []
    judged = with_tones(report, report.options)
    dear = judged.policy[judged.objective.isin(costs) & ~judged.tone.isin(NO_LOSS)]
    gains = judged[~judged.policy.isin(dear) & ~judged.objective.isin(costs)]
    gains = gains[~gains.policy.isin(gains.policy[gains.tone == "worse"])]
    title = f"Can we do better than today{' at no more cost' * bool(costs)}?"
    free = f", with no rise in {listed(costs, 'or')}" * bool(costs)
    if gains.empty:
        reason = f"each {'may cost more, or ' * bool(costs)}is worse on something"
        finding = f"None is shown to beat the logging policy: {reason}."
        return Section(title, [finding], answer="Not shown.")

    def changes(name: object) -> str:
        return listed(_change(row) for _, row in gains[gains.policy == name].iterrows())

    wins = gains[gains.tone == "better"]
    if wins.empty:
        first = gains[gains.objective == gains.objective.iloc[0]]
        name = first.policy[first.least.idxmax()]
        nearest = f"The nearest is {name}, which changes {changes(name)}{free}."
        return Section(
            title, [f"None is shown to beat the logging policy. {nearest}"], answer="Not shown."
        )
    outright = wins[~wins.policy.isin(gains.policy[gains.tone == "unclear"])]
    best = wins if outright.empty else outright
    leading = best[best.objective == min(best.objective, key=list(gains.objective).index)]
    name = leading.policy[leading.least.idxmax()]
    finding = f"Against the logging policy, {name} changes {changes(name)}{free}."
    if unclear := listed(gains.objective[(gains.policy == name) & (gains.tone == "unclear")]):
        finding += f" A loss on {unclear} is not ruled out."
    elif others := [other for other in best.policy.unique() if other != name]:
        finding += f" Also better: {listed([*others[:4], *['others'] * (len(others) > 4)])}."
    return Section(title, [finding], answer="In part." if unclear else "Yes.")


def worth_personalising(report: EvaluationResult) -> Section:
    """What the pooled test shows, or else what is ruled out and what would settle it."""
    title = "Is personalising worth it?"
    cheap = " that costs no more" * any(each.known for each in report.objectives)
    rival = f"the best blind policy, which is the best mixture of constant actions{cheap}"
    judged = with_tones(report, report.blind)
    if report.pooled.empty:
        reason = "No candidate's decisions depend on the context."
        reason = reason if len(judged) else "All objectives are known costs."
        return Section(title, [reason], answer="Not tested.")
    if report.context_helped:
        row = judged.loc[(judged.gain / (judged.gain - judged.least)).fillna(0).idxmax()]
        finding = (
            f"One test, pooled over the candidates, shows a gain over {rival}. It is clearest for "
            f"{row.policy}, which changes {_change(row)}."
        )
        if row.tone != "better":
            finding += " That interval must hold with all others, so it is wider than the test."
        return Section(title, [finding], answer="Yes.")
    statements = []
    for objective in report.objectives:
        if objective.known:
            continue
        most = judged.most[judged.objective == objective.name].max()
        plausible, rows = report.pooled.loc[objective.name, ["plausible", "rows"]]
        if most == np.inf:
            sentence = "The log cannot rule out a gain of any size."
        elif most > 0:
            sentence = f"No candidate gains more than {_two_digits(most, np.ceil)}."
        else:
            sentence = "No candidate gains anything."
        if most > 0 and np.isfinite(rows):
            needed = _two_digits(rows * report.constant_rows / report.rows)
            sentence += (
                f" A log of about {needed} rows would show a mean gain of {_two_digits(plausible)}."
            )
        statements.append((objective.name, sentence))
    finding = f"No gain from context is shown over {rival}."
    if len(statements) > 1:
        finding += " Each outcome has its own, whatever that does to the others."
        if len(eased := _eased(report)):
            row = eased.loc[(eased.gain / (eased.gain - eased.least)).idxmax()]
            finding += (
                f" But context bears on their trade-off: against its own shares of actions dealt "
                f"out at random, {row.policy} changes {_change(row)}."
            )
            return Section(title, [finding], statements, answer="Not for any outcome alone.")
    return Section(title, [finding], statements, answer="Not shown.")


def _eased(report: EvaluationResult) -> pd.DataFrame:
    """The gains shown over a candidate's own shares, where no loss to them is shown."""
    judged = with_tones(report, report.context)
    losers = judged.policy[judged.tone == "worse"]
    return judged[(judged.tone == "better") & ~judged.policy.isin(losers)]


def against_the_baseline(report: EvaluationResult) -> Section:
    """A verdict on each candidate."""
    judged, baseline = with_tones(report, report.table), baseline_name(report)
    names = [name for name in (*report.policies, LOGGING) if name != report.baseline]
    statements = [(name, _verdict(judged[judged.policy == name], baseline)) for name in names]
    return Section(f"How does each compare with {baseline}?", statements=statements)


def baseline_name(report: EvaluationResult) -> str:
    return "the logging policy" if report.baseline == LOGGING else str(report.baseline)


def _verdict(rows: pd.DataFrame, baseline: str) -> str:
    better, worse, unclear = (
        listed(rows.objective[rows.tone == tone]) for tone in ("better", "worse", "unclear")
    )
    if better and worse:
        finding = f"A trade-off: better on {better}, worse on {worse}."
    elif better and unclear:
        finding = f"Better on {better}."
    elif better:
        finding = f"Beats {baseline}: better on {better}, and worse on nothing."
    elif worse:
        finding = f"Worse on {worse}, with no gain shown."
    elif not rows[["least", "most"]].any(axis=None):
        return "The same in every row."
    else:
        return f"No gain shown: these logs cannot tell it from {baseline}."
    return f"{finding} On {unclear} the logs cannot tell." if unclear else finding


def _change(row: pd.Series) -> str:
    frame = row.to_frame().T.infer_objects()
    cell = change_cell(next(frame.itertuples()), number_style(frame))
    return f"{row.objective} by {cell.text} {cell.detail}"


def _two_digits(value: float, rounded: np.ufunc = np.rint) -> str:
    """
    >>> _two_digits(123_456), _two_digits(0.01234, np.ceil)
    ('120,000', '0.013')
    """
    power = int(np.floor(np.log10(value))) - 1
    return f"{rounded(value / 10.0**power) * 10.0**power:,.{max(0, -power)}f}"
