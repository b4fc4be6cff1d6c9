"""Rank films for clicks and minutes, beside LightGBM, Vowpal Wabbit and the trivial rankings.

    pip install lightgbm vowpalwabbit
    python benchmarks/ranking.py [--seeds 11 12] [--requests 10000]

Each method learns five rankings from one log, and ranks fresh requests in which a third of the
films are new. For each of five weighted sums of the outcomes, its best ranking counts. The score is
the mean share of the true gain over a random order, where 1 is the ranking by the true means.
"""

import argparse
import tempfile
import time
import timeit
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from pymoo.optimize import minimize
from scipy.special import expit, logit

from pymoo_offpolicy import Logs, OffPolicyProblem, PessHVI, SimulatedFilms

OUTCOMES, FRESH_REQUESTS, NEW_FILMS = ["click", "minutes"], 3000, 67
CONTEXT, FEATURES = ["age", "device"], ["genre", "length", "buzz", "fee"]
WEIGHTS = np.array([[w, 1 - w] for w in np.linspace(0, 1, 5)])
VW_FEATURES = "-q ua", "-q ua --clip_p 1", "-q ua -q UA --clip_p 1"
VW_RATES = 0.03, 0.1, 0.3, 1.0


class Shifted(SimulatedFilms):
    """The service, with `shifts` of the log odds of a click and of the log of its minutes."""

    def means(self, table):
        means, (odds, length) = super().means(table), self.shifts(table)
        click = expit(logit(means.click) + odds)
        watched = means.minutes / means.click * np.exp(length)
        return pd.DataFrame({"click": click, "minutes": click * watched})


class Titles(Shifted):
    """Much depends on the film itself, beyond what its columns show."""

    def shifts(self, table):
        own = np.random.default_rng(0).normal(0, [[0.8], [0.4]], (2, 1000))
        return own[:, table.film.str[1:].astype(int)]


class Niches(Shifted):
    """Some viewers love some films, by rules on three or four columns, which suit trees."""

    def shifts(self, table):
        phone, young, short = table.device == "phone", table.age < 35, table.length < 70
        loved = (phone & young & short) | (~phone & (table.age > 55) & (table.genre == "comedy"))
        return 1.5 * loved, 0.8 * (~young & ~short & ~phone & (table.buzz > 0))


WORLDS = {"plain": SimulatedFilms, "titles": Titles, "niches": Niches}


class Task(NamedTuple):
    log: pd.DataFrame
    fresh: pd.DataFrame
    slots: int
    context: list
    features: list

    @property
    def shown(self):
        return self.log[self.log.slot > 0]

    @property
    def sums(self):
        """The five weighted sums, of outcomes in units of their means under a random order."""
        shown = self.shown
        sizes = self.log.request.value_counts()[shown.request].to_numpy()
        return WEIGHTS / np.average(shown[OUTCOMES], axis=0, weights=1 / (shown.propensity * sizes))

    def ranked(self, scores):
        """Give the rows×slots chances of the fresh requests' ranking by each row of `scores`."""
        by_request = pd.DataFrame(scores.T).groupby(self.fresh.request.to_numpy())
        ranks = by_request.rank(method="first", ascending=False).to_numpy().T
        return ranks[..., None] == 1 + np.arange(self.slots)


def learned(log, context, features):
    roles = {"request": "request", "action": "film", "slot": "slot", "propensity": "propensity"}
    logs = Logs.from_frame(log, **roles, context=context, features=features, maximize=OUTCOMES)
    problem = OffPolicyProblem(logs=logs)
    return problem.policies(minimize(problem, PessHVI(len(WEIGHTS)), seed=1).X)


def ours(task):
    policies = learned(task.log, task.context, task.features)
    return [policy.predict_proba(task.fresh) for policy in policies]


def lightgbm(task):
    """Forecast each outcome. Held-out requests choose the leaves, the rounds and the film's id."""
    from lightgbm import Dataset, early_stopping, train

    shown, columns = task.shown, [*task.context, *task.features, "slot", "film"]
    table = pd.concat([shown, task.fresh.assign(slot=1)])[columns]
    table = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))
    held, forecasts = shown.request.to_numpy() % 5 == 0, []
    for outcome, objective in zip(OUTCOMES, ["binary", "tweedie"], strict=True):
        fits = []
        for leaves, used in product([4, 12], [columns, columns[:-1]]):
            parts = [
                Dataset(table[: len(shown)][used][k], shown[outcome][k]) for k in (~held, held)
            ]
            options = {"objective": objective, "num_leaves": leaves, "learning_rate": 0.05}
            options |= {"min_data_in_leaf": 40, "cat_smooth": 30, "num_threads": 1, "verbose": -1}
            stopping = [early_stopping(30, verbose=False)]
            fits.append(train(options, parts[0], 1000, parts[1:], callbacks=stopping))
        best = min(fits, key=lambda fit: min(fit.best_score["valid_0"].values()))
        forecasts.append(best.predict(table[len(shown) :][best.feature_name()], num_threads=1))
    return task.ranked(task.sums @ forecasts)


