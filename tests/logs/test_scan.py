"""Scanned logs are the blocks that the same table gives in memory, however it is cut."""

import gc
import os
import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from pymoo_offpolicy import Logs
from pymoo_offpolicy.logs import blocks
from pymoo_offpolicy.logs.disk import store
from pymoo_offpolicy.tables import parts

N = 2400
OPTIONS = {"context": ["u", "town"], "action": "offer", "propensity": "p", "maximize": ["y", "z"]}


def table(seed=0, chances=(("none", 0.5), ("mail", 0.3), ("call", 0.2)), n=N):
    rng, chances = np.random.default_rng(seed), dict(chances)
    offer = rng.choice(list(chances), n, p=list(chances.values()))
    frame = pd.DataFrame({"u": rng.normal(size=n), "town": rng.choice(["x", "y"], n)})
    frame.loc[n - 3, "u"], frame.loc[n - 2, "town"] = np.nan, "late"
    return frame.assign(
        offer=offer,
        p=pd.Series(offer).map(chances),
        y=(np.arange(n) == n - 1) * 1.0,
        z=rng.normal(size=n),
        who=rng.integers(n // 4, size=n),
        day=seed * 10 + np.arange(n) * 10 // n,
        price=rng.random(n),
        open=(offer == "call") | (rng.random(n) < 2),
    )


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 900)
    monkeypatch.setattr(parts, "PIECE", 6000)


def folder(path, frame, count=4):
    path.mkdir()
    for k, rows in enumerate(np.array_split(np.arange(len(frame)), count)):
        frame.iloc[rows].to_parquet(path / f"part-{k}.parquet", index=False)
    return path


def contents(logs):
    arrays = "contexts", "actions", "rewards", "logged_propensities", "supported", "distribution"
    return {
        **{name: getattr(logs, name) for name in (*arrays, "groups", "times", "available")},
        "about": (logs.action_names, logs.names, logs.bounds, logs.encoding.to_dict()),
        "given": logs.given_contexts.astype("string").fillna("").to_numpy(),
        "loggers": [(len(own), own.supported.any(0)) for own in logs.loggers.values()],
    }


def assert_same(scanned, read):
    assert len(scanned) == len(read)
    np.testing.assert_equal(scanned.map_blocks(contents), read.map_blocks(contents))
    assert read.provenance.overlaps(scanned.provenance)


@pytest.mark.parametrize(
    "changes",
    [
        {"group": "who", "time": "day", "categorical": [], "available": {"call": "open"}},
        {"costs": {"c": {"none": 0, "mail": 1, "call": "price"}}, "bounds": {"z": (-9, 9)}},
        {"propensity": {"none": 0.5, "mail": 0.3}, "context": ["who"], "categorical": "who"},
    ],
)
def test_a_folder_gives_the_blocks_of_memory(tmp_path, changes):
    path = folder(tmp_path / "logs", table())
    assert_same(Logs.scan(path, **OPTIONS | changes), Logs.read(path, **OPTIONS | changes))


@pytest.mark.parametrize("key", ["offer", "day"])
def test_folders_by_action_or_by_day(tmp_path, key):
    table().to_parquet(tmp_path / "logs", partition_cols=[key])
    assert_same(Logs.scan(tmp_path / "logs", **OPTIONS), Logs.read(tmp_path / "logs", **OPTIONS))


def test_a_dask_frame_whose_categories_differ_by_partition():
    frame = table().assign(town=lambda t: t.town.map({"x": "1", "y": "2", "late": "3"}))
    lazy = dd.from_pandas(frame, npartitions=5).astype({"town": "category"})
    read = Logs.from_frame(frame.astype({"town": "category"}), **OPTIONS)
    assert_same(Logs.scan(lazy, **OPTIONS), read)


def test_text_in_which_only_a_late_piece_shows_codes(tmp_path, monkeypatch):
    from pymoo_offpolicy.tables import files

    monkeypatch.setitem(files.read_pieces.__wrapped__.__kwdefaults__, "rows", 300)
    frame = table().assign(town=lambda t: t.town.map({"x": "10", "y": "20", "late": "007"}))
    frame.loc[5, "town"] = None
    frame.to_csv(path := tmp_path / "logs.csv.gz", index=False)
    assert_same(scanned := Logs.scan(path, **OPTIONS), Logs.read(path, **OPTIONS))
    assert "town=007" in scanned.encoding.feature_names


def test_a_long_log_is_shuffled_in_two_rounds_and_surveyed_by_spaced_rows(tmp_path, monkeypatch):
    from pymoo_offpolicy.logs import schema

    monkeypatch.setattr(blocks, "BLOCK_ROWS", 500)
    monkeypatch.setattr(store, "MOST_BINS", 2)
    monkeypatch.setattr(schema, "spacing", lambda rows: 7)
    path = folder(tmp_path / "logs", table(), 8)
    assert_same(Logs.scan(path, **OPTIONS), Logs.read(path, **OPTIONS))


