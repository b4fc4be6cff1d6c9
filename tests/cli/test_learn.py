import inspect
import itertools
import shutil

import numpy as np
import pandas as pd
import pytest

from pymoo_offpolicy import Logs, learning, load_policy
from pymoo_offpolicy.cli import main, results

OPTIONS = "--context age --action offer --propensity p --maximize sale --seed 1 -K 3"
OPTIONS += " --cost offers:-10%=1,None=0 --estimator ips --policy per-action"


def command(logs, out, *more):
    return ["learn", str(logs), *OPTIONS.split(), "--out", str(out), *map(str, more)]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def given(monkeypatch):
    """What the command passes to `learn`, which stops there."""
    calls = []

    def record(logs, K, **options):
        calls.append((logs, options))
        raise ValueError("stopped")

    monkeypatch.setattr(learning, "learn", record)
    return calls


def test_it_writes_the_results_and_replaces_them_only_when_asked(offers, tmp_path, capsys, refused):
    out = tmp_path / "new" / "results"
    assert main(command(offers, out)) == 0
    assert "beat the logging policy" in capsys.readouterr().out
    table = pd.read_csv(out / "report.csv")
    assert set(table.objective) == {"sale", "offers"}
    names = [load_policy(path).name for path in sorted((out / "policies").iterdir())]
    assert [*names, "logging"] == [n for n in table.policy.unique() if not n.startswith("always")]
    assert len(names) > 1
    assert "<h1>" in (out / "report.html").read_text(encoding="utf-8")

    (out / "policies" / "notes.txt").write_text("mine")
    before = contents(out)
    assert "--overwrite" in refused(*command("absent.csv", out))
    assert "K must be" in refused(*command(offers, out, "--overwrite", "-K", 0))
    assert contents(out) == before

    assert main(command(offers, out, "--overwrite", "--quiet", "-K", 1)) == 0
    assert capsys.readouterr().out == ""
    kept = {path.name for path in out.rglob("*")}
    assert kept == {"report.csv", "report.html", "policies", "policy-1.npz", "notes.txt"}


@pytest.mark.parametrize(
    "form", ["p", "None=3/4,-10%=0.25", "None=p_none, -10%=p_offer", "estimate"]
)
def test_every_form_of_propensity(offers, tmp_path, given, form):
    main(command(offers, tmp_path, "--propensity", form))
    ((logs, _),) = given
    assert logs.propensities_estimated == (form == "estimate")
    error = np.abs(logs.logged_propensities - pd.read_csv(offers).p).mean()
    assert error < (0.05 if form == "estimate" else 1e-12)


def test_the_other_options_arrive(offers, tmp_path, given):
    more = "--minimize spend --bounds spend:-1,3/2 --group id --confidence 0.9 --holdout 1/2"
    main(command(offers, tmp_path, *more.split(), "--context", "eligible", "--test", offers))
    ((logs, options),) = given
    assert logs.names == ("sale", "spend", "offers")
    assert logs.bounds["spend"] == (-1, 1.5)
    assert logs.encoding.columns == ["age", "eligible"]
    assert logs.groups is not None
    assert (options["confidence"], options["holdout"], len(options["test"])) == (0.9, 0.5, 600)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("--context agee", "did you mean 'age'"),
        ("--propensity 1/3", "not 1"),
        ("--cost calls", "NAME:ACTION=COST"),
        ("--cost calls:None=0,-10%=free", "there is no column 'free'"),
        ("--cost calls:None=0", "nothing is given for the action '-10%'"),
        ("--cost calls:None=0,None=1", "'None' is given twice"),
        ("--cost offers:None=0,-10%=2", "'offers' is given twice"),
        ("--bounds sale:1", "NAME:LOWEST,HIGHEST"),
        ("--at-most offers", "OBJECTIVE=LIMIT"),
        ("--at-most offer=1", "at_most: 'offer' is not among the objectives"),
        ("--at-most offers=1 --at-most offers=0", "'offers' is given twice"),
        ("--at-least sale=2", "no policy meets the limits; the nearest miss: its estimate of sale"),
        ("--baseline nobody", "baseline must be"),
        ("--termination soon", "neither n_gen=COUNT"),
        ("--utilities absent:mine", "No module named 'absent'"),
        ("--holdout 1/0", "'1/0' is not a number"),
        ("--algorithm magic", "'magic' is not among the algorithms"),
        ("--test absent.csv", "absent.csv"),
    ],
)
def test_errors_are_one_line_and_leave_nothing(offers, tmp_path, refused, more, message):
    assert message in refused(*command(offers, tmp_path / "out", *more.split()))
    assert not list(tmp_path.iterdir())


