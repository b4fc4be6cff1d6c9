"""The forms that values take on the command line."""

import csv
import pkgutil
from argparse import ArgumentTypeError, Namespace
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

Value = TypeVar("Value")


def names(text: str) -> list[str]:
    """A list with commas; as in CSV, double quotes protect an item that has a comma of its own.

    >>> names('age, "weight, kg"')
    ['age', 'weight, kg']
    """
    return [item.strip() for item in next(csv.reader([text], skipinitialspace=True)) if item]


def number(text: str) -> float:
    """A decimal or a fraction."""
    above, slash, below = text.partition("/")
    try:
        return float(above) / (float(below) if slash else 1)
    except (ValueError, ZeroDivisionError):
        raise ArgumentTypeError(f"{text!r} is not a number, such as 0.25 or 1/3") from None


def by_action(text: str, convert: Callable[[str], Value]) -> dict[str, Value]:
    """ACTION=VALUE,…; the action's label may itself hold an equals sign."""
    pairs = [item.rpartition("=") for item in names(text)]
    if not pairs or not all(action for action, _, _ in pairs):
        raise ArgumentTypeError(f"{text!r} is not of the form ACTION=VALUE,ACTION=VALUE")
    return once((action.strip(), convert(value.strip())) for action, _, value in pairs)


def once(pairs: Iterable[tuple[str, Value]]) -> dict[str, Value]:
    """A dict, in which a repeated key is an error and not the loss of its first value."""
    found = {}
    for key, value in pairs:
        if key in found:
            raise ArgumentTypeError(f"{key!r} is given twice")
        found[key] = value
    return found


def propensity(text: str) -> Any:
    """A number, a column or "estimate", or else a number or a column for each action.

    >>> propensity("1/4"), propensity("p"), propensity("a=1/4,b=0.75")
    (0.25, 'p', {'a': 0.25, 'b': 0.75})
    """
    if "=" in text:
        return by_action(text, _number_or_name)
    return _number_or_name(text)


def _number_or_name(text: str) -> float | str:
    try:
        return number(text)
    except ArgumentTypeError:
        return text


def cost(text: str) -> tuple[str, dict[str, float | str]]:
    """
    >>> cost("price:small=0,large=tokens")
    ('price', {'small': 0.0, 'large': 'tokens'})
    """
    name, _, values = text.partition(":")
    if not name or not values:
        raise ArgumentTypeError(f"{text!r} is not of the form NAME:ACTION=COST,ACTION=COST")
    return name.strip(), by_action(values, _number_or_name)


def bounds(text: str) -> tuple[str, tuple[float, float]]:
    """
    >>> bounds("spend:0,500")
    ('spend', (0.0, 500.0))
    """
    name, _, values = text.rpartition(":")
    if not name or len(ends := names(values)) != 2:
        raise ArgumentTypeError(f"{text!r} is not of the form NAME:LOWEST,HIGHEST")
    return name.strip(), (number(ends[0]), number(ends[1]))


def limits(text: str) -> list[tuple[str, float]]:
    """
    >>> limits("emails=0.3,bleed=1/50")
    [('emails', 0.3), ('bleed', 0.02)]
    """
    if not names(text) or not all(item.rpartition("=")[0] for item in names(text)):
        raise ArgumentTypeError(f"{text!r} is not of the form OBJECTIVE=LIMIT")
    return list(by_action(text, number).items())


def features(text: str) -> dict[str, list[float]]:
    """
    >>> features("small=1 0.5,large=4 2")
    {'small': [1.0, 0.5], 'large': [4.0, 2.0]}
    """
    return by_action(text, lambda values: [number(value) for value in values.split()])


def termination(text: str) -> tuple[str, int]:
    """
    >>> termination("n_gen=20")
    ('n_gen', 20)
    """
    kind, _, count = text.partition("=")
    if kind not in ("n_gen", "n_eval") or not count.isdecimal() or not int(count):
        raise ArgumentTypeError(f"{text!r} is neither n_gen=COUNT nor n_eval=COUNT")
    return kind, int(count)


def imported(text: str) -> Any:
    """The object that MODULE:NAME names."""
    try:
        return pkgutil.resolve_name(text)
    except (ImportError, AttributeError, ValueError) as error:
        raise ArgumentTypeError(f"{text!r} is no MODULE:NAME that Python finds: {error}") from None


def columns_by_action(text: str) -> dict[str, str]:
    return by_action(text, str)


# Keywords of `add_argument` that the commands share.
COLUMNS: dict[str, Any] = {"type": names, "action": "extend", "default": [], "metavar": "COLUMNS"}
AVAILABLE: dict[str, Any] = {
    "type": columns_by_action,
    "metavar": "ACTION=COLUMN,…",
    "help": "columns of yes or no, for actions that are not on offer in every row",
}
FORMATS = "CSV or other separated text, JSON Lines, xlsx, Parquet, or a folder of Parquet parts"


def add_file_options(add: Any) -> None:
    """Add the options that `file_options` gives back."""
    add("--encoding", default="utf-8", help="that of a text file, such as cp1252 (default: utf-8)")
    ambiguous = "'.' or ',', where the file does not show which 1,234 or 1.234 means"
    add("--decimal", choices=[".", ","], metavar="MARK", help=ambiguous)
    add("--sheet", metavar="NAME", help="the sheet, where a workbook has several tables")


def file_options(arguments: Namespace) -> dict[str, Any]:
    """The keywords that say how a file is read."""
    return {name: getattr(arguments, name) for name in ("encoding", "decimal", "sheet")}


def check_new(out: Path | None, overwrite: bool) -> None:
    """Refuse to replace a file unasked."""
    if out is not None and out.exists() and not overwrite:
        raise ValueError(f"{out} exists; choose another --out, or pass --overwrite")
