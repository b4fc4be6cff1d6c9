from contextlib import nullcontext

import numpy as np
import pandas as pd
import polars as pl
import pytest

from pymoo_offpolicy import Logs, SimulatedFilms
from pymoo_offpolicy.logs import blocks
from pymoo_offpolicy.tables import parts

COLUMNS = {
    "request": "request",
    "action": "film",
    "slot": "slot",
    "context": ["age", "device"],
    "features": ["genre", "length"],
    "propensity": "propensity",
    "maximize": "click",
    "costs": {"fee": "fee"},
}


@pytest.fixture(scope="module")
def table():
    table = SimulatedFilms(0).trial(300, slots=2)
    return table.assign(request="r" + table.request.astype(str))


def logs_of(table, **changes):
    return Logs.from_frame(table, **COLUMNS | changes)


def decisions(logs):
    """Each decision's request, slot, film, outcomes and sorted candidates, in any order."""
    logs = logs.sample()
    own, frame = logs.candidates, logs.candidates.frame
    films = np.split(frame.film.to_numpy()[own.entries], own.sizes.cumsum()[:-1])
    shown = frame.iloc[own.shown]
    rewards, candidates = map(tuple, logs.rewards), map(sorted, films)
    return sorted(zip(shown.request, logs.actions, shown.film, rewards, candidates, strict=True))


def test_a_decision_is_a_shown_slot_with_the_candidates_of_its_request(table):
    logs, shown = logs_of(table), table[table.slot > 0]
    assert (len(logs), logs.n_slots, len(set(logs.groups))) == (600, 2, 300)
    np.testing.assert_array_equal(logs.positions, shown.index)
    np.testing.assert_array_equal(logs.rewards, shown[["click", "fee"]])
    np.testing.assert_allclose(logs.candidates.sizes, 1 / shown.propensity)
    np.testing.assert_array_equal(logs.contexts, logs.candidates.requests.inputs(logs.positions))


@pytest.mark.parametrize(
    "slots",
    [
        lambda slot: slot.where(slot > 0),
        lambda slot: slot.where(slot > 0) - 1,
        lambda slot: slot.astype(str).replace("0", ""),
    ],
)
def test_slots_may_be_empty_or_count_from_zero_and_rows_may_be_in_any_order(table, slots):
    other = table.assign(slot=slots(table.slot)).sample(frac=1, random_state=0)
    assert decisions(logs_of(other)) == decisions(logs_of(table))


@pytest.mark.parametrize(("yes", "no"), [(True, False), ("yes", "no")])
def test_yes_and_no_serve_for_one_slot_even_among_empty_cells(table, yes, no):
    expected = decisions(logs_of(table.assign(slot=1 * (table.slot == 1))))
    assert decisions(logs_of(table.assign(slot=table.slot.map({0: no, 1: yes})))) == expected


def test_requests_need_neither_contexts_nor_features(table):
    assert decisions(logs_of(table, context=None, features=None)) == decisions(logs_of(table))


def test_a_request_may_log_only_some_slots_or_none(table):
    logged = np.random.default_rng(0).random(len(table)) < 0.5
    logs = logs_of(table.assign(slot=table.slot * logged))
    assert len(logs) == (table.slot * logged > 0).sum()
    assert all(each in decisions(logs_of(table)) for each in decisions(logs)[:3])


def test_other_libraries_and_an_indexed_request_give_the_same_log(table):
    for other in pl.from_pandas(table), table.set_index(["request", "film"]):
        assert decisions(logs_of(other)) == decisions(logs_of(table))


def test_a_scan_gathers_a_request_from_several_files(table, tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "PIECE", 6000)
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 250)
    shuffled = table.assign(slot=table.slot.where(table.slot > 0) - 1).sample(
        frac=1, random_state=0
    )
    (folder := tmp_path / "log").mkdir()
    for k in range(3):
        shuffled[k::3].to_parquet(folder / f"{k}.parquet", index=False)
    scanned = Logs.scan(folder, scratch=tmp_path, **COLUMNS)
    assert len(scanned.map_blocks(len)) == 3
    assert decisions(scanned) == decisions(logs_of(table))
    assert scanned.provenance.overlaps(logs_of(table).provenance)


def test_a_split_keeps_requests_whole_and_a_sample_takes_only_its_own(table):
    train, test = logs_of(table).split(seed=0)
    assert set(train.given_contexts.request).isdisjoint(test.given_contexts.request)
    assert sorted(decisions(train) + decisions(test)) == decisions(logs_of(table))


def test_joined_logs_may_repeat_ids_and_differ_in_items_and_slots(table):
    (service := SimulatedFilms(1)).release(50)
    later = service.trial(200, slots=3).replace({"genre": {"drama": "horror"}})
    later = later.assign(request="r" + later.request.astype(str))
    joined = Logs.concat(both := [logs_of(table), logs_of(later)])
    assert decisions(joined) == sorted(decisions(both[0]) + decisions(both[1]))
    assert (joined.n_slots, joined.given_contexts.request.nunique()) == (3, 500)
    own = joined.candidates
    np.testing.assert_array_equal(joined.contexts, own.requests.inputs(own.shown))


