import json

import pytest
from pymoo.problems import get_problem

from pymoo_offpolicy import IPS
from pymoo_offpolicy._util import registry
from pymoo_offpolicy.studies import METHODS, PRESETS, Grid, Method, Study
from pymoo_offpolicy.studies.components import parse


def test_a_grid_is_the_product_of_its_axes():
    grid = Grid(["zdt1", "wfg4"], ["pessHVI", "Random"], n=[50, 100, 50], K=[2, 3], seeds=3)
    assert len({run.key for run in grid.runs()}) == len(list(grid.runs())) == 2 * 2 * 2 * 2 * 3


def test_a_run_that_two_grids_hold_is_made_once_and_seeds_come_in_turn():
    study = Study(Grid("zdt1", "Random", n=[50, 100]), Grid("zdt1", "Random", n=50, K=[2, 10]))
    seeds = [run.scenario.seed for run in study.runs()]
    assert seeds == sorted(3 * list(range(5)))


def test_a_logs_seed_depends_on_the_problem_and_the_seed_alone():
    scenarios = [run.scenario for run in PRESETS["defaults"].runs()]
    assert len({scenario.log_seed for scenario in scenarios}) == len(
        {(scenario.problem, scenario.seed) for scenario in scenarios}
    )


def test_replace_changes_every_grid_and_leaves_the_original():
    shorter = PRESETS["figure6"].replace(seeds=2, generations=10)
    assert {run.scenario.seed for run in shorter.runs()} == {0, 1}
    assert (shorter.generations, shorter.paper_divisor) == (10, True)
    assert PRESETS["figure6"].generations == 200


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_survives_json_and_names_what_exists(name):
    study = PRESETS[name]
    assert Study.from_dict(json.loads(json.dumps(study.to_dict()))).runs() == study.runs()
    for problem, m, n_var in {run.scenario[:3] for run in study.runs()}:
        assert registry.load("problems", problem)(n_var=n_var, n_obj=m).n_obj == m


@pytest.mark.parametrize("label", METHODS)
def test_a_named_method_is_registered(label):
    estimator, policy, algorithm = (parse(part)[0] for part in METHODS[label][1:])
    assert estimator in registry.registered("estimators")
    assert policy in registry.registered("policies")
    assert algorithm in registry.registered("algorithms")


def test_the_figures_have_the_papers_size():
    runs = [run for number in range(3, 10) for run in PRESETS[f"figure{number}"].runs()]
    assert len({run.scenario.problem for run in runs}) == 21
    assert {run.scenario.seed for run in runs} == set(range(20))
    assert {run.scenario.split for run in runs} == {"paper"}
    assert max(run.scenario.n for run in runs) == 30_000
    assert {run.scenario[1:3] for run in PRESETS["figure8"].runs()} == {(4, 10)}


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        ({"n": [100, 0]}, "n must be a whole number"),
        ({"K": 2.5}, "K must be a whole number"),
        ({"epsilon": 1.5}, "epsilon must be a number"),
        ({"split": "half"}, "split must be 'interleaved' or .*'shifted'"),
        ({"seeds": []}, "seeds is empty"),
        ({"seeds": 10**12}, "above the limit"),
        ({"seeds": 2000, "n": range(1, 2000)}, "above the limit"),
        ({"methods": "best"}, "neither .* nor one of default"),
        ({"methods": "a\nb=ips/bilinear/random"}, "one line"),
        ({"sigma": [1, None]}, "sigma must be a number"),
        ({"n_actions": 1}, "n_actions must be a whole number of at least 2"),
        ({"problems": 3}, "names, pymoo problems or OutcomeTables"),
        ({"problems": "bnh(n_var=3)"}, "pymoo cannot build the problem"),
        ({"methods": Method("mine", IPS, "bilinear", "nsga2")}, "estimator of method 'mine'"),
        ({"k": 3}, "no argument 'k'"),
    ],
)
def test_bad_axes_are_refused(axes, message):
    with pytest.raises(ValueError, match=message):
        Grid(**{"problems": "zdt1", "methods": "Random"} | axes)


def test_a_name_that_the_results_use_is_refused():
    with pytest.raises(ValueError, match="the results use the name 'all'"):
        Study(Grid({"all": get_problem("bnh")}, "Random"))
    with pytest.raises(ValueError, match=r"the results use the name '\(logging policy\)'"):
        Study(Grid("zdt1", "(logging policy)=ips/bilinear/random"))


def test_two_problems_of_one_class_need_names():
    problems = [get_problem("zdt1", n_var=n_var) for n_var in (4, 6)]
    with pytest.raises(ValueError, match="two different problems have the name 'ZDT1'"):
        Study(Grid(problems, "Random"))


def test_the_tuned_values_were_tried_on_seeds_that_no_other_preset_uses():
    others = {run.scenario.seed for name in {*PRESETS} - {"tuning"} for run in PRESETS[name].runs()}
    assert not others & {run.scenario.seed for run in PRESETS["tuning"].runs()}
    tuned = {method[1:] for method in METHODS.values() if parse(method.algorithm)[1]}
    assert len(tuned) == 5
    assert tuned <= {method[1:] for method in PRESETS["tuning"].methods.values()}


@pytest.mark.parametrize("name", sorted({*PRESETS} - {"tuning"}))
def test_every_grid_of_a_preset_has_the_context_free_baselines(name):
    for grid in PRESETS[name].grids:
        assert {METHODS["context-free"], METHODS["most-logged"]} <= set(grid.axes["methods"])


def test_a_label_stands_for_one_method():
    with pytest.raises(ValueError, match="two different methods have the label 'Random'"):
        Study(Grid("zdt1", ["Random", Method("Random", "dr", "bilinear", "random")]))
