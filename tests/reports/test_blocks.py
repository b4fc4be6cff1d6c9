"""A report rests on summaries of blocks, and says the same however the log is cut."""

import gc
import pickle

import numpy as np
import pandas as pd
import pytest

from pymoo_offpolicy import Logs, evaluate
from pymoo_offpolicy.evaluation.config import EvaluationConfig
from pymoo_offpolicy.evaluation.strata import Stratum
from pymoo_offpolicy.logs import blocks
from pymoo_offpolicy.reports.evaluation import report_on

METADATA = (
    "names maximize signs action_names n_actions encoding bounds cost_terms provenance "
    "propensities_estimated time_label available_columns n_slots subgroup_names _schema"
)


class Remote:
    """Logs whose rows are only ever seen in blocks, by functions that travel."""

    def __init__(self, logs):
        vars(self).update({name: getattr(logs, name) for name in METADATA.split()})
        self._rows, self._blocks = len(logs), logs.map_blocks(lambda block: block)

    def __len__(self):
        return self._rows

    def map_blocks(self, function):
        function = pickle.loads(pickle.dumps(function))
        return [pickle.loads(pickle.dumps(function(block))) for block in self._blocks]


class Targeted:
    def predict_proba(self, contexts):
        return np.eye(3)[np.where(contexts[:, 0] > 0, 2, 0)]


@pytest.mark.parametrize("grouped", [False, True])
def test_blocks_give_the_intervals_of_the_whole(world, monkeypatch, grouped):
    groups = np.arange(8000) // 20 if grouped else None
    logs = world.draw(8000, costs={"cost": [0, 1, 4]}, groups=groups)
    whole = evaluate([Targeted()], logs)
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 1000)
    cut = evaluate([Targeted()], logs)
    assert (cut.rows, cut.groups, cut.context_helped) == (8000, whole.groups, True)
    assert np.allclose(cut.shares, whole.shares)
    for name in "table", "constant_table", "blind", "context":
        ours, theirs = (getattr(each, name).filter(like="diff") for each in (cut, whole))
        widths = (theirs.diff_upper - theirs.diff_lower).to_numpy()[:, None]
        assert (abs(ours - theirs) <= 0.12 * widths + 1e-12).all(axis=None)


def test_rows_are_touched_only_in_blocks(world, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 700)
    parts = [world.draw(1000, seed=k, times=k + np.arange(1000) / 1000) for k in range(2)]
    train, test = Logs.concat(parts).split(0.6)
    here, there = (
        report_on(
            {"p": Targeted()}, EvaluationConfig(where(test), training=where(train), split=True)
        )
        for where in (lambda logs: logs, Remote)
    )
    assert there.table.equals(here.table)
    assert repr(there) == repr(here)


def test_what_varies_between_a_few_large_groups_is_not_lost(world, monkeypatch):
    rng, groups = np.random.default_rng(0), np.arange(2400) // 200
    rewards = rng.random(12)[groups]
    logs = Logs(np.zeros((2400, 1)), rng.integers(3, size=2400), rewards, 1 / 3, groups=groups)
    whole = evaluate([Targeted()], logs).table.iloc[-1]
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 100)
    cut = evaluate([Targeted()], logs).table.iloc[-1]
    assert cut.lower <= whole.lower < whole.upper <= cut.upper


def test_a_baseline_by_one_of_many_categories_is_subtracted():
    rng = np.random.default_rng(0)
    shops, actions = rng.integers(200, size=6000), rng.integers(3, size=6000)
    rewards = 5 * rng.normal(size=200)[shops] + rng.normal(size=6000)
    logs = Logs(pd.DataFrame({"shop": shops}), actions, rewards, 1 / 3, categorical="shop")

    class First:
        def predict_proba(self, contexts):
            return np.eye(3)[np.zeros(len(contexts), int)]

    row = evaluate([First()], logs, joint=False).table.iloc[0]
    assert row.diff_upper - row.diff_lower < 1.3 * 2 * 1.96 * np.sqrt(2 / 6000)


@pytest.mark.parametrize("loggers", [1, 2])
def test_a_block_is_freed_without_the_garbage_collector(loggers, request):
    rng = np.random.default_rng(0)
    parts = [
        Logs(rng.normal(size=(600, 2)), rng.integers(3, size=600), rng.random(600), 1 / 3)
        for _ in range(loggers)
    ]
    gc.collect()
    gc.disable()
    request.addfinalizer(gc.enable)
    evaluate([Targeted()], Logs.concat(parts), baseline=0)
    assert not [each for each in gc.get_objects() if type(each) is Stratum]
