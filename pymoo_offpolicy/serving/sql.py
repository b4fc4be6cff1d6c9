"""A tree as one SELECT. sqlglot builds and quotes it, so that names and labels stay text."""

import sys
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from sqlglot import Dialect, exp

from pymoo_offpolicy.serving.tree import Branch, Leaf, Question, Threshold, Tree
from pymoo_offpolicy.tables.encoding import Encoding
from pymoo_offpolicy.tables.labels import YES_NO, Labels, by_action, key, numeral

ROWS = "t"
"""The table's alias. SQLite takes an unqualified name that it cannot find for a string."""
# Wide enough to keep a question on one line.
LINE_WIDTH = 200


def select(
    tree: Tree,
    action_names: Sequence[Any],
    encoding: Encoding,
    table: str | Sequence[str],
    dialect: str,
    output: str,
    available: Mapping[Any, str] | None,
    comment: str,
) -> str:
    """All columns of `table`, and the action's label in the column `output`, with a `comment`."""
    names = table.split(".") if isinstance(table, str) else table
    if not isinstance(names, Sequence) or not 0 < len(names) <= 3 or not all(map(_is_name, names)):
        raise ValueError(f"table must be a name, with at most a schema and a catalog: {table!r}")
    if not dialect or not isinstance(dialect, str) or Dialect.get(dialect) is None:
        raise ValueError(f"dialect must be one of sqlglot's, such as 'postgres', not {dialect!r}")
    if not _is_name(output):
        raise ValueError(f"output must be the name of a column, not {output!r}")
    texts = any(isinstance(name, str) for name in action_names)
    labels = [exp.convert(str(name) if texts else name) for name in action_names]
    if available is not None:
        labels = _if_available(labels, _offers(available, action_names), tree.fallbacks)
    categories = {column.name: column.categories for column, _ in encoding.layout}
    if output.lower() in {str(name).lower() for name in [*categories, *(available or {}).values()]}:
        raise ValueError(f"output: the table has a column {output!r} already; choose another name")
    parts = dict(zip(("this", "db", "catalog"), map(_name, names[::-1]), strict=False))
    source = exp.alias_(exp.Table(**parts), ROWS, table=True)
    action = exp.alias_(_case(tree.root, labels, categories, dialect), _name(output))
    action.add_comments([comment])
    query = exp.select(exp.Column(this=exp.Star(), table=exp.to_identifier(ROWS)), action)
    return query.from_(source).sql(dialect, pretty=True, max_text_width=LINE_WIDTH)


def _is_name(name: Any) -> bool:
    return isinstance(name, str) and name != ""


def _name(name: Any) -> exp.Identifier:
    return exp.Identifier(this=str(name), quoted=True)


def _column(name: Any) -> exp.Column:
    return exp.Column(this=_name(name), table=exp.to_identifier(ROWS))


def _offers(available: Mapping[Any, str], action_names: Sequence[Any]) -> list[Any]:
    """For each action, the condition that it is on offer, or None if it always is."""
    if not isinstance(available, Mapping) or not all(map(_is_name, available.values())):
        raise ValueError(f"available must map actions to columns of yes or no, not {available!r}")
    columns = by_action(available, action_names, "available", optional=len(action_names))
    return [name and _among(_column(name), [True], [False, True]) for name in columns]


def _if_available(labels: list[Any], offers: list[Any], fallbacks: Sequence[int]) -> list[Any]:
    """Each action's label, or else that of the first of the `fallbacks` that is on offer."""

    def first_of(actions: list[int]) -> Any:
        whens = list[exp.If]()
        for action in actions:
            if offers[action] is None:
                return _first(whens, labels[action].copy())
            whens.append(exp.If(this=offers[action].copy(), true=labels[action].copy()))
        return _first(whens, exp.null())

    return [first_of([*dict.fromkeys([action, *fallbacks])]) for action in range(len(labels))]


def _first(whens: list[exp.If], otherwise: Any) -> Any:
    return exp.Case(ifs=whens, default=otherwise) if whens else otherwise


