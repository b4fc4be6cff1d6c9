"""Measure how often all of a report's intervals hold together, in worlds whose truth is known.

    python benchmarks/coverage.py [--repeats 400] [--seed 0] [--only WORDS]

Each world has a few kinds of context and, unless it says otherwise, three actions. Its report is
on three fixed policies, two rewards and a known cost. It counts as covered only if every interval
holds the truth: those of the table, of the constant actions, and of both comparisons with policies
that ignore the context. The propensities are right by construction, so their audit is skipped.
The intervals of subgroups are counted by themselves.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy.special import softmax
from scipy.stats import norm

from pymoo_offpolicy import Logs, Report
from pymoo_offpolicy.evaluation.config import EvaluationConfig
from pymoo_offpolicy.reports.evaluation import report_on

KINDS = 10
SLOPE = np.linspace(-1, 1, KINDS)[:, None]
# kinds × actions × rewards
MEANS = np.stack([[0.3, 0.45, 0.6] + SLOPE * [0.1, 0, -0.2], [0.6, 0.5, 0.35] + 0.1 * SLOPE], -1)
UNIFORM = np.full((KINDS, 3), 1 / 3)

Noise = Callable[[np.random.Generator, np.ndarray], np.ndarray]
"""Draws rewards with the given means."""


def bernoulli(rng: np.random.Generator, means: np.ndarray) -> np.ndarray:
    return (rng.random(means.shape) < means).astype(float)


def gaussian(rng: np.random.Generator, means: np.ndarray) -> np.ndarray:
    return rng.normal(means)


def exponential(rng: np.random.Generator, means: np.ndarray) -> np.ndarray:
    return rng.exponential(means)


def lognormal(sigma: float, buy: float = 1.0) -> Noise:
    """Amounts that are zero but for the share who `buy`."""

    def draw(rng: np.random.Generator, means: np.ndarray) -> np.ndarray:
        amounts = rng.lognormal(-(sigma**2) / 2, sigma, means.shape)
        return means * amounts * (rng.random(means.shape) < buy) / buy

    return draw


def pareto(rng: np.random.Generator, means: np.ndarray) -> np.ndarray:
    return means * (1 + rng.pareto(1.5, means.shape)) / 3


def claims(rng: np.random.Generator, means: np.ndarray) -> np.ndarray:
    return 200 * bernoulli(rng, means / 200)


@dataclass(frozen=True)
class Lookup:
    """A policy with a row of probabilities for each kind of context."""

    probabilities: np.ndarray

    def predict_proba(self, contexts: np.ndarray) -> np.ndarray:
        return self.probabilities[np.asarray(contexts)[:, 0].astype(int)]


@dataclass(frozen=True)
class World:
    """Rows of one group share their context, their action and their noise.

    `given` is what the log says of the logger: its "distribution", the "logged" action's
    propensity, the same where the logger went by an "unlogged" context, or nothing ("estimate").
    """

    rows: int = 1000
    logger: np.ndarray = field(default_factory=UNIFORM.copy)
    means: np.ndarray = field(default_factory=MEANS.copy)
    noise: Noise = bernoulli
    given: str = "distribution"
    frequencies: np.ndarray = field(default_factory=lambda: np.full(KINDS, 1 / KINDS))
    group_sizes: np.ndarray = field(default_factory=lambda: np.ones(KINDS, int))
    size_tail: float = np.inf
    """Each kind's group size is multiplied by a Pareto variable of this index."""
    earlier: "World | None" = None
    """A round that precedes this one in the log. The truth is that of the later round."""
    copies: bool = True
    """If not, the rows of a group share only their context."""
    on_offer: bool = False
    """Whether an action that the logger never takes in a kind of context is unavailable there."""
    prices: np.ndarray | None = None
    """Each kind's mean price of the last action, which then differs log-normally by row."""
    kept: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray] | None = None
    """From kinds, actions and rewards, each row's chance of being logged. Its inverse is logged."""
    subgroups: np.ndarray | None = None
    """Each kind's subgroup."""

    @property
    def costs(self) -> np.ndarray:
        return np.linspace(0, 2, self.logger.shape[1])

    @property
    def policies(self) -> dict[str, Lookup]:
        A, seen = self.logger.shape[1], np.arange(KINDS)
        if self.given == "unlogged":
            seen = seen // 2 * 2
        targets = np.array([2, 2, 2, 2, 1, 1, 1, 0, 0, 0]) * (A - 1) // 2
        offered = np.where((self.logger > 0) | (not self.on_offer), 0, -np.inf)
        return {
            "constant": Lookup(np.eye(A)[np.full(KINDS, A - 1)]),
            "targeted": Lookup(np.eye(A)[targets[seen]]),
            "soft": Lookup(softmax((0.4 - 0.5 * SLOPE[seen]) * self.costs + offered, axis=1)),
        }

    def logs(self, rng: np.random.Generator) -> Logs:
        if self.earlier is not None:
            return Logs.concat([self.earlier.logs(rng), replace(self, earlier=None).logs(rng)])
        count = round(self.rows / (self.frequencies @ self.group_sizes))
        kinds = rng.choice(KINDS, count, p=self.frequencies)
        actions = rng.multinomial(1, self.logger[kinds]).argmax(axis=1)
        rewards = self.noise(rng, self.means[kinds, actions])
        sizes = self.group_sizes[kinds] * (1 - rng.random(count)) ** (-1 / self.size_tail)
        groups = np.repeat(np.arange(count), sizes.astype(int))
        shown = kinds // 2 * 2 if self.given == "unlogged" else kinds
        contexts = np.column_stack([shown, rng.normal(size=count)])
        costs = self.costs
        if self.prices is not None:
            contexts = np.column_stack([contexts, lognormal(1)(rng, self.prices[kinds])])
            costs = [*costs[:-1], "x3"]
        kinds, actions, rewards = kinds[groups], actions[groups], rewards[groups]
        if not self.copies:
            actions = rng.multinomial(1, self.logger[kinds]).argmax(axis=1)
            rewards = self.noise(rng, self.means[kinds, actions])
        grouped, weights = len(groups) > count, None
        if self.kept is not None:
            chances = self.kept(kinds, actions, rewards)
            rows = rng.random(len(kinds)) < chances
            kinds, actions, rewards, groups = (x[rows] for x in (kinds, actions, rewards, groups))
            weights = 1 / chances[rows]
        forms = {"distribution": self.logger[kinds], "estimate": "estimate"}
        propensities = forms.get(self.given, self.logger[kinds, actions])
        if self.subgroups is None:
            return Logs(
                contexts[groups],
                actions,
                rewards,
                propensities,
                n_actions=self.logger.shape[1],
                costs={"cost": costs},
                available=self.logger[kinds] > 0 if self.on_offer else None,
                groups=groups if grouped else None,
                weights=weights,
            )
        table = pd.DataFrame(np.c_[contexts[groups], rewards], columns=["x1", "x2", "y1", "y2"])
        return Logs.from_frame(
            table.assign(action=actions, part=self.subgroups[kinds], group=groups, weight=weights),
            context=["x1", "x2"],
            action="action",
            propensity=propensities,
            maximize=["y1", "y2"],
            costs={"cost": dict(enumerate(self.costs))},
            group="group" if grouped else None,
            weight=None if weights is None else "weight",
            subgroups="part",
        )

    def value(self, probabilities: np.ndarray) -> pd.Series:
        rows = self.frequencies * self.group_sizes
        shares = rows[:, None] / rows.sum() * probabilities
        rewards = np.einsum("ka,kam->m", shares, self.means)
        costs = np.tile(self.costs, (KINDS, 1))
        if self.prices is not None:
            costs[:, -1] = self.prices
        return pd.Series([*rewards, (shares * costs).sum()], ["y1", "y2", "cost"])

    def misses(self, report: Report, logs: Logs) -> tuple[bool, bool]:
        """Whether an interval of the table misses the truth, and whether any does."""
        truth = {name: self.value(each.probabilities) for name, each in self.policies.items()}
        truth["logging"] = self.value(self.logger)
        constants = pd.DataFrame(map(self.value, np.eye(logs.n_actions)))
        truth |= {f"always {action}": row for action, row in constants.iterrows()}

        def missed(table: pd.DataFrame, rival: Callable[[str, str], float]) -> bool:
            claims = []
            for row in table.itertuples():
                value = truth[row.policy][row.objective]
                change = value - rival(row.policy, row.objective)
                claims.append((row.diff_lower, change, row.diff_upper))
                claims += [(row.lower, value, row.upper)] if "lower" in table else []
            return not all(low - 1e-9 <= value <= high + 1e-9 for low, value, high in claims)

        def today(name: str, objective: str) -> float:
            return truth["logging"][objective]

        def same_shares(name: str, objective: str) -> float:
            return report.shares.loc[name] @ constants[objective]

        def best_blind(name: str, objective: str) -> float:
            """The best mixture within one budget takes one action, or two that just spend it."""
            values, excess = constants[objective].values, constants.cost.values - truth[name].cost
            cheap = excess <= 1e-12
            share = excess[cheap, None] / (excess[cheap, None] - excess[~cheap])
            mixed = (1 - share) * values[cheap, None] + share * values[~cheap]
            return mixed.max(initial=values[cheap].max())

        in_table = missed(report.table, today)
        others = [(report.constant_table, today)]
        # Where the logger lacked an action, the rivals are others than these.
        if all(each.supported.all() for each in logs.loggers.values()):
            others += [(report.context, same_shares), (report.blind, best_blind)]
        return in_table, in_table or any(missed(*each) for each in others)

    def misses_in_subgroups(self, report: Report) -> bool:
        """Whether any interval of a subgroup misses the truth."""
        tables = {name: each.probabilities for name, each in self.policies.items()}
        tables |= {f"always {a}": row for a, row in enumerate(np.eye(self.logger.shape[1]))}
        figures, holds = pd.concat([report.subgroups, report.constant_subgroups]), []
        for (name, label), rows in figures.groupby(["policy", "subgroup"]):
            part = replace(self, frequencies=self.frequencies * (self.subgroups == label))
            value = part.value(tables.get(name, self.logger)).to_numpy()
            change = value - part.value(self.logger).to_numpy()
            holds += [rows.lower - 1e-9 <= value, value <= rows.upper + 1e-9]
            holds += [rows.diff_lower - 1e-9 <= change, change <= rows.diff_upper + 1e-9]
        return not np.all(holds)

    def aipw_widths(self, logs: Logs) -> np.ndarray:
        """policies × rewards: the widths of single normal 95% intervals on doubly robust scores,
        with a mean for each kind and action, taking rows as independent and support as full."""
        kinds, widths = logs.contexts[:, 0].astype(int), []
        residuals = logs.rewards[:, :2] - self.means[kinds, logs.actions]
        for policy in self.policies.values():
            chosen = policy.predict_proba(logs.contexts)
            weights = chosen[np.arange(len(logs)), logs.actions] / logs.logged_propensities
            direct = np.einsum("na,nam->nm", chosen, self.means[kinds])
            scores = direct + weights[:, None] * residuals
            counts = np.ones(len(logs)) if logs.weights is None else logs.weights
            deviations = counts * (scores - np.average(scores, 0, counts)).T / counts.mean()
            widths.append(deviations.std(axis=1))
        return 2 * norm.isf(0.025) * np.array(widths) / np.sqrt(len(logs))