def vowpal_wabbit(task):
    """Run `--cb_adf` on each weighted sum. Held-out requests choose its options for the even sum.

    Its default update reads only the shown candidate, so each example holds only that one.
    """
    shown, fresh = task.shown, task.fresh.assign(slot=1)
    users, films = _namespaces(task, pd.concat([shown, fresh]))
    examples, held = len(shown), shown.request.to_numpy() % 5 == 0
    unlabelled = "shared " + users + "\n" + films + "\n\n"

    def forecasts(costs, rows, tested, settings):
        labels = np.array([f"0:{c}:{p} " for c, p in zip(costs, shown.propensity, strict=True)])
        labelled = "shared " + users[:examples] + "\n" + labels + films[:examples] + "\n\n"
        return _vw("".join(labelled[rows]), "".join(tested), settings)

    costs = -task.sums @ shown[OUTCOMES].to_numpy().T
    costs -= costs.mean(1, keepdims=True)
    grid = [f"{features} -l {rate}" for features, rate in product(VW_FEATURES, VW_RATES)]
    even = costs[len(costs) // 2]
    errors = np.square(forecasts(even, ~held, unlabelled[:examples][held], grid) - even[held])
    best = [grid[errors.mean(1).argmin()]]
    each = [forecasts(own, slice(None), unlabelled[examples:], best) for own in costs]
    return task.ranked(-np.vstack(each))


def _namespaces(task, table):
    """Write the request's and the film's features. Numbers are standardised, and also binned."""

    def written(letter, columns):
        plain, binned = f"|{letter} ", f"|{letter.upper()} "
        for name in columns:
            cells = bins = table[name]
            if cells.dtype.kind in "if":
                bins = pd.qcut(cells, 5, labels=False, duplicates="drop")
                cells = ((cells - cells.mean()) / cells.std()).round(3)
            plain += name + (":" if cells.dtype.kind == "f" else "=") + cells.astype(str) + " "
            binned += f"{name}=" + bins.astype(str) + " "
        return plain + binned

    users = written("u", task.context) + "|s slot=" + table.slot.astype(int).astype(str)
    films = written("a", task.features) + "|i " + table.film
    return users.to_numpy(object), films.to_numpy(object)


def _vw(training, tested, settings):
    """Give settings×examples forecasts of the cost."""
    from vowpalwabbit import Workspace

    with tempfile.TemporaryDirectory() as folder:
        (data := Path(folder, "training")).write_text(training)
        (test := Path(folder, "tested")).write_text(tested)
        model, out, forecasts = Path(folder, "model"), Path(folder, "out"), []
        for options in settings:
            Workspace(f"--cb_adf {options} -d {data} -f {model} --quiet").finish()
            Workspace(f"-t --rank_all -i {model} -d {test} -p {out} --quiet").finish()
            forecasts.append([float(each[2:]) for each in out.read_text().split()])
    return np.array(forecasts)


def popular(task):
    """Rank the films by their mean outcomes, shrunk by 20 showings, whoever asks."""
    overall, films = task.shown[OUTCOMES].mean(), task.shown.groupby("film")[OUTCOMES]
    means = (films.sum() + 20 * overall) / (films.count() + 20)
    return task.ranked(task.sums @ means.reindex(task.fresh.film).fillna(overall).to_numpy().T)


METHODS = {"ours": ours, "LightGBM": lightgbm, "Vowpal Wabbit": vowpal_wabbit, "popular": popular}


def trial(world, slots, seed, requests):
    """Yield each method's name, score and processor time."""
    service = WORLDS[world](seed)
    log = service.trial(requests, slots)
    service.release(NEW_FILMS)
    fresh = service.requests(FRESH_REQUESTS)
    task = Task(log, fresh, slots, CONTEXT, FEATURES)

    def values(rankings):
        return np.array([service.value(fresh, chances)[OUTCOMES] for chances in rankings])

    sizes = fresh.groupby("request").film.transform("size").to_numpy()
    sums = WEIGHTS / values([np.ones(slots) / sizes[:, None]])
    best = (values(task.ranked(sums @ service.means(fresh).to_numpy().T)) * sums).sum(1)
    for name, method in METHODS.items():
        start = time.process_time()
        rankings, seconds = method(task), time.process_time() - start
        yield name, np.mean(((values(rankings) @ sums.T).max(0) - 1) / (best - 1)), seconds


def latencies():
    """Give the milliseconds in which one request with 100 candidates gets its three slots."""
    service, user = SimulatedFilms(0), {"request": 1, "age": 30, "device": "phone"}
    policy = learned(service.trial(10_000), CONTEXT, FEATURES)[0]
    service.release(NEW_FILMS)
    frame = service.requests(100).drop_duplicates("film")[:100].assign(**user)
    forms = {"lists": frame.to_dict("list") | user, "records": frame.to_dict("records")}
    for name, request in (forms | {"frame": frame}).items():
        call = partial(policy.sample, request, explore=0.05, keys="ann")
        yield name, round(20 * min(timeit.repeat(call, number=50, repeat=20)), 2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[11, 12])
    parser.add_argument("--requests", type=int, default=10_000)
    options = parser.parse_args()
    rows = [
        (world, slots, *row)
        for world, slots, seed in product(WORLDS, [1, 3], options.seeds)
        for row in trial(world, slots, seed, options.requests)
    ]
    table = pd.DataFrame(rows, columns=["world", "slots", "method", "share", "seconds"])
    print(table.pivot_table("share", ["world", "slots"], "method", sort=False).round(2))
    print(table.groupby("method", sort=False)[["share", "seconds"]].mean().round(2))
    print("milliseconds for one request:", dict(latencies()))