def test_progress_is_for_a_terminal(offers, tmp_path, given, monkeypatch):
    main(command(offers, tmp_path))
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    main(command(offers, tmp_path))
    main(command(offers, tmp_path, "--quiet"))
    assert [options["progress"] for _, options in given] == [False, True, False]


@pytest.mark.parametrize("failing", [2, 7])
def test_a_move_that_fails_leaves_the_earlier_results(
    offers, tmp_path, monkeypatch, refused, failing
):
    for name in "report.csv", "report.html", *(f"policies/policy-{k}.npz" for k in (1, 2, 3)):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    before, move, count = contents(tmp_path), shutil.move, itertools.count(1)

    def flaky(source, target):
        if next(count) == failing:
            raise OSError("the disk is full")
        move(source, target)

    monkeypatch.setattr(shutil, "move", flaky)
    assert "disk is full" in refused(*command(offers, tmp_path, "--overwrite", "-K", 1))
    assert contents(tmp_path) == before


def test_the_output_must_be_a_folder(offers, refused):
    assert "is not a folder" in refused(*command(offers, offers))


def test_the_stroke_trial(public_data, tmp_path):
    options = "--context AGE,SEX,RSBP,RCONSC,RATRIAL --action arm --propensity propensity"
    options += " --minimize clot,bleed -K 3 --seed 1"
    path = public_data("stroke_trial.csv")
    assert main(["learn", str(path), *options.split(), "--out", str(tmp_path)]) == 0
    table = pd.read_csv(tmp_path / "report.csv").query("policy != 'logging'")
    best = table.groupby("objective").estimate.min()
    assert best.clot < 0.040
    assert best.bleed < 0.017


def test_the_stroke_trial_under_a_limit_on_bleeding_prints_a_rule(public_data, tmp_path, capsys):
    options = "--context AGE,SEX,RSBP,RCONSC,RATRIAL --action arm --propensity propensity"
    options += " --minimize clot,bleed --at-most bleed=0.025 --policy tree --seed 1"
    path = public_data("stroke_trial.csv")
    assert main(["learn", str(path), *options.split(), "--out", str(tmp_path)]) == 0
    rule = str(load_policy(tmp_path / "selected.npz"))
    assert ": aspirin + " in rule
    assert rule in capsys.readouterr().out


def test_a_simulated_log_of_routing_against_its_truth(public_data, tmp_path):
    questions = pd.read_csv(public_data("llm_routing.csv"))
    large = np.random.default_rng(0).random(len(questions)) < 0.5
    questions.assign(
        model=np.where(large, "large", "small"),
        correct=np.where(large, questions.large_correct, questions.small_correct),
    ).to_csv(tmp_path / "log.csv", index=False)
    options = "--context subject,characters,digits --action model --propensity 1/2"
    options += " --maximize correct --cost calls:small=0,large=1 -K 3 --seed 1"
    assert main(["learn", str(tmp_path / "log.csv"), *options.split(), "--out", str(tmp_path)]) == 0

    table = pd.read_csv(tmp_path / "report.csv").set_index(["objective", "policy"]).loc["correct"]
    for name, row in table.filter(like="policy-", axis=0).iterrows():
        policy = load_policy(tmp_path / "policies" / f"{name}.npz")
        outcomes = questions[[f"{model}_correct" for model in policy.action_names]].to_numpy()
        assert row.lower < (policy.predict_proba(questions) * outcomes).sum(1).mean() < row.upper
    assert table.diff_lower.max() > 0


