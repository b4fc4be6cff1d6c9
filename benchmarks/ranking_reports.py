"""Measure reports on requests that bring their own candidates, in the simulated film service.

    python benchmarks/ranking_reports.py [--repeats 100] [--seed 0] [--only WORDS]
    python benchmarks/ranking_reports.py --large FILE

Each report is on two fixed rankings, two outcomes and a fee. It counts as covered only if all its
intervals for those and the logger hold the truth: the values, and the changes from logging.
`--large` writes 2 million candidate rows to a Parquet file, or if that exists, learns from it.
"""

import argparse
import resource
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from pymoo_offpolicy import Logs, SimulatedFilms, evaluate, learn

COLUMNS = {
    "request": "request",
    "action": "film",
    "slot": "slot",
    "context": ["age", "device"],
    "features": ["genre", "length", "buzz"],
    "propensity": "propensity",
    "maximize": ["click", "minutes"],
    "costs": {"fee": "fee"},
}


@dataclass
class Ranking:
    """Ranks by a formula, or with the chance `explore` at random among its `first` few."""

    formula: str
    slots: int
    explore: float = 0.0
    first: int = 12

    def places(self, table: pd.DataFrame, scores: object = None) -> np.ndarray:
        scores = pd.Series(table.eval(self.formula) if scores is None else scores)
        return scores.groupby(table["request"]).rank(ascending=False, method="first").to_numpy()

    def predict_proba(self, table: pd.DataFrame) -> np.ndarray:
        places = self.places(table)[:, None]
        sizes = table.groupby("request")["film"].transform("size").clip(upper=self.first)
        even = (places <= self.first) / sizes.to_numpy()[:, None]
        return (1 - self.explore) * (places == 1 + np.arange(self.slots)) + self.explore * even

    def log(self, service: SimulatedFilms, n: int, rng: np.random.Generator) -> pd.DataFrame:
        places = self.places(table := service.requests(n))
        random = self.places(table, rng.random(len(table)) + (places <= self.first))
        explores = (rng.random(n) < self.explore)[pd.factorize(table["request"])[0]]
        slots = np.where(explores, random, places).astype(int)
        chances = self.predict_proba(table)[np.arange(len(table)), slots.clip(max=self.slots) - 1]
        return service.show(table, slots * (slots <= self.slots), chances)


# The formula, the exploration, and the reach of each logger; the current one is last.
WORLDS = {
    "uniform": [("buzz", 1.0, 12)],
    "10% exploration": [("buzz", 0.1, 12)],
    "shows only its best 5": [("buzz", 0.5, 5)],
    "two loggers": [("buzz", 1.0, 12), ("length", 0.2, 12)],
}


def coverage(loggers: list, slots: int, n: int, repeats: int, seed: int) -> tuple[float, float]:
    """Give the share of covered reports, and the median width of a ranking's interval on clicks."""
    service, rng = SimulatedFilms(seed), np.random.default_rng(seed)
    writers = [Ranking(formula, slots, *rest) for formula, *rest in loggers]
    policies = {
        "a": Ranking("buzz + fee", slots),
        "b": Ranking("length * age / 3000 - buzz", slots),
    }
    fresh, everyone = service.requests(100_000), policies | {"logging": writers[-1]}
    truth = pd.concat(
        {k: service.value(fresh, p.predict_proba(fresh)) for k, p in everyone.items()}
    )
    covered, widths = [], []
    for _ in range(repeats):
        logs = [
            each.log(service, n // len(writers), rng).assign(round=k)
            for k, each in enumerate(writers)
        ]
        logs = Logs.from_frame(pd.concat(logs), logger="round", **COLUMNS)
        table = evaluate(policies, logs).table.set_index(["policy", "objective"])
        values = truth[table.index].to_numpy()
        changes = values - truth["logging"][table.index.get_level_values(1)].to_numpy()
        holds = (table["lower"] <= values) & (values <= table["upper"])
        covered.append(
            (holds & (table.diff_lower <= changes) & (changes <= table.diff_upper)).all()
        )
        widths.append((table["upper"] - table["lower"])["a", "click"])
    return float(np.mean(covered)), float(np.median(widths))


def large(path: Path) -> None:
    if not path.exists():
        return SimulatedFilms(0).trial(250_000, slots=1).to_parquet(path)
    report = learn(Logs.read(path, **COLUMNS), at_most={"fee": 0.2}, seed=0)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return print(f"{report}\n\n{time.process_time():.0f} s of processor time, and {peak:.2f} GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--repeats", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="")
    parser.add_argument("--large", type=Path)
    options = parser.parse_args()
    if options.large:
        raise SystemExit(large(options.large))
    print("| logger | slots | covered | width on clicks |\n|---|---|---|---|")
    for name, loggers in WORLDS.items():
        for slots in (1, 3) if options.only in name else ():
            share, width = coverage(loggers, slots, 1000, options.repeats, options.seed)
            print(f"| {name} | {slots} | {share:.0%} | {width:.2f} |", flush=True)
