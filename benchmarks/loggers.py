"""Measure what several loggers, and time, do to a report.

python benchmarks/loggers.py [loggers] [learned] [time] [--repeats 200] [--seed 0]
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import softmax

from pymoo_offpolicy import Logs, evaluate

KINDS, ACTIONS = 20, 3
SLOPE = np.linspace(-1, 1, KINDS)[:, None]
MEANS = [0.3, 0.35, 0.4] + SLOPE * [0.1, 0, -0.15]
FLAT = np.full((KINDS, ACTIONS), 0.35)
UNIFORM = np.full((KINDS, ACTIONS), 1 / ACTIONS)


@dataclass(frozen=True)
class Lookup:
    """A policy with a row of probabilities for each kind of context."""

    probabilities: np.ndarray

    def predict_proba(self, contexts: np.ndarray) -> np.ndarray:
        return self.probabilities[contexts[:, 0].astype(int)]


def greedy(actions: np.ndarray, explore: float = 0.0) -> np.ndarray:
    return (1 - explore) * np.eye(ACTIONS)[np.broadcast_to(actions, KINDS)] + explore / ACTIONS


def shares(*row: float) -> np.ndarray:
    return np.tile(row, (KINDS, 1))


BEST = MEANS.argmax(axis=1)
POLICIES = {
    "best": Lookup(greedy(BEST)),
    "first": Lookup(greedy(np.array(0))),
    "soft": Lookup(softmax(8 * MEANS, axis=1)),
}


def draw(
    rng: np.random.Generator,
    logger: np.ndarray,
    rows: int,
    means: np.ndarray | Callable[[np.ndarray], np.ndarray] = MEANS,
    *,
    given: str = "distribution",
    size: int = 1,
) -> Logs:
    """Groups of `size` equal rows. If the `means` are a function of the time, the log has times."""
    kinds, times = rng.integers(KINDS, size=rows // size), rng.random(rows // size)
    actions = rng.multinomial(1, logger[kinds]).argmax(axis=1)
    chances = means(times)[np.arange(len(kinds)), kinds] if callable(means) else means[kinds]
    rewards = rng.random(len(kinds)) < chances[np.arange(len(kinds)), actions]
    contexts = np.column_stack([kinds, rng.normal(size=len(kinds))])
    unit = np.arange(rows) // size
    return Logs(
        contexts[unit],
        actions[unit],
        1.0 * rewards[unit],
        (logger[kinds] if given == "distribution" else logger[kinds, actions])[unit],
        n_actions=ACTIONS,
        groups=unit + rng.integers(2**40) if size > 1 else None,
        times=times[unit] if callable(means) else None,
    )


def holds(table: pd.DataFrame, logger: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Whether all intervals hold the truth, and whether all those of `diff` from `logger` do."""
    tables = [*(each.probabilities for each in POLICIES.values()), logger]
    values = np.array([(each * means).sum(axis=1).mean() for each in tables])
    changes = values - values[-1]
    inside = (table.lower <= values) & (values <= table.upper)
    paired = ((table.diff_lower <= changes) & (changes <= table.diff_upper)).all()
    return np.array([inside.all() and paired, paired])


def widths(table: pd.DataFrame) -> np.ndarray:
    """2×K: of the values and of the differences."""
    return np.array([table.upper - table.lower, table.diff_upper - table.diff_lower])[:, :-1]


TILTED = softmax(1.5 * SLOPE * [1, 0, -1], axis=1)
LOGGED = {"given": "logged"}
# Each part is a logger, its rows, and options for `draw`.
PARTS: dict[str, list[tuple[np.ndarray, int, dict]]] = {
    "two equal parts": [(UNIFORM, 2000, {})] * 2,
    "two equal parts that go by the context": [(TILTED, 2000, {})] * 2,
    "the same, logged propensities only": [(TILTED, 2000, LOGGED)] * 2,
    "uniform, then 5% exploration": [(UNIFORM, 2000, {}), (greedy(BEST, 0.05), 2000, {})],
    "the same, logged only": [(UNIFORM, 2000, LOGGED), (greedy(BEST, 0.05), 2000, LOGGED)],
    "a short trial, then 1% exploration": [(UNIFORM, 500, {}), (greedy(BEST, 0.01), 10_000, {})],
    "a long trial, then 100 rows": [(UNIFORM, 10_000, {}), (greedy(BEST, 0.1), 100, LOGGED)],
    "opposite shares": [(shares(0.9, 0.05, 0.05), 2000, {}), (shares(0.05, 0.05, 0.9), 2000, {})],
    "an action dropped, one added": [
        (shares(0.5, 0.5, 0), 2000, {}),
        (shares(0, 0.5, 0.5), 2000, {}),
    ],
    "groups of 50, then single rows": [(UNIFORM, 5000, {"size": 50}), (UNIFORM, 1000, {})],
    "ten small parts": [(softmax(SLOPE * [k / 5, 0, 0], axis=1), 200, {}) for k in range(10)],
}


