"""Measure what `learn` does with limits, and whether it beats the logging policy at no more cost.

    python benchmarks/limits.py emails hillstrom.csv [--seeds 10] [--policy tree]
    python benchmarks/limits.py bleeding [--seeds 100] [--rows 10000] [--policy tree]
    python benchmarks/limits.py campaign [--seeds 100] [--rows 10000] [--policy tree]

The file is Kevin Hillstrom's, from the MineThatData e-mail challenge of 2008.
"""

import argparse
from contextlib import suppress

import numpy as np
import pandas as pd
from scipy.special import expit

from pymoo_offpolicy import Logs, SimulatedCampaign, learn
from pymoo_offpolicy.models import RewardModel, StackedModel

BUDGETS, NO_EMAIL = (0.1, 0.3, 0.55), "No E-Mail"
BLEEDING = {"bleed": 0.12}


class FittedOnce(RewardModel):
    """The default model, shared by all runs on one split."""

    fitted = None

    def fit(self, rows, seed):
        self.fitted = self.fitted or StackedModel().fit(rows, seed)
        return self.fitted


def emails(arguments):
    logs = Logs.read(
        arguments.file,
        context=["recency", "history", "mens", "womens", "zip_code", "newbie", "channel"],
        action="segment",
        propensity=1 / 3,
        maximize=["visit"],
        costs={"emails": {NO_EMAIL: 0, "Mens E-Mail": 1, "Womens E-Mail": 1}},
    )
    today, spent = [], []
    for seed in arguments.seeds:
        options = {"model": (model := FittedOnce()), "policy": arguments.policy, "seed": seed}
        table = learn(logs, **options).table.pivot(index="policy", columns="objective")
        no_dearer = table[table["diff_upper", "emails"] <= 0].drop("logging")
        best = no_dearer.loc[no_dearer["diff_lower", "visit"].idxmax()]
        today.append(best[["diff", "diff_lower"]])
        for budget in BUDGETS:
            report = learn(logs, at_most={"emails": budget}, **options)
            chosen = report.select(maximize="visit", at_most={"emails": budget})
            spent.append({"budget": budget, **_against_ranking(chosen, model.fitted, logs)})
    today = pd.DataFrame(today)
    print(today.round(4).to_string(index=False))
    print(f"Better than today in {(today['diff_lower', 'visit'] > 0).sum()} of {len(today)}\n")
    print(pd.DataFrame(spent).groupby("budget").agg(["min", "mean", "max"]).round(4).to_string())


def _against_ranking(policy, model, logs):
    """What it spends on all customers, and its forecast lift as a share of ranking's."""
    taken, free = policy.predict_proba(logs.given_contexts), logs.action_names.index(NO_EMAIL)
    found = {"spent": 1 - taken[:, free].mean()}
    for name, forecasts in ("lower", model.lower), ("mean", model.mean):
        visits = forecasts(logs.contexts)[0].T
        lifts = visits - visits[:, [free]]
        ranked = np.sort(lifts.max(1))[::-1][: round(found["spent"] * len(logs))]
        found[f"lift, {name}"] = (taken * lifts).sum() / ranked.sum()
    return found


def risks(x):
    """rows×3×2: the chances of a clot and of a bleed under no, a low and a high dose."""
    dose = np.arange(3)
    clot = expit(-0.8 + 0.5 * x[:, [0]] - dose * (0.6 + 0.3 * x[:, [1]]))
    bleed = expit(-3.2 + 0.3 * x[:, [2]] + dose * (1 + 0.4 * np.tanh(x[:, [3]] + x[:, [2]])))
    return np.stack([clot, bleed], axis=2)


def bleeding(arguments):
    patients = np.random.default_rng(0).normal(size=(50_000, 6))
    truth, runs = risks(patients), []
    for seed in arguments.seeds:
        rng, n = np.random.default_rng([1, seed]), arguments.rows
        x, dose = rng.normal(size=(n, 6)), rng.integers(3, size=n)
        events = rng.random((n, 2)) < risks(x)[np.arange(n), dose]
        logs = Logs(x, dose, events, 1 / 3, names=["clot", "bleed"], maximize=False)
        report = learn(logs, at_most=BLEEDING, policy=arguments.policy, seed=seed)
        bound = report.table.query("objective == 'bleed'").upper.iloc[0]
        run = {"selected": False, "the policy at the limit passed": bound <= BLEEDING["bleed"]}
        with suppress(ValueError):
            chosen = report.select(minimize="clot", at_most=BLEEDING)
            clot, bleed = np.einsum("ia,iaj->j", chosen.predict_proba(patients), truth) / len(truth)
            run |= {"selected": True, "broken": bleed > BLEEDING["bleed"]}
            run |= {"true clot": clot, "true bleed": bleed}
        runs.append(run)
    print(pd.DataFrame(runs).astype(float).agg(["mean", "sem", "max"]).T.round(4))
    print(f"\nThe doses, for all:\n{pd.DataFrame(truth.mean(0), columns=logs.names).round(3)}")


def campaign(arguments):
    """Whether a budget and the intervals hold in truth, though held-out contexts place it."""
    customers, budget = SimulatedCampaign(0).customers(50_000), {"emails": 0.3}
    visits, runs = SimulatedCampaign().means(customers)["visit"], []
    truth = {"visit": visits.to_numpy(), "emails": 1 * (visits.columns != "none")}
    for seed in arguments.seeds:
        logs = Logs.from_frame(
            SimulatedCampaign(seed + 1).trial(arguments.rows),
            context=["recency", "history", "area", "channel"],
            action="offer",
            propensity=1 / 3,
            maximize=["visit"],
            costs={"emails": truth["emails"]},
        )
        report = learn(logs, at_most=budget, policy=arguments.policy, model="ridge", seed=seed)
        taken = {name: each.predict_proba(customers) for name, each in report.policies.items()}
        rows = report.table.query("policy != 'logging'")
        true = [(taken[r.policy] * truth[r.objective]).sum(1).mean() for r in rows.itertuples()]
        chosen = report.select(maximize="visit", at_most=budget)
        spent = (chosen.predict_proba(customers) @ truth["emails"]).mean()
        held = ((rows.lower - 1e-9 <= true) & (true <= rows.upper + 1e-9)).all()
        runs.append({"spent": spent, "passed": spent > budget["emails"], "intervals held": held})
    print(pd.DataFrame(runs).astype(float).agg(["mean", "sem", "max"]).T.round(4))


STUDIES = {"emails": (emails, 10), "bleeding": (bleeding, 100), "campaign": (campaign, 100)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("file", nargs="?")
    parser.add_argument("--seeds", type=int)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--policy")
    arguments = parser.parse_args()
    study, seeds = STUDIES[arguments.study]
    arguments.seeds = range(arguments.first_seed, arguments.first_seed + (arguments.seeds or seeds))
    study(arguments)
