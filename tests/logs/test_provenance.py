import json

import numpy as np
import pandas as pd
import pytest

from pymoo_offpolicy.logs import Logs, Provenance


def table(seed=0, n=600):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": rng.normal(size=n),
            "income": rng.exponential(size=n),
            "sex": rng.choice(["f", "m"], n),
            "offer": rng.choice(["a", "b", "c"], n),
            "visit": rng.integers(2, size=n),
            "spend": rng.exponential(size=n),
        }
    )


def logs_of(frame, context=("age", "sex"), maximize="visit"):
    return Logs.from_frame(
        frame, context=context, action="offer", propensity=1 / 3, maximize=maximize
    )


def overlap(a, b):
    saved = Provenance.from_dict(json.loads(json.dumps(a.provenance.to_dict())))
    assert saved.overlaps(b.provenance) == b.provenance.overlaps(saved)
    return saved.overlaps(b.provenance)


def test_a_log_is_recognised_in_other_shapes(tmp_path):
    frame = table()
    logs = logs_of(frame)
    frame.to_csv(tmp_path / "logs.csv", index=False)
    for same in (
        logs_of(pd.read_csv(tmp_path / "logs.csv")),
        logs_of(frame.sample(frac=1, random_state=0)),
        logs_of(frame.replace({"a": "z"})),
        logs_of(frame, context="income", maximize="spend"),
        logs_of(frame, context=[]),
        Logs(logs.contexts[:, ::-1], logs.actions, frame["spend"], 1 / 3),
    ):
        assert overlap(logs, same)
        assert overlap(logs.split(seed=0)[0], same)


def test_only_the_sides_of_a_split_are_apart():
    logs = logs_of(table())
    train, test = logs.split(seed=1)
    inner_train, inner_test = train.split(seed=1)
    for a, b in [(train, test), (inner_train, inner_test), (inner_train, test)]:
        assert not overlap(a, b)
    for other in (logs, train, inner_test, logs.split(seed=2)[1]):
        assert overlap(train, other)
    assert overlap(train, Logs(train.contexts, train.actions, train.rewards, 1 / 3))


def test_a_split_is_the_same_only_if_it_picks_the_same_rows():
    train, _ = logs_of(table()).split(seed=1)
    assert not overlap(train, logs_of(table(), maximize="spend").split(seed=1)[1])
    assert overlap(train, logs_of(table()[::-1]).split(seed=1)[1])


def test_sides_with_equal_values_are_still_apart():
    train, test = Logs(np.zeros(2), [0, 0], [1, 1], [0.5, 0.5], n_actions=2).split(0.5)
    assert overlap(train, train)
    assert not overlap(train, test)


@pytest.mark.parametrize("kept", [[], ["age", "income", "sex"], ["offer", "visit"]])
def test_unrelated_logs_do_not_overlap(kept):
    first = table(0)
    assert not overlap(logs_of(first), logs_of(table(1).assign(**first[kept])))


def test_nothing_is_kept_for_single_rows():
    sizes = [len(json.dumps(logs_of(table(n=n)).provenance.to_dict())) for n in (300, 3000)]
    assert sizes[0] == sizes[1] < 500
