"""`learn`, `evaluate` and the command on logs that stay on disk, in threads and on a cluster."""

import os
import signal
import time
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd
import pytest

from pymoo_offpolicy import Logs, OffPolicyProblem, evaluate, learn
from pymoo_offpolicy.cli import large, main
from pymoo_offpolicy.logs import blocks, sizing
from pymoo_offpolicy.tables import parts

N = 6000
OPTIONS = {"context": ["u"], "action": "offer", "propensity": 0.5, "maximize": "y"}
OPTIONS |= {"costs": {"mails": {"none": 0, "mail": 1}}}
FLAGS = "--context u --action offer --propensity 1/2 --maximize y --cost mails:none=0,mail=1"
QUICK = {"model": "ridge", "termination": ("n_gen", 5), "seed": 1}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    rng = np.random.default_rng(0)
    u, mailed = rng.normal(size=N), rng.integers(2, size=N)
    frame = pd.DataFrame({"u": u, "offer": np.array(["none", "mail"])[mailed]})
    frame["y"] = rng.binomial(1, 0.3 + 0.3 * mailed * (u > 0))
    frame["who"], frame["day"] = rng.integers(N // 3, size=N), np.arange(N) * 6 // N
    frame.to_parquet(path := tmp_path_factory.mktemp("scan") / "logs", partition_cols=["day"])
    return path


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 1500)
    monkeypatch.setattr(parts, "PIECE", 10_000)


def rule(marker=None):
    """A policy that a worker can unpickle. The first one to take the `marker` is killed."""

    class Rule:
        action_names = "none", "mail"

        def predict_proba(self, table):
            if marker:
                with suppress(FileNotFoundError):
                    marker.unlink()
                    os.kill(os.getpid(), signal.SIGKILL)
            return np.c_[table.u <= 0, table.u > 0]

    return {"rule": Rule()}


def command(folder, out, *more):
    quick = ["--model", "ridge", "--termination", "n_gen=5", "--seed", "1"]
    return ["learn", str(folder), *FLAGS.split(), *quick, "--out", str(out), *map(str, more)]


@pytest.mark.parametrize("changes", [{}, {"group": "who", "time": "day"}])
def test_a_report_is_that_of_the_same_rows_in_memory(folder, small_blocks, changes):
    read, scanned = (
        evaluate(rule(), how(folder, **OPTIONS | changes)) for how in (Logs.read, Logs.scan)
    )
    pd.testing.assert_frame_equal(scanned.table, read.table, check_exact=True)
    assert str(scanned) == str(read)


def test_a_short_log_is_learned_from_as_in_memory(folder):
    read, scanned = (learn(how(folder, **OPTIONS), **QUICK) for how in (Logs.read, Logs.scan))
    pd.testing.assert_frame_equal(scanned.table, read.table, check_exact=True)
    assert "sample of" not in str(scanned)


def test_it_fits_on_a_sample_and_reports_on_all_held_out_rows(folder, small_blocks, monkeypatch):
    monkeypatch.setattr("pymoo_offpolicy.evaluation.margins.HELD_OUT_ROWS", 600)
    logs, budget = Logs.scan(folder, **OPTIONS), {"mails": 0.4}
    report = learn(logs, sample=2000, at_most=budget, **QUICK)
    assert report.fitted_rows == 2000
    assert report.rows + report.training_rows == N
    assert f"a sample of 2,000 of the {report.training_rows:,}" in " ".join(str(report).split())
    policy = report.select(maximize="y", at_most=budget)
    assert 0.3 < report.shares.loc[policy.name, "mail"] < 0.4
    for whole in logs, Logs.read(folder, **OPTIONS):
        with pytest.raises(ValueError, match="was fitted on rows of these logs"):
            evaluate(policy, whole)
    with pytest.raises(ValueError, match="test shares rows"):
        learn(Logs.read(folder, **OPTIONS), test=logs)


