import shutil

import pandas as pd
import pytest
from pymoo.indicators.igd import IGD
from pymoo.indicators.igd_plus import IGDPlus
from pymoo.problems import get_problem

from pymoo_offpolicy import PessimisticIPS
from pymoo_offpolicy.algorithms import genetic
from pymoo_offpolicy.studies import (
    Grid,
    Method,
    Results,
    Study,
    load_results,
    run_study,
    store,
    testbed,
)


@pytest.fixture
def no_files(monkeypatch):
    """Skip the tables and plots, which take longer than these runs."""
    monkeypatch.setattr(Results, "save", lambda *_: None)


def test_a_study_writes_its_tables_and_plots(serial):
    folder, results = serial
    assert len(results.table) == 12
    assert results.failures.empty
    assert pd.read_csv(folder / "results.csv")["share"].tolist() == pytest.approx(
        results.table["share"].tolist()
    )
    assert set(pd.read_csv(folder / "summary.csv")["problem"]) == {"zdt1", "dtlz2", "all"}
    assert "baseline" in pd.read_csv(folder / "differences.csv")
    assert len(pd.read_csv(folder / "ranks.csv")) == 3 * 3
    assert len(pd.read_csv(folder / "tests.csv")) == 3 * 3 * 2
    assert set(pd.read_csv(folder / "convergence.csv")["evaluations"]) == {3, 6, 12, 24}
    assert (folder / "tables.md").read_text("utf-8") == results.to_markdown()
    assert (folder / "tables.tex").read_text("utf-8") == results.to_latex()
    plots = sorted(path.name for path in (folder / "plots").iterdir())
    assert plots == ["1-share-by-problem.png", "1-share-convergence.png"]


def test_a_new_indicator_needs_no_new_run(serial):
    results = load_results(serial[0], indicators={"igd": lambda F, front: IGD(front)(F)})
    arrays = results.arrays.iloc[0]
    true_F, front = -arrays["true_values"], -arrays["front"]
    first = results.table.iloc[0]
    assert first["igd"] == pytest.approx(IGD(front)(true_F))
    assert first["igd_plus"] == pytest.approx(IGDPlus(front)(true_F))
    assert first["additive_epsilon"] == pytest.approx((true_F[:, None] - front).max(2).min(0).max())
    assert arrays["X"].shape == (3, 16)
    last = results.convergence("igd").query("evaluations == 24")
    summary = results.summary("igd").query("method in @results.study.methods")
    assert sorted(last["mean"]) == pytest.approx(sorted(summary["mean"]))


def test_objects_serve_as_problems_and_estimators(tmp_path):
    def study(beta=5.0, name="zdt1"):
        problems = {"mine": get_problem(name, n_var=4), "three": get_problem("dtlz2", n_var=5)}
        methods = [
            Method("object", PessimisticIPS(beta=beta), "bilinear", "random"),
            "text=pessimistic-ips(beta=5)/bilinear/random",
            "usual=pessimistic-ips/bilinear/random",
        ]
        return Study(Grid(problems, methods, n=40, K=2, seeds=1))

    results = run_study(study(), tmp_path, workers=1)
    assert results.table[["m", "n_var"]].drop_duplicates().to_numpy().tolist() == [[2, 4], [3, 5]]
    assert results.summary().query("problem == 'all'")["runs"].tolist() == [2] * 5
    as_object, as_text, usual = results.arrays["F"][:3]
    assert as_object == pytest.approx(as_text)
    assert (as_object > usual).all()
    loaded = load_results(tmp_path)
    assert loaded.table.equals(results.table)
    assert loaded.table["estimator"][0] == "PessimisticIPS(beta=5.0, sigma=1.0)"
    for other in study(beta=4.0), study(name="zdt2"):
        with pytest.raises(ValueError, match="holds another study"):
            run_study(other, tmp_path, workers=1)


def test_methods_get_the_same_logs_and_budget(serial):
    table = serial[1].table
    assert (table.groupby(["problem", "seed"])["logging_share"].nunique() == 1).all()
    assert table["logging_share"].nunique() == 4
    used = table.groupby("method")["evaluations"].max().to_dict()
    assert used == {"pessHVI": 24, "NSGA-II": 24, "Random": 3}


