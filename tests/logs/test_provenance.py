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


def saved(logs):
    return Provenance.from_dict(json.loads(json.dumps(logs.provenance.to_dict())))


def targeted(seed, customers):
    """Draw one of three offers for each customer, of which only the logged propensity is kept."""
    rng = np.random.default_rng(seed)
    chances = np.where(customers[["age"]] > 0, [0.7, 0.3, 0], [0.1, 0.2, 0.7])
    offer = rng.multinomial(1, chances).argmax(axis=1)
    return customers.assign(offer=offer, p=chances[np.arange(len(offer)), offer])


def targeted_logs(frame, **options):
    options |= {"action": "offer", "propensity": "p", "maximize": "visit"}
    return Logs.from_frame(frame, context=["age", "sex"], **options)


@pytest.mark.parametrize("uniform", [True, False])
def test_training_rows_are_recognised_in_a_grown_or_filtered_table(uniform):
    frame, make = (
        (table(n=6000), logs_of) if uniform else (targeted(1, table(n=6000)), targeted_logs)
    )
    trained = saved(make(frame[:3000]).split(seed=0)[0])
    grown = frame.assign(sex=frame.sex.mask(frame.index > 5000, "a"), visit=1 - frame.visit)
    for rows in grown, frame[:3000].query("sex == 'f'"), frame[1500:4500]:
        assert trained.overlaps(make(rows).provenance)
    assert not trained.overlaps(make(frame[3000:]).provenance)


@pytest.mark.parametrize("decimals", [1, 8])
def test_new_decisions_in_the_same_contexts_are_not_taken_for_the_old(decimals):
    customers = table(n=4000).round(decimals)
    first, second = (targeted_logs(targeted(seed, customers)) for seed in (1, 2))
    assert not first.provenance.overlaps(second.provenance)
    assert not saved(first).overlaps(second.provenance)


def test_villages_that_are_randomised_again_are_not_taken_for_the_old_trial():
    people, village = table(n=4000), np.arange(4000) % 8
    options = {"groups": village, "names": ["y"]}
    actions = np.array([[0, 0, 0, 0, 1, 1, 1, 1], [0, 0, 0, 1, 0, 1, 1, 1]])[:, village]
    first, second = (
        Logs(people[["age"]], actions[k], people.spend + k, 0.5, **options) for k in (0, 1)
    )
    assert not first.provenance.overlaps(second.provenance)


def test_the_saved_sketch_has_a_fixed_size_and_does_not_show_which_buckets_hold_rows():
    small, large = logs_of(table(n=300)), logs_of(table(n=3000))
    assert len({len(json.dumps(each.provenance.to_dict())) for each in (small, large)}) == 1
    bits, used = saved(small).sketch.signs, small.provenance.sketch.buckets
    assert abs(np.delete(bits, used).mean()) < 0.02
    assert abs(bits[used].mean()) < 0.2
    assert saved(small).to_dict() == small.provenance.to_dict()


def test_the_digests_in_old_policy_files_still_recognise_their_log():
    written_by_version_2 = {"within": ["57ac6d09cb799ffb"], "apart": [], "parts": []}
    old = Provenance.from_dict(written_by_version_2)
    assert old.overlaps(logs_of(table()[["sex", "offer", "visit"]], context="sex").provenance)
    assert not old.overlaps(logs_of(table(1)[["sex", "offer", "visit"]], context="sex").provenance)


def test_copies_among_discrete_contexts_are_named_as_a_cause():
    frame = table(n=3000)[["age", "sex", "offer", "spend"]].round({"age": 1})
    frame["visit"] = frame.pop("spend") > 3.5
    with pytest.raises(ValueError, match="copies"):
        logs_of(pd.concat([frame, *[frame[frame.visit]] * 20], ignore_index=True))


@pytest.mark.parametrize("share_of_discrete", [0, 0.6])
def test_oversampled_rows_are_refused_as_copies_and_real_duplicates_are_not(share_of_discrete):
    frame = table(n=4000)[["age", "sex", "offer", "visit"]]
    frame["age"] = frame.age.mask(frame.index < 4000 * share_of_discrete, frame.age.round())
    assert frame.duplicated().sum() >= 3800 * share_of_discrete
    logs_of(frame)
    oversampled = pd.concat([frame, frame[-60:], frame[-60:]], ignore_index=True)
    with pytest.raises(ValueError, match="some rows are copies"):
        logs_of(oversampled)
    contexts, (_, _, offer, visit) = oversampled[["age"]], oversampled.T.to_numpy()
    with pytest.raises(ValueError, match="some rows are copies"):
        Logs(contexts, offer, visit, 1 / 3).check_propensities()
    originals = np.r_[0:4000, 3940:4000, 3940:4000]
    Logs(contexts, offer, visit, 1 / 3, groups=originals).check_propensities()
