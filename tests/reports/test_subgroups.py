import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from pymoo_offpolicy import Logs, evaluate, learn
from pymoo_offpolicy.cli import main

OPTIONS = {"context": "u", "action": "drug", "propensity": 0.5, "maximize": "y"}


class Treat:
    """Treat the rows whose u is above a threshold."""

    def __init__(self, above):
        self.above = above

    def predict_proba(self, contexts):
        return np.eye(2)[1 * (np.asarray(contexts)[:, 0] > self.above)]


POLICIES = {"all": Treat(-np.inf), 2: Treat(0)}


def trial(n=6000):
    """The drug gains 1.5 where u > 0. Elsewhere it gains 0.9, but loses 2 for women."""
    rng = np.random.default_rng(0)
    u, drug = rng.normal(size=n), rng.integers(2, size=n)
    sex = rng.choice(["f", "m", None], n, p=[0.3, 0.5, 0.2])
    y = drug * np.where((sex == "f") & (u < 0), -2, np.where(u < 0, 0.9, 1.5)) + rng.normal(size=n)
    site = np.where(np.arange(n) < 3, "<b>rare", "main")
    return pd.DataFrame({"u": u, "drug": drug, "y": y, "sex": sex, "site": site})


@pytest.fixture(scope="module")
def report():
    return evaluate(POLICIES, Logs.from_frame(trial(), **OPTIONS, subgroups="sex"))


def test_each_subgroup_has_the_columns_of_the_table_and_its_own_truth(report):
    assert set(report.subgroups) == {*report.table, "column", "subgroup"}
    found = report.subgroups[report.subgroups.policy == "all"].set_index("subgroup")
    truth = pd.Series({"f": -0.25, "m": 1.2, "(missing)": 1.2})
    assert truth.between(found.lower, found.upper).all()
    assert (truth / 2).between(found.diff_lower, found.diff_upper).all()
    assert found.ess.sum() == pytest.approx(report.table.ess[0])


def test_asking_for_subgroups_changes_no_other_figure(report):
    plain = evaluate(POLICIES, Logs.from_frame(trial(), **OPTIONS))
    for name in "table", "constant_table", "blind":
        pd.testing.assert_frame_equal(getattr(report, name), getattr(plain, name))
    assert "subgroup" not in str(plain)
    with pytest.raises(ValueError, match="every_subgroup needs logs that have subgroups"):
        plain.select(maximize="y", every_subgroup=True)
    with pytest.raises(ValueError, match="every_subgroup needs logs that have subgroups"):
        learn(Logs.from_frame(trial(), **OPTIONS), every_subgroup=True)


def test_the_harmed_subgroup_is_named_and_drawn(report):
    for shown in str(report), report._repr_html_():
        assert "Who is worse off" in shown
        assert "Where sex is f, it changes y by -0.1" in shown
        assert "Where sex is m" not in shown
    assert report._repr_html_().count('class="forest"') == 3
    (axes,) = report.plot_subgroups(Figure()).axes
    drawn = np.concatenate([np.ravel(line.get_xdata()) for line in axes.lines]).astype(float)
    assert np.isin(report.subgroups.query("policy != 'logging'")["diff"], drawn).all()


def test_select_holds_its_conditions_in_every_subgroup(report):
    asked = {"maximize": "y", "no_worse_than_logging": "y"}
    assert report.select(**asked) is POLICIES["all"]
    assert report.select(**asked, every_subgroup=True) is POLICIES[2]
    with pytest.raises(ValueError, match=r"nearest miss is 2: where sex is .*lower bound on y"):
        report.select(maximize="y", at_least={"y": 0.75}, every_subgroup=True)


def test_a_tiny_subgroup_has_no_estimate_and_blocks_a_claim_about_all():
    logs = Logs.from_frame(trial(600), **OPTIONS, subgroups=["site", "sex"])
    report = evaluate(POLICIES, logs, baseline=0, utilities={"half": lambda y: y[..., 0] / 2})
    tiny = report.subgroups[report.subgroups.subgroup == "<b>rare"]
    assert tiny.estimate.isna().all()
    assert np.isinf(tiny[["lower", "diff_upper"]]).all(axis=None)
    assert "too few rows" in str(report)
    assert "<b>rare" not in report._repr_html_()
    with pytest.raises(ValueError, match="where site is <b>rare, too few rows"):
        report.select(utility="half", at_least={"y": 0}, every_subgroup=True)


def test_the_command_warns_of_harm_and_can_rule_it_out(tmp_path, capsys):
    table = trial().assign(u=0, y=lambda t: t.y - 0.5 * t.drug * (t.sex == "f"))
    table.to_csv(path := tmp_path / "trial.csv")
    command = f"learn {path} --context u --action drug --propensity 0.5 --maximize y --seed 1"
    command = [*command.split(), "--subgroups", "sex", "--quiet", "--baseline", "0", "--out"]
    assert main([*command, str(tmp_path / "all")]) == 0
    assert "worse off. Where sex is f" in capsys.readouterr().err
    assert set(pd.read_csv(tmp_path / "all/subgroups.csv").subgroup) == {"f", "m", "(missing)"}
    assert main([*command, str(tmp_path / "each"), "--every-subgroup"]) == 0
    assert "in every subgroup" in capsys.readouterr().err
    assert not (tmp_path / "each/selected.npz").exists()


def test_every_subgroup_without_a_condition_warns(report):
    with pytest.warns(UserWarning, match="every_subgroup has no effect without limits"):
        report.select(maximize="y", every_subgroup=True)
    with pytest.raises(ValueError, match="no_worse_than_logging: True is not among"):
        report.select(maximize="y", no_worse_than_logging=True)


def test_a_budget_in_every_subgroup_is_stated_and_rules_out_what_breaks_it_in_one():
    table = trial(4000).assign(u=lambda t: t.u + 3 * (t.sex == "m"))
    table["y"] = table.drug * table.u + np.random.default_rng(1).normal(size=4000)
    logs = Logs.from_frame(table, **OPTIONS, subgroups="sex", costs={"doses": [0, 1]})
    report = learn(logs, at_most={"doses": 0.3}, every_subgroup=True, seed=1)
    words = " ".join(str(report).split())
    assert "at most 0.3 per decision, on average in every subgroup" in words
    assert "the log is too short" not in words
    for figures, parts in [
        (report.table, report.subgroups),
        (report.constant_table, report.constant_subgroups),
    ]:
        together = parts.query("objective == 'y'").groupby("policy", sort=False).ess.sum()
        np.testing.assert_allclose(together, figures.query("objective == 'y'").ess, rtol=0.01)
    np.testing.assert_allclose(report.diagnostics.ess, report.table.ess[:-2:2])


def test_a_rising_price_counts_in_each_subgroup_as_it_does_overall():
    table = trial(3000).assign(day=np.arange(3000), price=np.linspace(1, 3, 3000))
    costs = {"spent": {0: 0, 1: "price"}}
    report = evaluate(
        POLICIES, Logs.from_frame(table, **OPTIONS, subgroups="sex", time="day", costs=costs)
    )
    assert (report.subgroups.query("policy == 'all' and objective == 'spent'").upper > 2.85).all()