def test_the_same_requests_are_recognised_only_if_they_showed_the_same():
    service = SimulatedFilms(2)
    first = service.trial(3000, slots=1)
    drawn = first.sample(frac=1, random_state=0).groupby("request").cumcount() == 0
    sizes = first.groupby("request").film.transform("size")
    again = service.show(first.iloc[:, :8], 1 * drawn, 1 / sizes)
    known = logs_of(first).provenance
    assert not known.overlaps(logs_of(again).provenance)
    assert known.overlaps(logs_of(first[first.request < 1000]).provenance)


@pytest.mark.parametrize(
    ("column", "slot", "value", "message"),
    [
        ("age", 0, 99, "'age': it varies within the request 'r7'"),
        ("slot", 0, 1, "the request 'r7', in row .*, has a second item in slot 1"),
        ("slot", 0, 40, "the request 'r7', in row .*, has too few candidates for slot 40"),
        ("slot", 0, 1.5, "1.5 is no slot"),
        ("propensity", 1, np.nan, r"\(request r7\): nan is missing"),
        ("propensity", 2, 0, r"\(request r7\): 0.0 is outside"),
        ("click", 1, np.nan, r"\(request r7\): nan is missing"),
        ("fee", 0, np.nan, "features, column 'fee', row .*: nan is missing"),
        ("length", 0, np.inf, "features, column 'length', row .*: inf is infinite"),
        ("length", 1, np.inf, r"features, column 'length', row .* \(request r7\): inf is"),
        ("age", 1, np.inf, "context, column 'age', row .*: inf is infinite"),
        ("film", 0, None, "action, column 'film', row .* is missing"),
        ("request", 0, None, "request, column 'request', row .* is missing"),
    ],
)
def test_a_bad_cell_is_named(table, column, slot, value, message):
    bad = table.astype(dict.fromkeys(["slot", "length", "age"], float))
    bad.loc[bad.query(f"request == 'r7' and slot == {slot}").index[0], column] = value
    with pytest.raises(ValueError, match=message):
        logs_of(bad)


def test_propensities_are_checked_in_each_slot(table):
    of_the_pair = table.propensity.where(table.slot < 2, table.propensity**2)
    with pytest.raises(ValueError, match="contradict what was shown in slot 2: they are too small"):
        logs_of(table.assign(propensity=of_the_pair))
    with pytest.raises(ValueError, match="the logger is deterministic"):
        logs_of(table, propensity=1)


@pytest.mark.parametrize(
    ("favoured", "message"),
    [
        ("-length", "candidates with a low 'length' were shown"),
        ("buzz", "some items were shown"),
        ("0 * buzz", None),
    ],
)
def test_a_logger_with_favourites_cannot_claim_to_be_uniform(favoured, message):
    table, rng = SimulatedFilms(0).trial(3000, slots=1), np.random.default_rng(0)
    odds = np.exp(2 * (score := table.eval(favoured)) / (score.std() or 1))
    places = (rng.exponential(size=len(table)) / odds).groupby(table.request).rank()
    table = table.assign(slot=places == 1, click=1 * (rng.random(len(table)) < 0.2))
    table["true"] = odds / odds.groupby(table.request).transform("sum")
    table["uniform"] = 1 / odds.groupby(table.request).transform("size")
    features = ["length"] * ("length" in favoured)
    logs_of(table, propensity="true", features=features, costs=None)
    with pytest.raises(ValueError, match=message) if message else nullcontext():
        logs_of(table, propensity="uniform", features=features, costs=None)


def test_the_chance_of_being_shown_in_any_slot_gets_a_warning(table):
    with pytest.warns(UserWarning, match="account for only 50% of the candidates"):
        logs_of(table.assign(propensity=2 * table.propensity))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"slot": None}, "request needs slot"),
        ({"request": None}, "need request too"),
        ({"propensity": "estimate"}, "cannot be estimated for rankings"),
        ({"costs": {"fee": {"F0001": 1}}}, "give a column for each"),
        ({"action_names": ["F0001"]}, "action_names is for fixed actions"),
        ({"features": ["age"]}, "'age' is named twice"),
        ({"features": ["lenght"]}, "features: there is no column 'lenght'"),
        ({"features": ["click"]}, "not known before the decision"),
        ({"group": "film"}, "the request 'r0', in row .*, has a second group"),
    ],
)
def test_options_that_cannot_work_are_refused(table, changes, message):
    with pytest.raises(ValueError, match=message):
        logs_of(table, **changes)


def test_logs_that_show_nothing_or_have_fixed_actions_are_refused(table):
    with pytest.raises(ValueError, match="marks no row as shown"):
        logs_of(table.assign(slot=0))
    fixed = pd.DataFrame({"age": [1, 2], "film": ["a", "b"], "click": [0, 1]})
    options = {"action": "film", "propensity": 0.5, "maximize": "click"}
    with pytest.raises(ValueError, match="its contexts are"):
        Logs.concat([Logs.from_frame(fixed, context="age", **options), logs_of(table, costs=None)])
