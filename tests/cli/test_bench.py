import json
import subprocess
import sys
import time

import pandas as pd
import pytest

from pymoo_offpolicy.algorithms import genetic
from pymoo_offpolicy.cli import main
from pymoo_offpolicy.studies import METHODS, PRESETS

SMALL = ["--problems", "zdt1", "-n", "40", "-K", "2", "--generations", "5", "--workers", "1"]


def test_a_preset_takes_overrides_and_prints_progress_and_a_summary(tmp_path, capsys):
    options = ["--methods", "pessHVI,pessGreedy", "--seeds", "3-4", "--no-paper-divisor"]
    assert main(["bench", "figure3", *SMALL, *options, "--out", str(tmp_path)]) == 0
    out, err = capsys.readouterr()
    table = pd.read_csv(tmp_path / "results.csv")
    assert (set(table["split"]), set(table["seed"])) == ({"paper"}, {3, 4})
    assert f"{table['share'][table['method'] == 'pessHVI'].mean():.3f} ±" in out
    assert "4/4" in err
    assert "pessGreedy took 1000 evaluations at K=2; its budget is 10" in err


def test_options_objects_and_a_later_report(tmp_path, capsys, monkeypatch):
    source = "from pymoo.problems import get_problem\nsmall = get_problem('zdt1', n_var=4)"
    (tmp_path / "bench_problems.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    out = ["--out", str(tmp_path / "out")]
    grid = ["--problem-objects", "bench_problems:small", "--sigma", "0.1", "--n-actions", "3"]
    grid += ["--methods", "b=pessimistic-ips(beta=1,sigma=2)/mixture/best-mixtures,most-logged"]
    assert main(["bench", *SMALL[2:], *grid, "--seeds", "1", "--quiet", *out]) == 0
    assert main(["bench", "--report", "--indicators", "moocore:igd", "--measure", "igd", *out]) == 0
    first = pd.read_csv(tmp_path / "out" / "results.csv").iloc[0]
    assert first[["problem", "sigma", "n_actions"]].tolist() == ["small", 0.1, 3]
    printed = capsys.readouterr().out
    assert f"b (pessimistic-ips(beta=1,sigma=2), mixture)  {first['igd']:.3f}" in printed
    assert "2 of 2 runs are finished" in printed


def test_failures_are_reported_in_the_exit_status(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(genetic, "nsga2", lambda K: 1 / 0)
    methods = ["--methods", "mine=ips/bilinear/nsga2"]
    assert main(["bench", *SMALL, *methods, "--quiet", "--out", str(tmp_path)]) == 1
    out, err = capsys.readouterr()
    assert out == ""
    assert "mine failed in 5 of its runs, first with: ZeroDivisionError" in err


def test_a_killed_study_resumes_with_nothing_lost_or_repeated(tmp_path):
    command = ["bench", *SMALL, "--methods", "pessHVI,Random", "--seeds", "6", "--quiet"]
    command += ["--out", str(tmp_path)]
    runs = tmp_path / "runs.jsonl"
    with subprocess.Popen([sys.executable, "-m", "pymoo_offpolicy", *command]) as process:
        while process.poll() is None and not (runs.exists() and runs.stat().st_size):
            time.sleep(0.005)
        process.kill()
    before = runs.read_text().splitlines()
    assert 0 < len(before) < 12
    assert main(command) == 0
    after = runs.read_text().splitlines()
    assert after[: len(before)] == before
    assert len({(row["seed"], row["method"]) for row in map(json.loads, after)}) == len(after) == 12


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name a preset"),
        (["figure2"], "'figure2' is not a preset; known: quick, figure3"),
        (["quick", "-n", "many"], "'many' is not a whole number"),
        (["quick", "--seeds", "0"], "seeds must be a whole number"),
        (["quick", "--report"], "give no preset or grid"),
        (["quick", "--measure", "best"], "measure must be one of"),
        (["quick", "--workers", "0"], "workers must be a whole number"),
        (["quick", "--methods", "ips/bilinear/best"], "'best' is not among the algorithms"),
    ],
)
def test_bad_arguments_get_one_line(arguments, message, tmp_path, capsys):
    assert main(["bench", *arguments, "--out", str(tmp_path / "out")]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "out").exists()


def test_help_names_the_presets_and_methods_without_loading_the_library():
    command = [sys.executable, "-X", "importtime", "-m", "pymoo_offpolicy", "bench", "--help"]
    shown = subprocess.run(command, capture_output=True, text=True, check=True)
    assert not {"torch", "pandas", "numpy"} & set(shown.stderr.split())
    text = "".join(shown.stdout.split())
    assert [name for name in [*PRESETS, *METHODS] if name not in text] == [
        f"figure{number}" for number in range(4, 9)
    ]
