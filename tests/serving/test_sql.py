"""A tree decides in a database as it does in Python.

PostgreSQL is tested too where TEST_POSTGRES holds a connection string, and psycopg is installed.
"""

import os
import sqlite3

import duckdb
import numpy as np
import pandas as pd
import pytest
import sqlglot

from pymoo_offpolicy import Logs, OffPolicyProblem, Policy
from pymoo_offpolicy.cli import main
from pymoo_offpolicy.logs import Provenance
from pymoo_offpolicy.serving.rules import Constant
from pymoo_offpolicy.serving.tree import Branch, Leaf, Membership, Threshold, Tree
from pymoo_offpolicy.tables.encoding import Encoding
from pymoo_offpolicy.trees.splits import Splits

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
ACTIONS = ["it's", 'no"; DROP TABLE x; --', "back\\slash\n%s"]
TABLE = 'my "table"'
TYPES = {"f": "DOUBLE PRECISION", "i": "BIGINT", "b": "BOOLEAN", "O": "TEXT"}


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


@pytest.fixture(params=["sqlite", "duckdb", "postgres"])
def database(request):
    """Load a frame, and get a function from a policy to the database's decisions."""
    dialect = request.param
    if dialect == "postgres":
        if "TEST_POSTGRES" not in os.environ:
            pytest.skip("TEST_POSTGRES names no server")
        import psycopg

        connection = psycopg.connect(os.environ["TEST_POSTGRES"])
    else:
        connection = (sqlite3 if dialect == "sqlite" else duckdb).connect(":memory:")
    marker = "%s" if dialect == "postgres" else "?"

    def load(frame, **types):
        kinds = [types.get(name) or TYPES[frame[name].dtype.kind] for name in frame]
        columns = ", ".join(f"{quoted(n)} {kind}" for n, kind in zip(frame, kinds, strict=True))
        connection.execute(f"CREATE TEMP TABLE {quoted(TABLE)} ({columns}, n BIGINT)")
        for n, row in enumerate(frame.astype(object).to_numpy().tolist()):
            # Every other gap among numbers stays NaN, which some databases tell from NULL.
            gaps = zip(row, kinds, strict=True)
            row = [None if v != v and (n % 2 or kind != TYPES["f"]) else v for v, kind in gaps]
            markers = ", ".join([marker] * (len(row) + 1))
            connection.execute(f"INSERT INTO {quoted(TABLE)} VALUES ({markers})", [*row, n])

        def decide(policy, **options):
            cursor = connection.execute(policy.to_sql(TABLE, dialect, **options))
            assert [each[0] for each in cursor.description] == [*frame, "n", "action"]
            return [row[-1] for row in sorted(cursor.fetchall(), key=lambda row: row[-2])]

        return decide

    yield load
    connection.close()


@pytest.fixture(scope="module")
def table():
    rng, n = np.random.default_rng(0), 400
    return pd.DataFrame(
        {
            "select": rng.integers(-3, 4, n),
            'a "b" c': np.where(rng.random(n) < 0.2, np.nan, rng.normal(size=n).round(1)),
            "x; --y": rng.choice([1e-7, 0.1, 0.1 + 0.2, 0.3, 1e18], n),
            "it's": rng.choice(["O'Hare", "Été", "NULL", "a\\b", None], n),
            "flag": rng.random(n) < 0.4,
            "code": rng.choice([1, 2, 30], n),
            "zip": rng.choice(["007", "010", "123"], n),
            "shop": rng.choice([f"Shop {j}" for j in range(40)], n),
        }
    )


@pytest.fixture(scope="module")
def encoding(table):
    return Encoding.fit(table, categorical=["code"])


