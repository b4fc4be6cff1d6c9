"""The questions that follow a report's recommendation. Every claim rests on a bound or a test."""

import numpy as np
import pandas as pd

from pymoo_offpolicy.evaluation.candidates import LOGGING
from pymoo_offpolicy.evaluation.result import EvaluationResult
from pymoo_offpolicy.reports.numbers import rounded
from pymoo_offpolicy.reports.phrases import changes, listed, policy_name, with_verdicts
from pymoo_offpolicy.reports.rendering import Section, Statement


def worth_personalising(report: EvaluationResult) -> Section:
    """State what the pooled test shows, or else what is ruled out and what more rows could show."""
    title = "Is personalising worth it?"
    cheap = " that costs no more" * any(each.known for each in report.objectives)
    blind = "ignores the user" if report.slots else "treats every case alike"
    rival = f"the best {report.rival}{cheap}, which {blind}"
    gains = with_verdicts(report, report.blind)
    if report.pooled.empty:
        reason = "No candidate's decisions depend on the context."
        reason = reason if len(gains) else "All objectives are known costs."
        return Section(title, [reason], answer="Not tested.")
    if report.context_helped:
        finding = f"A test shows a gain over {rival}. {_basis(report)} "
        row = _clearest(gains)
        if row.verdict.item() == "better":
            finding += f"The gain is surest for {row.policy.item()}, which changes {changes(row)}."
            return Section(title, [finding], answer="Yes.")
        finding += (
            "No single candidate's gain is shown, because each interval rests on the held-out rows "
            "and must hold together with all the others."
        )
        return Section(title, [finding], answer="Yes, but how much is not known.")

    statements = [
        Statement(each.name, _ruled_out(report, each.name, gains))
        for each in report.objectives
        if not each.known
    ]
    finding = f"No gain from context is shown over {rival}. {_basis(report)}"
    if len(statements) > 1:
        finding += (
            f" Each outcome is compared with the {report.rival} that is best for that outcome "
            "alone."
        )
        if len(eased := _gains_over_own_shares(report)):
            row = _clearest(eased)
            alike = (
                report.marginal if report.slots else "taking the same shares of actions at random"
            )
            finding += (
                f" But context eases their trade-off: against {alike}, "
                f"{row.policy.item()} changes {changes(row)}."
            )
            return Section(title, [finding], statements, answer="Not for any outcome alone.")
    return Section(title, [finding], statements, answer="Not shown.")


def _basis(report: EvaluationResult) -> str:
    """Say which policies and rows the test of a gain from context rests on."""
    sentence = f"The test combines all candidates' results on {report.rows:,} rows"
    if training := report.context_rows - report.rows:
        sentence += f", with those of simpler rules on {training:,} training rows"
    return f"{sentence}."


def _ruled_out(report: EvaluationResult, objective: str, gains: pd.DataFrame) -> str:
    """Say how large a gain from context the log rules out, and what a longer log could detect."""
    most = gains.most[gains.objective == objective].max()
    if most <= 0:
        return "No candidate gains anything."
    sentence = "The log cannot rule out a gain of any size."
    if most < np.inf:
        sentence = f"No candidate gains more than {rounded(most, np.ceil)}."
    detectable, rows = report.pooled.loc[objective, ["plausible", "rows"]]
    if np.isfinite(rows):
        sentence += (
            f" A log of about {rounded(rows * report.constant_rows / report.rows)} rows could "
            f"detect a gain of {rounded(detectable)} or more, if there is one."
        )
    return sentence


def _clearest(gains: pd.DataFrame) -> pd.DataFrame:
    """Give the one row whose gain is the largest in units of its own margin."""
    return gains.loc[[(gains.gain / (gains.gain - gains.least)).fillna(0).idxmax()]]


def _gains_over_own_shares(report: EvaluationResult) -> pd.DataFrame:
    """Give the gains that candidates show over their own shares, unless they also show a loss."""
    gains = with_verdicts(report, report.context)
    losers = gains.policy[gains.verdict == "worse"]
    return gains[(gains.verdict == "better") & ~gains.policy.isin(losers)]


def against_the_baseline(report: EvaluationResult) -> Section:
    """Give a verdict on each candidate. Candidates with the same verdict share a line."""
    rows, baseline = with_verdicts(report, report.table), policy_name(report.baseline)
    alike: dict[str, list[object]] = {}
    for name in (*report.policies, LOGGING):
        if name != report.baseline:
            alike.setdefault(_verdict(rows[rows.policy == name], baseline), []).append(name)
    statements = [Statement(listed(names), verdict) for verdict, names in alike.items()]
    return Section(f"How does each compare with {baseline}?", statements=statements, folded=True)


def _verdict(rows: pd.DataFrame, baseline: str) -> str:
    better, worse, unclear = (
        listed(rows.objective[rows.verdict == each]) for each in ("better", "worse", "unclear")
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