def test_what_needs_all_rows_in_memory_is_refused_at_once(folder):
    logs = Logs.scan(folder, **OPTIONS)
    for call in (
        partial(learn, logs, criterion="esr"),
        partial(learn, logs.sample(), test=logs, criterion="esr"),
        partial(evaluate, rule(), logs, utilities=[np.sum]),
        partial(OffPolicyProblem, logs=logs),
    ):
        with pytest.raises(ValueError, match=r"in memory.*\.sample\(\)"):
            call()


def test_the_sample_is_limited_by_its_cells_and_a_larger_fit_is_refused(folder, monkeypatch):
    logs = Logs.scan(folder, **OPTIONS)  # A row has one feature and 2 × 2 forecasts.
    monkeypatch.setattr(sizing, "SAMPLE_ROWS", 4000)
    for cells, rows in (30_000, 4000), (10_000, 2000):
        monkeypatch.setattr(sizing, "SAMPLE_CELLS", cells)
        assert sizing.rows_to_fit(logs, None) == rows
    monkeypatch.setattr(sizing, "MAX_CELLS", 5000)
    with pytest.raises(ValueError, match=r"takes 5,005 cells, and the limit is 5,000.*sample=1000"):
        learn(logs, sample=1001)


def test_the_command_scans_a_large_file_and_shows_progress(folder, tmp_path, monkeypatch, capsys):
    assert main(command(folder, tmp_path / "read")) == 0
    assert "Scanning" not in capsys.readouterr().out
    monkeypatch.setattr(large, "MOST_ROWS", N - 1)
    assert main(command(folder, tmp_path / "scanned")) == 0
    said = capsys.readouterr()
    assert "Scanning" in said.out
    assert "Making blocks: 100%" in said.err
    assert len({(tmp_path / each / "report.csv").read_text() for each in ("read", "scanned")}) == 1


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("--scheduler unused --no-scan", "leave out --no-scan"),
        ("--criterion esr --scan", "needs all rows in memory"),
    ],
)
def test_flags_that_contradict_each_other_are_refused(folder, tmp_path, capsys, more, message):
    assert main(command(folder, tmp_path / "out", *more.split())) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_scratch_folder_that_is_missing_is_named(folder, tmp_path):
    with pytest.raises(ValueError, match=r"scratch: there is no folder .*gone$"):
        Logs.scan(folder, **OPTIONS, scratch=tmp_path / "gone")


@pytest.mark.parametrize("ending", [s for s in signal.Signals if s.name in ("SIGTERM", "SIGHUP")])
def test_a_terminated_command_leaves_nothing(folder, tmp_path, monkeypatch, request, ending):
    before = signal.signal(ending, signal.SIG_DFL)
    request.addfinalizer(lambda: signal.signal(ending, before))

    def terminate(report, path):
        signal.raise_signal(ending)
        time.sleep(10)

    monkeypatch.setattr("pymoo_offpolicy.reports.Report.to_html", terminate)
    assert main(command(folder, tmp_path / "out", "--scan", "--scratch", tmp_path)) == 130
    assert not list(tmp_path.iterdir())


def test_a_cluster_gives_the_same_report_though_a_worker_is_killed(folder, small_blocks, tmp_path):
    distributed = pytest.importorskip("distributed")
    logs = Logs.scan(folder, **OPTIONS, group="who")
    expected, marker = evaluate(rule(), logs).table, tmp_path / "marker"
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        with distributed.Client(cluster):
            marker.touch()
            again = evaluate(rule(marker), Logs.scan(folder, **OPTIONS, group="who"))
            assert os.getpid() not in logs.map_blocks(lambda block: os.getpid())
        assert not marker.exists()
        pd.testing.assert_frame_equal(again.table, expected, check_exact=True)
        address = cluster.scheduler_address
        assert main(command(folder, tmp_path / "there", "--scheduler", address)) == 0
    assert main(command(folder, tmp_path / "here", "--scan")) == 0
    assert len({(tmp_path / each / "report.csv").read_text() for each in ("here", "there")}) == 1
