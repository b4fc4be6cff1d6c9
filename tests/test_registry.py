"""Lookup by name and `pymoo-offpolicy list`, with real plugins on the import path."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from pymoo.core.algorithm import Algorithm
from pymoo.optimize import minimize

from pymoo_offpolicy import IPS, OffPolicyProblem, load_policy, simulate_logs
from pymoo_offpolicy._util import registry
from pymoo_offpolicy.cli import main
from pymoo_offpolicy.estimators import Estimator
from pymoo_offpolicy.models import RewardModel
from pymoo_offpolicy.policies import PolicyClass
from pymoo_offpolicy.studies import Grid, Study, run_study

EXAMPLE = Path(__file__).parents[1] / "examples" / "plugin"


@pytest.fixture(autouse=True)
def _fresh_registry():
    registry.registered.cache_clear()
    yield
    registry.registered.cache_clear()


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Put a distribution with one module and one entry point on the import path."""
    monkeypatch.syspath_prepend(tmp_path)
    modules = []

    def install(package, group, name, source="def thing(): ..."):
        info = tmp_path / f"{package}-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Name: {package}\nVersion: 1.0\n")
        entry = f"[pymoo_offpolicy.{group}]\n{name} = {package}:thing\n"
        (info / "entry_points.txt").write_text(entry)
        (tmp_path / f"{package}.py").write_text(source)
        modules.append(package)

    yield install
    for module in modules:
        sys.modules.pop(module, None)


@pytest.fixture(scope="module")
def example_site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("example")
    source = shutil.copytree(EXAMPLE, folder / "source")
    offline = "--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"
    pip = sys.executable, "-m", "pip", "install", "--quiet", "--use-pep517", "--no-cache-dir"
    subprocess.run([*pip, *offline, "--target", folder / "site", source], check=True)
    return folder / "site"


@pytest.fixture
def example(example_site, monkeypatch):
    monkeypatch.syspath_prepend(example_site)


def listing(capsys, *group):
    assert main(["list", *group]) == 0
    return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]


def small_logs():
    return simulate_logs(registry.load("problems", "dtlz2")(), 100, seed=0)


def test_everything_of_ours_loads_as_what_its_group_promises(capsys):
    kinds = {"algorithms": Algorithm, "estimators": Estimator, "policies": PolicyClass}
    kinds["models"] = RewardModel
    for group, kind in kinds.items():
        options = {"K": 3} if group == "algorithms" else {}
        for name in registry.registered(group):
            assert isinstance(registry.load(group, name)(**options), kind)
    lines = listing(capsys)
    assert {*registry.GROUPS, "nsga2", "smsemoa", "wfg9"} <= {x.split()[0] for x in lines if x}
    assert not [line for line in lines if "BROKEN" in line]


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(ValueError, match=r"'isp' is not among the estimators; known: .*ips"):
        OffPolicyProblem(logs=small_logs(), estimator="isp")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import no_such_module", "No module named 'no_such_module'"),
        ("raise SystemExit(3)", "SystemExit: 3"),
        ("other = 1", "has no attribute 'thing'"),
        ("thing = 1", "neither a class nor a function"),
    ],
)
def test_a_broken_plugin_is_named_and_harms_nothing_else(install, capsys, source, cause):
    install("faulty", "estimators", "mine", source)
    with pytest.raises(ValueError, match=f"'mine' of faulty .*{cause}"):
        registry.load("estimators", "mine")
    assert registry.load("estimators", "ips") is IPS
    (line,) = [line for line in listing(capsys, "estimators") if "BROKEN" in line]
    assert line.startswith("mine faulty")
    assert cause in line


def test_a_name_that_two_plugins_take_needs_its_package(install, capsys):
    install("first", "algorithms", "mine")
    install("second", "algorithms", "mine")
    with pytest.raises(ValueError, match=r"registered twice .* first:mine and second:mine"):
        registry.load("algorithms", "mine")
    assert registry.load("algorithms", "second:mine").__module__ == "second"
    lines = listing(capsys, "algorithms")
    assert "mine first TAKEN TWICE: ask for this one as first:mine" in lines


@pytest.mark.filterwarnings("ignore:'bilinear' is registered twice")
def test_no_plugin_takes_a_name_of_ours(install, tmp_path):
    install("a_rival", "policies", "bilinear")
    with pytest.warns(UserWarning, match="pymoo-offpolicy:bilinear and a_rival:bilinear"):
        problem = OffPolicyProblem(logs=small_logs(), estimator="ips", policy="bilinear")
    (policy,) = problem.policies(np.ones(problem.n_var))
    policy.save(tmp_path / "policy.npz")
    contexts = problem.logs.contexts
    loaded = load_policy(tmp_path / "policy.npz")
    assert np.array_equal(loaded.predict_proba(contexts), policy.predict_proba(contexts))
    assert registry.load("policies", "a_rival:bilinear").__module__ == "a_rival"


@pytest.mark.usefixtures("example")
def test_the_example_is_listed_and_runs_in_a_study(capsys, tmp_path):
    names = {line.split()[0] for line in listing(capsys) if " offpolicy-example" in line}
    assert names == {"hill-climbing", "spea2", "truncated-ips", "context-free", "convex-dtlz2"}
    methods = ["truncated-ips/context-free/hill-climbing", "ips/bilinear/spea2"]
    study = Study(Grid("convex-dtlz2", methods, n=100, K=3, seeds=1), generations=5)
    table = run_study(study, tmp_path, workers=1).table
    assert table["error"].isna().all()
    assert table["evaluations"].tolist() == [15, 15]


@pytest.mark.usefixtures("example")
def test_the_example_climbs_and_its_policies_can_be_saved(tmp_path):
    logs, options = small_logs(), {"policy": "context-free", "ref_point": [0, 0]}
    problem = OffPolicyProblem(logs=logs, estimator="truncated-ips", **options)
    climber, volumes = registry.load("algorithms", "hill-climbing")(K=3), []

    def watch(algorithm):
        volumes.append(algorithm._volume(algorithm.pop))

    res = minimize(problem, climber, ("n_gen", 20), seed=0, callback=watch)
    assert volumes == sorted(volumes)
    assert volumes[-1] > volumes[0]
    clipped = OffPolicyProblem(logs=logs, estimator=IPS(clip=10), **options)
    assert clipped.evaluate(res.X) == pytest.approx(res.F, rel=1e-5)

    policy = problem.policies(res.X)[0]
    policy.save(tmp_path / "policy.npz")
    loaded = load_policy(tmp_path / "policy.npz")
    assert np.array_equal(loaded.predict_proba(logs.contexts), policy.predict_proba(logs.contexts))
