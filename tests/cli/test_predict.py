from functools import partial
from io import StringIO

import numpy as np
import pandas as pd
import pytest

from pymoo_offpolicy import Logs, OffPolicyProblem, load_policy
from pymoo_offpolicy.cli import main
from pymoo_offpolicy.logs import read_table
from pymoo_offpolicy.tables import files
from pymoo_offpolicy.tables.output import write_table


@pytest.fixture(scope="module")
def saved(offers, tmp_path_factory):
    logs = Logs.read(offers, context="age", action="offer", propensity="p", maximize="sale")
    problem = OffPolicyProblem(logs=logs, estimator="ips", policy="per-action")
    path = tmp_path_factory.mktemp("policy") / "policy.npz"
    problem.policies(np.random.default_rng(0).normal(size=problem.n_var))[0].save(path)
    return path


@pytest.fixture
def predict(saved, offers, capsys):
    def run(*options):
        assert main(["predict", str(saved), str(offers), *options]) == 0
        return pd.read_csv(StringIO(capsys.readouterr().out), dtype={"id": str}, na_filter=False)

    return run


def test_it_draws_what_the_library_draws(predict, saved, offers):
    decisions = predict("--seed", "3", "--keep", "id", "--explore", "0.1")
    actions, propensities = load_policy(saved).sample(pd.read_csv(offers), seed=3, explore=0.1)
    assert list(decisions) == ["id", "action", "propensity"]
    assert decisions.id[7] == "00007"
    assert set(decisions.action) == {"-10%", "None"}
    assert list(decisions.action) == list(actions)
    assert decisions.propensity.to_numpy() == pytest.approx(propensities)


def test_kept_columns_are_copied_as_they_are_written(saved, tmp_path, capsys):
    rows = ["1,+4412345,1.10,-3.50", ",+4412346,1.1,2"]
    (tmp_path / "new.csv").write_text("id,phone,lot,age\n" + "\n".join(rows))
    assert main(["predict", str(saved), str(tmp_path / "new.csv"), "--keep=id,phone,lot,age"]) == 0
    assert [line.rsplit(",", 2)[0] for line in capsys.readouterr().out.splitlines()[1:]] == rows


def test_every_row_gets_a_decision_and_unknown_values_are_counted(tmp_path, capsys):
    contexts = pd.DataFrame({"age": [20, 30, 40, 50], "lot": ["1.1", "1.10"] * 2})
    logs = Logs(contexts, ["é", "=1+1"] * 2, [0, 1, 1, 0], 0.5, categorical="lot")
    problem = OffPolicyProblem(logs=logs, estimator="ips", policy="per-action")
    problem.policies([0, 0, 5, -5, 0, 0, -5, 5])[0].save(tmp_path / "policy.npz")
    (tmp_path / "new.csv").write_text("id,age,lot\n1,20,1.10\n,,\n3,30,1.1\n4,40,2\n")
    for name in "out.csv", "out.parquet":
        paths = [str(tmp_path / each) for each in ("policy.npz", "new.csv", name)]
        assert main(["predict", *paths[:2], "--keep", "id", "--out", paths[2]]) == 0
        assert "warning: 2 of 4 rows" in capsys.readouterr().err
        decisions = read_table(paths[2], verbatim=True)
        assert decisions.id.fillna("").tolist() == ["1", "", "3", "4"]
        assert decisions.action.tolist()[::2] == ["é", "=1+1"]


def test_availability_is_respected(predict):
    decisions = predict("--available=-10%=eligible", "--keep", "eligible", "--explore", "1")
    by_eligibility = decisions.groupby("eligible")
    assert set(by_eligibility.get_group("no").action) == {"None"}
    assert by_eligibility.propensity.mean().to_dict() == pytest.approx({"no": 1, "yes": 0.5})


def test_a_file_is_replaced_only_when_asked(saved, offers, tmp_path, refused):
    out = tmp_path / "decisions.csv"
    out.write_text("earlier")
    assert "--overwrite" in refused("predict", saved, offers, "--out", out)
    assert out.read_text() == "earlier"
    assert main(["predict", str(saved), str(offers), "--out", str(out), "--overwrite"]) == 0
    assert len(pd.read_csv(out)) == 600


def test_errors_are_one_line(saved, offers, tmp_path, refused):
    (tmp_path / "other.csv").write_text("height,weight\n1,2\n")
    assert "no column 'age'" in refused("predict", saved, tmp_path / "other.csv")
    assert "not a policy file" in refused("predict", offers, offers)
    assert "no column 'name'" in refused("predict", saved, offers, "--keep", "name")
    assert "its own column" in refused("predict", saved, offers, "--keep", "action")
    assert "unknown action 'fax'" in refused(
        "predict", saved, offers, "--available", "fax=eligible"
    )