@pytest.fixture(scope="module")
def questions(table, encoding):
    """Some of each kind that the search may ask of each column."""
    scores = np.random.default_rng(0).normal(size=(len(table), 2))
    splits = Splits(encoding.layout, encoding.transform(table), scores)
    assert len(splits.asked) == table.shape[1]
    some = [each.questions[:: len(each.questions) // 5 + 1] for each in splits.asked]
    return [q for own in some for q in own] + [each.questions[-1] for each in splits.asked]


@pytest.fixture(scope="module")
def customers(table, questions):
    """Rows as in training, and others that are missing, unseen, misspelt or on a threshold."""
    odd = [(name, np.nan) for name in ('a "b" c', "x; --y", "it's", "zip", "shop")]
    odd += [("it's", text) for text in ("new", "", " o'hare ", "ÉTÉ", "été", "null")]
    odd += [("code", 7), ("zip", "7"), ("zip", "70"), ("shop", "Shop 40"), ("shop", "SHOP 1")]
    for q in questions:
        if isinstance(q, Threshold) and q.value is not None and table[q.column].dtype == float:
            around = np.nextafter(q.value, [-np.inf, q.value, np.inf]) if q.value else [0.0]
            odd += [(q.column, value) for value in around]
    rows = table[: 40 + len(odd)].copy()
    for row, (name, value) in enumerate(odd):
        rows.loc[row, name] = value
    return rows


def policy_of(root, encoding, actions=ACTIONS):
    return Policy("p", actions, Tree(root, (2, 0, 1)), encoding, Provenance())


def in_python(policy, rows, **options):
    return [policy.action_names[a] for a in policy.predict_proba(rows, **options).argmax(1)]


def deep(questions, rng, depth=3):
    if depth == 0:
        return Leaf(int(rng.integers(3)), 0.125)
    question = questions[rng.integers(len(questions))]
    return Branch(question, deep(questions, rng, depth - 1), deep(questions, rng, depth - 1))


def test_every_question_is_answered_as_in_python(database, questions, encoding, customers):
    decide = database(customers)
    for question in questions:
        policy = policy_of(Branch(question, Leaf(0, 0.5), Leaf(1, 0.5)), encoding)
        assert decide(policy) == in_python(policy, customers), question


@pytest.mark.parametrize("actions", [ACTIONS, [10, 0, -1]], ids=["text", "numbers"])
def test_whole_trees_and_what_is_on_offer(database, questions, encoding, customers, actions):
    rng = np.random.default_rng(0)
    offered = rng.random((len(customers), 3)) < [0.5, 1, 0.5]
    decide = database(customers.assign(first=offered[:, 0], last=1 * offered[:, 2]))
    for depth in 0, 3, 3, 3:
        policy = policy_of(deep(questions, rng, depth), encoding, actions)
        assert decide(policy) == in_python(policy, customers)
        columns = {actions[0]: "first", actions[2]: "last"}
        assert decide(policy, available=columns) == in_python(policy, customers, available=offered)


@pytest.mark.parametrize(
    "spellings",
    [
        ["New York", "New  York", "new   york\r\n", "\tNew\xa0York\xa0"],
        ["New  York", "New York"],
        ["İzmir", "İZMIR"],
        ["Café", "Cafe\u0301", "CAFÉ"],
        ["Нижний Тагил", "Нижний тагил"],
    ],
)
def test_spellings_that_training_took_for_one_label_stay_one(database, spellings):
    rows = pd.DataFrame({"town": [*spellings, "NewYork", "Cafe"]})
    encoding = Encoding.fit(rows)
    (column, _), *_ = encoding.layout
    j = column.labels.find(spellings[0])
    question = Membership("town", 0, False, (j,), (column.categories[j],))
    policy = policy_of(Branch(question, Leaf(0, 0.5), Leaf(1, 0.5)), encoding)
    expected = [ACTIONS[0]] * len(spellings) + [ACTIONS[1]] * 2
    assert database(rows)(policy) == in_python(policy, rows) == expected


@pytest.mark.parametrize("kind", ["DECIMAL(9, 2)", "TEXT", "REAL"])
def test_a_number_may_be_stored_in_another_type(database, kind):
    rows = pd.DataFrame({"x": [0.25, 0.5, 0.75, 10.0, np.nan]})
    question = Threshold("x", 0, 1, 0.5, above=True)
    policy = policy_of(Branch(question, Leaf(0, 0.5), Leaf(1, 0.5)), Encoding.fit(rows))
    assert database(rows, x=kind)(policy) == in_python(policy, rows)


@pytest.mark.parametrize("dialect", ["bigquery", "snowflake", "spark"])
def test_other_dialects_read_back_with_the_same_words(questions, encoding, dialect):
    root = Leaf(2, 0)
    for j, question in enumerate(questions):
        root = Branch(question, Leaf(j % 2, 0), root)
    sql = policy_of(root, encoding).to_sql(["shop", "from"], dialect=dialect)
    (query,) = sqlglot.parse(sql, dialect)
    names = {column.name for column in query.find_all(sqlglot.exp.Column)}
    assert names == {*encoding.columns, "*"}
    assert {*ACTIONS, "o'hare", "a\\b"} <= {x.this for x in query.find_all(sqlglot.exp.Literal)}
    assert [part.name for part in query.find(sqlglot.exp.Table).parts] == ["shop", "from"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"table": ""}, "table"),
        ({"table": None}, "table"),
        ({"dialect": "postgress"}, "dialect"),
        ({"output": ""}, "output"),
        ({"output": "Shop"}, "has a column 'Shop' already"),
        ({"available": {"it's": "action"}}, "has a column 'action' already"),
        ({"available": True}, "available"),
        ({"available": {"other": "x"}}, "unknown action"),
    ],
)
def test_bad_arguments_are_refused(encoding, options, message):
    with pytest.raises(ValueError, match=message):
        policy_of(Leaf(0, 1), encoding).to_sql(**{"table": "t", "dialect": "sqlite"} | options)


def test_a_constant_action_is_a_tree_of_one_leaf(database, encoding, customers):
    policy = Policy("p", ACTIONS, Constant(np.array([0.0, 1, 0])), encoding, Provenance())
    assert str(policy) == f"always: {ACTIONS[1]} (100% of rows)"
    assert database(customers[:2])(policy) == [ACTIONS[1]] * 2


def test_the_command_prints_the_query(questions, encoding, tmp_path, capsys):
    policy = policy_of(deep(questions, np.random.default_rng(0)), encoding)
    policy.save(path := tmp_path / "tree.npz")
    options = "--table", "a.b", "--dialect", "duckdb", "--available-columns", "it's=open"
    assert main(["export", str(path), *options]) == 0
    query = policy.to_sql("a.b", "duckdb", available={"it's": "open"})
    assert capsys.readouterr().out == f"{query}\n"
    assert f"/* policy {policy.id} */" in query


def test_another_class_says_what_to_do():
    logs = Logs(np.arange(20.0), np.arange(20) % 2, np.arange(20.0), 0.5)
    problem = OffPolicyProblem(logs=logs, estimator="ips", policy="per-action")
    with pytest.raises(ValueError, match=r"policy='tree'.*to_onnx"):
        problem.policies(np.zeros(problem.n_var))[0].to_sql("t", "sqlite")