def _case(node: Branch | Leaf, labels: list[Any], categories: dict[Any, Any], dialect: str) -> Any:
    whens = []
    while isinstance(node, Branch):
        condition = _condition(node.question, categories[node.question.column], dialect)
        whens.append(exp.If(this=condition, true=_case(node.yes, labels, categories, dialect)))
        node = node.no
    return _first(whens, labels[node.action].copy())


def _condition(question: Question, categories: list[Any], dialect: str) -> Any:
    column = _column(question.column)
    if isinstance(question, Threshold):
        return _compared(_number(column, dialect), question, dialect)
    if _are_codes(categories):
        return _number(column, dialect).isin(*map(_double, question.labels))
    return _among(column, question.labels, categories)


def _among(column: exp.Column, labels: Sequence[Any], categories: list[Any]) -> Any:
    """Whether a cell spells one of `labels`, and not another of the `categories`."""
    known = Labels(categories)
    forms = {
        form
        for label in labels
        for form in _spellings(label)
        if known.find(form) == known.find(label)
    }
    # Each database lowers letters beyond ASCII in its own way, so those are left to it.
    spellings = [
        form if form.isascii() else exp.func("lower", exp.convert(form)) for form in sorted(forms)
    ]
    return _folded(column, labels).isin(*spellings)


def _folded(column: exp.Column, labels: Sequence[Any]) -> Any:
    """A cell's text without letter case and stray spaces. SQLite has no regular expressions."""
    text: Any = exp.cast(column, "text")
    if any(isinstance(label, str) for label in labels):
        controls = [exp.Chr(expressions=[exp.convert(ord(c))]) for c in "\t\n\r"]
        # Halving twice leaves one of up to four spaces between words.
        runs = ["  "] * 2 * any(" " in key(label) for label in labels)
        for space in *controls, "\N{NO-BREAK SPACE}", *runs:
            text = exp.Replace(
                this=text, expression=exp.convert(space), replacement=exp.convert(" ")
            )
    return exp.Lower(this=exp.Trim(this=text))


def _compared(number: Any, question: Threshold, dialect: str) -> Any:
    if question.value is not None and not question.above:
        return number <= _double(question.value)
    if question.value is not None and dialect == "sqlite":
        return number > _double(question.value)
    # Most others rank NaN above all numbers, but it is a missing value, and must answer no.
    known = number <= _double(sys.float_info.max)
    return known if question.value is None else exp.and_(number > _double(question.value), known)


def _number(column: exp.Column, dialect: str) -> Any:
    """A column in double precision, which is how Python compares it, whatever its type."""
    number = exp.cast(column, "double")
    if dialect != "sqlite":
        return number
    # SQLite imports a file's cells as text, and would cast an empty one, or "NA", to 0.
    return exp.case().when(exp.Glob(this=column.copy(), expression=exp.convert("*[0-9]*")), number)


def _double(value: float) -> exp.Literal:
    """A long literal gets an exponent. Read as a decimal first, it could be rounded twice."""
    text = repr(float(value)).removesuffix(".0")
    return exp.Literal(
        this=f"{text}e0" if len(text) > 15 and "e" not in text else text, is_string=False
    )


def _are_codes(categories: list[Any]) -> bool:
    """Whether the labels are numbers. 0 and 1 alone may also stand for a column of booleans."""
    numbers = all(not isinstance(label, str) and abs(label) < 2**53 for label in categories)
    return numbers and not set(categories) <= {0, 1}


def _spellings(label: Any) -> set[str]:
    """How a label might be written, with the letters of ASCII in lower case."""
    text, shared = " ".join(str(label).split()), key(label)
    cases = text, text.lower(), text.upper(), text.title(), text.capitalize()
    forms = {unicodedata.normalize(form, case) for case in cases for form in ("NFC", "NFD")}
    forms = {form.encode().lower().decode() for form in forms}
    number = numeral(label) or YES_NO.get(shared)
    return forms | {shared, *YES_NO, *([number, f"{number}.0"] if number else [])}
