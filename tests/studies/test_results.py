import numpy as np
import pandas as pd
import pytest

from pymoo_offpolicy.studies import Grid, Results, Study
from pymoo_offpolicy.studies.design import KEY

METHODS = ["pessHVI", "Random"]


def results_of(*grids, scores=lambda run: {}):
    study = Study(*grids)
    usual = {"share": 0.5, "hypervolume": 0.1, "evaluations": 10}
    usual["references"] = {"(logging policy)": {"share": 0.25}}
    rows = {}
    for run in study.runs():
        given = scores(run)
        measures = given if "error" in given else usual | given
        rows[run.key] = dict(zip(KEY, run.key, strict=True)) | measures
    return Results(study, rows)


def row_of(table, **values):
    (row,) = table[(table[list(values)] == pd.Series(values)).all(axis=1)].itertuples()
    return row.mean, row.se, row.runs


def by_seed(run):
    level = {"zdt1": [0.1, 0.2, 0.6], "wfg4": [0.5, 0.7, 0.9]}[run.scenario.problem]
    return {"share": level[run.scenario.seed] + 0.05 * (run.method.label == "pessHVI")}


def test_means_and_standard_errors():
    summary = results_of(Grid(["zdt1", "wfg4"], METHODS, seeds=3), scores=by_seed).summary()
    zdt1, wfg4 = (0.07 / 3) ** 0.5, (0.04 / 3) ** 0.5
    assert row_of(summary, problem="zdt1", method="Random") == pytest.approx((0.3, zdt1, 3))
    pooled = 0.5, np.hypot(zdt1, wfg4) / 2, 6
    assert row_of(summary, problem="all", method="Random") == pytest.approx(pooled)
    assert row_of(summary, problem="all", method="(logging policy)") == pytest.approx((0.25, 0, 6))


def test_differences_are_paired():
    results = results_of(Grid(["zdt1", "wfg4"], METHODS, seeds=3), scores=by_seed)
    lead = row_of(results.differences(), problem="all", method="pessHVI", baseline="Random")
    assert lead == pytest.approx((0.05, 0, 6))
    assert "0.050 ± 0.000" in str(results)


def three_methods(run):
    """pessHVI beats Random on every log. EHVI is above pessHVI on one log, and ties on the rest."""
    seed = run.scenario.seed
    lead = {
        "Random": 0,
        "pessHVI": 0.01 * (seed + 1),
        "EHVI": 0.01 * (seed + 1) + 0.4 * (seed == 0),
    }
    return {"share": 0.3 + lead[run.method.label]}


def test_mean_ranks_share_ties_and_follow_the_measures_direction():
    def scores(run):
        return three_methods(run) | {"seconds": three_methods(run)["share"]}

    results = results_of(Grid("zdt1", [*METHODS, "EHVI"], seeds=4), scores=scores)
    assert results.ranks()["mean"].tolist() == [1.625, 3, 1.375]
    assert results.ranks("seconds")["mean"].tolist() == [2.375, 1, 2.625]


def test_a_log_on_which_a_method_failed_is_not_ranked():
    def scores(run):
        return {"error": "no"} if run.key[-3:] == (0, 10, "Random") else three_methods(run)

    ranks = results_of(Grid("zdt1", [*METHODS, "EHVI"], seeds=4), scores=scores).ranks()
    assert row_of(ranks, method="EHVI") == (1.5, 0, 3)


def test_wilcoxon_tests_are_exact_and_holm_corrects_them():
    results = results_of(Grid("zdt1", [*METHODS, "EHVI"], seeds=8), scores=three_methods)
    tests = results.tests().set_index(["method", "baseline"])[["p", "p_holm"]]
    assert tests.loc["pessHVI", "Random"].tolist() == pytest.approx([2 / 2**8, 3 * 2 / 2**8])
    assert tests.loc["Random", "EHVI"].tolist() == pytest.approx([2 / 2**8, 3 * 2 / 2**8])
    assert tests.loc["EHVI", "pessHVI"].tolist() == [1, 1]


def test_a_table_marks_the_best_method_and_those_that_differ_from_it():
    results = results_of(Grid(["zdt1", "wfg4"], [*METHODS, "EHVI"], seeds=8), scores=three_methods)
    markdown = results.to_markdown()
    assert "| problem | pessHVI (pessimistic-ips, bilinear) | Random (ips, bilinear) |" in markdown
    assert (
        "| zdt1 | 0.345 ± 0.009 | 0.300 ± 0.000† | **0.395 ± 0.046** | 0.250 ± 0.000 |" in markdown
    )
    assert (
        r"zdt1 & 0.345 $\pm$ 0.009 & 0.300 $\pm$ 0.000$^\dagger$ & \textbf{0.395"
        in results.to_latex()
    )