def test_an_action_that_a_single_row_took(tmp_path):
    frame = table()
    frame.loc[N - 9, ["offer", "p"]] = "gift", 0.001
    path = folder(tmp_path / "logs", frame)
    assert_same(Logs.scan(path, **OPTIONS), Logs.read(path, **OPTIONS))


def test_several_loggers_by_column_by_file_and_by_concat(tmp_path):
    first, second = table(1, {"none": 0.5, "mail": 0.5}, 600), table(2, {"none": 0.2, "call": 0.8})
    both = pd.concat([second.assign(v="v2"), first.assign(v="v1")]).sort_values("price")
    path, options = folder(tmp_path / "both", both), OPTIONS | {"logger": "v", "group": "who"}
    assert_same(scanned := Logs.scan(path, **options), Logs.read(path, **options))
    assert list(scanned.sample().loggers) == ["v1", "v2"]

    paths = [folder(tmp_path / "first", first), folder(tmp_path / "second", second)]
    assert_same(Logs.scan(paths, **OPTIONS), Logs.read(paths, **OPTIONS))
    own = [OPTIONS | {"propensity": p} for p in (0.5, {"none": 0.2})]
    scans, reads = (
        [how(p, **o) for p, o in zip(paths, own, strict=True)] for how in (Logs.scan, Logs.read)
    )
    assert_same(Logs.concat(scans), Logs.concat(reads))
    with pytest.raises(ValueError, match="share rows"):
        Logs.concat([scans[0], scans[0]])
    assert_same(Logs.concat([reads[0], scans[1]]), Logs.concat(reads))


def test_a_part_of_a_concat_is_known_though_its_categories_change(tmp_path):
    options = OPTIONS | {"context": "town", "maximize": "y"}
    frames = table(1, n=1000), table(2, n=100).replace({"town": {"x": "z"}})
    first, second = (
        Logs.scan(folder(tmp_path / str(k), each[["town", "offer", "p", "y"]], 1), **options)
        for k, each in enumerate(frames)
    )
    parts = Logs.concat([first, second]).provenance.parts
    assert [first.provenance.overlaps(part) for part in parts] == [True, False]


def test_a_row_number_is_no_time_though_the_rows_checked_are_a_sample(tmp_path):
    frame = table().drop(columns="day")
    frame = pd.concat([frame[:1200].sort_values("offer"), frame[1200:]])
    path = folder(tmp_path / "logs", frame.assign(k=range(N)), 1)
    assert len(Logs.scan(path, **OPTIONS)) == len(Logs.read(path, **OPTIONS))


def test_propensities_are_estimated_in_each_block(tmp_path):
    path = folder(tmp_path / "logs", table(n=1000), 1)
    logs = Logs.scan(path, **OPTIONS | {"propensity": "estimate", "context": [], "innocent": "p"})
    assert logs.propensities_estimated
    sample = logs.sample()
    np.testing.assert_allclose(
        sample.logged_propensities, np.array([0.2, 0.3, 0.5])[sample.actions], atol=0.06
    )


def rows_of(logs):
    found = logs.map_blocks(lambda block: block.given_contexts.assign(time=block.times))
    return pd.concat(found).sort_index()


@pytest.mark.parametrize("changes", [{"group": "who"}, {"time": "day"}, {"time": "price"}])
def test_a_split_keeps_groups_whole_and_holds_out_the_latest(tmp_path, changes):
    frame = table()
    logs = Logs.scan(folder(tmp_path / "logs", frame), **OPTIONS | changes)
    train, test = logs.split(0.3, seed=1)
    before, after = rows_of(train), rows_of(test)
    assert (len(before), len(after)) == (len(train), len(test))
    assert sorted([*before.index, *after.index]) == list(range(N))
    assert abs(len(test) / N - 0.3) < 0.05
    if "group" in changes:
        assert not set(frame.who[before.index]) & set(frame.who[after.index])
    else:
        assert before.time.max() < after.time.min()
    assert rows_of(logs.split(0.3, seed=1)[1]).equals(after)
    assert logs.provenance.overlaps(train.sample().provenance)
    assert not test.provenance.overlaps(train.sample().provenance)