def test_keys_are_read_as_written_and_the_policy_is_named(predict, saved, offers):
    decisions, policy = predict("--keys", "id", "--policy-id"), load_policy(saved)
    table = pd.read_csv(offers, dtype={"id": str})
    assert list(decisions.action) == list(policy.sample(table, keys=table.id)[0])
    assert set(decisions.policy_id) == {policy.id}


def test_a_whole_number_is_the_same_key_when_written_as_a_float(saved, tmp_path):
    table = pd.DataFrame({"id": range(50), "age": 40})
    source, out = tmp_path / "floats.csv", tmp_path / "decisions.csv"
    table.astype(float).to_csv(source, index=False)
    options = "--keys=id", "--explore=1", f"--out={out}"
    assert main(["predict", str(saved), str(source), *options]) == 0
    drawn, _ = load_policy(saved).sample(table, explore=1, keys=table.id)
    assert list(read_table(out, verbatim=True).action) == list(drawn)


def test_rows_in_another_unit_are_reported(saved, tmp_path, capsys):
    (tmp_path / "months.csv").write_text("age\n480\n600\n")
    assert main(["predict", str(saved), str(tmp_path / "months.csv")]) == 0
    assert "warning: 2 of 2 rows lie far outside" in capsys.readouterr().err


@pytest.fixture
def many(monkeypatch):
    """Rows that are read in small pieces. Only late ones have gaps, codes and another unit."""
    monkeypatch.setattr(files, "read_pieces", partial(files.read_pieces, rows=1500))
    rng, n = np.random.default_rng(0), 10_000
    late = np.arange(n) >= 9000
    return pd.DataFrame(
        {
            "id": [f"{k:06}" if late[k] else str(k) for k in range(n)],
            "age": np.where(late, rng.choice([np.nan, 480.5], n), rng.integers(20, 70, n)),
            "note": np.where(late, rng.choice(["=1+1", "a\nb"], n), None),
            "vip": np.where(late, rng.choice([None, "soon"], n), True),
        }
    )


@pytest.mark.parametrize(
    ("source", "result", "keyed"),
    [("csv.gz", "parquet", False), ("parquet", "csv.zip", True), ("jsonl", "parquet", True)],
)
def test_pieces_give_the_result_and_the_warnings_of_the_whole(
    source, result, keyed, many, saved, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr("pymoo_offpolicy.cli.predict.ROWS_PER_LINE", 4000)
    source, result = tmp_path / f"rows.{source}", tmp_path / f"decisions.{result}"
    if source.suffix == ".jsonl":
        many.to_json(source, orient="records", lines=True)
    else:
        write_table(many, source)
    options = ["--seed=2", "--explore=0.5", "--keep=id,note,vip", *["--keys=id"] * keyed]
    assert main(["predict", str(saved), str(source), *options, "--out", str(result)]) == 0
    with pytest.warns(UserWarning, match="of 10,000 rows") as caught:
        actions, propensities = load_policy(saved).sample(
            many, seed=2, explore=0.5, keys=many.id if keyed else None
        )
    decisions = read_table(result, verbatim=True)
    assert decisions.action.tolist() == actions.tolist()
    np.testing.assert_allclose(decisions.propensity.astype(float), propensities, rtol=1e-12)
    for name in "id", "note", "vip":
        assert decisions[name].fillna("").tolist() == many[name].fillna("").astype(str).tolist()
    assert len(caught) == 2
    assert capsys.readouterr().err.splitlines() == [
        "decided: 4,500 rows",
        "decided: 9,000 rows",
        *(f"pymoo-offpolicy: warning: {each.message}" for each in caught),
    ]


def test_a_late_error_names_its_row_and_leaves_no_result(many, saved, tmp_path, refused):
    source, out = tmp_path / "rows.csv", tmp_path / "decisions.csv"
    many[["id"]].assign(age=["40"] * 9999 + ["old"]).to_csv(source, index=False)
    out.write_text("earlier")
    for options in [], ["--out", out, "--overwrite"]:
        assert "row 9999 (line 10001)" in refused("predict", saved, source, *options)
    assert out.read_text() == "earlier"
    assert set(tmp_path.iterdir()) == {source, out}


def test_a_table_without_rows_gives_the_header(saved, tmp_path, capsys):
    (tmp_path / "none.csv").write_text("id,age\n")
    assert main(["predict", str(saved), str(tmp_path / "none.csv"), "--keep=id", "--seed=1"]) == 0
    assert capsys.readouterr() == ("id,action,propensity\n", "")