def in_first_kind(row: list[float], rest: np.ndarray = UNIFORM) -> np.ndarray:
    return np.vstack([row, rest[1:]])


def first_kind(share: float) -> np.ndarray:
    return np.r_[share, np.full(KINDS - 1, (1 - share) / (KINDS - 1))]


def many(actions: int) -> dict[str, np.ndarray]:
    """Actions that are all nearly as good, under an uneven logger."""
    wave = np.cos(np.arange(KINDS)[:, None] + 2 * np.arange(actions))
    return {"logger": softmax(wave, axis=1), "means": 0.4 + 0.1 * np.stack([wave, -wave], -1)}


def by_kind(chances: np.ndarray) -> Callable[..., np.ndarray]:
    return lambda kinds, actions, rewards: chances[kinds]


def events_and(share: float) -> Callable[..., np.ndarray]:
    """Keep every row in which either reward is 1, and this share of the others."""
    return lambda kinds, actions, rewards: np.where(rewards.any(axis=1), 1, share)


RARE_ACTION = np.tile([0.49, 0.49, 0.02], (KINDS, 1))
TILTED = UNIFORM + SLOPE * [0.1, 0, -0.1]
RARE_AT_TIMES = np.geomspace(0.002, 0.5, KINDS)[:, None] * [-0.5, -0.5, 1] + [0.5, 0.5, 0]
CONFOUNDED = softmax(1.5 * np.sin(3 * SLOPE) * [-1, 0, 1], axis=1)
STEEP = MEANS + 5 * np.sin(3 * SLOPE)[..., None]
# In the first kind of context, the last action has the opposite of the usual outcomes.
TRAP = np.where(in_first_kind([1, 1, 0])[..., None] == 0, [1.0, 0.0], [0.01, 0.99])
CORNER = {
    "means": TRAP,
    "frequencies": first_kind(0.05),
    "logger": in_first_kind([0.499, 0.499, 0.002]),
}
HALVES = in_first_kind([0.998, 0.002], np.full((KINDS, 2), 0.5))
GREEDY = 0.9 * np.eye(3)[MEANS[..., 0].argmax(axis=1)] + 0.1 / 3
ON_OFFER = np.where(np.arange(KINDS)[:, None] < 4, [0, 0.5, 0.5], UNIFORM)
VILLAGES = {"rows": 1440, "group_sizes": np.full(KINDS, 12), "size_tail": 2}
CLICKS = {"rows": 30_000, "means": MEANS / 90, "kept": events_and(0.02)}
SURVEY = {"rows": 5000, "kept": by_kind(np.geomspace(0.02, 1, KINDS))}
THIRDS = np.arange(KINDS) % 3
WORLDS = {
    "easy": World(),
    "easy, 10,000 rows": World(rows=10_000),
    "easy, normal noise, no bounds": World(rows=2000, noise=gaussian),
    "easy, a strong baseline": World(rows=2000, means=STEEP, noise=gaussian),
    "easy, logged propensities in strata": World(logger=TILTED, given="logged"),
    "logged propensities, from an unlogged context": World(logger=TILTED, given="unlogged"),
    "logged propensities, uniform over what is on offer": World(
        logger=ON_OFFER, on_offer=True, given="logged"
    ),
    "logged propensities of a softmax": World(
        logger=softmax(SLOPE * [-1, 0, 1], axis=1), given="logged"
    ),
    "skewed prices by row, of which a policy pays the low ones": World(
        prices=np.geomspace(0.1, 100, KINDS)
    ),
    "100 rows": World(rows=100),
    "100 rows, normal noise": World(rows=100, noise=gaussian),
    "propensity 0.02": World(logger=RARE_ACTION),
    "propensity 0.02, exponential noise": World(logger=RARE_ACTION, noise=exponential),
    "propensities down to 0.002, logged only": World(logger=RARE_AT_TIMES, given="logged"),
    "a corner that was hardly tried": World(**CORNER),
    "the corner, logged only": World(**CORNER, given="logged"),
    "the corner, from an unlogged context": World(**CORNER, given="unlogged"),
    "the corner, two actions, logged only": World(
        **CORNER | {"logger": HALVES, "means": TRAP[:, 1:]}, given="logged"
    ),
    "a hidden gap in support": World(
        logger=in_first_kind([0.5, 0.5, 0]), means=TRAP, given="logged"
    ),
    "rewards of 1%": World(means=MEANS / 45),
    "rewards of 1%, propensity 0.02": World(means=MEANS / 45, logger=RARE_ACTION),
    "claims of 200, one row in 2,000": World(rows=2000, means=MEANS / 4.5, noise=claims),
    "log-normal, σ = 1": World(noise=lognormal(1)),
    "log-normal, σ = 2": World(noise=lognormal(2)),
    "Pareto, index 1.5": World(noise=pareto),
    "1% buy, log-normal σ = 2": World(rows=2000, noise=lognormal(2, 0.01)),
    "5% buy, log-normal σ = 1.5": World(rows=4000, noise=lognormal(1.5, 0.05)),
    "100 groups of 10 equal rows": World(group_sizes=np.full(KINDS, 10)),
    "group sizes with a Pareto tail": World(rows=300, size_tail=1.2, noise=gaussian),
    "120 uneven groups of equal rows": World(**VILLAGES),
    "120 uneven groups, randomised by row": World(**VILLAGES, copies=False),
    "30 groups of 100, randomised by row": World(
        rows=3000, group_sizes=np.full(KINDS, 100), copies=False
    ),
    "2% of the uneven groups respond, randomised by row": World(
        **VILLAGES, copies=False, frequencies=first_kind(0.02), means=TRAP
    ),
    "1% of the groups have half of the rows": World(
        frequencies=first_kind(0.01), group_sizes=np.r_[100, np.ones(KINDS - 1, int)], means=TRAP
    ),
    "30 actions": World(rows=2000, **many(30)),
    "30 actions, logged only, normal noise": World(
        rows=2000, **many(30), given="logged", noise=gaussian
    ),
    "estimated propensities": World(logger=CONFOUNDED, given="estimate"),
    "estimated, a strong confounder": World(
        logger=CONFOUNDED, means=STEEP, noise=gaussian, given="estimate"
    ),
    "estimated, propensity 0.02": World(logger=RARE_ACTION, given="estimate"),
    "estimated, the corner": World(**CORNER, given="estimate"),
    "all outcomes shift between rounds": World(logger=GREEDY, earlier=World(means=MEANS + 0.06)),
    "the shift, and an action is dropped": World(
        logger=np.tile([0.5, 0.5, 0], (KINDS, 1)), earlier=World(means=MEANS - 0.1)
    ),
    "weights: clicks, and 2% of the rest": World(**CLICKS),
    "weights: 50 clicks, and 1% of the rest": World(
        rows=20_000, means=MEANS / 400, kept=events_and(0.01)
    ),
    "weights: clicks, estimated propensities": World(**CLICKS, logger=CONFOUNDED, given="estimate"),
    "weights: clicks, in groups": World(**CLICKS, group_sizes=np.full(KINDS, 20), copies=False),
    "weights: a tenth of one action": World(
        rows=3000, kept=lambda kinds, actions, rewards: np.where(actions == 2, 0.1, 1)
    ),
    "weights: a survey, from 1 to 50": World(**SURVEY, means=STEEP, noise=gaussian),
    "weights: 5 rows stand for a tenth": World(
        rows=2000, means=TRAP, kept=by_kind(np.r_[0.025, np.ones(KINDS - 1)])
    ),
    "weights: rare events in the heavy stratum": World(
        rows=20_000,
        means=MEANS * np.r_[0.6, np.full(KINDS - 1, 0.01)][:, None, None],
        frequencies=first_kind(0.01),
        kept=by_kind(np.r_[1, np.full(KINDS - 1, 0.01)]),
    ),
    "weights: two rounds": World(
        **SURVEY, logger=GREEDY, earlier=World(**SURVEY, means=MEANS + 0.06)
    ),
    "subgroups: three": World(subgroups=THIRDS),
    "subgroups: ten of 20 rows, normal noise": World(
        rows=200, means=STEEP, noise=gaussian, subgroups=np.arange(KINDS)
    ),
    "subgroups: 2% with opposite outcomes, not a context": World(
        means=TRAP,
        frequencies=first_kind(0.02),
        given="unlogged",
        subgroups=np.arange(KINDS).clip(max=1),
    ),
    "subgroups: in uneven groups": World(**VILLAGES, copies=False, subgroups=THIRDS),
    "subgroups: of thinned clicks": World(**CLICKS, subgroups=THIRDS),
    "subgroups: two rounds": World(
        logger=GREEDY, subgroups=THIRDS, earlier=World(means=MEANS + 0.06, subgroups=THIRDS)
    ),
}


