"""Every pair of features, from a table to an exported policy, checked against a known truth.

The cases form a pairwise covering array. A new feature is one more name in `FEATURES`, and a few
lines in `World`. `COMBINATIONS=200 pytest tests/test_combinations.py` adds so many random cases.
"""

import json
import os
import warnings
from dataclasses import dataclass
from itertools import combinations

import duckdb
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from matplotlib.figure import Figure

from pymoo_offpolicy import Logs, learn, load_policy
from pymoo_offpolicy.logs import blocks

FEATURES = (
    *("availability", "costs by row", "limits", "groups", "time", "loggers", "many categories"),
    *("no contexts", "estimated propensities", "trees", "esr", "scanning", "blocks"),
    *("retired action", "weights", "subgroups", "requests"),
)
# No log has both of these features.
CONTRADICTORY = [{"no contexts", "many categories"}]
# These pairs are refused, with a message that matches.
REFUSED = {
    ("esr", "scanning"): "ESR needs all rows in memory",
    ("requests", "esr"): "need the whole return of a request",
    ("requests", "trees"): "chooses among fixed actions",
    ("requests", "estimated propensities"): "cannot be estimated for rankings",
}

ACTIONS = ["call", "mail", "none"]
ROWS, STORES, BUDGET = 4500, 150, 0.8