def test_each_option_of_read_and_learn_has_a_flag(capsys):
    with pytest.raises(SystemExit):
        main(["learn", "--help"])
    flags = capsys.readouterr().out
    for function in Logs.read, Logs.from_frame, learning.learn:
        for name, parameter in inspect.signature(function).parameters.items():
            if parameter.kind is parameter.KEYWORD_ONLY:
                assert f"--{'cost' if name == 'costs' else name.replace('_', '-')}" in flags


def test_the_flags_reach_read_and_learn(offers, tmp_path, given, refused):
    flags = "--at-most offers=1/4 --at-least sale=0.1 --no-joint --baseline None --model ridge"
    flags += " --termination n_gen=3 --utilities math:pi --action-names None,-10%"
    refused(*command(offers, tmp_path, *flags.split(), "--action-features", "None=0 1,-10%=2 3"))
    ((logs, options),) = given
    assert logs.action_features.tolist() == [[0, 1], [2, 3]]
    expected = {"at_most": {"offers": 0.25}, "at_least": {"sale": 0.1}, "joint": False}
    expected |= {"baseline": "None", "model": "ridge", "termination": ("n_gen", 3)}
    assert options == options | expected | {"utilities": np.pi}


def test_with_limits_it_saves_the_policy_that_meets_them_or_says_why_not(offers, tmp_path, capsys):
    quick = [
        "--policy",
        "tree",
        "--estimator",
        "pessimistic-model",
        "--model",
        "ridge",
        "--overwrite",
    ]
    assert main(command(offers, tmp_path, *quick, "--at-most", "offers=0.5")) == 0
    selected = load_policy(tmp_path / "selected.npz")
    assert f"Run {selected.name}." in (printed := capsys.readouterr().out)
    assert str(selected) in printed
    assert 0.2 < selected.predict_proba(pd.read_csv(offers))[:, 0].mean() < 0.5

    assert (
        main(command(offers, tmp_path, *quick, "--at-least", "sale=0.65", "--confidence", 1 - 1e-9))
        == 0
    )
    assert "selected.npz is not written, since no policy meets" in capsys.readouterr().err
    assert not (tmp_path / "selected.npz").exists()


@pytest.mark.parametrize("existing", [False, True])
def test_a_slower_command_keeps_its_results_beside_the_first_ones(tmp_path, existing):
    def finish(name, meanwhile=lambda: None):
        with results.replacing(out, overwrite=False) as folder:
            (folder / "report.csv").write_text(name)
            meanwhile()

    out = tmp_path / "out"
    if existing:
        out.mkdir()
    with pytest.raises(ValueError, match=r"only --overwrite replaces.* are in .*out-"):
        finish("slow", lambda: finish("quick"))
    assert sorted(contents(tmp_path).values()) == [b"quick", b"slow"]
    assert (out / "report.csv").read_text() == "quick"


def test_results_are_drafted_with_ordinary_permissions(tmp_path):
    (ordinary := tmp_path / "ordinary").mkdir()
    with results.replacing(tmp_path / "out", overwrite=False) as folder:
        assert folder.parent.stat().st_mode == ordinary.stat().st_mode
    assert (tmp_path / "out").stat().st_mode == ordinary.stat().st_mode


@pytest.mark.parametrize("flag", ["--out", "--test", "--scratch", "--baseline"])
def test_a_url_is_refused(offers, tmp_path, monkeypatch, refused, flag):
    monkeypatch.chdir(tmp_path)
    assert "is a URL" in refused(*command(offers, "out", flag, "s3://bucket/a.npz"))
    assert not list(tmp_path.iterdir())