@pytest.mark.usefixtures("no_files")
def test_a_log_is_simulated_once_and_nothing_is_printed(tmp_path, monkeypatch, capsys):
    calls, simulate = [], testbed.simulate_logs
    monkeypatch.setattr(
        testbed, "simulate_logs", lambda *a, **k: calls.append(a) or simulate(*a, **k)
    )
    grids = Grid("zdt1", "Random", n=[30, 40], seeds=1), Grid("zdt1", "Random", n=30, K=2, seeds=1)
    assert len(run_study(Study(*grids), tmp_path, workers=1).table) == 3
    assert len(calls) == 2
    assert capsys.readouterr() == ("", "")


@pytest.mark.usefixtures("no_files")
def test_a_line_cut_short_is_run_again_and_no_other(serial, small_study, tmp_path):
    folder = shutil.copytree(serial[0], tmp_path / "study")
    *kept, last = (folder / "runs.jsonl").read_text().splitlines(keepends=True)
    (folder / "runs.jsonl").write_text("".join(kept) + last[:50])
    assert len(load_results(folder).table) == 11
    table = run_study(small_study, folder, workers=1).table
    assert (folder / "runs.jsonl").read_text().splitlines(keepends=True)[:-1] == kept
    assert table.drop(columns="seconds").equals(serial[1].table.drop(columns="seconds"))


@pytest.mark.usefixtures("no_files")
def test_a_failure_is_recorded_and_repeated_only_on_request(tmp_path, monkeypatch):
    study = Study(Grid("zdt1", ["ips/bilinear/nsga2", "Random"], n=30, K=2, seeds=1), generations=2)
    with monkeypatch.context() as patch:
        patch.setattr(genetic, "nsga2", lambda K: 1 / 0)
        results = run_study(study, tmp_path, workers=1)
    assert results.failures["error"].tolist() == ["ZeroDivisionError: division by zero"]
    assert results.table["share"].notna().tolist() == [False, True]
    assert len(run_study(study, tmp_path, workers=1).failures) == 1
    assert run_study(study, tmp_path, workers=1, retry_failed=True).failures.empty
    assert len((tmp_path / "runs.jsonl").read_text().splitlines()) == 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n": 61}, r"n is \[60\], not \[61\]"),
        ({"generations": 9}, "generations is 8, not 9"),
        ({"methods": ["pessHVI=ips/bilinear/ehvi", "NSGA-II", "Random"]}, "methods"),
    ],
)
def test_another_studys_folder_is_refused_and_left_alone(serial, small_study, change, message):
    before = (serial[0] / "runs.jsonl").read_bytes()
    with pytest.raises(ValueError, match=f"holds another study: .*{message}"):
        run_study(small_study.replace(**change), serial[0], workers=1)
    assert (serial[0] / "runs.jsonl").read_bytes() == before


def test_a_folder_with_other_files_is_refused(small_study, tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(ValueError, match="neither empty nor a study's folder"):
        run_study(small_study, tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_folder_in_use_is_refused(small_study, tmp_path):
    with store.claimed(tmp_path, small_study), pytest.raises(ValueError, match="is running"):
        run_study(small_study, tmp_path)


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        (Grid("zdt1", "ips(cap=1)/bilinear/nsga2"), "IPS has no argument 'cap'"),
        (Grid("zdt1", "ips/bilinear/nsga2(pop_factor=0)"), "pop_factor must be a whole number"),
        (Grid("zdt1", "ips(clip=x)/bilinear/nsga2"), "with literal values"),
        (Grid("zdt9", "Random"), "'zdt9' is not among the problems; known: dtlz1"),
        (Grid("zdt1", "ips/bilinear/nsga"), "'nsga' is not among the algorithms"),
        (Grid("zdt1", "Random", m=3), "'zdt1' refuses m=3"),
    ],
)
def test_a_slip_stops_the_study_before_it_takes_the_folder(grid, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        run_study(grid, tmp_path / "study")
    assert not (tmp_path / "study").exists()
