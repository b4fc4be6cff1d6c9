"""A tree decides in a database as it does in Python.

PostgreSQL is tested too where TEST_POSTGRES holds a connection string, and psycopg is installed.
MySQL or MariaDB is tested where TEST_MYSQL holds the arguments of `pymysql.connect` as JSON.
"""

import json
import os
import sqlite3
from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import pytest
import sqlglot

from pymoo_offpolicy import Logs, OffPolicyProblem, Policy
from pymoo_offpolicy.cli import main
from pymoo_offpolicy.logs import Provenance, read_table
from pymoo_offpolicy.serving.rules import Constant
from pymoo_offpolicy.serving.tree import Branch, Leaf, Membership, Threshold, Tree
from pymoo_offpolicy.tables.encoding import Encoding
from pymoo_offpolicy.trees.splits import Splits

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
ACTIONS = ["it's", 'no"; DROP TABLE x; --', "back\\slash\n%s"]
TABLE = 'my "table"'
TYPES = {"f": "DOUBLE PRECISION", "i": "BIGINT", "b": "BOOLEAN", "O": "TEXT"}


def connect(dialect):
    if dialect in ("sqlite", "duckdb"):
        return (sqlite3 if dialect == "sqlite" else duckdb).connect(":memory:")
    if (variable := f"TEST_{dialect.upper()}") not in os.environ:
        pytest.skip(f"{variable} names no server")
    if dialect == "postgres":
        return pytest.importorskip("psycopg").connect(os.environ[variable])
    return pytest.importorskip("pymysql").connect(**json.loads(os.environ[variable]))


@pytest.fixture(params=["sqlite", "duckdb", "postgres", "mysql"])
def database(request):
    """Load a frame, and get a function from a policy to the database's decisions."""
    connection = connect(dialect := request.param)
    cursor, marker = connection.cursor(), "?" if dialect in ("sqlite", "duckdb") else "%s"

    def quoted(name):
        return sqlglot.exp.to_identifier(name, quoted=True).sql(dialect)

    def load(frame, **types):
        kinds = [types.get(name) or TYPES[frame[name].dtype.kind] for name in frame]
        columns = ", ".join(f"{quoted(n)} {kind}" for n, kind in zip(frame, kinds, strict=True))
        cursor.execute(f"CREATE TEMPORARY TABLE {quoted(TABLE)} ({columns}, n BIGINT)")
        for n, row in enumerate(frame.astype(object).to_numpy().tolist()):
            # Every other gap among numbers stays NaN, which some databases tell from NULL.
            as_null = [n % 2 or kind != TYPES["f"] or dialect == "mysql" for kind in kinds]
            row = [None if v != v and null else v for v, null in zip(row, as_null, strict=True)]
            markers = ", ".join([marker] * (len(row) + 1))
            cursor.execute(f"INSERT INTO {quoted(TABLE)} VALUES ({markers})", [*row, n])

        def decide(policy, **options):
            cursor.execute(policy.to_sql(TABLE, dialect, **options))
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
    assert len(splits.candidates) == table.shape[1]
    some = [each.conditions[:: len(each.conditions) // 5 + 1] for each in splits.candidates]
    return [q for own in some for q in own] + [each.conditions[-1] for each in splits.candidates]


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


def asking_for(label, column):
    """Give a policy that takes the first action for one label of the only column, `u`."""
    encoding = Encoding.fit(pd.DataFrame({"u": column}), categorical="u")
    j = encoding.layout[0][0].labels.find(label)
    question = Membership("u", 0, False, (j,), (label,))
    return policy_of(Branch(question, Leaf(0, 0.5), Leaf(1, 0.5)), encoding)


@pytest.mark.parametrize(
    ("logged", "stored", "kind"),
    [
        ([0.1, 0.2, 0.3], np.float32([0.1, 0.2, 0.3]), "FLOAT4"),
        (np.float32([0.1, 0.2]).astype(float), [0.1, 0.2], "DOUBLE PRECISION"),
        (["t", "f"], [True, False], "BOOLEAN"),
        ([True, False], ["t", "f"], "TEXT"),
        ([2**60 + 1, 2**60 + 2], [2**60 + 1, 2**60 + 2, 2**60], "BIGINT"),
        (["resume", "résumé"], ["RESUME", "résumé", "resumé"], "TEXT"),
        (["résumé", "resume"], ["RÉSUMÉ", "resume"], "TEXT"),
        ([0, 5], ["0", "5"], "TEXT"),
        (pd.to_datetime(["2025-01-31", "2025-02-28"]), ["2025-01-31", "2025-02-28"], "DATE"),
        (["2025-01-31", "2025-02-28"], ["2025-01-31 00:00:00", "2025-01-31 09:00:00"], "TIMESTAMP"),
    ],
)
def test_a_category_matches_in_the_type_that_a_database_gives_it(database, logged, stored, kind):
    policy, rows = asking_for(logged[0], logged), pd.DataFrame({"u": stored})
    expected = [ACTIONS[0]] + [ACTIONS[1]] * (len(rows) - 1)
    assert database(rows, u=kind)(policy) == in_python(policy, rows) == expected


def test_a_table_that_postgres_copied_to_a_file_is_decided_alike_in_both(tmp_path):
    with connect("postgres") as connection:
        connection.execute(
            "CREATE TEMP TABLE customers AS SELECT i AS n, i % 2 = 0 AS member, i % 3 > 0 AS phone,"
            " (i % 5 / 10.0)::real AS rate, 1152921504606846976 + i % 3 AS account,"
            " (i % 11 / 10.0)::real AS share FROM generate_series(1, 330) AS i"
        )
        with connection.cursor().copy("COPY customers TO STDOUT (FORMAT csv, HEADER)") as copy:
            (tmp_path / "customers.csv").write_bytes(b"".join(copy))
        rows = read_table(tmp_path / "customers.csv")
        encoding = Encoding.fit(rows.drop(columns=["n", "phone"]), categorical=["rate", "account"])
        scores = np.random.default_rng(0).normal(size=(len(rows), 2))
        splits = Splits(encoding.layout, encoding.transform(rows), scores)
        assert {question.column for question in splits.conditions[1:]} == set(encoding.columns)
        for question in splits.conditions[1:]:
            policy = policy_of(Branch(question, Leaf(0, 0.5), Leaf(1, 0.5)), encoding)
            policy = replace(policy, available_columns={ACTIONS[0]: "phone"})
            decided = sorted(connection.execute(policy.to_sql("customers", "postgres")))
            assert [row[-1] for row in decided] == in_python(policy, rows), question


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