@dataclass
class World:
    """A call gains 0.4 where u > 0, and a mail gains 0.1 everywhere."""

    features: frozenset
    seed: int

    def __contains__(self, feature):
        return feature in self.features

    def table(self, n, seed):
        rng = np.random.default_rng([self.seed, seed])
        customer = rng.integers(n // 3, size=n) if "groups" in self else np.arange(n)
        position, lacking = np.arange(n) / n, rng.integers(3, size=n)
        table = pd.DataFrame(
            {
                "u": rng.normal(size=n).round(3),
                "v": rng.normal(size=n).round(3),
                "store": [f"s{k}" for k in rng.integers(STORES, size=n)],
                "price": rng.uniform(1, 3, n).round(2) if "costs by row" in self else 2.0,
                "customer": customer,
                "level": rng.uniform(0.1, 0.4, n)[customer],
                "day": (100 * position).astype(int),
                "round": np.where((position < 0.4) & ("loggers" in self), 1, 2),
            }
        )
        for k, action in enumerate(ACTIONS):
            table[f"can_{action}"] = (lacking != k) | ("availability" not in self)
        chances = self.logger(table)
        taken = rng.multinomial(1, chances).argmax(1)
        rows = np.arange(n), taken
        visit = 1 * (rng.random(n) < self.means(table)["visit"][rows])
        table["half"] = np.where(table.u > 0, "upper", "lower")
        return table.assign(offer=np.array(ACTIONS)[taken], p=chances[rows], visit=visit)

    def logged_table(self):
        """With weights, the log keeps every visit and half of the other rows."""
        if "weights" not in self:
            return self.table(ROWS, 0)
        table = self.table(3 * ROWS // 2, 0)
        kept = (table.visit == 1) | (np.random.default_rng(self.seed).random(len(table)) < 0.5)
        return table[kept].assign(w=2 - table.visit).reset_index(drop=True)

    def logger(self, table):
        odds = np.where(table[["round"]] == 1, [1.0, 1, 2], [2, 1, 1])
        if "no contexts" not in self:
            odds[:, 1] *= np.exp(0.3 * table.v)
        odds *= self.available(table)
        return odds / odds.sum(1, keepdims=True)

    def available(self, table):
        return table[[f"can_{action}" for action in ACTIONS]].to_numpy()

    def means(self, table):
        ones = np.ones(len(table))
        effects = np.c_[0.4 * (table.u > 0), 0.1 * ones, 0 * ones]
        return {
            "visit": table[["level"]].to_numpy() + effects,
            "cost": np.c_[table.price, 0.5 * ones, 0 * ones],
        }

    def candidates(self, table):
        """The same decisions as requests, with a row for each available action."""
        rows, actions = np.nonzero(self.available(table))
        own = table.iloc[rows].assign(request=rows, item=np.array(ACTIONS)[actions])
        cost = self.means(table.assign(level=0))["cost"][rows, actions]
        return own.assign(cost=cost, slot=own.item == own.offer).reset_index(drop=True)

    def chances(self, policy, table):
        if "requests" not in self:
            return policy.predict_proba(table)
        chances = np.zeros((len(table), len(ACTIONS)))
        chances[self.available(table)] = policy.predict_proba(self.candidates(table))[:, 0]
        return chances

    def logs(self, folder):
        call = "price" if "costs by row" in self else 2
        options = {
            "context": [] if "no contexts" in self else ["u", "v"],
            "action": "offer",
            "propensity": "estimate" if "estimated propensities" in self else "p",
            "maximize": "visit",
            "costs": {"cost": {"call": call, "mail": 0.5, "none": 0}},
        }
        options["context"] += ["store"] * ("many categories" in self)
        for feature, option in {
            "availability": {"available": {action: f"can_{action}" for action in ACTIONS}},
            "groups": {"group": "customer"},
            "time": {"time": "day"},
            "loggers": {"logger": "round"},
            "weights": {"weight": "w"},
            "subgroups": {"subgroups": "half"},
        }.items():
            options |= option if feature in self else {}
        table = self.logged_table().drop(columns="level")
        if "loggers" not in self:
            table = table.drop(columns="round")
        if "requests" in self:
            options |= {"request": "request", "action": "item", "slot": "slot", "available": None}
            options["costs"], table = {"cost": "cost"}, self.candidates(table)
        if "scanning" not in self:
            return Logs.from_frame(table, **options)
        table.to_parquet(folder / "log.parquet")
        return Logs.scan(folder / "log.parquet", scratch=folder, **options)

    @property
    def limits(self):
        # Without mail, a third of the rows may force a call. That costs 0.67, give or take 0.1.
        forced = "retired action" in self and "availability" in self
        return {"at_most": {"cost": BUDGET + 0.1 * forced}} if "limits" in self else {}

    def learn(self, folder):
        return learn(
            self.logs(folder),
            K=3,
            actions=["call", "none"] if "retired action" in self else None,
            policy="tree" if "trees" in self else None,
            criterion="esr" if "esr" in self else "ser",
            termination=("n_gen", 3),
            confidence=0.999,
            seed=self.seed,
            **self.limits,
        )


def possible(features):
    return not any(features.issuperset(pair) for pair in [*CONTRADICTORY, *REFUSED])


def random_cases(count, rng):
    drawn = (
        frozenset(np.compress(rng.random(len(FEATURES)) < 0.5, FEATURES)) for _ in range(count)
    )
    return [frozenset(map(str, features)) for features in drawn if possible(features)]


def settings(features):
    """For each pair of features, which of the two a case has."""
    return {(a, a in features, b, b in features) for a, b in combinations(FEATURES, 2)}


def covering_array():
    """Few cases in which each pair occurs together, and each feature occurs without each other."""
    pool = {case: settings(case) for case in random_cases(2000, np.random.default_rng(0))}
    uncovered, cases = {s for s in set().union(*pool.values()) if s[1] or s[3]}, []
    while uncovered:
        cases.append(max(pool, key=lambda case: len(pool[case] & uncovered)))
        uncovered -= pool[cases[-1]]
    return cases


CASES = covering_array()
EXTRA = random_cases(int(os.environ.get("COMBINATIONS", 0)), np.random.default_rng(1))


def test_every_pair_of_features_is_tried():
    for pair in map(frozenset, combinations(FEATURES, 2)):
        assert any(pair <= case for case in CASES) == possible(pair)


@pytest.mark.parametrize("pair", REFUSED)
def test_a_pair_that_cannot_work_is_refused_with_the_reason(pair, tmp_path):
    with pytest.raises(ValueError, match=REFUSED[pair]):
        World(frozenset(pair), 0).learn(tmp_path)


@pytest.mark.parametrize(
    "world",
    [World(features, seed) for seed, features in enumerate(CASES + EXTRA)],
    ids=lambda world: ", ".join(sorted(world.features)),
)
def test_features_work_together(world, tmp_path, monkeypatch):
    if "blocks" in world:
        monkeypatch.setattr(blocks, "BLOCK_ROWS", 600)
    fresh = world.table(20_000, 1).assign(round=2)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        report = world.learn(tmp_path)
        chosen = report.select(maximize="visit", **world.limits)
        check_intervals(world, report, fresh)
        check_subgroups(world, report, fresh)
        check_presentation(report, tmp_path)
        check_choice(world, chosen, fresh)
        check = check_ranking if "requests" in world else check_serving
        check(world, chosen, fresh[:500], tmp_path)


def true_values(world, chances, fresh):
    return {name: (chances * means).sum(1).mean() for name, means in world.means(fresh).items()}


def check_intervals(world, report, fresh):
    """Every interval holds its true value, which the fresh rows give to within 0.01 or so."""
    today = true_values(world, world.logger(fresh), fresh)
    truth = {"logging": today} | {
        name: true_values(world, world.chances(policy, fresh), fresh)
        for name, policy in (report.policies | report.constant_policies).items()
    }
    constants = report.constant_table[report.constant_table.policy.isin(truth)]
    assert len(constants) == len(report.constant_table)
    for row in pd.concat([report.table, constants]).itertuples():
        value, slack = truth[row.policy][row.objective], 0.01 * (1 + (row.objective == "cost"))
        assert row.lower - slack <= value <= row.upper + slack, row
        assert row.diff_lower - slack <= value - today[row.objective] <= row.diff_upper + slack, row
        assert row.lower <= row.estimate <= row.upper, row
        assert row.objective == "cost" or row.upper - row.lower < 0.5, row


def check_subgroups(world, report, fresh):
    """The subgroups' intervals hold their true values, and exist only if they were asked for."""
    assert report.subgroups.empty == ("subgroups" not in world)
    for (name, half), rows in report.subgroups.groupby(["policy", "subgroup"]):
        own = fresh[fresh.half == half]
        chances = (
            world.chances(report.policies[name], own) if name != "logging" else world.logger(own)
        )
        value = rows.objective.map(true_values(world, chances, own))
        change = value - rows.objective.map(true_values(world, world.logger(own), own))
        assert value.between(rows.lower - 0.03, rows.upper + 0.03).all(), rows
        assert change.between(rows.diff_lower - 0.03, rows.diff_upper + 0.03).all(), rows
        assert np.isfinite(rows.estimate).all()


def check_presentation(report, folder):
    """The text, the page, the plot and the CSV file show the report's own policies and figures."""
    report.to_html(folder / "page.html")
    report.to_csv(folder / "report.csv")
    text, page = str(report), (folder / "page.html").read_text(encoding="utf-8")
    assert all(name in text and name in page for name in report.policies)
    assert "nan" not in text.split()
    lines = [line for axes in report.plot(Figure()).axes for line in axes.lines]
    drawn = np.concatenate([line.get_xydata().ravel() for line in lines]).astype(float)
    assert all(np.isclose(drawn, estimate).any() for estimate in report.table.estimate)
    saved = pd.read_csv(folder / "report.csv")
    np.testing.assert_allclose(saved.estimate[: len(report.table)], report.table.estimate)


def check_choice(world, policy, fresh):
    """The chosen policy takes only available actions, keeps its limit, and is worth having."""
    chances = world.chances(policy, fresh)
    assert policy.action_names == ACTIONS
    assert not chances[~world.available(fresh)].any()
    if "retired action" in world and "requests" in world:
        table = world.candidates(fresh)
        assert not policy.sample(table, explore=0.5)[0][table.item == "mail"].any()
    elif "retired action" in world:
        assert "mail" not in policy.sample(fresh, explore=0.5)[0]
    value = true_values(world, chances, fresh)
    assert "limits" not in world or value["cost"] <= world.limits["at_most"]["cost"] + 0.01
    assert value["visit"] > fresh.level.mean() + 0.06


def check_ranking(world, policy, rows, folder):
    """A ranking's file and its draws decide as it does."""
    chances = policy.predict_proba(table := world.candidates(rows))[:, 0]
    policy.save(folder / "policy.npz")
    slots, propensities = load_policy(folder / "policy.npz").sample(table, seed=1)
    assert slots.sum() == len(rows)
    np.testing.assert_allclose(propensities, slots * chances)


def check_serving(world, policy, rows, folder):
    """The policy's file, its draws, its ONNX model and its SQL query all decide as it does."""
    chances = policy.predict_proba(rows)
    policy.save(folder / "policy.npz")
    loaded = load_policy(folder / "policy.npz")
    np.testing.assert_array_equal(loaded.predict_proba(rows), chances)
    drawn, propensities = loaded.sample(rows, seed=1)
    taken = pd.Index(ACTIONS).get_indexer(drawn)
    np.testing.assert_allclose(propensities, chances[np.arange(len(rows)), taken])

    if "no contexts" in world and "availability" not in world and "costs by row" not in world:
        with pytest.raises(ValueError, match="no context to take as input"):
            loaded.to_onnx(folder / "policy.onnx")
        return
    loaded.to_onnx(folder / "policy.onnx")
    session = onnxruntime.InferenceSession(folder / "policy.onnx")
    assert json.loads(session.get_modelmeta().custom_metadata_map["action_names"]) == ACTIONS
    types = {"tensor(double)": float, "tensor(int64)": int, "tensor(bool)": bool}
    inputs = {
        i.name: rows[i.name].to_numpy(types.get(i.type, object)) for i in session.get_inputs()
    }
    exported = session.run(["probabilities"], inputs)[0]
    np.testing.assert_allclose(np.broadcast_to(exported, chances.shape), chances, atol=1e-6)

    if "trees" in world:
        query = loaded.to_sql("customers", dialect="duckdb")
        decided = duckdb.connect().register("customers", rows).execute(query).df().action
        assert list(decided) == list(drawn)