def merged(name: str, repeats: int, seed: int) -> dict[str, float]:
    """Coverage, and the largest of the policies' mean widths over those of the last part alone."""
    rng, covered, ratios = np.random.default_rng(seed), [], []
    for repeat in range(repeats):
        parts = [draw(rng, logger, rows, **options) for logger, rows, options in PARTS[name]]
        table = evaluate(POLICIES, Logs.concat(parts)).table
        covered.append(holds(table, PARTS[name][-1][0], MEANS)[0])
        if repeat % 10 == 0:
            ratios.append(widths(table) / widths(evaluate(POLICIES, parts[-1]).table))
    value, diff = np.mean(ratios, axis=0).max(axis=1)
    return {"all hold": np.mean(covered), "value": value, "diff": diff, "worst": np.max(ratios)}


def _by_kind(first: Logs) -> np.ndarray:
    cells = pd.Series(first.rewards[:, 0]).groupby([first.contexts[:, 0], first.actions]).mean()
    return greedy(cells.unstack().fillna(0).to_numpy().argmax(axis=1), 0.1)


def _by_action(first: Logs) -> np.ndarray:
    return greedy(pd.Series(first.rewards[:, 0]).groupby(first.actions).mean().argmax(), 0.1)


# How the second logger follows from the first log, and by how much all outcomes then rise.
LEARNED = {
    "the best action for each of 20 kinds": (_by_kind, 0.0),
    "the best action overall": (_by_action, 0.0),
    "for each kind, and all outcomes fall by 0.1": (_by_kind, -0.1),
    "for each kind, and all outcomes fall by 0.03": (_by_kind, -0.03),
}


def learned(name: str, repeats: int, seed: int) -> dict[str, float]:
    """No action is better than another, so whatever the second logger has learned is noise."""
    rng, (fit, shift), covered = np.random.default_rng(seed), LEARNED[name], []
    for _ in range(repeats):
        logger = fit(first := draw(rng, UNIFORM, 2000, FLAT))
        table = evaluate(
            POLICIES, Logs.concat([first, draw(rng, logger, 2000, FLAT + shift)])
        ).table
        covered.append(holds(table, logger, FLAT + shift))
    return dict(zip(["all hold", "the differences hold"], np.mean(covered, axis=0), strict=True))


def _effects(factor: Callable[[np.ndarray], np.ndarray], level: float = 0.0) -> Callable:
    """Means whose departures from 0.35 follow a `factor`, with a seasonal `level` added."""
    return lambda t: (
        0.35 + (factor(t) * (MEANS - 0.35)[..., None] + level * np.sin(5 * t)).transpose(2, 0, 1)
    )


TIMES: dict[str, tuple[Callable, dict]] = {
    "steady": (_effects(np.ones_like), {}),
    "steady gains on a seasonal level": (_effects(np.ones_like, 0.1), {}),
    "steady, outcomes of 1%": (lambda t: _effects(np.ones_like)(t) / 35, {}),
    "steady, groups of 10": (_effects(np.ones_like), {"size": 10}),
    "reversed in the last third": (_effects(lambda t: np.where(t < 2 / 3, 1, -1)), {}),
    "gone in the last third": (_effects(lambda t: 1.0 * (t < 2 / 3)), {}),
}


def timed(name: str, repeats: int, seed: int) -> dict[str, float]:
    rng, (means, options), found = np.random.default_rng(seed), TIMES[name], []
    for _ in range(repeats):
        report = evaluate(POLICIES, draw(rng, UNIFORM, 20_000, means, **options))
        alarm = bool(len(report.unsteady) or report.moved)
        found.append([not report.steady, alarm, report.table.diff_lower[0] > 0])
    return dict(zip(["not steady", "any alarm", "a win"], np.mean(found, axis=0), strict=True))


STUDIES = {"loggers": (merged, PARTS), "learned": (learned, LEARNED), "time": (timed, TIMES)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("studies", nargs="*", default=list(STUDIES))
    parser.add_argument("--repeats", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for study, worlds in (STUDIES[each] for each in arguments.studies):
        for name in worlds:
            found = study(name, arguments.repeats, arguments.seed)
            print(f"{name}: " + ", ".join(f"{k} {v:.3f}" for k, v in found.items()), flush=True)