def study(world: World, repeats: int, seed: int) -> dict[str, float]:
    """The shares of reports that hold, of their bounds that are open, and of single intervals'
    median widths over those of the usual normal ones, the largest among the policies' rewards."""
    rng = np.random.default_rng(seed)
    missed, unbounded, ratios = [], [], []
    for repeat in range(repeats):
        logs = world.logs(rng)
        report = report_on(world.policies, EvaluationConfig(logs))
        missed.append([*world.misses(report, logs), world.misses_in_subgroups(report)])
        rewards = "policy != 'logging' and objective != 'cost'"
        unbounded.append(np.isinf(report.table.query(rewards)[["lower", "upper"]]).mean(axis=None))
        if repeat % 10 == 0:
            single = report_on(world.policies, EvaluationConfig(logs, joint=False))
            rows = single.table.query(rewards)
            current = list(logs.loggers.values())[-1]
            ratios.append((rows.upper - rows.lower) / world.aipw_widths(current).ravel())
    table, everything, parts = 1 - np.mean(missed, axis=0)
    width = np.median(ratios, axis=0).max()
    shares = {"all": everything, "table": table, "subgroups": parts, "open": np.mean(unbounded)}
    return shares | {"width": width}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", default=[""], help="words in the worlds' names")
    arguments = parser.parse_args()
    print("| world | all hold | the table holds | open | width |\n|---|---|---|---|---|")
    for name, world in WORLDS.items():
        if any(word in name for word in arguments.only):
            found = study(world, arguments.repeats, arguments.seed)
            row = "{all:.1%} | {table:.1%} | {open:.0%} | {width:.2f}".format(**found)
            if world.subgroups is not None:
                name += f" (their intervals all hold in {found['subgroups']:.1%})"
            print(f"| {name} | {row} |", flush=True)
