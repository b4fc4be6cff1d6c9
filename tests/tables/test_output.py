from functools import partial
from pathlib import Path

import pandas as pd
import pytest

from pymoo_offpolicy._util.files import replacing
from pymoo_offpolicy.logs import read_table
from pymoo_offpolicy.tables.output import write_table

RUNNABLE = ["=1", "=SUM(1,2)", "+cmd|' /C calc'!A0", "-2+3", "@SUM(A1)", "-A1", "\t=1", "'=1"]
HARMLESS = ["+44 (0)20 7946-0000", "-10%", "-10% off", "@name", "-", "-x_Y7z", "'tis", "1.10", "é"]


@pytest.mark.parametrize("text", RUNNABLE + HARMLESS)
def test_only_text_that_could_run_is_guarded_and_all_is_read_back(text, tmp_path):
    frame = pd.DataFrame({"id": [text], "n": [-1]})
    write_table(frame, tmp_path / "out.csv")
    written = (tmp_path / "out.csv").read_text("utf-8").splitlines()[1]
    assert written.strip('"').startswith(f"'{text}") == (text in RUNNABLE)
    assert read_table(tmp_path / "out.csv", verbatim=True).id.item() == text


def test_a_failure_leaves_the_earlier_file(tmp_path):
    (path := tmp_path / "out.csv").write_text("earlier")
    with pytest.raises(UnicodeError):
        write_table(pd.DataFrame({"id": ["a", "\ud800"]}, dtype=object), path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize("url", ["s3://bucket/a.csv", Path("gs://bucket/a.csv"), "dbfs:/a.csv"])
def test_a_url_is_neither_written_nor_read(tmp_path, monkeypatch, url):
    monkeypatch.chdir(tmp_path)
    for use in partial(write_table, pd.DataFrame({"a": [1]})), read_table:
        with pytest.raises(ValueError, match="is a URL"):
            use(url)
    assert not list(tmp_path.iterdir())


def test_a_file_that_appears_meanwhile_is_not_replaced_unasked(tmp_path):
    def write(path):
        with replacing(path, overwrite=False) as draft:
            draft.write_text("slow")
            path.write_text("quick")

    with pytest.raises(FileExistsError, match="--overwrite"):
        write(tmp_path / "out.csv")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["quick"]