def test_a_curve_starts_where_every_run_has_a_score():
    def scores(run):
        start = [10, 15][run.scenario.seed]
        return {"curve": [{"evaluations": start, "share": 0.1}, {"evaluations": 80, "share": 0.3}]}

    curve = results_of(Grid("zdt1", "Random", seeds=2), scores=scores).convergence()
    assert curve["evaluations"].tolist() == [20, 40, 80, 160, 320, 640, 1280, 2000]
    assert curve["mean"].tolist() == pytest.approx([0.1, 0.1, 0.3, 0.3, 0.3, 0.3, 0.3, 0.5])


def test_one_seed_has_no_standard_error():
    assert results_of(Grid(["zdt1", "wfg4"], METHODS, seeds=1)).summary()["se"].isna().all()


def test_a_method_that_failed_on_a_whole_problem_has_no_mean_over_all():
    def scores(run):
        failed = (run.method.label, run.scenario.problem) == ("Random", "wfg4")
        return {"error": "ValueError: no"} if failed else {}

    results = results_of(Grid(["zdt1", "wfg4"], METHODS, seeds=2), scores=scores)
    assert set(results.summary().query("method == 'Random'")["problem"]) == {"zdt1"}
    assert set(results.differences().query("baseline == 'Random'")["problem"]) == {"zdt1"}


def test_a_table_is_written_when_no_method_finished_every_problem():
    def scores(run):
        failed = (run.method.label == "Random") == (run.scenario.problem == "wfg4")
        return {"error": "no"} if failed else {}

    markdown = results_of(Grid(["zdt1", "wfg4"], METHODS, seeds=1), scores=scores).to_markdown()
    assert "| all |  |  | 0.250 |" in markdown


def test_each_grid_is_summarised_on_its_own_logs():
    results = results_of(Grid(["zdt1", "wfg4"], METHODS, seeds=2), Grid("zdt1", "Random", seeds=3))
    summary = results.summary()
    assert row_of(summary, grid=1, problem="zdt1", method="Random")[2] == 2
    assert row_of(summary, grid=2, problem="zdt1", method="Random")[2] == 3


def test_a_study_without_a_success_has_tables_and_no_plots(tmp_path):
    grid = Grid(["zdt1", "wfg4"], METHODS)
    for results in results_of(grid, scores=lambda _: {"error": "no"}), Results(Study(grid), {}):
        results.save(tmp_path)
        assert pd.read_csv(tmp_path / "summary.csv").empty
        assert not list(tmp_path.glob("plots/*"))
        assert "Random" not in str(results)


def test_over_budget_allows_for_the_last_generation():
    def scores(run):
        return {"evaluations": 2009 + run.scenario.seed}

    over = results_of(Grid("zdt1", "Random", seeds=2), scores=scores).over_budget
    assert over["evaluations"].tolist() == [2010]


def test_a_plot_shows_the_means_the_errors_and_the_logging_policy():
    plots = results_of(Grid("zdt1", METHODS, n=[100, 1000], seeds=3), scores=by_seed).plots()
    (axes,) = plots["1-share-by-n"].axes
    line, _, (bars,) = axes.containers[1]
    assert np.array(line.get_data(), float) == pytest.approx(np.array([[100, 1000], [0.3, 0.3]]))
    assert np.ptp(bars.get_segments()[0][:, 1]) == pytest.approx(2 * (0.07 / 3) ** 0.5)
    assert axes.lines[-1].get_ydata() == pytest.approx([0.25, 0.25])


def test_a_further_setting_gets_its_own_figures():
    plots = results_of(Grid(["zdt1", "wfg4"], METHODS, n=[10, 20], K=[2, 3, 4], seeds=1)).plots()
    assert list(plots) == ["1-share-by-K-n=10", "1-share-by-K-n=20"]


def test_a_label_stays_text(tmp_path):
    results_of(Grid("zdt1", r"=$\bad$=ips/bilinear/random", seeds=1)).save(tmp_path)
    assert pd.read_csv(tmp_path / "results.csv")["method"].tolist() == [r"'=$\bad$"]


def test_a_label_stays_text_in_markdown_and_latex():
    results = results_of(Grid("zdt1", r"[a|<b>*\input{x}_5%&$=ips/bilinear/random", seeds=1))
    assert r"| \[a\|&lt;b&gt;\*\\input{x}\_5%&amp;&#36; (ips, bilinear) |" in results.to_markdown()
    latex = r"{[}a\textbar{}\textless{}b\textgreater{}{*}\textbackslash{}input\{x\}\_5\%\&\$ (ips"
    assert latex in results.to_latex()


@pytest.mark.parametrize("indicators", [{"share": min}, {"../a": min}, {"igd": 3}, [min]])
def test_bad_indicators_are_refused(indicators):
    with pytest.raises(ValueError, match="indicator"):
        Results(Study(Grid("zdt1", "Random")), {}, indicators)


def test_an_unknown_measure_lists_the_known_ones():
    with pytest.raises(ValueError, match=r"measure must be one of .*'optimistic'"):
        results_of(Grid("zdt1", "Random")).summary("paper_share")
