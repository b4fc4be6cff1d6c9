"""A tree as one SELECT. sqlglot builds and quotes it, so that names and labels stay text."""

import sys
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from sqlglot import Dialect, exp

from pymoo_offpolicy.serving.availability import Availability
from pymoo_offpolicy.serving.tree import Branch, Condition, Leaf, Threshold, Tree
from pymoo_offpolicy.tables.categories import ANSWERS, CategoryIndex
from pymoo_offpolicy.tables.column import Column
from pymoo_offpolicy.tables.encoding import Encoding

ROWS = "t"
"""The table's alias. SQLite takes an unqualified name that it cannot find for a string."""


def select(
    tree: Tree,
    encoding: Encoding,
    availability: Availability,
    table: str | Sequence[str],
    dialect: str,
    output: str,
    comment: str,
) -> str:
    """Select all columns of `table`, and the action's label as `output`, with a `comment`."""
    names = table.split(".") if isinstance(table, str) else table
    if not isinstance(names, Sequence) or not 0 < len(names) <= 3 or not all(map(_is_name, names)):
        raise ValueError(f"table must be a name, with at most a schema and a catalog: {table!r}")
    if not dialect or not isinstance(dialect, str) or Dialect.get(dialect) is None:
        raise ValueError(f"dialect must be one of sqlglot's, such as 'postgres', not {dialect!r}")
    if not _is_name(output):
        raise ValueError(f"output must be the name of a column, not {output!r}")
    columns = {column.name: column for column, _ in encoding.layout}
    if output.lower() in {str(name).lower() for name in [*columns, *availability.names]}:
        raise ValueError(f"output: the table has a column {output!r} already; choose another name")
    labels = _actions(availability, tree.fallbacks, dialect)
    parts = dict(zip(("this", "db", "catalog"), map(_name, names[::-1]), strict=False))
    source = exp.alias_(exp.Table(**parts), ROWS, table=True)
    action = exp.alias_(_case(tree.root, labels, columns, dialect), _name(output))
    action.add_comments([comment])
    query = exp.select(exp.Column(this=exp.Star(), table=exp.to_identifier(ROWS)), action)
    # The width keeps most conditions on one line.
    return query.from_(source).sql(dialect, pretty=True, max_text_width=200)


def _is_name(name: Any) -> bool:
    return isinstance(name, str) and name != ""


def _name(name: Any) -> exp.Identifier:
    return exp.Identifier(this=str(name), quoted=True)


def _column(name: Any) -> exp.Column:
    return exp.Column(this=_name(name), table=exp.to_identifier(ROWS))


def _actions(availability: Availability, fallbacks: Sequence[int], dialect: str) -> list[Any]:
    """Give for each action its label, or else that of the first available of the `fallbacks`."""
    names = availability.action_names
    texts = any(isinstance(name, str) for name in names)

    def first_of(actions: list[int]) -> Any:
        whens = list[exp.If]()
        for a in (a for a in actions if availability.allowed[a]):
            label = exp.convert(str(names[a]) if texts else names[a])
            if (name := availability.columns[a]) is None:
                return _first(whens, label)
            whens.append(exp.If(this=_among(_column(name), ANSWERS, [1], dialect), true=label))
        return _first(whens, exp.null())

    return [first_of([*dict.fromkeys([action, *fallbacks])]) for action in range(len(names))]


def _first(whens: list[exp.If], otherwise: Any) -> Any:
    return exp.Case(ifs=whens, default=otherwise) if whens else otherwise


def _case(
    node: Branch | Leaf, labels: list[Any], columns: Mapping[Any, Column], dialect: str
) -> Any:
    whens = []
    while isinstance(node, Branch):
        condition = _condition(node.question, columns[node.question.column], dialect)
        whens.append(exp.If(this=condition, true=_case(node.yes, labels, columns, dialect)))
        node = node.no
    return _first(whens, labels[node.action].copy())


def _condition(question: Condition, column: Column, dialect: str) -> Any:
    if column.length:
        raise ValueError(
            f"this tree splits on the vectors in {column.name!r}, which SQL cannot read: export it "
            "with to_onnx, or learn without that column"
        )
    if isinstance(question, Threshold):
        return _compared(_number(_column(column.name), dialect), question, dialect)
    return _among(_column(column.name), column.labels, question.positions, dialect)


def _among(
    column: exp.Column, index: CategoryIndex, positions: Collection[int], dialect: str
) -> Any:
    """Give the condition that a cell is one of the categories at these `positions`."""
    positions = set(positions)
    # Categories that are only 0 and 1 may be stored as booleans, so they are matched as text.
    if not set(index.numbers) <= {0, 1}:
        numbers = sorted(number for number, j in index.numbers.items() if j in positions)
        return _number(column, dialect).isin(*map(_double, numbers))
    texts = {text for text, j in index.spellings.items() if j in positions}
    # Each database lowers letters beyond ASCII in its own way, so those are left to it.
    lowered = sorted({" ".join(text.split()).encode().lower().decode() for text in texts})
    literals = [t if t.isascii() else exp.func("lower", exp.convert(t)) for t in lowered]
    cell: Any = exp.cast(column, "text")
    if any(isinstance(label, str) for label in index.categories):
        cell = _single_spaced(cell, runs=any(" " in text for text in lowered), dialect=dialect)
    cell = exp.Lower(this=exp.Trim(this=cell))
    # MySQL's default collation ignores accents, and a comparison of bytes does not.
    return (exp.cast(cell, "binary") if dialect == "mysql" else cell).isin(*literals)


def _single_spaced(text: Any, *, runs: bool, dialect: str) -> Any:
    """Turn tabs, line ends and no-break spaces into spaces, and shorten any `runs` of them.

    SQLite has no regular expressions. Halving the runs twice leaves one of up to four spaces.
    """
    # MySQL's CHAR function gives bytes, which would keep LOWER from working.
    controls = [
        c if dialect == "mysql" else exp.Chr(expressions=[exp.convert(ord(c))]) for c in "\t\n\r"
    ]
    for space in *controls, "\N{NO-BREAK SPACE}", *["  "] * 2 * runs:
        text = exp.Replace(this=text, expression=exp.convert(space), replacement=exp.convert(" "))
    return text


def _compared(number: Any, question: Threshold, dialect: str) -> Any:
    """Give the condition of a threshold, which a missing value must fail."""
    if question.value is not None and not question.above:
        return number <= _double(question.value)
    if question.value is not None and dialect == "sqlite":
        return number > _double(question.value)
    # Most others rank NaN above all numbers, but it is a missing value, and must answer no.
    known = number <= _double(sys.float_info.max)
    return known if question.value is None else exp.and_(number > _double(question.value), known)


def _number(column: exp.Column, dialect: str) -> Any:
    """Cast a column to double precision, in which Python compares it too."""
    number = exp.cast(column, "double")
    # These two cast a text without a number, such as "" or "NA", to 0, though it is missing.
    has_digit = {
        "sqlite": exp.Glob(this=column.copy(), expression=exp.convert("*[0-9]*")),
        "mysql": exp.func("regexp_instr", column.copy(), exp.convert("[0-9]")) > 0,
    }
    return exp.case().when(has_digit[dialect], number) if dialect in has_digit else number


def _double(value: float) -> exp.Literal:
    """Write a double. A long one gets an exponent, or a database may round it twice."""
    text = repr(float(value)).removesuffix(".0")
    return exp.Literal(
        this=f"{text}e0" if len(text) > 15 and "e" not in text else text, is_string=False
    )
