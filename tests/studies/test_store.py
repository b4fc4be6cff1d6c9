import shutil
from pathlib import Path

import pytest

from pymoo_offpolicy.studies import Grid, Study, load_results, run_study

FORMAT_1 = Path(__file__).parent / "fixtures" / "format-1"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FORMAT_1, tmp_path / "study")


def test_format_1_is_read_and_resumed(folder):
    stored = load_results(folder)
    assert stored.table["method"].tolist() == ["pessHVI", "Random", "pessHVI"]
    assert stored.table["log_seed"].tolist() == [228167369, 228167369, 3249447837]
    assert stored.failures["error"].tolist() == ["MemoryError: "]
    assert stored.table["logging_share"][0] == 0.655449998409365
    logging = stored.summary("hypervolume").query("method == '(logging policy)'")
    assert logging["mean"].item() == pytest.approx(0.655449998 * 0.308113377 / 0.537695532)
    assert stored.arrays["X"].isna().all()
    assert "0.538" in stored.to_markdown()
    study = Study(Grid("zdt1", ["pessHVI", "Random"], n=50, K=2, seeds=2), generations=5)
    with pytest.warns(UserWarning, match=r"begun by release 0\.1\.0"):
        table = run_study(study, folder, workers=1).table
    assert table["share"].notna().tolist() == [True, True, False, True]
    assert table["seconds"][:2].tolist() == stored.table["seconds"][:2].tolist()
    assert table["igd_plus"].notna().tolist() == [False, False, False, True]


def test_a_run_that_is_repeated_in_a_folder_of_format_1_keeps_that_formats_protocol(folder):
    before = load_results(folder).table.iloc[0]
    lines = (folder / "runs.jsonl").read_text().splitlines(keepends=True)
    (folder / "runs.jsonl").write_text("".join(lines[1:]))
    study = Study(Grid("zdt1", ["pessHVI", "Random"], n=50, K=2, seeds=2), generations=5)
    with pytest.warns(UserWarning, match="begun by release"):
        after = run_study(study, folder, workers=1).table.iloc[0]
    assert after["policies"] == before["policies"] == 1
    assert after["share"] == pytest.approx(before["share"], rel=1e-4)


def test_the_true_front_is_stored_once_for_each_log(serial):
    assert (serial[0] / "runs.jsonl").read_text().count('"front"') == 4
    assert serial[1].arrays["front"].notna().all()


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("study.json", '"format": 1', '"format": 3', "has format 3; this version reads formats 1"),
        ("study.json", '"grids"', '"grid"', "study.json is damaged"),
        ("runs.jsonl", '"Random"', "Random", "runs.jsonl is damaged in line 2"),
    ],
)
def test_what_cannot_be_read_is_named(folder, name, old, new, message):
    (folder / name).write_text((folder / name).read_text().replace(old, new))
    with pytest.raises(ValueError, match=message):
        load_results(folder)


def test_a_folder_without_a_study_is_named(tmp_path):
    with pytest.raises(ValueError, match="holds no study"):
        load_results(tmp_path)