def test_a_sample_has_whole_groups_from_all_parts(tmp_path):
    frame = table()
    logs = Logs.scan(folder(tmp_path / "logs", frame), **OPTIONS, group="who")
    sample = logs.sample(1200)
    rows = frame.loc[sample.given_contexts.index]
    assert 1200 <= len(sample) < 1215
    assert len(rows) == frame.who.isin(rows.who).sum()
    assert rows.day.value_counts().min() > 90
    np.testing.assert_array_equal(sample.groups, pd.factorize(rows.who)[0])
    np.testing.assert_array_equal(sample.rewards, rows[["y", "z"]])
    np.testing.assert_array_equal(sample.logged_propensities, rows.p)
    assert len(logs.sample()) == N
    with pytest.raises(AttributeError, match=r"take a sample\(\)"):
        _ = logs.rewards


def test_a_table_of_few_values_is_recognised_in_memory(tmp_path):
    path = folder(tmp_path / "logs", table()[["town", "offer", "p", "y"]])
    options = OPTIONS | {"context": "town", "maximize": "y"}
    assert (
        Logs.read(path, **options).provenance.within <= Logs.scan(path, **options).provenance.within
    )


@pytest.mark.parametrize(
    ("name", "value", "changes"),
    [
        ("z", np.nan, {}),
        ("p", 1.5, {}),
        ("offer", None, {}),
        ("u", np.inf, {}),
        ("who", None, {"group": "who"}),
        ("z", 10, {"bounds": {"z": (-9, 9)}}),
        ("open", False, {"available": {"call": "open"}}),
        ("z", 0, {"context": "twon"}),
        ("z", 0, {"context": "y"}),
        ("z", 0, {"propensity": 0.5}),
    ],
)
def test_a_bad_cell_in_the_last_part_gets_the_message_of_memory(tmp_path, name, value, changes):
    frame = table()
    frame.loc[frame.index[frame.offer == "call"][-1], name] = value
    path, messages = folder(tmp_path / "logs", frame), []
    (scratch := tmp_path / "scratch").mkdir()
    for how in Logs.read, lambda *a, **k: Logs.scan(*a, **k, scratch=scratch):
        with pytest.raises(ValueError, match=r"\w+") as error:
            how(path, **OPTIONS | changes)
        messages.append(str(error.value))
    assert messages[0] == messages[1]
    assert not list(scratch.iterdir())


def test_the_checks_see_what_no_single_part_shows(tmp_path):
    drifting = pd.concat([table(0, {"a": 0.8, "b": 0.2}), table(1, {"a": 0.2, "b": 0.8})])
    with pytest.raises(ValueError, match="change with the time in 'day'"):
        Logs.scan(folder(tmp_path / "drift", drifting), **OPTIONS | {"propensity": 0.5})
    once = table(n=300).assign(customer=np.random.default_rng(0).permutation(300))
    again = pd.concat([once.assign(u=once.u + k) for k in range(8)])
    with pytest.raises(ValueError, match="give group="):
        Logs.scan(
            folder(
                tmp_path / "ids",
                again[[*OPTIONS["context"], "offer", "p", "y", "z", "customer"]],
                8,
            ),
            **OPTIONS,
        )


def test_what_cannot_be_scanned_is_refused(tmp_path, monkeypatch):
    path = folder(tmp_path / "logs", table().assign(half=np.arange(N) % 2))
    with pytest.raises(ValueError, match="a file, a folder or a Dask frame"):
        Logs.scan(table(), **OPTIONS)
    with pytest.raises(ValueError, match="did you mean 'group'"):
        Logs.scan(path, **OPTIONS, gruop="who")
    with pytest.raises(ValueError, match=r"available: Logs\.scan needs a dict"):
        Logs.scan(path, **OPTIONS, available=np.ones((N, 3), bool))
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 200)
    with pytest.raises(ValueError, match="the groups are so large"):
        Logs.scan(path, **OPTIONS, group="half")


def test_the_scratch_folder_lasts_as_long_as_the_logs_and_their_sides(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    _, test = Logs.scan(folder(tmp_path / "logs", table()), **OPTIONS, scratch=scratch).split()
    assert sum(pickle.loads(pickle.dumps(test)).map_blocks(len)) == len(test)
    gc.collect()
    assert sum(test.map_blocks(len)) == len(test)
    del _, test
    gc.collect()
    assert not list(scratch.iterdir())


@pytest.mark.skipif(os.name != "posix", reason="these are POSIX permissions")
@pytest.mark.parametrize(
    ("parent", "named", "expected"),
    [(0o2770, True, 0o770), (0o755, True, 0o750), (0o1777, True, 0o700), (0o777, False, 0o700)],
)
def test_the_scratch_folder_is_shared_only_like_a_named_parent(tmp_path, parent, named, expected):
    tmp_path.chmod(parent)
    with dask.config.set({"temporary-directory": tmp_path}):
        scratch = store.Scratch(tmp_path if named else None)
    assert scratch.path.stat().st_mode & 0o777 == expected
    assert scratch.put("rows")[0].path.stat().st_mode & 0o777 == expected & 0o666
